"""Compiles a game's kernels, or loads them from disk, before any request has to wait for that."""

from leafpool_search import (
    Analyst,
    Evaluations,
    Game,
    ISMCTSConfig,
    Leaves,
    Limits,
    Position,
    Searcher,
    load_game,
    uniform,
)
from leafpool_search.cache import EvaluationCache
from leafpool_search.game import CHANCE
from leafpool_search.games import BUILT_IN
from leafpool_search.priors import finite_rows, priors

CACHE_BYTES = 2**16
# Any other game needs only the kernels of the searches, and may be slow or have no first position.
STAND_INS = {"gumbel": "connect_four", "ismcts": "leduc_poker"}


def warm_up(game: Game) -> None:
    if game.name not in BUILT_IN:
        game = load_game(STAND_INS[game.default_search])
    cache = EvaluationCache(game, CACHE_BYTES)

    def evaluate(leaves: Leaves) -> Evaluations:
        lookup = cache.look_up(leaves)
        return cache.complete(lookup, uniform(lookup.misses))

    position = _first_decision(game)
    game.position(moves=game.legal_actions(game.position())[:1])
    game.diagram(position)
    leaves = game.leaves([position])
    finite_rows(leaves, evaluations := uniform(leaves))
    priors(leaves, evaluations.logits)
    Searcher(game, evaluate).search([position, position], ISMCTSConfig())
    if game.default_search == "gumbel":
        Searcher(game, evaluate).search([position, position])
        analyst = Analyst(game, evaluate)
        analyst.analyze(limits=Limits(depth=2))  # which ends in the middle of a stage
        analyst.analyze(limits=Limits(nodes=64))  # which goes on from that tree


def _first_decision(game: Game) -> Position:
    moves: list[str] = []
    while (position := game.position(moves=moves)).mover == CHANCE:
        moves.append(game.legal_actions(position)[0])
    return position
