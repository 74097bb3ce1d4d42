"""From files to examples. rsshogi writes the dlshogi records."""

import math
import struct

import numpy as np
import pytest
from rsshogi.core import AperyMove, Board

from leafpool_client.match import read_records
from leafpool_client.selfplay import read_games, shard_paths
from leafpool_search import load_game
from leafpool_search.games.shogi import sfen
from leafpool_server.training.dataset import require_pieces
from leafpool_server.training.hcpe import decode_position
from leafpool_server.training.settings import PolicyTarget, Targets, TrainingError
from leafpool_server.training.sources import read_examples
from support.commands import run
from support.selfplay import played
from support.shogi import SHOGI, random_games

CONNECT_FOUR = load_game("connect_four")


def read(game, path, **settings):
    return read_examples(game, require_pieces(game, [path]), Targets(td_lambda=0, **settings))


def assert_holds(game, examples, wanted):
    """`wanted` has a position, a policy by action and a value for each example, in any order."""
    left = [examples.take(np.array([row])) for row in range(len(examples))]
    for position, policy, value in wanted:
        leaves, names = game.named_leaves([position])
        numbers = pytest.approx([value, *(policy.get(name, 0) for name in names)], abs=1e-3)
        found = next(
            place
            for place, each in enumerate(left)
            if (each.leaves.inputs == leaves.inputs).all()
            and [*each.values, *each.policy] == numbers
        )
        del left[found]
    assert not left


def hcpe3(*plies, result=1):
    """A game from the initial position. Each ply is a move, a score and the candidates' visits."""
    data = bytes(Board().to_hcp()) + struct.pack("<HBB", len(plies), result, 0)
    for move, score, visits in plies:
        data += struct.pack("<HhH", int(AperyMove.from_usi(move)), score, len(visits))
        for candidate, count in visits.items():
            data += struct.pack("<HH", int(AperyMove.from_usi(candidate)), count)
    return data


def test_huffman_positions_decode_to_what_was_packed():
    for _, sfens in random_games(2000):
        for text in sfens:
            decoded = sfen.write(decode_position(bytes(Board(text).to_hcp())))
            assert decoded.split()[:3] == text.split()[:3]


def test_hcpe_gives_the_move_the_score_and_the_result(tmp_path):
    moves, sfens = random_games(2000)[0]
    with (tmp_path / "a.hcpe").open("wb") as file:
        for move, text in zip(moves, sfens, strict=True):
            fields = struct.pack("<hHBx", 756, int(AperyMove.from_usi(move)), 2)
            file.write(bytes(Board(text).to_hcp()) + fields)
    searched = 0.75 * (2 / (1 + math.exp(-1)) - 1)
    wanted = [
        (SHOGI.position(text), {move: 1}, searched + (0.25 if ply % 2 else -0.25))
        for ply, (move, text) in enumerate(zip(moves, sfens, strict=True))
    ]
    assert_holds(SHOGI, read(SHOGI, tmp_path, outcome_weight=0.25), wanted)


def test_hcpe3_leaves_out_a_move_without_candidates(tmp_path):
    game = hcpe3(("7g7f", 0, {}), ("3c3d", 0, {"3c3d": 30, "8c8d": 10}), result=1 | 8)
    (tmp_path / "a.hcpe3").write_bytes(game)
    wanted = SHOGI.position(moves="7g7f"), {"3c3d": 0.75, "8c8d": 0.25}, -1
    assert_holds(SHOGI, read(SHOGI, tmp_path, outcome_weight=1), [wanted])


def test_a_game_that_goes_on_through_a_repetition_ends_there(tmp_path):
    shuffle = ["5i5h", "5a5b", "5h5i", "5b5a"] * 5
    (tmp_path / "a.hcpe3").write_bytes(hcpe3(*((move, 0, {move: 1}) for move in shuffle)))
    assert len(read(SHOGI, tmp_path)) == 12


def test_a_game_that_white_begins_reads_the_same_from_a_shard_and_from_its_export(server, tmp_path):
    start = "lnsgkgsnl/1r5b1/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL w - 1"
    flags = ("--server", server.address, "--start", start, "--games", 1, "--max-moves", 30)
    (game,) = played(tmp_path, "shogi", *flags, "--hcpe3")
    shard, export = read(SHOGI, tmp_path), read(SHOGI, tmp_path / "games.hcpe3")
    assert len(shard) == len(game["decisions"])  # the folder's export does not double them
    assert (shard.leaves.inputs == export.leaves.inputs).all()
    assert shard.policy == pytest.approx(export.policy, abs=1e-3)
    assert shard.values == pytest.approx(export.values, abs=1e-3)


@pytest.mark.parametrize("target", PolicyTarget)
@pytest.mark.parametrize("name", ["connect_four", "leduc_poker"])
def test_shards_give_each_decision(name, target, server, tmp_path):
    game, wanted = load_game(name), []
    played(tmp_path, name, "--server", server.address, "--games", 12)
    for record in read_games(shard_paths(tmp_path)):
        for decision in record["decisions"]:
            position = game.position(moves=record["moves"][: decision["ply"]])
            weights = zip(decision["actions"], decision[target], strict=True)
            shares = {action: n / sum(decision[target]) for action, n in weights}
            outcome = record["value"] * (-1) ** position.mover
            wanted.append((position, shares, 0.75 * outcome + 0.25 * decision["root_value"]))
    assert_holds(game, read(game, tmp_path, policy_target=target, outcome_weight=0.75), wanted)


def test_a_game_with_no_decision_counts_as_no_position(server, tmp_path):
    flags = ("--games", 20, "--first-seed", 0, "--set", "full_search_share=0.1")
    games = played(tmp_path, "connect_four", "--server", server.address, *flags)
    counts = [len(game["decisions"]) for game in games]
    assert 0 in counts
    assert sum(each.positions for each in require_pieces(CONNECT_FOUR, [tmp_path])) == sum(counts)


def test_match_records_teach_the_moves_of_the_player_that_searched(server, tmp_path):
    path = tmp_path / "match.jsonl"
    flags = ("--server", server.address, "--games", 2, "--records", path)
    assert run("match", "connect_four", "default", "random", *flags).exit_code == 0
    wanted = []
    for record in read_records([path]):
        for ply in (decision["ply"] for decision in record["decisions"]):
            position = CONNECT_FOUR.position(moves=record["moves"][:ply])
            move = {record["moves"][ply]: 1} if position.mover == record["side_of_a"] else {}
            wanted.append((position, move, record["value"] * (-1) ** position.mover))
    assert_holds(CONNECT_FOUR, read(CONNECT_FOUR, path, outcome_weight=1), wanted)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.hcpe3", hcpe3(("7g7f", 0, {"7g7f": 1}))[:-1], "a.hcpe3: the file ends in the middle"),
        ("a.hcpe3", hcpe3(("7g7f", 0, {"7g7e": 1})), "'7g7e' at ply 0 is not legal"),
        ("a.hcpe3", hcpe3(("7g7e", 0, {}), ("3c3d", 0, {"3c3d": 1})), r"moves\[0\]: '7g7e'"),
        ("a.hcpe3", hcpe3(("7g7f", 0, {"7g7f": 1}), result=3), "3 is not the code of a result"),
        ("a.hcpe", b"\xff" * 38, "not in Huffman code"),
        ("a.hcpe", bytes(Board().to_hcp()) + b"\xff" * 6, "65535 is not the code of a move"),
        ("a.hcpe", b"", "no position to learn from"),
        ("a.parquet", b"PAR1", "cannot read .*a.parquet"),
        ("a.jsonl", b"{}", "line 1 is not a record"),
        ("a.csv", b"", "training data ends in .parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TrainingError, match=cause):
        read(SHOGI, tmp_path / name)
