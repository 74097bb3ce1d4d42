"""What the author of a compiled game declares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from leafpool_search.compiled import Bools, Words
from leafpool_search.core.game import DRAW_AFTER, MAX_MOVES
from leafpool_search.core.symmetry import Transform

State: TypeAlias = Any  # Its attributes are the fields that `CompiledRules.state` names.
Rng: TypeAlias = Words  # Pass it to `randrange` and `shuffle`.


@dataclass(frozen=True, kw_only=True, eq=False)
class CompiledRules:
    """A two-player zero-sum game as plain functions on one state of a fixed size.

    Numba compiles the functions, and those that they call, with every index checked. Only `play`,
    `determinize` and `previous_decision` may change a state. An action is an index into `actions`,
    and is also the index of its logit.
    """

    name: str
    state: Mapping[str, Any]
    """Each field's NumPy type, or `(type, shape)` for an array. All start as zero."""
    actions: Sequence[str]
    """The name of each action, in `moves` and in replies."""
    input_shape: tuple[int, ...]
    """The shape of the network's input, without the batch axis."""

    mover: Callable[[State], int]
    """Return 0, 1 or `CHANCE`."""
    payoff: Callable[[State], float | None]
    """Return the first player's payoff, from -1 to 1, or None while the game goes on."""
    legal_actions: Callable[[State, Bools], None]
    """Mark the legal actions, or the possible outcomes of chance, in a mask that starts false."""
    play: Callable[[State, int], None]
    """Change the state by a legal action, or by an outcome of chance."""
    encode: Callable[[State, Any], None]
    """Write what the mover can see into an array that starts as zeros."""

    encoding: Literal["floats", "bools", "words"] = "floats"
    """What `encode` fills: float32 or bool of `input_shape`, or int64 words with a bit for each
    cell in C order, from the lowest bit of the first word."""
    channels_last: bool = False
    """Whether `input_shape` is `(height, width, planes)`, and not `(planes, height, width)`."""
    max_legal_actions: int | None = None
    """The most actions that a player ever has. It saves memory where `actions` are many."""
    draw_after: int = DRAW_AFTER
    """By default, self-play and matches call a game a draw after this many moves."""

    outcomes: Sequence[str] = ()
    """The name of each outcome of chance. They are numbered from 0, apart from the actions."""
    weight: Callable[[State, int], int] | None = None
    """Return the relative odds of an outcome, as a whole number; by default 1. One of weight 0 is
    never drawn, but `moves` may name it in place of an outcome that its sender has not seen."""
    determinize: Callable[[State, Rng], None] | None = None
    """Draw anew all that the mover cannot see. A game that has this has hidden information."""
    previous_decision: Callable[[State], int | None] | None = None
    """Take the state back to the last decision of a player, and return the action that was taken
    there, or None if there was none. Mirror descent weighs its worlds by those actions."""
    information_set: Callable[[State], int] | None = None
    """Return a key for all that the mover can see; by default a hash of the encoding."""
    progress: Callable[[State], float] | None = None
    """Return the first player's lead, from -1 to 1, to blend into the values of leaves."""
    playout_action: Callable[[State, Rng], int] | None = None
    """Return a player's next action in a random playout; by default any legal one."""
    endings: Sequence[str] = ("the_rules",)
    """The names of the rules that can end a game."""
    ending: Callable[[State], int] | None = None
    """Return the index in `endings` of the rule that has ended a game."""

    # The functions from here on are not compiled.
    setup: Callable[[State], None] | None = None
    """Turn a state of zeros into the first position."""
    read_start: Callable[[State, str], None] | None = None
    """Turn the first position into the one that a request's `start` describes, or raise
    `InvalidInputError`."""
    validate: Callable[[State], None] | None = None
    """Raise `InvalidInputError` if a request may not give this position."""
    why_illegal: Callable[[State, int], str] | None = None
    """Say why the mover may not take an action, or why an outcome is impossible."""
    notation: Callable[[State], str] | None = None
    """Return the state as a `start`."""
    diagram: Callable[[State], str] | None = None
    """Return the state as human-readable lines of text."""
    players: tuple[str, str] = ("first", "second")
    symmetries: Sequence[Transform] = ()
    """Each takes the input and the logits of one position, and returns those of its image."""
    default_settings: Mapping[str, Any] = field(default_factory=dict)
    """The game's own defaults for the search that suits it, such as `{"simulations": 200}`."""

    def __post_init__(self) -> None:
        names = [*self.actions, *self.outcomes]
        for name in names:
            if not isinstance(name, str) or name.split() != [name]:
                raise ValueError(f"actions, outcomes: {name!r} is not text without spaces")
        if not self.actions or len(set(names)) < len(names):
            raise ValueError("actions, outcomes: there must be an action, and no name twice")
        if not self.input_shape or min(self.input_shape) < 1:
            raise ValueError(f"input_shape: {self.input_shape} needs sizes of at least 1")
        if self.encoding not in ("floats", "bools", "words"):
            raise ValueError(f"encoding: {self.encoding!r} is not floats, bools or words")
        if not self.endings or (self.max_legal_actions or 1) < 1:
            raise ValueError("endings, max_legal_actions: a game needs at least one of each")
        if not 1 <= self.draw_after <= MAX_MOVES:
            raise ValueError(f"draw_after: {self.draw_after} is not from 1 to {MAX_MOVES}")
