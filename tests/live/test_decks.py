"""Deck files and experiment files, on the stand-in for CABT's engine."""

import json
import os

import pytest

from leafpool_client.match import read_records
from leafpool_client.selfplay import read_settings
from leafpool_search import InvalidInputError
from leafpool_search.games import CABT_LIBRARY
from leafpool_search.games.cabt.decks import read_deck
from leafpool_search.plugin import PluginGame
from leafpool_server.cli.contestants import read_contestants
from leafpool_server.training.settings import Targets
from leafpool_server.training.sources import find_pieces, read_examples
from support.cabt_simulator import DECK
from support.cabt_stand_in import StandIn
from support.commands import assert_fails_in_one_line, run
from support.examples import EXAMPLES, TESTS
from support.selfplay import diagnostics_in, played, refusal

EXPERIMENTS = EXAMPLES / "experiments"
OTHER_DECK = [DECK[-1], *DECK[1:]]
LINES = "\n".join(map(str, DECK))
SHORT = ("--max-moves", 4, "--games", 2)


@pytest.fixture
def pool(tmp_path):
    (folder := tmp_path / "decks").mkdir()
    (folder / "a.csv").write_text(LINES)
    (folder / "b.json").write_text(json.dumps(OTHER_DECK))
    (folder / "README.md").write_text("Two decks.")
    return folder


@pytest.mark.parametrize(
    "data",
    [
        LINES.encode(),
        f"\ufeffcard id\n\n{LINES}\n\n".replace("\n", "\r\n").encode(),
        LINES.encode("utf-16"),
        ("# 60 cards\n" + "; ".join(f'"{card}.0"' for card in DECK)).encode(),
        ",".join(f"{card:.3E}" for card in DECK).encode(),
        json.dumps(DECK, indent=2).encode(),
    ],
    ids=["lines", "windows", "utf-16", "spreadsheet", "exponents", "json"],
)
def test_a_deck_is_read_as_people_save_it(tmp_path, data):
    (path := tmp_path / "deck").write_bytes(data)
    assert read_deck(path) == list(DECK)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{LINES}\n3", "deck: it has 61 card ids, and a deck has 60"),
        ("3\n4 Pikachu", "deck, line 2: 'Pikachu' is not a card id"),
        ("3\n-4", "line 2: '-4' is not a card id"),
        ("1.092", "line 1: '1.092' is not a card id"),
        ("3 " * 40_000, "too long for a deck"),
    ],
    ids=["count", "name", "negative", "fraction", "long"],
)
def test_a_bad_deck_is_named(tmp_path, text, message):
    (path := tmp_path / "deck").write_text(text)
    with pytest.raises(InvalidInputError, match=message):
        read_deck(path)


def test_the_oracle_experiment_plays_a_pool_and_notices_another(host, pool, tmp_path):
    out, config = tmp_path / "games", EXPERIMENTS / "cabt_selfplay.yaml"
    flags = ("--config", config, "--set", "fixed_hidden=true", *SHORT, "--server", host.address)
    games = played(out, *flags, "--deck", pool)
    for game in games:
        start, settings = json.loads(game["start"]), json.loads(game["settings"])
        assert start == {"progress": "prizes", "decks": sorted(map(sorted, (DECK, OTHER_DECK)))}
        assert (settings["gumbel_value_scale"], settings["gumbel_maxvisit_init"]) == (0.1, 50)
        assert all("hidden" in json.loads(each["observation"]) for each in game["decisions"])
    assert [row["avg_simulations"] for row in diagnostics_in(out)] == ["64.0"] * 2

    cabt = PluginGame(StandIn(), check=False)
    inputs = read_examples(cabt, find_pieces(cabt, [out]), Targets()).leaves.inputs
    seen = [json.loads(each["observation"]) for game in games for each in game["decisions"]]
    blind = [cabt.position(json.dumps(each | {"hidden": None})) for each in seen]
    assert sorted(map(bytes, inputs)) == sorted(map(bytes, cabt.leaves(blind).inputs))

    (pool / "a.csv").rename(pool / "c.csv")
    assert played(out, *flags, "--deck", pool / "c.csv", "--deck", pool / "b.json") == games
    assert "deck was 2 with the digest" in refusal(out, *flags, "--deck", pool / "b.json")


def test_the_promotion_experiment_fails_a_player_that_only_draws(host, pool, tmp_path):
    flags = ("--config", EXPERIMENTS / "cabt_promotion.yaml", "--deck", pool, *SHORT)
    flags += ("--records", records := tmp_path / "games.jsonl", "--server", host.address)
    result = run("match", "cabt", "simulations_per_determinization=1", "random", *flags)
    assert result.exit_code == 1
    assert result.stderr.endswith("error: A scored 50.0%, and needs 55.0%\n")
    first, second = read_records([records])
    assert first["decisions"][0]["observation"] == second["decisions"][0]["observation"]
    assert json.loads(first["start"])["progress"] == "prizes"


def test_the_three_experiments_search_alike():
    benchmark, promotion, selfplay = map(read_settings, sorted(EXPERIMENTS.glob("cabt_*.yaml")))
    assert benchmark == promotion
    assert benchmark.items() < selfplay.items()


def test_the_loop_plays_cabt_and_warns_of_other_decks(host, pool, tmp_path, monkeypatch, caplog):
    monkeypatch.syspath_prepend(TESTS)
    flags = ("--config", EXPERIMENTS / "cabt_selfplay.yaml", "--out", tmp_path / "run")
    flags += ("--games", 2, "--steps", 2, "--set", "max_moves=4", "--set", "simulations=8")
    flags += ("--server", host.address, "--models", host.models)
    for rounds, deck in enumerate((pool, pool / "a.csv"), 1):
        result = run(
            "train", "support.cabt_stand_in:StandIn", *flags, "--rounds", rounds, "--deck", deck
        )
        assert result.exit_code == 0, result.stderr
        assert f"{8 * rounds} positions" in result.stdout
        assert "auxiliary loss" in result.stdout
    assert "round 2 plays with other settings than the last: deck was 2 with" in caplog.text


def test_a_deck_that_the_server_refuses_is_named_by_its_file(host, pool, tmp_path):
    (pool / "a.csv").write_text(json.dumps([999_999, *DECK[1:]]))
    flags = ("--deck", pool, "--server", host.address)
    message = f"{pool / 'a.csv'}: has 999999"
    assert message in refusal(tmp_path / "games", "cabt", *flags)
    assert message in run("match", "cabt", "random", "random", *flags).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cabt"], "cabt needs a deck: give --deck FILE"),
        (["cabt", "--deck", "nowhere.csv"], "nowhere.csv: No such file"),
        (["cabt", "--deck", "."], "no file in this folder ends in .csv"),
        (["cabt", "--deck", "decks", "--start", "[]"], "must be a JSON object without decks"),
        (["shogi", "--deck", "decks"], "--deck is for cabt alone"),
    ],
)
def test_decks_are_checked_before_a_server_starts(pool, monkeypatch, arguments, message):
    monkeypatch.chdir(pool.parent)
    assert_fails_in_one_line(run("selfplay", *arguments, "--out", "games"), message)
    assert_fails_in_one_line(run("match", *arguments, "random", "random"), message)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("match:\n  sed: 1", "'sed' is no flag of match; did you mean seed?"),
        ("match:\n  seed: [1, 2]", "seed takes one value"),
        ("match:\n  seed: 1\n  seed: 2", "seed is given twice in match"),
        ("match: 3", "line 1: match must hold that command's flags"),
        ("game: cabt\ndeck: [a, b]\nmatch:\n  players: [random, random]", "a: No such file"),
    ],
)
def test_a_bad_experiment_is_named(tmp_path, text, message):
    (config := tmp_path / "experiment.yaml").write_text(text)
    assert_fails_in_one_line(run("match", "--config", config), message)


def test_the_engines_path_reaches_a_child_server(pool, tmp_path, monkeypatch):
    monkeypatch.setenv(CABT_LIBRARY, "")  # This also has it restored afterwards.
    monkeypatch.chdir(tmp_path)
    message = refusal("games", "cabt", "--deck", pool, "--cabt-library", "engine.so")
    assert os.path.abspath("engine.so") in message


def test_a_model_is_a_player_with_the_experiments_search(tmp_path):
    (file := tmp_path / "new.safetensors").touch()
    defaults = {"simulations": "64", "c_puct": "2"}
    (uniform,) = read_contestants("cabt", "uniform", 0, defaults)
    assert uniform.options == {"model": "uniform", "simulations": 64, "c_puct": 2}
    (own,) = read_contestants("cabt", f"{file},simulations_per_determinization=4", 0, defaults)
    assert own.options == {"model": str(file), "simulations_per_determinization": 4, "c_puct": 2}
