"""The torch dataset over folders of shards."""

import collections
import shutil
import tracemalloc

import pytest
import torch
from torch.utils.data import DataLoader

from leafpool_search import load_game
from leafpool_server.training import ShardDataset, TrainingError
from leafpool_server.training.examples import encode
from leafpool_server.training.records import Record, Sample, records_table
from leafpool_server.training.settings import Targets
from support.positions import random_moves
from support.selfplay import games_in, played

GAME = load_game("connect_four")


@pytest.fixture(scope="module")
def shards(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    flags = ("--games", 200, "--shard-games", 40, "--first-seed", 0, "--set", "simulations=4")
    played(folder, GAME.name, "--server", server.address, *flags)
    return folder


def row(planes, policy, legal, value):
    return planes.tobytes(), tuple(policy.round(3)), tuple(legal), round(float(value), 3)


def rows(batches):
    return [
        row(*(tensor.numpy() for tensor in each))
        for (planes,), policy, legal, value, _ in (batch.to("cpu") for batch in batches)
        for each in zip(planes, policy, legal, value, strict=True)
    ]


def test_a_pass_gives_each_decision_once_on_one_side_or_the_other(shards):
    wanted = []
    for game in games_in(shards):
        for decision in game["decisions"]:
            leaves, names = GAME.named_leaves(
                [GAME.position(moves=game["moves"][: decision["ply"]])]
            )
            policy, legal = torch.zeros(7), torch.zeros(7, dtype=torch.bool)
            shares = dict(zip(decision["actions"], decision["policy"], strict=True))
            policy[leaves.actions] = torch.tensor([shares[name] for name in names])
            legal[leaves.actions] = True
            (planes,) = GAME.layout.unpack(leaves.inputs)
            wanted.append(row(planes[0], policy.numpy(), legal.numpy(), decision["outcome"]))
    settings = {"symmetries": False, "outcome_weight": 1, "buffer_mb": 1}
    training, held_out = (
        rows(ShardDataset("connect_four", str(shards), 64, held_out=side, **settings))
        for side in (False, True)
    )
    assert 0 < len(held_out) < len(training) / 8
    assert collections.Counter(training + held_out) == collections.Counter(wanted)


def test_each_pass_has_another_order_that_the_seed_decides(shards):
    dataset = ShardDataset(GAME, shards)
    assert rows(ShardDataset(GAME, shards)) == rows(dataset) != rows(dataset)


def test_about_half_of_the_positions_are_mirrored(shards):
    plain = set(rows(ShardDataset(GAME, shards, symmetries=False)))
    shown = rows(ShardDataset(GAME, shards))
    assert 0.4 < sum(each in plain for each in shown) / len(shown) < 0.6


@pytest.mark.slow
def test_the_workers_of_a_data_loader_share_a_pass(shards):
    dataset = ShardDataset(GAME.name, shards, symmetries=False)
    loader = DataLoader(dataset, None, num_workers=2, multiprocessing_context="spawn")
    assert sorted(rows(loader)) == sorted(rows(dataset))


def test_ten_times_the_shards_take_no_more_memory(shards, tmp_path):
    def peak(copies):
        for number in range(copies):
            shutil.copytree(shards, tmp_path / str(number), dirs_exist_ok=True)
        dataset = ShardDataset(GAME, tmp_path, buffer_mb=2)
        tracemalloc.start()
        try:
            collections.deque(dataset, maxlen=0)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # This loads the kernels.
    few = peak(2)
    assert peak(20) < 2 * few


def test_a_game_that_was_played_twice_is_on_one_side():
    games = [random_moves(GAME, seed, 8) for seed in range(200)]
    records = [Record("", moves, [Sample(0, ["4"], [1], None, 0)]) for moves in games]
    once, shifted = (
        encode(GAME, records_table(each), Targets()).held_out for each in (records, records[7:])
    )
    assert once.any()
    assert (once[7:] == shifted).all()


def test_a_folder_with_no_games_is_named(tmp_path):
    with pytest.raises(TrainingError, match=f"no position to learn from in {tmp_path}"):
        ShardDataset(GAME, tmp_path)
