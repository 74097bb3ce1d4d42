"""Self-play on a Ray cluster. Ray places each range of seeds, and retries one that is lost."""

import contextlib
import dataclasses
import logging
import math
import signal
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import ray

from leafpool_client.selfplay import (
    TICK_SECONDS,
    GameBatch,
    NoServerError,
    SelfPlayError,
    Ticks,
    play,
)
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_server.cli.connect import describe_int8, embedded_client
from leafpool_server.cli.followed_models import wait_for_model
from leafpool_server.settings import AUTO_DEVICE, INT8, Settings

logger = logging.getLogger(__name__)

MAX_RETRIES = 10  # of one range


@contextlib.contextmanager
def joined_cluster(address: str, settings: Settings) -> Iterator[Settings]:
    """Be the cluster's driver within the block, and yield the settings for a worker's server."""
    (device,) = settings.devices
    if device not in (AUTO_DEVICE, "cpu", "cuda"):
        raise SelfPlayError("Ray chooses each server's GPU, so --device takes auto, cpu or cuda")
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise SelfPlayError(f"cannot join the Ray cluster at {address}: {error}") from None
    try:
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray has put a handler there that just exits.
        has_gpus = "GPU" in ray.cluster_resources()
        gpus_suit = has_gpus and settings.precision != INT8
        on_gpus = device == "cuda" or (device == AUTO_DEVICE and gpus_suit)
        if on_gpus and not has_gpus:
            logger.warning("the cluster has no GPU yet, so the games wait for one")
        # Ray shows a task only the GPU that it was given.
        yield dataclasses.replace(settings, devices=("cuda" if on_gpus else "cpu",), threads=1)
    except ray.exceptions.RayTaskError as error:
        raise SelfPlayError(f"on a Ray worker: {error.cause}") from None
    except ray.exceptions.RayError as error:
        raise SelfPlayError(f"Ray gave up: {str(error).splitlines()[0]}") from None
    finally:
        ray.shutdown()


def play_on_ray(
    settings: Settings,
    request: pb.SelfPlayRequest,
    seeds: Sequence[int],
    range_games: int,
    stall_seconds: float,
    stop: threading.Event,
) -> Ticks:
    """Exactly one game for each seed. A range comes back whole, so a retry doubles nothing."""
    on_gpus = settings.devices == ("cuda",)
    retried: Any = [NoServerError]  # Ray takes a list here, though its annotation says bool.
    task = ray.remote(
        num_cpus=1, num_gpus=int(on_gpus), max_retries=MAX_RETRIES, retry_exceptions=retried
    )(_play_range)
    servers = max(ray.cluster_resources().get("GPU" if on_gpus else "CPU", 0), 1)
    size = min(range_games, math.ceil(len(seeds) / servers))
    message = ray.put(request.SerializeToString())  # With its starts, it may be large.
    pending = [
        task.remote(settings, message, seeds[first : first + size], stall_seconds)
        for first in range(0, len(seeds), size)
    ]
    described = is_last = False
    while pending and not is_last:
        is_last = stop.is_set()  # Then all the ranges that are done are taken at once.
        count = len(pending) if is_last else 1
        done, pending = ray.wait(pending, num_returns=count, timeout=TICK_SECONDS)
        for models, games in map(ray.get, done):
            if not described:
                _describe(settings, [pb.ModelInfo.FromString(model) for model in models])
                described = True
            yield from games
        yield None


def _describe(settings: Settings, models: Sequence[pb.ModelInfo]) -> None:
    """Repeat what a worker's server says of its models, since its stderr stays on its node."""
    describe_int8(settings, models)
    for model in models:
        for warning in model.warnings:
            logger.warning("%s", warning)


def _play_range(
    settings: Settings, message: bytes, seeds: Sequence[int], stall_seconds: float
) -> tuple[list[bytes], list[GameBatch]]:
    """Return the server's models, each as a serialized message, and the games."""
    request = pb.SelfPlayRequest.FromString(message)
    with embedded_client(settings, describe=False) as client:
        wait_for_model(client, settings, request.model, stall_seconds)
        models = [model.SerializeToString() for model in client.list_models()]
        servers = {"the embedded server": client}
        return models, list(play(servers, request, seeds, 0, stall_seconds))
