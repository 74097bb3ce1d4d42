"""What a shard holds, and how it comes to be on disk."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leafpool_client import Client
from leafpool_client.selfplay import (
    SelfPlayError,
    games_table,
    open_run,
    read_games,
    shard_paths,
    write_shard,
)
from leafpool_client.selfplay.files import atomic_write
from leafpool_client.selfplay.shards import VERSION_KEY
from leafpool_client.v1 import leafpool_pb2 as pb
from support.game_columns import batch_of
from support.selfplay import games_in, played


@pytest.mark.parametrize("game", ["connect_four", "leduc_poker"])
def test_a_record_has_all_that_it_takes_to_repeat_its_search(server, tmp_path, game):
    games = played(tmp_path, game, "--games", 3, "--first-seed", 7, "--server", server.address)
    assert [each["seed"] for each in games] == [7, 8, 9]
    with Client(server.address) as client:
        for each in games:
            options = json.loads(each["settings"])
            assert (options.pop("max_moves"), options["gumbel_scale"]) == (512, 1)
            outcome = client.inspect(game, each["start"], each["moves"]).outcome
            assert (each["rule"], each["winner"] or 0) == (outcome.rule, outcome.winner)
            assert each["decisions"]
            for decision in each["decisions"]:
                *before, move = each["moves"][: decision["ply"] + 1]
                again = client.search(game, moves=before, seed=decision["seed"], **options)
                assert again.action == move
                for field in ("actions", "policy", "visits", "root_value", "model_version"):
                    assert decision[field] == getattr(again, field)
                won = each["winner"] == decision["mover"]
                assert decision["outcome"] == abs(each["value"]) * (1 if won else -1)


def test_the_move_limit_is_a_draw_and_the_opening_has_no_targets(server, tmp_path):
    flags = ("--moves", "7g7f 3c3d", "--max-moves", 3, "--games", 1, "--server", server.address)
    (game,) = played(tmp_path, "shogi", *flags)
    assert (game["winner"], game["value"], game["rule"]) == (None, 0, "move_limit")
    assert [decision["ply"] for decision in game["decisions"]] == [2, 3, 4]


def test_an_embedded_server_plays_the_same_games(server, tmp_path, monkeypatch):
    run = ("connect_four", "--games", 5, "--first-seed", 0)
    remote = played(tmp_path / "a", *run, "--server", server.address)
    monkeypatch.setenv("LEAFPOOL_TLS_CA", "no such file")  # only for other people's servers
    assert played(tmp_path / "b", *run, "--model", "uniform") == remote


def test_any_parquet_reader_opens_the_shards(server, tmp_path):
    flags = ("--games", 10, "--shard-games", 4, "--first-seed", 0, "--server", server.address)
    played(tmp_path, "connect_four", *flags)
    assert shard_paths(str(tmp_path)) == shard_paths(tmp_path)
    assert [pq.read_metadata(path).num_rows for path in shard_paths(tmp_path)] == [4, 4, 2]
    assert sorted(pq.read_table(shard_paths(tmp_path))["seed"].to_pylist()) == list(range(10))


def numbered_game(seed):
    """Return a game whose length and names no other seed has."""
    moves = [f"{seed}.{ply}" for ply in range(seed)]
    decisions = [{"search": {"actions": [move, "pass"], "visits": [seed, 0]}} for move in moves]
    return pb.SelfPlayResponse(
        seed=seed, position={"moves": ["a", "b", *moves]}, decisions=decisions
    )


@pytest.mark.parametrize(
    ("shard_games", "shard_seconds", "sizes"),
    [(3, 60, [3, 3, 3, 2]), (8, 60, [8, 3]), (11, 60, [11]), (4, 0, [1, 4, 3, 3])],
)
def test_batches_are_split_and_joined_into_shards(tmp_path, shard_games, shard_seconds, sizes):
    games = [numbered_game(seed) for seed in range(11)]
    batches = [batch_of(*part, opening=["a", "b"]) for part in (games[:1], games[1:8], games[8:])]
    with open_run(tmp_path, {}) as run:
        run.store(batches, shard_games, shard_seconds)
    assert [pq.read_metadata(path).num_rows for path in shard_paths(tmp_path)] == sizes
    for game, read in zip(games, games_in(tmp_path), strict=True):
        assert read["moves"] == game.position.moves
        expected = [(each.search.actions, each.search.visits) for each in game.decisions]
        assert [(each["actions"], each["visits"]) for each in read["decisions"]] == expected


def test_a_row_group_holds_about_8000_decisions(tmp_path):
    games = [pb.SelfPlayResponse(seed=seed, decisions=[{}] * 100) for seed in range(10)]
    write_shard(path := tmp_path / "a.parquet", games_table([batch_of(*games)] * 25))
    groups = pq.read_metadata(path).to_dict()["row_groups"]
    assert [group["num_rows"] for group in groups] == [84, 83, 83]


def test_unused_dictionary_entries_reach_no_shard():
    batch = batch_of(numbered_game(1), numbered_game(2), opening=["a", "b"])
    alone = batch_of(numbered_game(2), opening=["a", "b"])
    assert games_table([batch[1:]]) == games_table([alone])


def test_marks_and_missing_values_survive(tmp_path):
    shortcut = {"stop_reason": "STOP_REASON_MATE_IN_ONE"}
    fallback = {"root_v_hat": 0, "diagnostics": {"fallback_reason": "root_action_missing"}}
    decisions = [{"search": shortcut}, {"search": fallback}]
    game = pb.SelfPlayResponse(seed=2**64 - 1, config={"ismcts": {}}, decisions=decisions)
    empty = pb.SelfPlayResponse()
    write_shard(tmp_path / "a.parquet", games_table([batch_of(game, empty)]))
    read, empty = read_games([tmp_path / "a.parquet"])
    first, second = read["decisions"]
    assert (read["seed"], empty["decisions"]) == (2**64 - 1, [])
    assert (first["stop_reason"], first["root_v_hat"]) == ("mate_in_one", None)
    assert (first["fallback_reason"], second["fallback_reason"]) == (None, "root_action_missing")
    assert second["root_v_hat"] == 0


@pytest.mark.parametrize(
    ("metadata", "cut", "message"),
    [
        ({}, None, "is not a Leafpool shard"),
        ({VERSION_KEY: "4"}, None, "has shard format 4, and this release reads 1 to 3"),
        ({VERSION_KEY: "1"}, -10, "cannot read"),
    ],
)
def test_other_files_are_refused(tmp_path, metadata, cut, message):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"seed": [1]}, metadata=metadata), path)
    path.write_bytes(path.read_bytes()[:cut])
    with pytest.raises(SelfPlayError, match=message):
        list(read_games([path]))


def test_a_file_has_its_name_only_when_it_is_whole(tmp_path):
    def write_half():
        with atomic_write(tmp_path / "a.parquet") as file:
            file.write(b"half")
            assert shard_paths(tmp_path) == []
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert list(tmp_path.iterdir()) == []
