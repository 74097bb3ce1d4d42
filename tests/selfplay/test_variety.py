"""Runs whose games differ: drawn seeds, a file of starts, and resignation."""

import pyarrow as pa
import pytest

from leafpool_client.selfplay import count_resignations
from support.selfplay import games_in, played, refusal, selfplay


def test_default_games_of_the_bundled_network_are_distinct(tmp_path):
    games = played(tmp_path, "connect_four", "--games", 500, "--first-seed", 0)
    assert len({tuple(game["moves"]) for game in games}) >= 0.95 * len(games)
    assert len({game["moves"][0] for game in games}) == 7
    tops = [max(each["policy"]) for game in games for each in game["decisions"]]
    assert sum(top < 0.9 for top in tops) > len(tops) / 3


def test_a_new_folder_draws_its_seeds_and_keeps_them(server, tmp_path):
    run = ("connect_four", "--server", server.address, "--games")
    first, other = (played(tmp_path / name, *run, 10) for name in "ab")
    assert [game["moves"] for game in first] != [game["moves"] for game in other]
    own = first[0]["seed"]
    assert played(tmp_path / "c", *run, 10, "--first-seed", own) == first

    played(tmp_path / "a", *run, 2, "--first-seed", 5)
    seeds = [game["seed"] for game in played(tmp_path / "a", *run, 12)]
    assert seeds == [5, 6, *range(own, own + 12)]


def test_games_begin_at_the_lines_of_a_file(server, tmp_path):
    kings = "4k4/9/9/9/9/9/9/9/4K4 w P 1"
    lines = ["# Übung", "", "7g7f\t3c3d  # static rook", "startpos moves 2g2f", f"sfen {kings}"]
    (file := tmp_path / "starts.txt").write_text("\n".join(lines), "utf-8-sig", newline="\r\n")
    run = ("shogi", "--server", server.address, "--max-moves", 1, "--first-seed", 0, "--games")
    games = played(out := tmp_path / "out", *run, 20, "--starts", file, "--set", "opening_plies=0")
    assert {(game["start"], *game["moves"][: game["decisions"][0]["ply"]]) for game in games} == {
        ("", "7g7f", "3c3d"),
        ("", "2g2f"),
        (kings,),
    }

    # Only the positions count when the run resumes.
    (file := tmp_path / "moved.txt").write_text("\n".join(lines[2:]))
    run = (*run, 21, "--starts", file, "--set", "opening_plies=0")
    assert len(played(out, *run)) == 21
    file.write_text("7g7f")
    assert "starts was 3 with the digest" in refusal(out, *run)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("# c\n4\n\n4 8\n", (), "starts.txt, line 4: moves[1]"),
        ("4\n1 2 1 2 1 2 1\n", (), "starts.txt, line 2: the game is over"),
        ("# c\n", (), "starts.txt has no opening"),
        ("4", ("--moves", 4), "starts goes with neither start nor moves"),
    ],
)
def test_a_bad_file_of_starts_is_named(server, tmp_path, text, flags, message):
    (file := tmp_path / "starts.txt").write_text(text)
    flags = (*flags, "--starts", file, "--server", server.address)
    assert message in refusal(tmp_path / "out", "connect_four", *flags)


def test_the_false_resignations_are_reported(server, tmp_path):
    doomed = ("connect_four", "--moves", "3 3 4 4 5", "--simulations", 200, "--first-seed", 0)
    settings = ("--set", "resign_below=-0.1", "--set", "played_out_share=0.5")
    result = selfplay(tmp_path, *doomed, "--games", 20, *settings, "--server", server.address)
    games = games_in(tmp_path)
    resigned = sum(game["rule"] == "resignation" for game in games)
    checked = [game for game in games if game["would_resign"] is not None]
    false = sum(game["winner"] != 1 - game["would_resign"] for game in checked)
    assert min(resigned, len(checked)) > 0
    expected = f"Resigned: {resigned}. False resignations: {false} of the {len(checked)} that"
    assert expected in result.stdout


def test_a_resignation_is_false_unless_that_player_loses():
    games = pa.table(
        {
            "rule": ["resignation", "four", "four", "full", "four", "four"],
            "winner": pa.array([0, 0, 0, None, 1, 1], pa.int8()),
            "would_resign": pa.array([None, 1, 0, 0, 0, None], pa.int8()),
        }
    )
    counts = count_resignations(games)
    assert (counts, counts.false_rate) == ((1, 4, 2), 0.5)
    assert count_resignations(games[:1]).false_rate is None
