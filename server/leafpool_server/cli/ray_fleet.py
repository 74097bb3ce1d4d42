"""Self-play on a Ray cluster. Ray places each range of seeds, and retries it if its node dies."""

import dataclasses
import logging
import math
from collections.abc import Generator, Sequence

import ray

from leafpool_client.selfplay import GameBatch, SelfPlayError, play
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_server.cli.connect import describe_int8, embedded_client
from leafpool_server.settings import AUTO_DEVICE, INT8, Settings

logger = logging.getLogger(__name__)

MAX_RETRIES = 10  # of one range


def play_on_ray(
    address: str,
    settings: Settings,
    request: pb.SelfPlayRequest,
    seeds: Sequence[int],
    range_games: int,
) -> Generator[GameBatch, None, None]:
    """Exactly one game for each seed. A range comes back whole, so a retry doubles nothing."""
    (device,) = settings.devices
    if device not in (AUTO_DEVICE, "cpu", "cuda"):
        raise SelfPlayError("Ray chooses each server's GPU, so --device takes auto, cpu or cuda")
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise SelfPlayError(f"cannot join the Ray cluster at {address}: {error}") from None
    try:
        resources = ray.cluster_resources()
        gpus_suit = "GPU" in resources and settings.precision != INT8
        on_gpus = device == "cuda" or (device == AUTO_DEVICE and gpus_suit)
        if on_gpus and "GPU" not in resources:
            logger.warning("the cluster has no GPU yet, so the games wait for one")
        # Ray shows a task only the GPU that it was given.
        settings = dataclasses.replace(settings, devices=("cuda" if on_gpus else "cpu",), threads=1)
        task = ray.remote(num_cpus=1, num_gpus=int(on_gpus), max_retries=MAX_RETRIES)(_play_range)
        servers = max(resources.get("GPU" if on_gpus else "CPU", 0), 1)
        size = min(range_games, math.ceil(len(seeds) / servers))
        pending = [
            task.remote(settings, request.SerializeToString(), seeds[first : first + size])
            for first in range(0, len(seeds), size)
        ]
        described = False
        while pending:
            (done,), pending = ray.wait(pending)
            models, games = ray.get(done)
            if not described:
                _describe(settings, [pb.ModelInfo.FromString(model) for model in models])
                described = True
            yield from games
    except ray.exceptions.RayTaskError as error:
        raise SelfPlayError(f"on a Ray worker: {error.cause}") from None
    except ray.exceptions.RayError as error:
        raise SelfPlayError(f"Ray gave up: {str(error).splitlines()[0]}") from None
    finally:
        ray.shutdown()


def _describe(settings: Settings, models: Sequence[pb.ModelInfo]) -> None:
    """Repeat what a worker's server says of its models, since its stderr stays on its node."""
    describe_int8(settings, models)
    for model in models:
        for warning in model.warnings:
            logger.warning("%s", warning)


def _play_range(
    settings: Settings, request: bytes, seeds: Sequence[int]
) -> tuple[list[bytes], list[GameBatch]]:
    """Return the server's models, each as a serialized message, and the games."""
    with embedded_client(settings, describe=False) as client:
        models = [model.SerializeToString() for model in client.list_models()]
        servers = {"the embedded server": client}
        games = play(servers, pb.SelfPlayRequest.FromString(request), seeds, wait_seconds=0)
        return models, list(games)
