"""Training: the parts of `leafpool train`, of which a loop of one's own needs only two."""

import pkgutil
from typing import TYPE_CHECKING

from leafpool_server.training.settings import TrainingError

if TYPE_CHECKING:
    from leafpool_server.training.dataset import ShardDataset
    from leafpool_server.training.publishing import publish

__all__ = ["ShardDataset", "TrainingError", "publish"]

_MODULES = {"ShardDataset": "dataset", "publish": "publishing"}


def __getattr__(name: str) -> object:
    """Import torch only for those who use it, since every command reads the settings."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{__name__}.{_MODULES[name]}:{name}")
