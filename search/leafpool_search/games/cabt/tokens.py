"""What the mover sees, as tokens. They are the network's inputs and the key of a node.

Nothing in them depends on the order of a pile. They are made as the bytes of float32 rows, part by
part, because most parts of a state are as they were in the state before it.
"""

import functools
import operator
import struct
from collections.abc import Sequence

import numpy as np

from leafpool_search.compiled import FLOAT, Floats
from leafpool_search.games.cabt.observation import (
    ACTIVE,
    BENCH,
    Cards,
    Observation,
    Pokemon,
)
from leafpool_search.games.cabt.options import (
    MAX_ACTIONS,
    OPPONENTS,
    Meaning,
    meanings_of,
    place_of,
)
from leafpool_search.plugin import Action, Key

MAX_STATE_TOKENS = 160
STATE_FIELDS = ("kind", "card", "place", "amount")
# These are the first option's meaning, with 1 added to its type, the cards of the next two options,
# and the number of options.
ACTION_FIELDS = (*Meaning._fields, "second_card", "third_card", "options")
SHAPES = ((MAX_STATE_TOKENS, len(STATE_FIELDS)), (MAX_ACTIONS, len(ACTION_FIELDS)))

# Each of these fields of an observation is a kind of token, with its value as the amount.
_OF_SELECT = ("min_count", "max_count", "remain_damage_counter", "remain_energy_cost")
_OF_TURN = (
    *("turn", "turn_action_count", "supporter_played"),
    *("stadium_played", "energy_attached", "retreated"),
)
_OF_PLAYER = (
    *("deck_count", "hand_count", "bench_max"),
    *("poisoned", "burned", "asleep", "paralyzed", "confused"),
)
_OF_POKEMON = ("hp", "max_hp", "appear_this_turn")
# Each of these has a token for each card, with its copies as the amount.
_ATTACHMENTS = ("energy_cards", "tools", "pre_evolution")
_PILES = ("effect", "context_card", "stadium", "looking", "hand", "deck", "discard")
_OTHERS = ("type", "context", "went_first", "prizes", "face_down")

KINDS = (*_OTHERS, *_OF_SELECT, *_OF_TURN, *_OF_PLAYER, *_OF_POKEMON, *_ATTACHMENTS, *_PILES)
_KINDS = {name: number for number, name in enumerate(KINDS, 1)}  # 0 is padding
_STATE_TOKEN, _ACTION_TOKEN = (struct.Struct(f"{fields}f") for _, fields in SHAPES)
_select_amounts, _turn_amounts, _player_amounts, _pokemon_amounts = (
    operator.attrgetter(*kinds) for kinds in (_OF_SELECT, _OF_TURN, _OF_PLAYER, _OF_POKEMON)
)
_cached = functools.lru_cache(maxsize=4096)


def state_tokens(observation: Observation) -> bytes:
    """Return the rows of `STATE_FIELDS`, with the least important tokens last."""
    select, current = observation.select, observation.current
    mover = current.your_index
    you, opponent = current.players[mover], current.players[1 - mover]
    parts = [
        _heading(select.type, select.context, current.first_player == mover),
        _fields(_OF_SELECT, _select_amounts(select), 0, 0),
        _fields(_OF_TURN, _turn_amounts(current), 0, 0),
        _pile("effect", (select.effect,), 0) if select.effect else b"",
        _pile("context_card", (select.context_card,), 0) if select.context_card else b"",
        _pile("stadium", current.stadium, 0),
        _pile("looking", current.looking, 0),
        _pile("hand", you.hand, 0),
    ]
    for side, player in ((0, you), (OPPONENTS, opponent)):
        parts += (
            _STATE_TOKEN.pack(_KINDS["prizes"], 0, side, len(player.prize)),
            _fields(_OF_PLAYER, _player_amounts(player), 0, side),
            _in_play(ACTIVE, player.active, side),
            _in_play(BENCH, player.bench, side),
        )
    parts += (
        _pile("deck", select.deck, 0),
        _pile("discard", you.discard, 0),
        _pile("discard", opponent.discard, OPPONENTS),
    )
    return b"".join(parts)


def padded(tokens: bytes, actions: Sequence[Action]) -> list[Floats]:
    """Return the network's inputs. Row i of the second describes the action with logit i."""
    by_logit = b"".join([_action_token(action.key) for action in actions])
    return [
        np.ndarray(shape, FLOAT, data.ljust(shape[0] * shape[1] * FLOAT.itemsize, b"\0"))
        for data, shape in zip((tokens, by_logit), SHAPES, strict=True)
    ]


@_cached
def _action_token(key: Key | None) -> bytes:
    if not (meanings := meanings_of(key)):
        return bytes(_ACTION_TOKEN.size)
    (kind, *rest), *others = meanings
    cards = [other.card for other in others] + [0, 0]
    return _ACTION_TOKEN.pack(kind + 1, *rest, *cards[:2], len(meanings))


@_cached
def _heading(kind: int, context: int, went_first: bool) -> bytes:
    rows = ("type", kind, 1), ("context", context, 1), ("went_first", 0, went_first)
    return b"".join([_STATE_TOKEN.pack(_KINDS[name], 0, *rest) for name, *rest in rows])


@_cached
def _in_play(area: int, spots: tuple[Pokemon | None, ...], side: int) -> bytes:
    parts = []
    for index, pokemon in enumerate(spots):
        place = place_of(area, index, bool(side))
        if pokemon is None:
            parts.append(_STATE_TOKEN.pack(_KINDS["face_down"], 0, place, 1))
            continue
        parts.append(_fields(_OF_POKEMON, _pokemon_amounts(pokemon), pokemon.id, place))
        parts += [_pile(kind, getattr(pokemon, kind), place) for kind in _ATTACHMENTS]
    return b"".join(parts)


@_cached
def _fields(kinds: tuple[str, ...], amounts: tuple[int, ...], card: int, place: int) -> bytes:
    present = [pair for pair in zip(kinds, amounts, strict=True) if pair[1]]
    return b"".join([_STATE_TOKEN.pack(_KINDS[kind], card, place, n) for kind, n in present])


@_cached
def _pile(kind: str, cards: Cards | None, place: int) -> bytes:
    ids, number = [card.id if card else 0 for card in cards or ()], _KINDS[kind]
    return b"".join(
        [_STATE_TOKEN.pack(number, card, place, ids.count(card)) for card in sorted(set(ids))]
    )
