"""CABT from a program: the leaves' signal, live games, `ismcts_policy` and the Kaggle agent."""

import collections
import json
import os
import random
import subprocess
import sys

import pytest

from leafpool_search import InvalidInputError, ISMCTSConfig, Searcher, uniform
from leafpool_search.games import CABT_LIBRARY
from leafpool_search.games.cabt import Cabt, CabtSearchApi, native, worlds
from leafpool_search.games.cabt.battle import random_deck, start_of
from leafpool_search.ismcts import ismcts_policy, ismcts_policy_with_hidden
from leafpool_search.plugin import PluginGame
from leafpool_server.models import trainable
from leafpool_server.models.checkpoint import save_checkpoint
from support import cabt_simulator as toy
from support import cabt_stand_in as stand_in
from support.evaluators import essence, scrambled
from support.examples import example

RULES = stand_in.StandIn(in_process=True)
GAME = PluginGame(RULES)
real = pytest.mark.skipif(not os.getenv(CABT_LIBRARY), reason=f"{CABT_LIBRARY} is not set")


@pytest.fixture
def battle():
    """The first player has one Energy, with which an attack takes a prize."""
    battle = stand_in.Battle(random.Random(0))
    mover = battle.state["players"][0]
    mover["deck"] += mover["hand"]
    mover["hand"] = [next(card for card in mover["deck"] if card["id"] == toy.ENERGY)]
    mover["deck"].remove(*mover["hand"])
    return battle


def search(battle, config=None, evaluator=uniform, **fields):
    position = GAME.position(start_of(battle.observation, battle.decks, **fields))
    return Searcher(GAME, evaluator).search([position], config, [0])[0]


def test_only_a_turn_that_is_played_out_sees_the_prize_that_an_energy_leads_to(battle):
    def gain(progress):
        attach, end = search(battle, ISMCTSConfig(max_depth=1), progress=progress).q_values
        return attach - end

    assert gain("prizes") == 0
    assert gain("board") != 0
    root = RULES.initial_state(start_of(battle.observation, battle.decks))
    world = RULES.determinize(root, random.Random(0))
    battle.select([0])
    for _ in ("attack", "take a prize"):
        battle.select([0])
    ended = RULES.initial_state(start_of(battle.observation, battle.decks, progress="board"))
    assert (
        RULES.progress(world)
        == RULES.progress(ended)
        != RULES.progress(RULES.initial_state(RULES.notation(root)))
    )


def test_a_turn_that_goes_on_and_on_is_worth_less_than_one_that_has_ended(battle):
    def progress(**fields):
        battle.state.update(fields)
        return RULES.progress(RULES.initial_state(start_of(battle.observation, battle.decks)))

    fresh, endless = progress(actions=1), progress(actions=native.MAX_PLAYOUT_STEPS)
    assert endless < progress(actions=1, turn=2, mover=1) < fresh


def test_kept_steps_spare_the_engine_and_change_no_result(battle, monkeypatch):
    calls, run = collections.Counter(), native.Session.run

    def counting(session, batch):
        calls.update(["requests", *(call[0] for call in batch)])
        return run(session, batch)

    monkeypatch.setattr(native.Session, "run", counting)
    kept, with_kept = essence(search(battle, evaluator=scrambled)), calls.copy()
    calls.clear()
    monkeypatch.setattr(worlds, "KEPT_STATES", 0)
    assert essence(search(battle, evaluator=scrambled)) == kept
    assert with_kept["step"] < 0.7 * calls["step"]
    assert calls["requests"] < calls["step"] / 2


def test_a_live_game_tells_each_player_only_its_own_and_skips_forced_selections():
    other = [toy.ENERGY] * 56 + [4] * 4
    live = RULES.new_game(json.dumps({"decks": [toy.DECK, other]}), random.Random(1))
    decks, rng = {}, random.Random(0)
    while not (position := GAME.position(start := live.observation(False))).outcome:
        fields = json.loads(start)
        decks[position.mover] = fields["your_full_deck"]
        assert "hidden" not in fields
        assert fields["observation"]["select"]["context"] != toy.TAKING_PRIZE
        GAME.require_revealed(GAME.position(live.observation(True)))
        live.play(rng.choice(GAME.legal_actions(position)))
    assert sorted(decks.values()) == sorted([toy.DECK, other])
    assert (live.lead() > 0) == (position.outcome.winner == 0)
    with pytest.raises(InvalidInputError, match="not one of the legal moves"):
        live.play("0")


def test_the_designs_usage_example_gives_what_a_searcher_does(battle):
    api = CabtSearchApi(RULES)
    for config in (None, ISMCTSConfig(determinizations=8, simulations_per_determinization=8)):
        decision = ismcts_policy(
            battle.observation,
            your_full_deck=toy.DECK,
            opponent_prior_deck=toy.DECK,
            policy_fn=scrambled,
            search_api=api,
            config=config,
            seed=0,
        )
        assert essence(decision) == essence(search(battle, config, scrambled))
    with pytest.raises(InvalidInputError, match="your_full_deck must be a list"):
        ismcts_policy(battle.observation, search_api=api)


@pytest.mark.parametrize("form", [lambda hidden: hidden, lambda hidden: hidden._asdict()])
def test_the_search_api_plays_in_the_true_world(battle, form):
    config, hidden = ISMCTSConfig(fixed_hidden=True), battle.hidden()
    decision = ismcts_policy_with_hidden(
        battle.observation,
        hidden=form(hidden),
        search_api=CabtSearchApi(RULES),
        config=config,
        seed=0,
    )
    assert essence(decision) == essence(search(battle, config, hidden=hidden._asdict()))


@pytest.mark.parametrize("trained", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_kaggle_agent_plays_a_game_and_starts_no_process(tmp_path, monkeypatch, trained):
    (tmp_path / "deck.csv").write_text("\n".join(map(str, toy.DECK)), encoding="ascii")
    if trained:
        save_checkpoint(trainable.seeded(GAME), tmp_path / "model.safetensors")
    player = example("kaggle_agent").Player(RULES, tmp_path, seconds=0.02)
    monkeypatch.setattr(subprocess, "Popen", None)
    assert player.act({"select": None, "current": None, "logs": []}) == toy.DECK
    battle = stand_in.Battle(random.Random(0))
    while (observation := battle.observation)["current"]["result"] < 0:
        select = observation["select"]
        passing = [len(select["option"]) - 1]  # The opponent only ends its turns.
        battle.select(passing if observation["current"]["yourIndex"] else player.act(observation))
    assert battle.state["result"] in (0, 1)
    assert len(battle.state["players"][0]["prize"]) < toy.PRIZES


@real
def test_a_deck_that_only_the_engine_refuses_is_named_before_any_game():
    rules, rng = Cabt(os.environ[CABT_LIBRARY]), random.Random(0)
    deck = random_deck(rules.library, rng)
    with pytest.raises(InvalidInputError, match=r"decks\[50\]: the engine refuses this deck"):
        rules.new_game(json.dumps({"decks": [deck] * 50 + [deck[:1] * 60]}), rng)


@real
@pytest.mark.parametrize("order", ["theirs; ours", "ours; theirs"])
def test_the_engine_can_be_used_beside_kaggles_wrapper(order):
    theirs = "ctypes.CDLL(sys.argv[1]).GameInitialize()"
    code = order.replace("theirs", theirs).replace("ours", "Cabt(sys.argv[1])")
    imports = "import ctypes, sys; from leafpool_search.games.cabt import Cabt"
    subprocess.run(
        [sys.executable, "-c", f"{imports}; {code}", os.environ[CABT_LIBRARY]], check=True
    )


@real
@pytest.mark.slow
def test_a_default_search_plays_real_games_to_their_end():
    rules, rng = Cabt(os.environ[CABT_LIBRARY]), random.Random(0)
    game = PluginGame(rules)
    live = rules.new_game(json.dumps({"decks": [random_deck(rules.library, rng)]}), rng)
    searcher, unequal = Searcher(game, uniform), []
    while not (position := game.position(live.observation(False))).outcome:
        [result] = searcher.search([position])
        unequal.append(len(set(result.q_values.tolist())) > 1)
        live.play(result.action)
    assert sum(unequal) > 0.7 * len(unequal)
