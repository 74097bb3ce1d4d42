"""The JSON of a request's `start`."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from leafpool_search.errors import InvalidInputError, quoted
from leafpool_search.games.cabt.belief import Belief, Guess
from leafpool_search.games.cabt.engine import Hidden
from leafpool_search.games.cabt.library import Catalog
from leafpool_search.games.cabt.memory import UNKNOWN, Memory
from leafpool_search.games.cabt.observation import DECK_SIZE, Json, Observation
from leafpool_search.games.cabt.progress import Progress

MAX_LENGTH = 1 << 23  # The logs of a turn with the engine's 100,000 actions take 6 MB.
MAX_GUESSES = 1024
FIELDS = ("observation", "your_full_deck", "opponent_prior_deck", "memory", "progress", "hidden")
DEFAULT_PROGRESS = Progress.TURN


class Knowledge(NamedTuple):
    """What a `start` says beside its observation."""

    belief: Belief
    memory: Memory  # It has taken in the observation.
    growth: Mapping[int, int]  # See `board_lead`.
    hidden: Hidden | None  # This is the truth, for the fixed-hidden search.


def read_json(text: str) -> Json:
    if len(text) > MAX_LENGTH:
        raise InvalidInputError(f"start: over the limit of {MAX_LENGTH} characters")
    try:
        return msgspec.json.decode(text, type=Json)
    except (ValueError, RecursionError):
        return {}


def read_observation(given: Any) -> Observation:
    if not isinstance(given, dict):
        raise InvalidInputError(
            "start: must be a JSON object with observation, your_full_deck and opponent_prior_deck"
        )
    if given.get("select", {}) is None:
        raise InvalidInputError(
            "start: an observation whose select is null asks for your deck, and has nothing to "
            f"search; answer it with your {DECK_SIZE} card ids"
        )
    with refusing("the observation"):
        return msgspec.convert(given, Observation)


def read_knowledge(fields: Mapping[str, Any], catalog: Catalog) -> Knowledge:
    """Read the rest of a `start`, and check all card ids in it, since they go to the engine."""
    _require_known(fields, FIELDS, "it")
    observation, hidden = fields["observation"], None
    deck = read_deck_list(fields.get("your_full_deck"), "your_full_deck", catalog)
    guesses = _guesses(fields.get("opponent_prior_deck"), catalog)
    if isinstance(given := fields.get("hidden"), dict):
        hidden = Hidden(*(_cards(given.get(field), field, catalog) for field in Hidden._fields))
    with refusing("memory"):
        # A caller's own `Memory` is copied, so that a search does not change it.
        memory = msgspec.convert(
            msgspec.to_builtins(fields.get("memory") or {}), Memory, strict=False
        )
        if not memory.opponent_cards.keys() >= set(memory.opponent_hand):
            raise ValueError("opponent_hand has a serial that opponent_cards lacks")
    with refusing("the observation"):
        memory.observe(observation, deck)
        belief = Belief(observation, memory, deck, guesses, catalog.basic_pokemon)
    tops = [card for top in memory.deck_tops for card in top if card != UNKNOWN]
    remembered = [*memory.opponent_cards.values(), *memory.prizes[0], *memory.prizes[1], *tops]
    _cards(remembered, "the observation or memory", catalog)
    growth = catalog.growth(itertools.chain(deck, *(guess.cards for guess in guesses)))
    return Knowledge(belief, memory, growth, hidden)


def read_progress(given: Any) -> Progress:
    if given is not None and given not in list(Progress):
        choices = ", ".join(Progress)
        raise InvalidInputError(f"start: progress is {quoted(str(given))}, not one of {choices}")
    return Progress(given or DEFAULT_PROGRESS)


def read_deck_list(given: Any, field: str, catalog: Catalog) -> list[int]:
    cards = _cards(given, field, catalog)
    if len(cards) != DECK_SIZE:
        raise InvalidInputError(f"start: {field} needs {DECK_SIZE} cards, and has {len(cards)}")
    if catalog.basic_pokemon.isdisjoint(cards):
        raise InvalidInputError(f"start: {field} needs a Basic Pokémon")
    return cards


@contextlib.contextmanager
def refusing(part: str) -> Iterator[None]:
    """Blame this part of the request for the errors that come of reading a malformed one."""
    try:
        yield
    except InvalidInputError:
        raise
    except msgspec.ValidationError as error:
        raise InvalidInputError(f"start: {part} is malformed: {error!s:.200}") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InvalidInputError(
            f"start: {part} is malformed: {type(error).__name__}: {error!s:.200}"
        ) from None


def _guesses(given: Any, catalog: Catalog) -> list[Guess]:
    """Read one deck list, or several, each of which may be an object with a weight."""
    field, given = "opponent_prior_deck", [given] if isinstance(given, dict) else given
    if not (
        isinstance(given, list | tuple) and given and isinstance(given[0], list | tuple | dict)
    ):
        return [Guess(read_deck_list(given, field, catalog))]
    if len(given) > MAX_GUESSES:
        raise InvalidInputError(f"start: {field} is over the limit of {MAX_GUESSES} lists")
    guesses = []
    for number, each in enumerate(given):
        item, name = each if isinstance(each, dict) else {"cards": each}, f"{field}[{number}]"
        _require_known(item, ("cards", "weight"), name)
        if type(weight := item.get("weight", 1)) not in (int, float) or not 0 <= weight < math.inf:
            raise InvalidInputError(f"start: the weight of {name} must be a number, 0 or more")
        guesses.append(Guess(read_deck_list(item.get("cards"), name, catalog), weight))
    if not (guesses := [guess for guess in guesses if guess.weight]):
        raise InvalidInputError(f"start: {field} needs a weight above 0")
    return guesses


def _require_known(given: Iterable[str], known: Sequence[str], owner: str) -> None:
    """Refuse a misspelt field, which would silently lose what it was meant to say."""
    for name in given:
        if name not in known:
            raise InvalidInputError(
                f"start: {owner} has {quoted(str(name))}, which is not one of {', '.join(known)}"
            )


def _cards(given: Any, field: str, catalog: Catalog) -> list[int]:
    if not (isinstance(given, list | tuple) and set(map(type, given)) <= {int}):
        raise InvalidInputError(f"start: {field} must be a list of card ids")
    if unknown := set(given) - catalog.ids:
        raise InvalidInputError(f"start: {field} has {min(unknown)}, which is no card's id")
    return list(given)
