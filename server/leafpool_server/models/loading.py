"""From a path to a model that is ready to serve."""

import dataclasses
import hashlib
import logging
import pkgutil
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from leafpool_search import Game
from leafpool_server.models.base import Model, ModelError
from leafpool_server.models.hardware import Hardware
from leafpool_server.models.samples import has_games_of
from leafpool_server.models.uniform import UniformModel

if TYPE_CHECKING:
    from leafpool_server.models.network import Network

logger = logging.getLogger(__name__)

BUNDLED = Path(__file__).parent / "bundled"  # `<game>.safetensors` there is the game's default
# At equal time on a CPU, these games' bundled networks play better in int8.
BUNDLED_IN_INT8 = {"connect_four", "shogi"}
UNIFORM = "uniform"
# By name, since each of these imports torch.
READERS = {
    ".safetensors": "leafpool_server.models.checkpoint:read_network",
    ".pt2": "leafpool_server.models.exported:read_network",
    ".onnx": "leafpool_server.models.onnx:read_network",
}
# A process can neither read two `.pt2` files at once, nor ready a model during a graph's capture.
_loading = threading.Lock()


def load_model(
    game: Game,
    path: str | None,
    *,
    device: str = "auto",
    precision: str = "auto",
    max_batch: int | None = None,
    threads: int | None = None,
    calibration: str | Path | None = None,
) -> Model:
    """The model at `path`, checked and warm, or `ModelError`. `None` is the game's default."""
    shards = None if calibration is None else Path(calibration)
    hardware = Hardware(device, precision, max_batch, threads, shards)
    if path is None:
        return _default_model(game, hardware)
    if path == UNIFORM:
        return UniformModel(max_batch)
    try:
        return _load_file(game, Path(path), hardware)
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from error


def _default_model(game: Game, hardware: Hardware) -> Model:
    bundled = BUNDLED / f"{game.name}.safetensors"
    if not bundled.is_file():
        return UniformModel(hardware.max_batch)
    if (shards := hardware.calibration) and not has_games_of(game, shards):
        # A server's calibration is usually meant for another of its games.
        logger.warning("%s calibrates on random games, since %s has none", game.name, shards)
        hardware = dataclasses.replace(hardware, calibration=None)
    if game.name in BUNDLED_IN_INT8:
        hardware = dataclasses.replace(hardware, prefers_int8=True)
    return _load_file(game, bundled, hardware)


def _load_file(game: Game, path: Path, hardware: Hardware) -> Model:
    try:
        with _loading:
            return _network_model(game, path, hardware)
    except ModelError:
        raise
    except Exception as error:
        # Torch and ONNX Runtime answer a damaged file or a full device with errors of any class.
        raise ModelError(f"the model cannot be loaded: {type(error).__name__}: {error}") from error


def _network_model(game: Game, path: Path, hardware: Hardware) -> Model:
    if path.suffix not in READERS:
        raise ModelError(f"a model is `{UNIFORM}` or a file that ends in {', '.join(READERS)}")
    if not path.is_file():
        raise ModelError("no such file")

    from leafpool_server.models.network_model import NetworkModel
    from leafpool_server.models.runtimes import open_runtime

    version, network = file_version(path), read_network(path, game)
    model = NetworkModel(game, open_runtime(game, network, hardware), version, network.summary)
    for warning in model.warnings:
        logger.warning("%s: %s", version, warning)
    return model


def read_network(path: Path, game: Game) -> "Network":
    network: Network = pkgutil.resolve_name(READERS[path.suffix])(path, game)
    return network


def file_version(path: Path) -> str:
    """The version that a server gives the model in `path`."""
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in model_files(path)))
    return f"{path.stem}@{digest.hexdigest()[:8]}"


def model_files(path: Path) -> list[Path]:
    """`path`, and the second file in which torch's ONNX exporter keeps the weights, if any."""
    weights = path.with_name(f"{path.name}.data")
    return [path, weights] if weights.is_file() else [path]
