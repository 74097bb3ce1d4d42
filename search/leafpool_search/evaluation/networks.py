"""Evaluators from networks: functions of NumPy arrays, and torch modules."""

import contextlib
import functools
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leafpool_search.compiled import FLOAT, Floats
from leafpool_search.errors import EvaluationError
from leafpool_search.evaluation.leaves import Evaluations, Evaluator, Leaves

_OUTPUTS = "the outputs must be (logits, value) or (logits, value, auxiliary)"


def from_network(network: Callable[..., Sequence[ArrayLike]]) -> Evaluator:
    """Make an evaluator from a function that maps input arrays to `(logits, value)`.

    A third output is the auxiliary value. The function may also be a torch module.
    """
    if _is_module(network):
        network = functools.partial(_run_module, network)

    def evaluate(leaves: Leaves) -> Evaluations:
        logits, *values = _arrays(network(*leaves.layout.unpack(leaves.inputs)))
        rows = len(leaves)
        # Axes of one item do not matter, since `squeeze` also takes that of a lone row away.
        values = [v.ravel() if v.size == rows == max(v.shape, default=1) else v for v in values]
        least = leaves.logit_count or max(
            (int(leaves.actions.max(initial=0)) + 1, *logits.shape[1:])
        )
        if problem := output_problem([logits, *values], rows, least, "the game"):
            raise EvaluationError(problem)
        return Evaluations.of_outputs(leaves, logits, *values)

    return evaluate


def as_evaluator(given: Evaluator) -> Evaluator:
    """Return an evaluator as it is, and make one of a torch module."""
    return from_network(given) if _is_module(given) else given  # type: ignore[arg-type]


def output_problem(outputs: Any, rows: int, logit_count: int, game: str) -> str | None:
    """Return why `game` cannot use the tensors or arrays that a network gave for `rows`."""
    if not (_is_two_or_three(outputs) and all(hasattr(output, "shape") for output in outputs)):
        return _OUTPUTS
    logits, *values = outputs
    if logits.shape != (rows, logit_count):
        return (
            f"the logits of a batch of {rows} are {list(logits.shape)}, "
            f"but {game} needs {[rows, logit_count]}"
        )
    for name, value in zip(("value", "auxiliary value"), values, strict=False):
        if value.shape not in ((rows,), (rows, 1)):
            return (
                f"the {name} of a batch of {rows} is {list(value.shape)}, "
                f"but must be [{rows}] or [{rows}, 1]"
            )
    return None


def _is_two_or_three(outputs: Any) -> bool:
    return isinstance(outputs, tuple | list) and len(outputs) in (2, 3)


def _arrays(outputs: Any) -> list[Floats]:
    if not _is_two_or_three(outputs):
        raise EvaluationError(_OUTPUTS)
    try:
        return [np.asarray(output, FLOAT) for output in outputs]
    except (TypeError, ValueError) as error:
        raise EvaluationError(f"the outputs must be arrays of numbers: {error}") from None


def _is_module(network: object) -> bool:
    # This package never imports torch. Whoever has a module has done that.
    nn = sys.modules.get("torch.nn")
    return isinstance(network, getattr(nn, "Module", ()))


def _run_module(module: Any, *inputs: Floats) -> Any:
    """Run `module` as it is now, since it may have been trained or moved since the last call."""
    torch = sys.modules["torch"]
    weights = itertools.chain(module.parameters(), module.buffers())
    like = next((each for each in weights if each.is_floating_point()), None)
    tensors = map(torch.from_numpy, inputs)
    with torch.inference_mode(), _in_eval_mode(module):
        outputs = module(*(each if like is None else each.to(like) for each in tensors))
    if not _is_two_or_three(outputs):
        return outputs
    return [each.detach().float().cpu() if torch.is_tensor(each) else each for each in outputs]


@contextlib.contextmanager
def _in_eval_mode(module: Any) -> Iterator[None]:
    # A frozen module has no mode, and an exported one has a mode that cannot change.
    modes = [(each, each.training) for each in module.modules() if hasattr(each, "training")]
    if any(training for _, training in modes):
        with contextlib.suppress(NotImplementedError):
            module.eval()
    try:
        yield
    finally:
        for each, training in modes:  # `train` also sets the children, which come later.
            if each.training != training:
                each.train(training)
