"""How far the first player is ahead, from -1 to 1, by what both players can see."""

import enum
import math
from collections.abc import Mapping

from leafpool_search.games.cabt.observation import PRIZES, Observation, Player


class Progress(enum.StrEnum):
    TURN = "turn"  # This is the board after the turn has been played out.
    BOARD = "board"
    PRIZES = "prizes"


# Each of these is what one of its kind adds to a player's standing. Their sizes follow a logistic
# regression on the results of games between simple players, so a lead is near an expected result.
PRIZE, HAND_CARD, CONDITION, TURN = -0.18, 0.012, -0.12, 0.11
EVOLVED, DAMAGE_POINT = 0.12, -0.0005
ACTIVE_HIT_POINT, BENCHED_HIT_POINT, ACTIVE_ENERGY = 0.0012, 0.0004, 0.05
# These two count the hit points that a Pokémon will have once it has evolved.
GROWTH_POINT, ENERGY_BY_HIT_POINT = 0.0005, 0.0003
MAX_HAND, MAX_ENERGY = 10, 3  # More than these add nothing.
# A player with no Pokémon in play loses, so the second is worth most. This goes by their number.
IN_PLAY = (0.0, 0.0, 0.3, 0.33)
# So does one who cannot draw. This is for each card by which a deck is short of `LOW_DECK`.
LOW_DECK, MISSING_CARD = 6, -0.2
# Some actions can be repeated for ever. A long turn loses its worth, so that the search ends it.
LONG_TURN, LATE_ACTION = 12, -0.02
MAX_LEAD = 0.9  # No lead is as good as a win.


def prize_lead(observation: Observation) -> float:
    first, second = observation.current.players
    return max(-1, min(1, (len(second.prize) - len(first.prize)) / PRIZES))


def board_lead(observation: Observation, growth: Mapping[int, int]) -> float:
    """Return the lead in prizes, damage, Energy, Pokémon and cards, or a finished game's payoff.

    `growth` has the hit points that a Pokémon can gain by evolving, by its card.
    """
    if (payoff := observation.payoff) is not None:
        return payoff
    current = observation.current
    lead = _standing(current.players[0], growth) - _standing(current.players[1], growth)
    if current.turn:
        tempo = TURN + LATE_ACTION * max(0, current.turn_action_count - LONG_TURN)
        lead += tempo if (current.turn + current.first_player) % 2 else -tempo
    return MAX_LEAD * math.tanh(lead)


def _standing(player: Player, growth: Mapping[int, int]) -> float:
    in_play = player.active + player.bench
    total = (
        IN_PLAY[min(len(in_play), len(IN_PLAY) - 1)]
        + PRIZE * len(player.prize)
        + HAND_CARD * min(player.hand_count, MAX_HAND)
        + MISSING_CARD * max(0, LOW_DECK - player.deck_count)
        + CONDITION * (player.poisoned or player.burned)
        + CONDITION * (player.asleep or player.paralyzed or player.confused)
    )
    for place, pokemon in enumerate(in_play):
        if pokemon is None:
            continue
        hp, energy = pokemon.hp, min(len(pokemon.energy_cards), MAX_ENERGY)
        gain = growth.get(pokemon.id, 0)
        total += DAMAGE_POINT * (pokemon.max_hp - hp) + EVOLVED * bool(pokemon.pre_evolution)
        total += ENERGY_BY_HIT_POINT * energy * (hp + gain)
        if place < len(player.active):
            total += ACTIVE_HIT_POINT * hp + ACTIVE_ENERGY * energy + GROWTH_POINT * gain
        else:
            total += BENCHED_HIT_POINT * hp + GROWTH_POINT * gain / 2
    return total
