"""No method may change the state that it is given.

A state is any object, so it cannot be compared with a copy, and a cache inside it is harmless.
A change therefore counts only where a witness, which is another method, answers otherwise after
it. A witness whose answers vary by themselves proves nothing.
"""

import contextlib
import functools
import io
import pickle
import random
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from leafpool_search.plugin.audit.faults import ChangedStateError, FailedCallError
from leafpool_search.plugin.audit.probe import Node, Probe
from leafpool_search.plugin.audit.walk import SEEDS, Visit, future
from leafpool_search.plugin.checks import overrides
from leafpool_search.plugin.rules import Rules

# A witness that answers at random passes for proof in under 1 of 200,000 positions.
BEFORE, AFTER = 3, 64
TWINS = 16
HORIZON = 2  # moves
TEXTS = ("notation", "diagram")
FUTURE = "play"  # This witness plays on from the state, and so sees what is hidden in it.

Call: TypeAlias = Callable[[Node], Any]


def check_play(probe: Probe, visit: Visit, rng: random.Random) -> bool:
    if (action := visit.action) is None:
        return False
    witnesses = _queries(probe, visit)
    if witness := _witness(visit.node, lambda node: probe.play(node, action), witnesses):
        evidence = f"after the last move, {witness} gives another answer for the state before it"
        raise ChangedStateError("play", evidence, (*visit.node.moves, str(action.name)))
    return True


def check_other_methods(probe: Probe, visit: Visit, rng: random.Random) -> bool:
    """Each trial takes a new state, since a change may happen only in the first call."""
    witnesses = _queries(probe, visit)
    suspects = witnesses | _other_calls(probe, visit, rng)
    if visit.action is not None:
        seed = rng.getrandbits(32)
        witnesses[FUTURE] = lambda node: future(probe, node, seed, HORIZON)
    twin = functools.partial(_twin, probe, visit)
    with contextlib.suppress(_OtherTurnError):
        if not _are_harmless(twin, suspects, witnesses):
            for name, suspect in suspects.items():
                others = {other: call for other, call in witnesses.items() if other != name}
                if evidence := _evidence(twin, suspect, others, name in witnesses):
                    raise ChangedStateError(name, evidence, visit.node.moves)
    return True


def check_records(probe: Probe, visit: Visit, rng: random.Random) -> bool:
    """Call each function of a compiled game once. Its adapter compares the state's bytes."""
    for call in (_queries(probe, visit) | _other_calls(probe, visit, rng)).values():
        call(visit.node)
    return True


def alters(node: Node, call: Call) -> bool:
    """Return whether `call` changes any of the state's contents, harmless or not."""
    before = _contents(node.state)
    call(node)
    return _contents(node.state) != before


class _OtherTurnError(Exception):
    """A step that was taken again led to a state in which other methods apply."""


def _twin(probe: Probe, visit: Visit) -> Node:
    node = visit.node.remake()
    if probe.traits.chance and probe.turn(node) != visit.turn:
        raise _OtherTurnError
    return node


def _queries(probe: Probe, visit: Visit) -> dict[str, Call]:
    return {name: functools.partial(probe.answer, name) for name in probe.queries(visit.turn)}


def _other_calls(probe: Probe, visit: Visit, rng: random.Random) -> dict[str, Call]:
    """Return the methods whose own answers are no evidence, since they may show a cache."""
    methods = (*TEXTS, "ending") if visit.turn is None else TEXTS
    texts = [name for name in methods if overrides(probe.rules, name)]
    calls: dict[str, Call] = {name: functools.partial(probe.answer, name) for name in texts}
    if probe.traits.hidden_information and visit.is_decision and not visit.node.is_world:
        calls["determinize"] = lambda node: probe.determinize(node, rng.randrange(SEEDS))
    return calls


def _are_harmless(
    twin: Callable[[], Node], suspects: Mapping[str, Call], witnesses: Mapping[str, Call]
) -> bool:
    """Test all pairs at once: in one of two orders, each witness comes before each suspect."""
    for order in (list(witnesses.values()), list(witnesses.values())[::-1]):
        node = twin()
        try:
            # A second call in a row shows a change that a third would undo.
            before = [(witness(node), witness(node)) for witness in order]
            for name in suspects.keys() - witnesses.keys():
                suspects[name](node)
            if before != [(witness(node),) * 2 for witness in order]:
                return False
        except FailedCallError:  # A changed state may no longer make sense.
            return False
    return True


def _evidence(
    twin: Callable[[], Node], suspect: Call, witnesses: Mapping[str, Call], testifies: bool
) -> str:
    for name, call in witnesses.items():
        # A generator that the rules keep could move the future too, so the contents must change.
        if _witness(twin(), suspect, {name: call}) and (name != FUTURE or alters(twin(), suspect)):
            return f"{name} gives another answer after it"
    if testifies and _spoils_itself(twin, suspect) and alters(twin(), suspect):
        return "a second call gives another answer"
    return ""


def _witness(node: Node, suspect: Call, witnesses: Mapping[str, Call]) -> str:
    """Return the name of a witness that has one answer until `suspect` is called, then another."""
    # They take turns, so that a change by one of them is not put down to the suspect.
    first, *later = ({name: ask(node) for name, ask in witnesses.items()} for _ in range(BEFORE))
    steady = {name: one for name, one in first.items() if all(one == each[name] for each in later)}
    suspect(node)
    for name, before in steady.items():
        witness = witnesses[name]
        if (after := witness(node)) != before and all(witness(node) == after for _ in range(AFTER)):
            return name
    return ""


def _spoils_itself(twin: Callable[[], Node], call: Call) -> bool:
    """Return whether new states all get one answer, and never get it a second time."""
    answer = call(twin())
    nodes = (twin() for _ in range(TWINS))
    return all(call(node) == answer and call(node) != answer for node in nodes)


class _Pickler(pickle.Pickler):
    def persistent_id(self, obj: Any) -> str | None:
        """Leave out the rules and random generators, which a state may refer to."""
        shared = (Rules, random.Random, np.random.Generator, np.random.RandomState)
        return "shared" if isinstance(obj, shared) else None


def _contents(state: Any) -> bytes | None:
    file = io.BytesIO()
    try:
        _Pickler(file).dump(state)
    except Exception:  # A state need not be picklable.
        return None
    return file.getvalue()
