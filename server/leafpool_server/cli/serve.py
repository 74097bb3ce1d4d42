"""`leafpool serve`."""

import enum
import os
import re
import signal
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Option

from leafpool_client.connection import MAX_PORT
from leafpool_client.credentials import environment_token
from leafpool_server.cli import options
from leafpool_server.cli.errors import CommandError
from leafpool_server.logs import LogFormat, start_logging
from leafpool_server.settings import Settings

_CLASS = r"(?!openspiel:).+:.+"
_ASSIGNMENT = r"([^=(]+(?:\([^)]*\))?)=(.+)"  # an openspiel: name has = between its brackets


class LogLevel(enum.StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def serve(
    host: Annotated[str, Option(help="The address to listen on.")] = Settings.host,
    port: Annotated[
        int, Option(min=0, max=MAX_PORT, help="For gRPC; 0 picks a free one.")
    ] = Settings.port,
    health_port: Annotated[
        int | None,
        Option(min=0, max=MAX_PORT, help="Also answer health checks here, without TLS."),
    ] = None,
    token_file: Annotated[
        Path | None,
        Option(help="Holds the bearer token that clients need. Default: $LEAFPOOL_TOKEN, if set."),
    ] = None,
    tls_cert: Annotated[Path | None, Option(help="Serve TLS with this PEM certificate.")] = None,
    tls_key: Annotated[Path | None, Option(help="That certificate's private key.")] = None,
    tls_client_ca: Annotated[
        Path | None, Option(help="Admit only clients with a certificate from this authority.")
    ] = None,
    insecure: Annotated[
        bool, Option("--insecure", help="Allow a --host beyond loopback with no authentication.")
    ] = False,
    metrics_host: Annotated[
        str, Option(help="The address for Prometheus. Anyone who reaches it may read the metrics.")
    ] = Settings.metrics_host,
    metrics_port: Annotated[
        int | None, Option(min=0, max=MAX_PORT, help="For Prometheus; 0 picks a free one.")
    ] = Settings.metrics_port,
    metrics: Annotated[bool, Option(help="Whether to open the metrics port.")] = True,
    game: Annotated[
        list[str] | None,
        Option(help="Serve only this game; module:Class adds a game of your own. Repeatable."),
    ] = None,
    cabt_library: Annotated[
        str | None, Option(metavar="PATH", help="Serve cabt with this engine library.")
    ] = None,
    max_openspiel_games: Annotated[
        int, Option(min=0, help="How many openspiel: games clients may have loaded at once.")
    ] = Settings.max_openspiel_games,
    workers: Annotated[
        int | None,
        Option(
            min=1,
            max=64,
            help="Processes that step each plug-in, OpenSpiel or cabt. Default: by the machine.",
        ),
    ] = Settings.workers,
    worker_seconds: Annotated[
        float,
        Option(min=0.1, max=86400, help="The longest step of a plug-in, OpenSpiel or cabt."),
    ] = Settings.worker_seconds,
    worker_memory_mb: Annotated[
        int, Option(min=256, help="The memory of each worker process of those games.")
    ] = Settings.worker_memory_mb,
    model: Annotated[
        list[str] | None,
        Option(
            metavar="GAME=PATH",
            help="A game's model: a file, uniform or playouts. Repeatable.",
        ),
    ] = None,
    models: Annotated[
        Path | None,
        Option(metavar="DIR", help="Serve and watch the files DIR/GAME/NAME/VERSION.SUFFIX."),
    ] = None,
    poll_seconds: Annotated[
        float, Option(min=0.01, help="The time between looks into that folder.")
    ] = Settings.poll_seconds,
    max_versions: Annotated[
        int, Option(min=1, help="How many versions stay loaded because requests name them.")
    ] = Settings.max_versions,
    device: Annotated[
        list[str] | None,
        Option(help="cpu, cuda or cuda:N. Repeatable. Default: CUDA where there is one."),
    ] = None,
    precision: options.Precision = Settings.precision,
    calibration: options.Calibration = None,
    cache_mb: Annotated[
        int, Option(min=0, help="The size of the evaluation cache; 0 turns it off.")
    ] = Settings.cache_mb,
    max_batch: Annotated[
        int | None, Option(min=1, help="Positions in one model call. Default: to suit the device.")
    ] = Settings.max_batch,
    threads: Annotated[
        int | None, Option(min=1, help="CPU threads for the models. Default: to suit the machine.")
    ] = Settings.threads,
    search_threads: Annotated[
        int | None,
        Option(min=1, max=64, help="Threads that search for each model. Default: by the cores."),
    ] = Settings.search_threads,
    tree_memory_mb: Annotated[
        int | None,
        Option(min=1, help="The memory budget for search trees. Default: by the machine."),
    ] = Settings.tree_memory_mb,
    max_queue: Annotated[
        int, Option(min=1, help="Searches and evaluations in hand before more are refused.")
    ] = Settings.max_queue,
    max_connections: Annotated[
        int, Option(min=1, max=2**20, help="Open connections before more are closed at once.")
    ] = Settings.max_connections,
    connection_seconds: Annotated[
        float, Option(min=1, max=10**6, help="The age at which clients renew a connection.")
    ] = Settings.connection_seconds,
    batch_seconds: Annotated[
        float, Option(min=0.1, help="A model that takes longer hangs, and the server exits.")
    ] = Settings.batch_seconds,
    grace_seconds: Annotated[
        float, Option(min=0, help="How long calls in flight may take to finish at shutdown.")
    ] = Settings.grace_seconds,
    log_level: Annotated[
        LogLevel, Option(case_sensitive=False, help="The least that is logged to stderr.")
    ] = LogLevel.INFO,
    log_format: Annotated[
        LogFormat, Option(case_sensitive=False, help="Lines for people, or a JSON object per line.")
    ] = LogFormat.TEXT,
) -> None:
    """Serve searches and evaluations until SIGINT or SIGTERM."""
    plug_ins = tuple(name for name in game or () if re.fullmatch(_CLASS, name))
    settings = Settings(
        host=host,
        port=port,
        health_port=health_port,
        token=environment_token(token_file),
        tls_cert=tls_cert,
        tls_key=tls_key,
        tls_client_ca=tls_client_ca,
        insecure=insecure,
        metrics_host=metrics_host,
        metrics_port=metrics_port if metrics else None,
        games=tuple(name for name in game or () if name not in plug_ins) or None,
        plug_ins=plug_ins,
        cabt_library=cabt_library,
        max_openspiel_games=max_openspiel_games,
        workers=workers,
        worker_seconds=worker_seconds,
        worker_memory_mb=worker_memory_mb,
        models=_paths_by_game(model or ()),
        model_folder=models,
        poll_seconds=poll_seconds,
        max_versions=max_versions,
        devices=tuple(device or Settings.devices),
        precision=precision,
        calibration=calibration,
        cache_mb=cache_mb,
        max_batch=max_batch,
        threads=threads,
        search_threads=search_threads,
        tree_memory_mb=tree_memory_mb,
        max_queue=max_queue,
        max_connections=max_connections,
        connection_seconds=connection_seconds,
        batch_seconds=batch_seconds,
        grace_seconds=grace_seconds,
    )
    start_logging(log_level.name, log_format)
    # Until the server is warm it has no work to finish, and a compiler cannot be interrupted.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))

    from leafpool_server import server

    server.serve(settings)


def _paths_by_game(assignments: Iterable[str]) -> dict[str, str]:
    paths: dict[str, str] = {}
    for assignment in assignments:
        if not (match := re.fullmatch(_ASSIGNMENT, assignment)):
            raise CommandError(f"--model takes GAME=PATH, not {assignment!r}")
        game, path = match.groups()
        if game in paths:
            raise CommandError(f"--model names {game!r} twice")
        paths[game] = path
    return paths
