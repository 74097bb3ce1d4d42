import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leafpool_search import Leaves, load_game
from leafpool_search.evaluation.cache import EvaluationCache
from support.evaluators import Recording, scrambled
from support.positions import random_moves

SHOGI = load_game("shogi")


@pytest.fixture(scope="module")
def rows():
    return [SHOGI.leaves([SHOGI.position(moves=random_moves(SHOGI, i, 8))]) for i in range(40)]


def through(cache, evaluator, leaves):
    lookup = cache.look_up(leaves)
    return cache.complete(lookup, evaluator(lookup.misses) if len(lookup.misses) else None)


def with_auxiliary(leaves):
    evaluations = scrambled(leaves)
    evaluations.auxiliary = evaluations.values / 2
    return evaluations


@given(
    size=st.sampled_from([0, 100, 1200, 5000, 10**6]),
    batches=st.lists(st.lists(st.integers(0, 39), min_size=1, max_size=20), max_size=12),
)
def test_the_cache_never_changes_an_answer(rows, size, batches):
    cache = EvaluationCache(SHOGI.layout, SHOGI.logit_count, size)
    for batch in batches:
        leaves = Leaves.join([rows[i] for i in batch])
        got, wanted = through(cache, with_auxiliary, leaves), with_auxiliary(leaves)
        for output in ("logits", "values", "auxiliary"):
            assert np.array_equal(getattr(got, output), getattr(wanted, output))


@pytest.mark.parametrize(("size", "sizes"), [(0, [2, 3]), (10**6, [2, 1])])
def test_duplicates_and_hits_spare_the_network(rows, size, sizes):
    cache, evaluator = EvaluationCache(SHOGI.layout, SHOGI.logit_count, size), Recording(scrambled)
    through(cache, evaluator, Leaves.join([rows[0], rows[1], rows[0]]))
    through(cache, evaluator, Leaves.join(rows[:3]))
    assert evaluator.sizes == sizes


def test_the_oldest_entries_make_room(rows):
    cache = EvaluationCache(SHOGI.layout, SHOGI.logit_count, 3000)
    through(cache, scrambled, Leaves.join(rows))
    assert [cache.look_up(row).hits for row in (rows[0], rows[-1])] == [0, 1]


def test_the_legal_actions_are_part_of_the_key(rows):
    cache, row = EvaluationCache(SHOGI.layout, SHOGI.logit_count, 10**6), rows[0]
    through(cache, scrambled, row)
    fewer = Leaves(row.layout, row.inputs, np.int32([0, 3]), row.actions[:3])
    reordered = Leaves(row.layout, row.inputs, row.offsets, row.actions[::-1].copy())
    assert [cache.look_up(leaves).hits for leaves in (row, fewer, reordered)] == [1, 0, 0]


def test_output_that_is_not_finite_is_not_kept(rows):
    def poisoned(leaves):
        evaluations = scrambled(leaves)
        evaluations.logits[0] = np.nan
        return evaluations

    cache = EvaluationCache(SHOGI.layout, SHOGI.logit_count, 10**6)
    through(cache, poisoned, Leaves.join(rows[:2]))
    assert [cache.look_up(row).hits for row in rows[:2]] == [0, 1]
