"""`Evaluate` requests to jobs, and their results to replies."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leafpool_client.tensors import to_array, to_tensor
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import Game, GameOverError, InvalidInputError, Leaves, Position
from leafpool_search.compiled import Floats
from leafpool_search.errors import quoted
from leafpool_search.games.openspiel.movers import UNKNOWN_MOVER, has_mover_input
from leafpool_server.catalog import Catalog
from leafpool_server.engine import Engine, PositionJob, TensorJob
from leafpool_server.rpc.positions import read_position
from leafpool_server.rpc.sizes import MAX_EVALUATE_ROWS, require_sendable, require_sendable_actions

ACTION_BYTES = 6  # A reply has a prior beside each name and its tag.
MAX_AXES = 8  # that are read of a shape before it is checked


class Evaluation(NamedTuple):
    """A job, and the engine that it is for."""

    engine: Engine
    job: PositionJob | TensorJob


def evaluated_game(request: pb.EvaluateRequest) -> str:
    if bool(request.positions) == bool(request.tensors):
        raise InvalidInputError("positions: give either positions, or game and tensors")
    return request.game if request.tensors else request.positions[0].game


def declared_bytes(request: pb.EvaluateRequest) -> int:
    """Of the first tensor, going by its unchecked shape."""
    return 4 * math.prod(request.tensors[0].shape[:MAX_AXES]) if request.tensors else 0


def read_evaluation(catalog: Catalog, request: pb.EvaluateRequest) -> Evaluation:
    game = catalog.game(evaluated_game(request))
    engine = catalog.engine(game, request.model)
    if request.tensors:
        return Evaluation(engine, TensorJob(_tensor_leaves(game, request.tensors)))
    if request.game not in ("", game.name):
        raise InvalidInputError(f"game: {quoted(request.game)} is not the game of the positions")
    _require_row_count("positions", len(request.positions))
    positions = [
        _playable_position(catalog, game, message, f"positions[{i}]")
        for i, message in enumerate(request.positions)
    ]
    require_sendable_actions(positions, ACTION_BYTES)
    return Evaluation(engine, PositionJob(positions))


def evaluation_reply(job: PositionJob | TensorJob, version: str) -> pb.EvaluateResponse:
    """The reply to a job that has run. Raises the error of one that failed."""
    reply = pb.EvaluateResponse(model_version=version)
    if isinstance(job, PositionJob):
        for actions, priors, value in job.answer():
            reply.evaluations.add(actions=actions, priors=priors, value=value)
    else:
        logits = np.concatenate([piece.logits for piece in job.answer()])
        values = np.concatenate([piece.values for piece in job.answer()])
        reply.tensors.extend([to_tensor(logits.reshape(len(values), -1)), to_tensor(values)])
    return reply


def _playable_position(catalog: Catalog, game: Game, message: pb.Position, field: str) -> Position:
    if not catalog.is_name_of(game, message.game):
        raise InvalidInputError(f"{field}.game: all positions must be of one game, {game.name}")
    position = read_position(catalog, message, field)
    try:
        position.require_playable()
    except GameOverError as error:
        raise GameOverError(f"{field}: {error}") from None
    except InvalidInputError as error:
        raise InvalidInputError(f"{field}.{error}") from None
    return position


def _tensor_leaves(game: Game, tensors: Sequence[pb.Tensor]) -> Leaves:
    """Leaves that ask for every logit."""
    inputs = game.layout.tensors
    omits_mover = has_mover_input(game) and len(tensors) == len(inputs) - 1
    if len(tensors) != len(inputs) and not omits_mover:
        raise InvalidInputError(f"tensors: {game.name} takes {len(inputs)}, not {len(tensors)}")
    rows = tensors[0].shape[0] if tensors[0].shape else 1
    _require_row_count("tensors[0].shape", rows)
    require_sendable(4 * rows * (game.logit_count + 1))
    arrays = [
        _checked_array(tensor, [rows, *wanted.shape], f"tensors[{i}]")
        for i, (tensor, wanted) in enumerate(zip(tensors, inputs, strict=False))
    ]
    if omits_mover:
        arrays.append(np.full((rows, *inputs[-1].shape), UNKNOWN_MOVER, np.float32))
    return Leaves(
        game.layout.as_floats,
        game.layout.float_rows(arrays),
        offsets=np.arange(rows + 1, dtype=np.int32) * np.int32(game.logit_count),
        actions=np.tile(np.arange(game.logit_count, dtype=np.int32), rows),
    )


def _checked_array(tensor: pb.Tensor, shape: list[int], field: str) -> Floats:
    if tensor.shape != shape:
        raise InvalidInputError(f"{field}.shape: {tensor.shape[:MAX_AXES]} should be {shape}")
    try:
        array = to_array(tensor)
    except ValueError:
        raise InvalidInputError(
            f"{field}.data: {len(tensor.data)} bytes are not {math.prod(shape)} float32 values"
        ) from None
    if not np.isfinite(array).all():
        raise InvalidInputError(f"{field}.data: a value is not finite")
    return array


def _require_row_count(field: str, rows: int) -> None:
    if not 1 <= rows <= MAX_EVALUATE_ROWS:
        raise InvalidInputError(
            f"{field}: a batch of {rows} is not between 1 and the limit of {MAX_EVALUATE_ROWS}"
        )
