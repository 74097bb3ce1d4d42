"""Self-play's `PlayConfig`, and its defaults. Those of its searches are in `configs.py`."""

from typing import Any

from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import CHANCE, InvalidInputError, Position
from leafpool_search.core.config import SearchConfig
from leafpool_search.selfplay import PlayConfig

# Random moves make games distinct, but many of them make most games lopsided. Connect Four has few
# moves to choose from, and its networks learn more from long openings.
OPENING_PLIES, OPENING_PLIES_BY_GAME = 8, {"connect_four": 30}


def _defaults(algorithm: str | None, budget: int, opening_plies: int) -> dict[str, Any]:
    return {
        "opening_plies": opening_plies,
        # Gumbel noise varies the move itself. PUCT's noise hardly changes the most visited one.
        "temperature": 1.0 if algorithm == "puct" else 0.0,
        "temperature_moves": 30,
        "final_temperature": 0.0,
        "resign_below": -1.0,
        "played_out_share": 0.1,
        "full_search_share": 1.0,
        "fast_simulations": max(1, budget // 4),
    }


def default_opening_plies(request: pb.SelfPlayRequest, first: Position) -> int:
    """Only games that would all begin alike get random moves: those with no start and no deal."""
    where = request.position
    is_initial = not (request.starts or where.moves) and where.start.strip() in ("", "startpos")
    if not is_initial or first.mover == CHANCE or first.game.is_live:
        return 0
    return OPENING_PLIES_BY_GAME.get(first.game.name, OPENING_PLIES)


def play_config(
    message: pb.PlayConfig, algorithm: str | None, search: SearchConfig, opening_plies: int
) -> PlayConfig:
    """Return `message`, checked and with its defaults, of which `opening_plies` is one."""
    given = {field.name: value for field, value in message.ListFields()}
    try:
        play = PlayConfig(**_defaults(algorithm, search.budget, opening_plies) | given)
        play.fast_search(search)
    except InvalidInputError as error:
        raise InvalidInputError(f"play.{error}") from None
    return play
