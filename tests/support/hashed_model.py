"""A quick model whose arbitrary outputs depend on the position and on its version alone."""

import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from leafpool_search import Evaluations
from leafpool_server.models import Model


def hashed(version):
    """Return the evaluator of this version."""

    def evaluate(leaves):
        salt = zlib.crc32(version.encode())
        keys = np.array([zlib.crc32(row.tobytes(), salt) for row in leaves.inputs], np.int64)
        mixed = np.repeat(keys % 65521 + 1, np.diff(leaves.offsets)) * (leaves.actions + 7919)
        return Evaluations(np.float32(mixed % 1009 / 250), np.float32(keys % 1999 / 1000 - 1))

    return evaluate


class HashedModel(Model):
    """With a `concurrency` of 0 the search threads run it themselves."""

    description = "hashed"

    def __init__(self, version="1", max_batch=64, concurrency=1):
        self.version, self.max_batch, self.concurrency = version, max_batch, concurrency
        self.closings, self.sizes = 0, []
        self._evaluator, self._pool = hashed(version), ThreadPoolExecutor(1)

    def submit(self, parts):
        return self._pool.submit(lambda: list(map(self.evaluate, parts)))

    def evaluate(self, leaves):
        assert not self.closings
        self.sizes.append(len(leaves))
        return self._evaluator(leaves)

    def close(self):
        self._pool.shutdown()
        self.closings += 1
