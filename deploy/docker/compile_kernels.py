"""Fills NUMBA_CACHE_DIR with the kernels and the converted networks, by starting a server."""

from leafpool_server.server import embedded
from leafpool_server.settings import Settings

with embedded(Settings(metrics_port=None)):
    pass
