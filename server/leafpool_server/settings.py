"""What an operator decides. This module is light, so that `leafpool --help` is quick."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

AUTO_DEVICE = "auto"
INT8 = "int8"
MEGABYTE = 2**20


class StartupError(Exception):
    """The server cannot start with these settings."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The flags of `leafpool serve`."""

    host: str = "127.0.0.1"
    port: int = 50051  # 0 picks a free one
    health_port: int | None = None  # health checks alone, without TLS
    metrics_host: str = "127.0.0.1"  # apart from `host`, since metrics have no access control
    metrics_port: int | None = 9464  # None: no metrics
    token: str = field(default="", repr=False)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    insecure: bool = False
    games: tuple[str, ...] | None = None  # None: all that are built in, installed or OpenSpiel's
    plug_ins: tuple[str, ...] = ()  # more games, each as module:Class
    cabt_library: str | None = None
    max_openspiel_games: int = 8  # that clients have loaded
    workers: int | None = None  # for each game that runs in workers; None: by the machine
    worker_seconds: float = 10.0
    worker_memory_mb: int = 2048
    models: Mapping[str, str] = field(default_factory=dict)  # paths by game
    model_folder: Path | None = None
    poll_seconds: float = 1.0  # between looks into that folder
    max_versions: int = 4  # that are loaded because requests name them
    version_files: tuple[Path, ...] = ()  # Requests may name these too. It is not a flag.
    devices: tuple[str, ...] = (AUTO_DEVICE,)
    precision: str = "auto"
    prefers_int8: bool = False  # for "auto" on the CPU, as long as it works
    calibration: Path | None = None  # shards on which int8 calibrates
    cache_mb: int = 256
    max_batch: int | None = None
    threads: int | None = None
    search_threads: int | None = None  # for each model and device
    tree_memory_mb: int | None = None  # None: by the memory of the machine or its cgroup
    max_queue: int = 65536  # searches and `Evaluate` calls
    max_connections: int = 4096
    connection_seconds: float = 120.0  # until its client is asked to connect anew
    batch_seconds: float = 20.0  # until a model is taken to hang
    grace_seconds: float = 20.0
