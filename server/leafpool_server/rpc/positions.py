"""Positions from messages, and the reply to `Inspect`."""

from typing import Any

from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import Game, InvalidInputError, Position
from leafpool_search.core.game import MAX_MOVES
from leafpool_server.catalog import Catalog


def read_position(catalog: Catalog, message: pb.Position, field: str = "position") -> Position:
    game = catalog.game(message.game)
    # A list is quicker to read, but copying millions of moves would stall the event loop.
    moves = message.moves[:] if len(message.moves) <= MAX_MOVES else message.moves
    try:
        return game.position(message.start, moves)
    except InvalidInputError as error:
        raise InvalidInputError(f"{field}.{error}") from None


def inspection(catalog: Catalog, request: pb.InspectRequest) -> pb.InspectResponse:
    if request.game_only:
        return pb.InspectResponse(**_game_fields(catalog.game(request.position.game)))
    return state_message(read_position(catalog, request.position))


def state_message(position: Position) -> pb.InspectResponse:
    game = position.game
    return pb.InspectResponse(
        actions=game.legal_actions(position),
        mover=position.mover,
        outcome=outcome_message(position, position.mover),
        notation=game.notation(position),
        diagram=game.diagram(position),
        chance_probabilities=game.chance_outcomes(position).values(),
        **_game_fields(game),
    )


def _game_fields(game: Game) -> dict[str, Any]:
    return {
        "players": game.players,
        "default_search": game.default_search,
        "default_max_moves": game.draw_after,
        "live": game.is_live,
    }


def outcome_message(position: Position, player: int) -> pb.Outcome | None:
    """With its value for `player`, or None if the game goes on."""
    if position.outcome is None:
        return None
    payoff = position.game.payoff(position) or 0.0
    winner, rule = position.outcome
    return pb.Outcome(winner=winner, value=0.0 - payoff if player == 1 else payoff, rule=rule)
