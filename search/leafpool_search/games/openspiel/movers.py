"""A second input that says who moves, for the games whose own tensor does not.

Values are the mover's, so no network can learn a game in which one input has either mover.
"""

from collections.abc import Mapping
from typing import Any

from leafpool_search.core.game import Game
from leafpool_search.games.openspiel import PREFIX

UNKNOWN_MOVER = 0.5  # This lies between the players' numbers, which the input otherwise holds.
# These show the board in fixed colours, and no count of pieces gives the turn.
_FIXED_COLOURS = {
    *("breakthrough", "checkers", "dots_and_boxes", "einstein_wurfelt_nicht", "lines_of_action"),
    *("nine_mens_morris", "oware", "pig", "quoridor", "twixt"),
}
# These suit either the colours or the direction of play to the mover, but not both.
_HALF_TURNED = {"backgammon", "chinese_checkers", "maedn"}


def hides_mover(short_name: str, parameters: Mapping[str, Any]) -> bool:
    """Return whether OpenSpiel's tensor leaves open whose position it shows."""
    if short_name == "hex":  # The stones give the turn, unless the first may have been swapped.
        return bool(parameters["swap"])
    return short_name in _FIXED_COLOURS | _HALF_TURNED


def mover_shape(board_shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return one more plane where the game has planes, so that convolutions can read it."""
    return (1, *board_shape[1:]) if len(board_shape) == 3 else (1,)


def has_mover_input(game: Game) -> bool:
    """Return whether the game's last input is the mover, which networks and clients may omit."""
    return game.name.startswith(PREFIX) and len(game.layout.tensors) == 2
