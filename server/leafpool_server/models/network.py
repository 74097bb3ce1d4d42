"""What every file format is read into, and the shapes that a game requires of it."""

import abc
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from torch.fx import GraphModule

from leafpool_search import Game
from leafpool_search.evaluation.networks import output_problem
from leafpool_search.games.openspiel.movers import has_mover_input
from leafpool_server.models.base import ModelError

if TYPE_CHECKING:
    from onnx import ModelProto

# The size of each axis, or None where the file leaves it open.
Shape: TypeAlias = Sequence[int | None]


class Network(abc.ABC):
    """A function from a game's input tensors to `(logits, value)` or `(logits, value, aux)`.

    It converts itself for either runtime, and raises `ModelError` where it cannot.
    """

    summary: str
    is_onnx: bool  # else it is torch that runs the file as it was saved
    is_reduced = False  # the file itself has weights in a lower precision than float32
    converts_exactly: bool  # so that either runtime may serve it in float32
    structure: str  # a digest of all but the values of the weights
    content: str  # a digest of everything
    batch_limit: int | None = None

    @abc.abstractmethod
    def to_torch(self) -> GraphModule:
        """Return a new graph, which reads each weight through a `get_attr` node."""

    @abc.abstractmethod
    def to_onnx(self) -> "ModelProto":
        """Return a model whose inputs and outputs are in order. The caller must not change it."""


def check_inputs(game: Game, shapes: Sequence[Shape]) -> None:
    """Refuse a file that declares other inputs than the game's. It may leave out the mover."""
    wanted = [(None, *tensor.shape) for tensor in game.layout.tensors]
    least = len(wanted) - has_mover_input(game)
    if not least <= len(shapes) <= len(wanted) or not all(map(_fits, shapes, wanted)):
        raise ModelError(f"the inputs are {_show(shapes)}, but {game.name} gives {_show(wanted)}")
    for batch, *_ in shapes:
        if batch is not None:
            raise ModelError(f"the batch axis is fixed at {batch}; export it as dynamic")


def check_outputs(game: Game, outputs: Any, rows: int) -> None:
    """Refuse the tensors or arrays that a network gave for `rows`, unless the game can use them."""
    if problem := output_problem(outputs, rows, game.logit_count, game.name):
        raise ModelError(problem)


def _fits(declared: Shape, wanted: Shape) -> bool:
    return len(declared) == len(wanted) and all(
        size in (None, needed) for size, needed in zip(declared[1:], wanted[1:], strict=True)
    )


def _show(shapes: Sequence[Shape]) -> str:
    return " and ".join(str(list(shape)).replace("None", "B") for shape in shapes) or "none"
