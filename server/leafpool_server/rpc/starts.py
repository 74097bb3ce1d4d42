"""Where the games of a `SelfPlay` call begin."""

from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import CHANCE, Game, InvalidInputError, Position
from leafpool_search.core.config import SearchConfig
from leafpool_search.core.referee import Opening
from leafpool_search.errors import GameOverError, quoted
from leafpool_search.plugin.game import ScriptedGame
from leafpool_search.plugin.live_store import NewGame
from leafpool_server.catalog import Catalog
from leafpool_server.rpc.positions import read_position
from leafpool_server.rpc.sizes import MAX_STARTS

MAX_MOVES_OF_STARTS = 2_000_000  # Each takes memory, outside the budget, as long as the call lasts.
LIVE_ATTEMPTS = 16


def read_openings(
    catalog: Catalog, request: pb.SelfPlayRequest, config: SearchConfig
) -> list[Opening]:
    """Return the request's `starts`, or else its `position`."""
    where, starts = request.position, request.starts
    if not starts:
        return [_opening(where, _first_position(catalog, where), config)]
    if where.start or where.moves:
        raise InvalidInputError("position: with starts, it gives only the game")
    if len(starts) > MAX_STARTS:
        raise InvalidInputError(f"starts: their number is over the limit of {MAX_STARTS}")
    if sum(len(each.moves) for each in starts) > MAX_MOVES_OF_STARTS:
        raise InvalidInputError(f"starts: their moves are over the limit of {MAX_MOVES_OF_STARTS}")
    game, openings = catalog.game(where.game), []
    for number, start in enumerate(starts):
        try:
            if start.game not in ("", where.game):
                raise InvalidInputError(f"game: {quoted(start.game)} is not that of position")
            openings.append(_opening(start, _revealed(game, start), config))
        except (GameOverError, InvalidInputError) as error:
            raise type(error)(f"starts[{number}]: {error}") from None
    return openings


def _first_position(catalog: Catalog, where: pb.Position) -> Position:
    if not (game := catalog.game(where.game)).is_live:
        return read_position(catalog, where)
    try:
        return _first_observation(game, where)
    except InvalidInputError as error:
        raise InvalidInputError(f"position.{error}") from None


def _first_observation(game: Game, where: pb.Position) -> Position:
    """Check the `start` of a live game by beginning one. Chance may end some before any move."""
    assert isinstance(game, ScriptedGame)
    if where.moves:
        raise InvalidInputError(f"moves: {game.name} cannot be replayed, so give only a start")
    for seed in range(LIVE_ATTEMPTS):
        if (summary := game.first_observation(NewGame(where.start, seed)).summary).outcome is None:
            break
    return game.position_of(summary)


def _revealed(game: Game, start: pb.Position) -> Position:
    if game.is_live:
        return _first_observation(game, start)
    position = game.position(start.start, start.moves[:])
    try:
        game.require_revealed(position)
    except InvalidInputError:
        raise InvalidInputError(
            "moves: all that is hidden must be spelled out, since self-play plays both sides"
        ) from None
    return position


def _opening(where: pb.Position, position: Position, config: SearchConfig) -> Opening:
    if position.mover != CHANCE:
        position.require_playable()
    config.require_searchable(position)
    return Opening(where.start, where.moves[:], position)
