"""`selfplay`, `train`, `match` and `reanalyse` for games that cannot be replayed."""

import json

import numpy as np
import pyarrow as pa
import pytest

from leafpool_client.match import read_records
from leafpool_client.selfplay import read_games, read_shard, shard_paths, write_shard
from leafpool_client.selfplay.shards import VERSION_KEY
from leafpool_search.plugin import PluginGame
from leafpool_server.training import ShardDataset, TrainingError
from leafpool_server.training.settings import Targets
from leafpool_server.training.sources import find_pieces, read_examples
from support import live_games
from support.commands import assert_fails_in_one_line, run
from support.examples import TESTS
from support.live_games import CARDS, TURNS
from support.selfplay import diagnostics_in, played

GUESS = PluginGame(live_games.Guess())
GAMES = 24


@pytest.fixture(scope="module")
def oracle_games(host, tmp_path_factory):
    out = tmp_path_factory.mktemp("oracle")
    flags = ("--games", GAMES, "--set", "fixed_hidden=true", "--set", "max_depth=1")
    played(out, "guess", *flags, "--simulations", 16, "--server", host.address)
    return out


def examples_of(path, game=GUESS, **targets):
    return read_examples(game, find_pieces(game, [path]), Targets(**targets))


def games_in(folder):
    return list(read_games(shard_paths(folder)))


def turn_of(decision):
    return live_games.Turn(**json.loads(decision["observation"]))


def test_shards_of_live_games_have_a_format_of_their_own(oracle_games):
    (shard,) = shard_paths(oracle_games)
    assert read_shard(shard).schema.metadata[VERSION_KEY.encode()] == b"3"
    assert [row["decisions"] for row in diagnostics_in(oracle_games)] == [str(TURNS)] * GAMES


def test_the_oracle_teaches_a_network_that_sees_no_secret(oracle_games):
    games, examples = games_in(oracle_games), examples_of(oracle_games, outcome_weight=1)
    decisions = [(game, each) for game in games for each in game["decisions"]]
    (inputs,) = GUESS.layout.unpack(examples.leaves.inputs)
    blind = [GUESS.rules.encode(turn_of(each)._replace(secret=None))[0] for _, each in decisions]
    assert inputs.tolist() == blind
    policy = examples.policy.reshape(-1, CARDS)
    np.testing.assert_allclose(policy, [each["policy"] for _, each in decisions], atol=1e-6)
    first_turns = [place for place, (_, each) in enumerate(decisions) if each["ply"] == 0]
    secrets = [turn_of(decisions[place][1]).secret for place in first_turns]
    assert policy[first_turns].argmax(1).tolist() == secrets
    assert examples.values.tolist() == [each["outcome"] for _, each in decisions]
    leads = [game["lead"] * (1 - 2 * each["mover"]) for game, each in decisions]
    assert any(leads)
    assert examples.auxiliary.tolist() == leads
    assert (np.ptp(examples.held_out.reshape(GAMES, TURNS).astype(int), axis=1) == 0).all()


def test_the_value_target_looks_ahead_within_its_game(oracle_games):
    values = [[each["root_value"] for each in game["decisions"]] for game in games_in(oracle_games)]
    targets = examples_of(oracle_games, td_lambda=1).values.reshape(GAMES, TURNS)
    np.testing.assert_allclose(
        targets[:, 0], (values * (-1) ** np.arange(TURNS)).mean(1), atol=1e-6
    )


def test_without_a_lead_the_auxiliary_head_learns_the_last_progress(oracle_games, tmp_path):
    shard = read_shard(shard_paths(oracle_games)[0])
    shard = shard.drop_columns("lead").append_column("lead", pa.nulls(GAMES, pa.float32()))
    write_shard(tmp_path / "games.parquet", shard)
    last = [turn_of(decisions[-1]) for decisions in shard["decisions"].to_pylist()]
    assert examples_of(tmp_path).auxiliary[::TURNS].tolist() == list(
        map(GUESS.rules.progress, last)
    )


@pytest.mark.parametrize(
    ("policy", "kept"), [("marked_skip", TURNS), ("marked_fallback", TURNS - 1)]
)
def test_only_a_fallback_to_another_search_is_left_out(oracle_games, tmp_path, policy, kept):
    shard = read_shard(shard_paths(oracle_games)[0])
    (game,) = shard[:1].to_pylist()
    game["settings"] = json.dumps(json.loads(game["settings"]) | {"gumbel_fallback_policy": policy})
    game["decisions"][1]["fallback_reason"] = "step_refused"
    write_shard(tmp_path / "games.parquet", pa.Table.from_pylist([game], shard.schema))
    assert len(examples_of(tmp_path)) == kept


def test_the_dataset_yields_every_observation(oracle_games):
    datasets = [ShardDataset(GUESS, oracle_games, held_out=each) for each in (False, True)]
    assert sum(len(batch.value) for each in datasets for batch in each) == GAMES * TURNS


def test_reanalysis_searches_the_observations(oracle_games, host, tmp_path):
    flags = ("--set", "fixed_hidden=false", "--server", host.address)
    result = run("reanalyse", oracle_games, "--out", tmp_path, *flags)
    assert result.exit_code == 0, result.stderr
    for before, after in zip(games_in(oracle_games), games_in(tmp_path), strict=True):
        assert list(map(turn_of, after["decisions"])) == list(map(turn_of, before["decisions"]))
        assert after["lead"] == before["lead"]
    firsts = [game["decisions"][0] for game in games_in(tmp_path)]
    assert any(np.argmax(each["policy"]) != turn_of(each).secret for each in firsts)


def test_a_match_keeps_records_that_train(host, tmp_path):
    players = ("fixed_hidden=true,max_depth=1,simulations=16", "random")
    flags = ("--games", 8, "--records", records := tmp_path / "games.jsonl", "--json")
    result = run("match", "guess", *players, *flags, "--server", host.address)
    assert json.loads(result.stdout)["games"] == 8
    games = list(read_records([records]))
    assert json.loads(records.read_text().splitlines()[0])["leafpool_match"] == 2
    for game in games:
        told = [turn_of(each).secret is not None for each in game["decisions"]]
        assert told == [ply % 2 == game["side_of_a"] for ply in range(TURNS)]
    leads = examples_of(records).auxiliary[::TURNS]
    np.testing.assert_allclose(leads, [game["lead"] for game in games])


def test_moves_alone_do_not_train_a_live_game(tmp_path):
    decisions = [{"ply": 0, "mover": 0, "value": 0, "seconds": 0}]
    record = {"leafpool_match": 1, "game": "notated_dice", "start": "", "moves": ["up"]}
    record |= dict.fromkeys(("winner", "value", "pair", "side_of_a"), 0) | {
        "rule": "",
        "players": [],
    }
    (tmp_path / "old.jsonl").write_text(json.dumps(record | {"decisions": decisions}))
    with pytest.raises(TrainingError, match=r"old\.jsonl: a decision has no observation"):
        examples_of(tmp_path, PluginGame(live_games.NotatedDice()))


def test_a_live_game_has_no_openings(host):
    flags = ("--opening-plies", 2, "--server", host.address)
    assert_fails_in_one_line(run("match", "guess", "default", "random", *flags), "no opening moves")


def test_a_game_with_random_play_goes_by_its_notation(host, tmp_path):
    flags = ("--games", 4, "--simulations", 8, "--server", host.address)
    for game in played(tmp_path, "notated_dice", *flags):
        totals = [int(each["observation"].split()[1]) for each in game["decisions"]]
        rolls = np.diff([*totals, round(game["value"] * 6 * TURNS)])
        assert ["up" if roll > 0 else "down" for roll in rolls] == game["moves"]
    assert len(examples_of(tmp_path, PluginGame(live_games.NotatedDice()))) == 4 * TURNS


def test_the_loop_learns_a_live_game_and_holds_promotion_matches(
    host, client, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(TESTS)
    (config := tmp_path / "guess.yaml").write_text(
        "game: support.live_games:Guess\ngames: 24\nsimulations: 32\nmax_depth: 1\n"
        "train:\n  rounds: 9\n  steps: 60\n  promotion-games: 4\n  promotion_score: 0\n"
    )
    flags = ("--rounds", 2, "--server", host.address, "--models", host.models)
    result = run("train", "--config", config, "--out", tmp_path / "run", *flags)
    assert result.exit_code == 0, result.stderr
    assert result.stdout.count("promoted, with") == 2
    assert "round 2/2, step 120" in result.stdout
    seen = [json.dumps({"card": card}) for card in range(CARDS)]
    moves = client.evaluate([{"game": "guess", "start": each} for each in seen], model="training")
    assert [np.argmax(each.priors) for each in moves.evaluations] == list(range(CARDS))
