"""How far the first player is ahead, from -1 to 1, by what both players can see."""

import enum
import functools
import math

from leafpool_search.games.cabt.observation import PRIZES, Observation, Player, Pokemon


class Progress(enum.StrEnum):
    TURN = "turn"  # This is the board after the turn has been played out.
    BOARD = "board"
    PRIZES = "prizes"


# Each of these is what one of its kind adds to a player's standing.
PRIZE, HAND_CARD, ENERGY, HIT_POINT, DAMAGE_POINT = 0.15, 0.004, 0.03, 0.00015, -0.0007
MAX_HAND, MAX_ENERGY = 10, 3  # More than these add nothing.
BENCHED = 0.6  # A Pokémon on the Bench counts this much of an Active one.
# A player with no Pokémon in play loses, so the second is worth most. This goes by their number.
IN_PLAY = (0.0, 0.0, 0.08, 0.1, 0.108, 0.112)
# So does one who cannot draw. This is for each card by which a deck is short of `LOW_DECK`.
LOW_DECK, MISSING_CARD = 6, -0.03


def prize_lead(observation: Observation) -> float:
    first, second = observation.current.players
    return max(-1, min(1, (len(second.prize) - len(first.prize)) / PRIZES))


def board_lead(observation: Observation) -> float:
    """Return the lead in prizes, damage, Energy, Pokémon and cards, or a finished game's payoff."""
    if (payoff := observation.payoff) is not None:
        return payoff
    first, second = observation.current.players
    return math.tanh(_standing(first) - _standing(second))


def _standing(player: Player) -> float:
    return (
        _in_play(player.active, player.bench)
        - PRIZE * len(player.prize)
        + HAND_CARD * min(player.hand_count, MAX_HAND)
        + MISSING_CARD * max(0, LOW_DECK - player.deck_count)
    )


@functools.lru_cache(maxsize=1024)
def _in_play(active: tuple[Pokemon | None, ...], bench: tuple[Pokemon | None, ...]) -> float:
    total = IN_PLAY[min(len(active) + len(bench), len(IN_PLAY) - 1)]
    for spots, weight in ((active, 1.0), (bench, BENCHED)):
        for pokemon in filter(None, spots):
            health = pokemon.hp / max(1, pokemon.max_hp)  # Energy is lost with its Pokémon.
            energy = ENERGY * min(len(pokemon.energy_cards), MAX_ENERGY) * health
            total += weight * (energy + HIT_POINT * pokemon.max_hp)
            total += DAMAGE_POINT * (pokemon.max_hp - pokemon.hp)
    return total
