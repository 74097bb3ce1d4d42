"""Leaves that the network sees under a random symmetry."""

import collections

import numpy as np
import pytest

from leafpool_search import (
    GumbelConfig,
    ISMCTSConfig,
    PuctConfig,
    Searcher,
    from_network,
    load_game,
    playouts,
)
from leafpool_search.algorithms import new_forest
from leafpool_search.core.drive import run_jobs
from leafpool_search.core.images import LeafImages
from leafpool_search.core.job import Job
from leafpool_search.core.runner import Runner
from leafpool_search.core.symmetry import symmetries_of
from leafpool_search.evaluation.layout import InputLayout, InputTensor, Packing
from leafpool_search.evaluation.leaves import Leaves
from support.drawn_tree import bandit, search
from support.evaluators import Recording, essence, scrambled

GAME = load_game("connect_four")
POSITION = GAME.position(moves="1 2 2 4")
every_search = pytest.mark.parametrize("kind", [GumbelConfig, PuctConfig, ISMCTSConfig])


def test_every_packing_is_moved_as_its_tensor_is():
    shape, random = (3, 3, 3), np.random.default_rng(0)
    layout = InputLayout(tuple(InputTensor(shape, packing) for packing in Packing))

    def turn(*arrays):  # It is not its own inverse.
        return [
            *(np.roll(np.rot90(each, axes=(1, 2)), 1, 0) for each in arrays[:3]),
            np.roll(arrays[3], 1),
        ]

    inputs = random.integers(0, 64, (2, layout.row_bytes), np.uint8)
    leaves = Leaves(layout, inputs, np.int32([0, 2, 4]), np.int32([0, 3, 0, 3]))
    images = LeafImages(layout, symmetries_of([turn], [shape] * 3, 4)).of(leaves, np.int32([0, 1]))
    kept, turned = zip(*layout.unpack(images.inputs), strict=True)
    first, second = zip(*layout.unpack(inputs), strict=True)
    np.testing.assert_array_equal(kept, first)
    np.testing.assert_array_equal(turned, turn(*second, np.arange(4))[:3])
    assert images.actions.tolist() == [0, 3, 1, 0]


@every_search
@pytest.mark.parametrize("knows", ["columns", "playouts"])
def test_an_evaluator_that_respects_the_symmetry_sees_no_difference(kind, knows):
    @from_network
    def by_columns(planes):
        stones = planes[:, 0].sum(1) - 2 * planes[:, 1].sum(1)
        return stones, stones[:, 3] / 16

    searcher = Searcher(GAME, by_columns if knows == "columns" else playouts)
    plain, turned = (
        searcher.search([POSITION], kind(random_symmetry=each), [3])[0] for each in (False, True)
    )
    assert essence(plain) == essence(turned)


@every_search
def test_a_seeded_search_is_the_same_in_any_company(kind):
    def run(*configs):
        jobs = [Job(POSITION, config, 7) for config in configs]
        runner = Runner(new_forest(GAME, configs[0]))
        return list(map(essence, run_jobs(runner, jobs, scrambled, 24)))

    plain, turned = kind(), kind(random_symmetry=True)
    assert run(plain, turned, plain) == [*run(plain), *run(turned), *run(plain)]
    assert run(plain) != run(turned)


def test_each_image_is_about_as_likely():
    evaluator, config = Recording(scrambled), GumbelConfig(simulations=0, random_symmetry=True)
    Searcher(GAME, evaluator).search([POSITION] * 400, config, range(400))
    seen = collections.Counter(row.tobytes() for row in evaluator.batches[0].inputs)
    images = GAME.leaves([POSITION, GAME.position(moves="7 6 6 4")]).inputs
    assert [seen[row.tobytes()] for row in images] == pytest.approx([200, 200], abs=40)


def test_a_game_without_symmetries_is_searched_as_it_is():
    (plain,), (turned,) = (search(bandit([0, 1]), random_symmetry=each) for each in (False, True))
    assert essence(plain) == essence(turned)
