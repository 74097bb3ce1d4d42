"""Self-play's `PlayConfig`, and its defaults. Those of its searches are in `configs.py`."""

from typing import Any

from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import InvalidInputError
from leafpool_search.core.config import SearchConfig
from leafpool_search.selfplay import PlayConfig


def _defaults(algorithm: str | None, budget: int, begins_alike: bool) -> dict[str, Any]:
    return {
        "opening_plies": 8 if begins_alike else 0,
        # Gumbel noise varies the move itself. PUCT's noise hardly changes the most visited one.
        "temperature": 1.0 if algorithm == "puct" else 0.0,
        "temperature_moves": 30,
        "final_temperature": 0.0,
        "resign_below": -1.0,
        "played_out_share": 0.1,
        "full_search_share": 1.0,
        "fast_simulations": max(1, budget // 4),
    }


def play_config(
    message: pb.PlayConfig, algorithm: str | None, search: SearchConfig, begins_alike: bool
) -> PlayConfig:
    """Return `message`, checked and with its defaults.

    Games begin alike if all begin at the initial position, and no deal comes first.
    """
    given = {field.name: value for field, value in message.ListFields()}
    try:
        play = PlayConfig(**_defaults(algorithm, search.budget, begins_alike) | given)
        play.fast_search(search)
    except InvalidInputError as error:
        raise InvalidInputError(f"play.{error}") from None
    return play
