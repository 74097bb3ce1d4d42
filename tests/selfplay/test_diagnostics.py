"""The CSV file with a row for each game."""

import pytest

from leafpool_client.selfplay import open_run
from leafpool_client.v1 import leafpool_pb2 as pb
from support.game_columns import batch_of
from support.selfplay import diagnostics_in, played


def game_of(*searches, seed=0):
    decisions = [{"search": search} for search in searches]
    return pb.SelfPlayResponse(seed=seed, config={"ismcts": {}}, decisions=decisions)


def rows_of(folder, *batches):
    with open_run(folder, {}) as run:
        run.store(batches, shard_games=100, shard_seconds=60)
    return diagnostics_in(folder)


def row_of(folder, *searches):
    (row,) = rows_of(folder, batch_of(game_of(*searches)))
    return row


def search(legal, rounds=(), **diagnostics):
    names = ("candidates", "simulations", "survivors", "max_depth")
    diagnostics["rounds"] = [dict(zip(names, each, strict=True)) for each in rounds]
    return {"actions": ["a"] * legal, "stats": {"simulations": 8}, "diagnostics": diagnostics}


def test_averages_and_the_round_trace_by_hand(tmp_path):
    row = row_of(
        tmp_path,
        search(6, [(4, 16, 2, 3), (2, 16, 1, 5)], root_kept=4, inner_selections=1, inner_legal=2),
        search(3, [(2, 32, 1, 4)], root_kept=2, inner_selections=3, inner_legal=12),
        search(3, root_kept=3, fallback_reason="root_action_missing"),
        {"actions": ["mate"] * 50},  # a root shortcut is no search
    )
    assert (row["decisions"], row["searches"]) == ("4", "3")
    assert (row["avg_root_legal_actions"], row["avg_root_candidates_kept"]) == ("4.0", "3.0")
    assert row["avg_non_root_legal_actions"] == "3.5"
    assert row["gumbel_round_trace"] == "1: 3 * 8 -> 1.5; depth 3.5 | 2: 2 * 8 -> 1; depth 5"
    assert (row["gumbel_fallbacks"], row["gumbel_failure_reasons"]) == ("1", "root_action_missing")


def test_a_row_does_not_depend_on_the_other_games_of_its_shard(tmp_path):
    def by(version, reason):
        return search(2, fallback_reason=reason) | {"model_version": version}

    searches = [
        [],
        [by("b", "y"), by("a", "x"), by("b", "y")],
        [search(3, [(2, 32, 1, 4)]), search(6, [(4, 16, 2, 3), (2, 16, 1, 5)])],
        [{"actions": ["mate"]}],
        [by("a", "z"), by("b", "z"), search(3, [(3, 10, 1, 2)])],
        [],
    ]
    games = [game_of(*each, seed=seed) for seed, each in enumerate(searches)]
    rows = rows_of(
        tmp_path / "all", batch_of(games[0]), batch_of(*games[1:4]), batch_of(*games[4:])
    )
    assert rows == [rows_of(tmp_path / str(game.seed), batch_of(game))[0] for game in games]
    assert (rows[1]["model_versions"], rows[1]["gumbel_failure_reasons"]) == ("b a", "x y")
    assert rows[4]["gumbel_round_trace"] == "1: 3 * 3.33 -> 1; depth 2"
    assert (rows[3]["max_depth"], rows[3]["avg_depth"], rows[3]["leaf_unique"]) == ("", "", "0")


@pytest.mark.parametrize(
    ("version", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("@home", "'@home"),
        ("-a", "'-a"),
        ("007", "'007"),
        ("2024-01-02", "'2024-01-02"),
        ("1e5", "'1e5"),
        ('将棋, "new"\nnet', '将棋, "new"\nnet'),
    ],
)
def test_a_model_name_stays_text_in_a_spreadsheet(tmp_path, version, cell):
    assert row_of(tmp_path, {"model_version": version})["model_versions"] == cell


def test_real_games_account_for_their_budgets(server, tmp_path):
    flags = (
        "--games",
        5,
        "--first-seed",
        0,
        "--set",
        "max_root_candidates=2",
        "--set",
        "root_selection=gumbel_sequential_halving",
        "--server",
        server.address,
    )
    games = played(tmp_path, "leduc_poker", *flags)
    for game, row in zip(games, diagnostics_in(tmp_path), strict=True):
        stops = sum(int(count) for name, count in row.items() if name.startswith("stop_"))
        legal = [len(decision["actions"]) for decision in game["decisions"]]
        assert stops == 64 * len(legal)
        assert float(row["avg_root_legal_actions"]) == round(sum(legal) / len(legal), 4)
        assert row["avg_root_candidates_kept"] == "2.0"
        assert row["gumbel_round_trace"].startswith("1: 2 * 32 -> 1; depth ")


def test_gumbel_search_keeps_the_candidates_that_it_visits(server, tmp_path):
    flags = ("--games", 1, "--max-moves", 4, "--set", "max_considered=3", "--first-seed", 0)
    played(tmp_path, "connect_four", *flags, "--server", server.address)
    (row,) = diagnostics_in(tmp_path)
    assert (row["avg_root_legal_actions"], row["avg_root_candidates_kept"]) == ("7.0", "3.0")
    assert (row["rule"], row["winner"], row["gumbel_round_trace"]) == ("move_limit", "", "")
