"""The peers that can search each game with a network that costs nothing."""

from benchmarks.measure import Tasks
from benchmarks.peers import gumbel_mcts_dense, mctx_pgx, open_spiel_puct
from benchmarks.positions import Moves
from leafpool_search import Game, GumbelConfig


def peers(game: Game, batches: list[list[Moves]], simulations: int) -> dict[str, Tasks]:
    if game.name == "shogi":  # mctx with pgx is some twenty times slower here
        sfens = [[game.notation(game.position(moves=line)) for line in batch] for batch in batches]
        return {open_spiel_puct.NAME: open_spiel_puct.searches("shogi", sfens, simulations)}
    return {
        **mctx_pgx.contenders(game, batches, GumbelConfig(simulations=simulations)),
        gumbel_mcts_dense.NAME: gumbel_mcts_dense.searches(batches, simulations),
    }
