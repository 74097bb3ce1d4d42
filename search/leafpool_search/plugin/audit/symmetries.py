"""A declared symmetry must be one of the rules'.

It is declared on arrays, so the only way to reach a state's image is to play the images of its
moves. An outcome of chance has no logit, so all are followed until an input tells them apart.
"""

import random
from typing import NamedTuple

import numpy as np

from leafpool_search.core.game import CHANCE
from leafpool_search.core.symmetry import Symmetry
from leafpool_search.plugin.audit.faults import FaultError, spelled
from leafpool_search.plugin.audit.probe import Look, Node, Probe
from leafpool_search.plugin.audit.walk import Played

MAX_CANDIDATES = 256


class _Image(NamedTuple):
    """A state that may be the image of the game's."""

    node: Node
    sign: int = 1  # -1 if the players have changed places


def check_symmetry(number: int, probe: Probe, played: Played, rng: random.Random) -> bool:
    """Return False if the image of the first decision does not arise from the same start."""
    symmetry = probe.traits.symmetries[number]
    images, reached = [_Image(played[0][0].node)], False
    for visit, look in played:
        if visit.node.is_world:
            break
        if visit.turn == CHANCE:
            continue
        if not (settled := _after_chance(probe, images)):
            break
        if visit.turn is None:
            if not reached or any(_pays(probe, image, look) for image in settled):
                break
            raise _fault(number, "has another payoff", visit.node, settled)
        inputs = [array.ravel() for array in probe.inputs(visit.node)]
        wanted = [array[source] for array, source in zip(inputs, symmetry.inputs, strict=True)]
        if not (matching := [image for image in settled if _shows(probe, image.node, wanted)]):
            if reached:
                raise _fault(number, "has another input, or is over", visit.node, settled)
            break
        reached = True
        legal = {_image_of(logit, symmetry) for logit in look.logits}
        images = []
        for node, _ in matching:
            if (actions := {each.logit: each for each in probe.actions(node)}).keys() == legal:
                sign = 1 if probe.mover(node) == visit.turn else -1
                if visit.action is None:
                    return True
                action = actions[_image_of(visit.action.logit, symmetry)]
                images.append(_Image(probe.play(node, action), sign))
        if not images:
            difference = f"has other legal actions, such as logit {min(actions.keys() ^ legal)}"
            raise _fault(number, difference, visit.node, matching)
    return reached


def _after_chance(probe: Probe, images: list[_Image]) -> list[_Image]:
    """Return every state that chance can lead to, or none if they are too many."""
    settled, waiting = [], list(images)
    for _ in range(MAX_CANDIDATES):
        image = waiting.pop()
        if probe.turn(image.node) == CHANCE:
            outcomes = (each for each in probe.actions(image.node) if each.probability > 0)
            waiting += [image._replace(node=probe.play(image.node, each)) for each in outcomes]
        else:
            settled.append(image)
        if not waiting:
            return settled
    return []


def _shows(probe: Probe, node: Node, wanted: list[np.ndarray]) -> bool:
    if probe.payoff(node) is not None:
        return False
    inputs = (array.ravel() for array in probe.inputs(node))
    return all(map(np.allclose, inputs, wanted))


def _pays(probe: Probe, image: _Image, look: Look) -> bool:
    payoff = probe.payoff(image.node)
    return payoff is not None and bool(np.isclose(image.sign * payoff, look.payoff or 0))


def _image_of(logit: int, symmetry: Symmetry) -> int:
    return int(np.flatnonzero(symmetry.logits == logit)[0])


def _fault(number: int, difference: str, node: Node, images: list[_Image]) -> FaultError:
    moves = spelled(images[0].node.moves)
    problem = f"is not a symmetry of the rules: the image of these moves, {moves}, {difference}"
    return FaultError(f"symmetries[{number}]", problem, node.moves)
