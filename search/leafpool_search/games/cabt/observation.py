"""The part of the engine's JSON that its mover can see, as immutable records.

Decoding drops serial numbers, and the prizes that a search's observations give away. So two worlds
that look alike give equal records, and whatever is computed from one can be cached for the other.
"""

from typing import Annotated, Any, TypeAlias

import msgspec

from leafpool_search.games.cabt.native import MAX_OPTIONS

Json: TypeAlias = dict[str, Any]

DECK_SIZE = 60
PRIZES = 6
PLAYING = -1
PAYOFFS = {PLAYING: None, 0: 1.0, 1: -1.0, 2: 0.0}  # These are the first player's, by `result`.
DECK, HAND, DISCARD, ACTIVE, BENCH, PRIZE, STADIUM = range(1, 8)  # These are the engine's areas.
LOOKING = 12

# Tokens are float32, which holds such a number exactly.
Number: TypeAlias = Annotated[int, msgspec.Meta(ge=-(2**24), le=2**24)]
Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=DECK_SIZE)]
Seat: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=1)]


class Record(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    """Its fields have the engine's names, in Python's spelling."""


class Card(Record, frozen=True):
    id: Number


class Prize(Record, frozen=True):
    """A prize card, of which the mover sees only that it is there."""


Cards: TypeAlias = tuple[Card | None, ...]  # A card that is face down is None.


class Pokemon(Card, frozen=True):
    hp: Number
    max_hp: Number
    appear_this_turn: bool
    energy_cards: Cards
    tools: Cards
    pre_evolution: Cards


class Player(Record, frozen=True):
    active: tuple[Pokemon | None, ...]
    bench: tuple[Pokemon | None, ...]
    bench_max: Number
    deck_count: Count
    discard: Cards
    prize: tuple[Prize | None, ...]
    hand_count: Count
    hand: Cards | None
    poisoned: bool
    burned: bool
    asleep: bool
    paralyzed: bool
    confused: bool


class Current(Record, frozen=True):
    turn: Number
    turn_action_count: Number
    your_index: Seat
    first_player: Number
    supporter_played: bool
    stadium_played: bool
    energy_attached: bool
    retreated: bool
    result: Annotated[int, msgspec.Meta(ge=PLAYING, le=2)]
    stadium: Cards | None
    looking: Cards | None
    players: tuple[Player, Player]


class Option(Record, frozen=True):
    type: Number
    area: Number | None = None
    index: Number | None = None
    player_index: Seat | None = None
    in_play_area: Number | None = None
    in_play_index: Number = 0
    energy_index: Number | None = None
    tool_index: Number | None = None
    card_id: Number = 0
    attack_id: Number = 0
    number: Number = 0
    count: Number = 0
    special_condition_type: Number = 0


class Select(Record, frozen=True):
    type: Number
    context: Number
    min_count: Number
    max_count: Number
    remain_damage_counter: Number
    remain_energy_cost: Number
    option: Annotated[tuple[Option, ...], msgspec.Meta(max_length=MAX_OPTIONS)]
    deck: Cards | None
    context_card: Card | None
    effect: Card | None


class Observation(Record, frozen=True):
    current: Current
    select: Select

    @property
    def payoff(self) -> float | None:
        return PAYOFFS[self.current.result]
