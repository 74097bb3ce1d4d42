"""The tree that a result gives when it is asked to."""

import pytest

from leafpool_search import (
    Analyst,
    GumbelConfig,
    InvalidInputError,
    ISMCTSConfig,
    Limits,
    PuctConfig,
    Searcher,
    load_game,
)
from support.evaluators import essence, scrambled
from support.plain_gumbel import plain_search, softmax
from support.plain_puct import plain_puct

GAME, MOVES = load_game("connect_four"), ["4", "4", "3", "3"]


def search(config, tree_nodes, game=GAME, **where):
    position = game.position(**where or {"moves": MOVES})
    return Searcher(game, scrambled).search([position], config, [1], tree_nodes=tree_nodes)[0]


def by_path(tree):
    paths = [()]
    for parent, action in zip(tree.parents[1:], tree.actions[1:], strict=True):
        paths.append((*paths[parent], action))
    return dict(zip(paths, zip(tree.visits, tree.priors, tree.values, strict=True), strict=True))


def plain_nodes(node, path=()):
    for i, child in {} if node.over else node.children.items():
        below, visits = (*path, node.names[i]), node.visits[i]
        yield (
            below,
            pytest.approx((visits, softmax(node.logits)[i], node.totals[i] / visits), abs=1e-6),
        )
        yield from plain_nodes(child, below)


@pytest.mark.parametrize(
    ("config", "plain"),
    [
        (GumbelConfig(simulations=200, gumbel_scale=1), plain_search),
        (PuctConfig(simulations=200, dirichlet_fraction=0.25), plain_puct),
    ],
)
def test_the_whole_tree_is_that_of_a_plain_search(config, plain):
    result, without = search(config, 10**9), search(config, 0)
    root, _ = plain(GAME, MOVES, scrambled, config, 1)
    nodes = by_path(result.tree)
    assert nodes.pop(()) == pytest.approx((200, 1, root.totals.sum() / 200))
    assert nodes == dict(plain_nodes(root))
    assert (essence(result), without.tree) == (essence(without), None)


@pytest.mark.parametrize("count", [1, 2, 17])
def test_a_limit_keeps_the_most_visited(count):
    whole, top = (search(PuctConfig(simulations=200), each).tree for each in (1000, count))
    assert top.visits.tolist() == sorted(whole.visits, reverse=True)[:count]
    assert by_path(top).items() <= by_path(whole).items()


def test_a_reused_tree_begins_at_the_new_root():
    analyst, limits = Analyst(GAME, scrambled), Limits(nodes=200)
    first = analyst.analyze(limits=limits, seed=1, tree_nodes=1000)
    second = analyst.analyze(moves=[first.action], limits=limits, seed=1, tree_nodes=1000)
    kept = {path[1:] for path in by_path(first.tree) if path[:1] == (first.action,)}
    assert kept < by_path(second.tree).keys()
    assert second.tree.visits[0] == 200 + second.analysis.reused_visits


def test_with_no_search_the_root_is_alone():
    result = search(GumbelConfig(simulations=0), 5)
    assert by_path(result.tree) == {(): (0, 1, result.root_v_hat)}
    mate = search(None, 5, load_game("shogi"), start="4k4/9/4P4/9/9/9/9/9/9 b G 1")
    assert by_path(mate.tree) == {(): (0, 1, 1)}


@pytest.mark.parametrize(
    ("config", "count", "message"),
    [(None, -1, "at least 0"), (None, 2.5, "whole number"), (ISMCTSConfig(), 5, "ISMCTS has no")],
)
def test_refusals(config, count, message):
    with pytest.raises(InvalidInputError, match=f"^tree_nodes: .*{message}"):
        search(config, count)
