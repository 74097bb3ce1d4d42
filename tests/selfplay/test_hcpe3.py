"""The hcpe3 export, against rsshogi and, where it is installed, cshogi."""

import math
import random
import struct

import pytest
from rsshogi.core import Board

from leafpool_client.selfplay import SelfPlayError, read_games, shard_paths
from leafpool_client.selfplay.hcpe3 import game_record, pack_move, pack_position
from support.selfplay import played, refusal

HANDICAP = "1nsgkgsn1/9/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL w - 1"
KINGS_ALONE = "4k4/9/9/9/9/9/9/9/4K4 b - 1"
CAN_DECLARE = "+R+R+B+BK1GGG/SSSS5/9/9/9/9/9/9/4k4 b G4N4L18P 1"
RUNS = {
    "even": ("--games", 8, "--max-moves", 200),
    "opening": ("--start", "position startpos moves 7g7f 3c3d", "--moves", "8h2b+"),
    "fast": ("--games", 4, "--set", "opening_plies=6", "--set", "full_search_share=0.5"),
    "declaration": ("--start", CAN_DECLARE),
}


def records(data):
    """Each game's position, result and moves, by the published layout."""
    at = 0

    def take(layout):
        nonlocal at
        at += struct.calcsize(layout)
        return struct.unpack_from(layout, data, at - struct.calcsize(layout))

    while at < len(data):
        position, length, result, _ = take("<32sHBB")
        moves = []
        for _ in range(length):
            move, score, count = take("<HhH")
            moves.append((move, score, dict(take("<HH") for _ in range(count))))
        yield position, result, moves


@pytest.fixture(scope="module")
def exported(server, tmp_path_factory):
    """For each of `RUNS`, its games beside their records."""
    runs = {}
    for name, flags in RUNS.items():
        folder = tmp_path_factory.mktemp(name)
        short = ("--games", 1, "--max-moves", 10, "--simulations", 4, "--first-seed", 0)
        played(folder, "shogi", *short, *flags, "--hcpe3", "--server", server.address)
        data = (folder / "games.hcpe3").read_bytes()
        runs[name] = list(zip(read_games(shard_paths(folder)), records(data), strict=True))
    return runs


def test_positions_pack_as_rsshogi_packs_them():
    dice = random.Random(0)
    for board in (Board(), Board(), Board(HANDICAP), Board(KINGS_ALONE)):
        for _ in range(200):
            assert pack_position(board.to_sfen()) == bytes(board.to_hcp())
            if not (moves := list(board.legal_moves())):
                break
            board.apply_usi(dice.choice(moves).to_usi())


def test_a_position_without_a_king_is_refused():
    with pytest.raises(SelfPlayError, match="without both kings"):
        pack_position("4k4/9/4P4/9/9/9/9/9/9 b G 1")


def test_a_handicap_is_refused_before_any_game(server, tmp_path):
    (file := tmp_path / "starts.txt").write_text(f"7g7f\n\nsfen {HANDICAP}\n")
    run = (tmp_path / "out", "shogi", "--hcpe3", "--server", server.address)
    assert "error: the start lacks L L B R, and dlshogi" in refusal(*run, "--start", HANDICAP)
    assert "starts.txt, line 3: the start lacks" in refusal(*run, "--starts", file)
    assert not (tmp_path / "out").exists()
    with pytest.raises(SelfPlayError, match="handicap"):
        game_record({"start": HANDICAP})


def test_random_and_fast_moves_are_played_but_not_taught(exported):
    for game, (_, _, moves) in exported["fast"]:
        assert [code for code, *_ in moves] == list(map(pack_move, game["moves"]))
        taught = [ply for ply, (*_, candidates) in enumerate(moves) if candidates]
        assert taught == [each["ply"] for each in game["decisions"]] != list(range(len(moves)))


def test_the_opening_is_played_but_not_taught(exported):
    ((_, (position, result, moves)),) = exported["opening"]
    assert (position, result) == (bytes(Board().to_hcp()), 16)
    assert moves[0] == (59 | 60 << 7, 0, {})  # 7g7f
    assert [bool(candidates) for *_, candidates in moves] == [False] * 3 + [True] * 10


def test_a_declaration_is_a_result_and_no_move(exported):
    ((game, (_, result, moves)),) = exported["declaration"]
    assert (game["moves"], result, moves) == (["win"], 1 | 8, [])


@pytest.mark.parametrize(("value", "score"), [(0.5, 831), (-0.5, -831), (1, 30000), (-1, -30000)])
def test_values_become_scores_and_the_policy_visits(value, score):
    decision = {"ply": 0, "actions": ["7g7f", "2g2f"], "policy": [1, 1e-9], "root_value": value}
    game = {"start": "", "moves": ["7g7f"], "winner": 1, "rule": "", "decisions": [decision]}
    ((_, result, moves),) = records(game_record(game))
    assert (result, moves) == (2, [(7739, score, {7739: 65535})])


@pytest.mark.oracle
def test_cshogi_reads_the_games_back(exported):
    cshogi = pytest.importorskip("cshogi")
    import numpy as np

    for game, (position, result, moves) in exported["even"] + exported["fast"]:
        board, start = cshogi.Board(), cshogi.Board()
        board.set_hcp(np.frombuffer(position, np.uint8).copy())
        start.set_position(game["start"] or "startpos")
        assert board.sfen() == start.sfen()
        decisions = {each["ply"]: each for each in game["decisions"]}
        plies = enumerate(zip(game["moves"], moves, strict=True))
        for ply, (name, (code, score, candidates)) in plies:
            move, total = board.move_from_move16(code), sum(candidates.values())
            assert board.is_legal(move)
            assert cshogi.move_to_usi(move) == name
            if not (decision := decisions.get(ply)):
                board.push(move)
                continue
            shares = {
                cshogi.move_to_usi(board.move_from_move16(candidate)): visits / total
                for candidate, visits in candidates.items()
            }
            policy = [shares.get(action, 0) for action in decision["actions"]]
            assert policy == pytest.approx(decision["policy"], abs=1e-3)
            value = 2 / (1 + math.exp(-0.0013226 * score)) - 1
            assert value == pytest.approx(decision["root_value"], abs=1e-3)
            board.push(move)
        if game["rule"] == "checkmate":
            assert board.is_game_over()
            assert result == (cshogi.BLACK_WIN if board.turn == cshogi.WHITE else cshogi.WHITE_WIN)
