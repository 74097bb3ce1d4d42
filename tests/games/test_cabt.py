"""The CABT adapter, on a stand-in, and on the real engine if LEAFPOOL_CABT_LIBRARY names it."""

import copy
import json
import math
import os
import random
from typing import NamedTuple

import msgspec
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leafpool_search import GameError, InvalidInputError, ISMCTSConfig, Searcher, uniform
from leafpool_search.core.job import Job
from leafpool_search.games import CABT_LIBRARY
from leafpool_search.games.cabt import Cabt, engine, options
from leafpool_search.games.cabt.battle import Battle, random_deck, random_selection, start_of
from leafpool_search.games.cabt.belief import Belief, Guess
from leafpool_search.games.cabt.library import open_library
from leafpool_search.games.cabt.memory import Memory
from leafpool_search.games.cabt.observation import Observation
from leafpool_search.plugin import PluginGame, RulesSpec, WorkerGame, WorkerLimits
from support import cabt_simulator as toy
from support import cabt_stand_in as stand_in
from support.evaluators import essence, scrambled
from support.runners import run_to_the_end

FORGIVING = ISMCTSConfig(determinizations=4, gumbel_fallback_policy="marked_fallback")


class Table(NamedTuple):
    rules: Cabt
    new_battle: object
    games: int  # to start an engine for each decision of

    def decisions(self, games):
        rng = random.Random(0)
        for _ in range(games):
            battle = self.new_battle(rng)
            while battle.observation["current"]["result"] < 0:
                yield battle, self.rules.initial_state(start_of(battle.observation, battle.decks))
                battle.select(random_selection(battle.observation, rng))
            battle.close()


@pytest.fixture(scope="module", params=["stand-in", "real"])
def table(request):
    if request.param == "stand-in":
        return Table(stand_in.StandIn(), stand_in.Battle, 1)
    if not (path := os.getenv(CABT_LIBRARY)):
        pytest.skip(f"{CABT_LIBRARY} is not set")
    library = open_library(path)

    def new_battle(rng):
        return Battle(library, [random_deck(library, rng) for _ in "ab"])

    return Table(Cabt(path), new_battle, 6)


def test_every_world_looks_as_the_observation_does_though_it_shows_the_prizes(table):
    rules, rng, shown, alike = table.rules, random.Random(0), 0, []
    for _, root in table.decisions(table.games):
        world = rules.determinize(root, rng)
        shown += any(world.view.observation.current.players[0].prize)
        assert world.view.actions == root.view.actions
        alike.append(rules.information_set(world) == rules.information_set(root))
        rules.release(world)
        rules.release(root)
    assert shown > len(alike) / 2
    # The real engine deals anew the rare card that an effect points to inside a deck.
    assert sum(alike) >= 0.995 * len(alike)


def test_a_world_and_the_cards_in_sight_make_up_the_deck_lists(table):
    def ids(value, player, found):
        """By serial, wherever in the JSON they are."""
        if isinstance(value, dict):
            if "id" in value and value["playerIndex"] == player:
                found[value["serial"]] = value["id"]
            value = list(value.values())
        for part in value if isinstance(value, list) else ():
            ids(part, player, found)
        return found

    rng, exact = random.Random(0), []
    for battle, root in table.decisions(6):
        if battle.observation["current"]["turn"] > 0:  # before that, one's own Active is unknown
            hidden, opponent = root.worlds.knowledge.belief.sample(rng), 1 - table.rules.mover(root)
            seen = ids([battle.observation[part] for part in ("select", "current")], opponent, {})
            face_up = battle.observation["current"]["players"][opponent]["prize"]
            prizes = [id_ for id_, up in zip(hidden.opponent_prize, face_up, strict=True) if not up]
            cards = [*seen.values(), *hidden.opponent_deck, *hidden.opponent_hand, *prizes]
            exact.append(sorted(cards) == sorted(battle.decks[opponent]))
    assert sum(exact) >= 0.99 * len(exact) > 0


def test_the_engine_takes_each_action_that_a_search_chooses(table):
    game, rng = PluginGame(table.rules), random.Random(1)
    searcher, battle, progress = Searcher(game, uniform), table.new_battle(rng), 0
    while not (position := game.position(start_of(battle.observation, battle.decks))).outcome:
        [result] = searcher.search([position], FORGIVING, [0])
        progress += result.diagnostics.progress_leaves
        battle.select(options.indices_of(result.action))
    winner = battle.observation["current"]["result"]
    assert position.outcome.winner == (None if winner == 2 else winner)
    assert progress


@pytest.fixture
def game():
    return PluginGame(stand_in.StandIn())


def battle_with(hand, **fields):
    battle = stand_in.Battle(random.Random(0))
    mover = battle.state["players"][0]
    mover["deck"] += mover["hand"]
    mover["hand"] = []
    for card_id in hand:
        card = next(card for card in mover["deck"] if card["id"] == card_id)
        mover["deck"].remove(card)
        mover["hand"].append(card)
    battle.state.update(fields)
    return battle


def position_of(game, battle, **fields):
    start = json.loads(start_of(battle.observation, battle.decks))
    return game.position(json.dumps(start | fields))


def test_the_true_hidden_cards_never_change_a_result(game):
    battle, rng, positions = battle_with([toy.ENERGY, toy.TRAINER, 4, 5]), random.Random(0), []
    for _ in range(4):
        for player, piles in zip(battle.state["players"], ((), ("hand",)), strict=True):
            cards = [card for pile in ("deck", "prize", *piles) for card in player[pile]]
            rng.shuffle(cards)
            for pile in ("deck", "prize", *piles):
                player[pile] = [cards.pop() for _ in player[pile]]
        positions.append(position_of(game, battle))
    assert len({position.state.script for position in positions}) == 4
    searcher = Searcher(game, scrambled)
    first, *others = map(essence, searcher.search(positions, seeds=[5] * 4))
    assert others == [first] * 3


def test_options_that_do_the_same_are_searched_as_one(game):
    battle = battle_with([toy.ENERGY, toy.ENERGY, 4, toy.ENERGY], context=toy.DISCARDING)
    [result] = Searcher(game, uniform).search([position_of(game, battle)], seeds=[0])
    assert result.actions == ["0,1", "0,2", "0,3", "1,2", "1,3", "2,3"]
    assert (result.diagnostics.root_legal, result.diagnostics.root_kept) == (6, 2)


def test_the_order_of_a_hand_changes_indices_but_no_key(game):
    hand = [toy.ENERGY, toy.TRAINER, 4]
    one, other = (position_of(game, battle_with(cards)) for cards in (hand, hand[::-1]))
    one, other = (game.rules.initial_state(each.state.script.start) for each in (one, other))
    assert game.rules.information_set(one) == game.rules.information_set(other)
    assert [action.key for action in one.view.actions[:2]] == [
        a.key for a in other.view.actions[1::-1]
    ]
    assert one.view.actions[0].key != one.view.actions[1].key


@given(
    st.lists(st.integers(1, 30), max_size=40), st.integers(0, 9), st.integers(0, 9), st.randoms()
)
def test_selections_are_legal_and_mean_the_same_in_any_order(cards, fewest, extra, rng):
    def selections(cards):
        observation["current"]["players"][0]["hand"] = [{"id": card} for card in cards]
        listed = [{"type": 3, "area": 2, "index": i} for i in range(len(cards))]
        observation["select"] |= {"option": listed, "minCount": fewest, "maxCount": fewest + extra}
        return options.actions(msgspec.convert(observation, Observation))

    observation = battle_with([]).observation
    fewest = min(fewest, len(cards))
    actions = selections(cards)
    chosen = [options.indices_of(action.name) for action in actions]
    assert 1 <= len(actions) == len({action.name for action in actions}) <= options.MAX_ACTIONS
    assert all(fewest <= len(set(each)) == len(each) <= fewest + extra for each in chosen)
    total = sum(math.comb(len(cards), size) for size in range(fewest, fewest + extra + 1))
    assert len(actions) == total or total > options.MAX_ACTIONS
    shuffled = selections(rng.sample(cards, len(cards)))
    assert {action.key for action in actions} == {action.key for action in shuffled}


def test_prize_progress_alone_finds_the_attack(game):
    battle = battle_with([toy.ENERGY])
    battle.select([0])
    config = ISMCTSConfig(max_depth=2)
    [result] = Searcher(game, uniform).search(
        [position_of(game, battle, progress="prizes")], config, [0]
    )
    assert battle.observation["select"]["option"][int(result.action)]["type"] == toy.ATTACK
    assert result.diagnostics.progress_delta_sum > 0


def test_a_face_down_active_is_a_basic_pokemon_and_a_wrong_list_still_fills_the_piles(game):
    observation, basics = battle_with([4]).observation, game.rules.cards.basic_pokemon
    opponent = observation["current"]["players"][1]
    opponent.update(active=[None], deckCount=60)
    belief = Belief(observation, Memory(), toy.DECK, [Guess(toy.DECK)], basics)
    worlds = [belief.sample(random.Random(seed)) for seed in range(60)]
    assert {world.opponent_active[0] for world in worlds} == set(toy.BASICS)
    assert {tuple(map(len, world[2:])) for world in worlds} == {(60, toy.PRIZES, 5, 1)}


def test_the_fixed_hidden_search_deals_the_cards_that_it_is_given(game):
    battle, config = battle_with([4]), ISMCTSConfig(fixed_hidden=True, max_depth=4)
    mine, theirs = battle.state["players"]

    def value(opponents_card):
        piles = [mine["deck"], mine["prize"], theirs["deck"], theirs["prize"], theirs["hand"], []]
        cards = [[opponents_card] * len(pile) for pile in piles]
        hidden = dict(zip(engine.Hidden._fields, cards, strict=True))
        position = position_of(game, battle, hidden=hidden, progress="prizes")
        return Searcher(game, uniform).search([position], config, [0])[0].root_value

    assert value(toy.ENERGY) < value(toy.FOSSIL) == 0
    with pytest.raises(InvalidInputError, match="needs `hidden`"):
        Searcher(game, uniform).search([position_of(game, battle)], config)


def test_an_agent_is_ended_even_if_searches_always_overlap(game, monkeypatch):
    monkeypatch.setattr(engine, "IDS_PER_SEARCH", 10)
    rules, rng = game.rules, random.Random(0)
    root = rules.initial_state(position_of(game, battle_with([4])).state.script.start)
    world = rules.determinize(root, rng)
    for _ in range(100):
        before, world = world, rules.determinize(root, rng)
        rules.release(before)
        assert world.handle.search_id <= 12
    rules.release(root)
    rules.release(rules.play(world, world.view.actions[0]))
    assert root.worlds.engine.host
    rules.release(world)
    assert root.worlds.engine.host is None


def changed(start, path, value):
    start = inner = copy.deepcopy(start)
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = value
    return json.dumps(start)


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (["observation"], [], "must be a JSON object"),
        (["your_full_deck"], toy.DECK[1:], "your_full_deck needs 60 cards"),
        (["your_full_deck"], [toy.FOSSIL] * 60, "a Basic Pokémon"),
        (["opponent_prior_deck", 0], -1, "has -1, which is no card's id"),
        (["opponent_prior_deck", 0], "1", "must be a list of card ids"),
        (["hidden"], dict.fromkeys(engine.Hidden._fields, ()), "your_deck must have 54 cards"),
        (["observation", "search_begin_input"], "", "needs search_begin_input"),
        (["observation", "select"], None, "asks for your deck"),
        (["observation", "select", "option", 0, "index"], 99, "malformed: IndexError"),
        (["observation", "select", "option", -1, "type"], 12, "not this observation's"),
        (["observation", "current", "turn"], 10**40, "current.turn"),
        (["observation", "current", "players", 1, "deckCount"], 10**9, "<= 60.*deckCount"),
        (["observation", "current", "players", 1, "prize", 0], {"id": -4}, "malformed"),
    ],
)
def test_a_bad_start_is_refused_with_its_cause(game, path, value, cause):
    battle = battle_with([toy.ENERGY, 4])
    start = json.loads(start_of(battle.observation, battle.decks))
    with pytest.raises(InvalidInputError, match=f"^start: .*{cause}"):
        Searcher(game, uniform).search([game.position(changed(start, path, value))])


@pytest.fixture(scope="module")
def hosted():
    """An engine has 3 s for a call, and the worker has room for a few engines at once."""
    game = WorkerGame(RulesSpec("support.cabt_stand_in:StandIn", ("6",)), WorkerLimits(60, 200, 1))
    yield game
    game.close()


def engines(game):
    return psutil.Process(game._steppers.all[0]._process._popen.pid).children()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("crash", "crashed"),
        ("spin", "gave no answer within 0.2 s of CPU time"),
        ("sleep", "gave no answer within 3 s"),
        ("hoard", "ran out of memory"),
        ("corrupt", None),
    ],
)
@pytest.mark.slow
def test_damage_that_shows_at_a_later_step_harms_no_other_search(hosted, damage, cause):
    hand = [toy.ENERGY, toy.TRAINER, 4]
    good, bad = (position_of(hosted, battle_with(hand, **f)) for f in ({}, {"damage": damage}))

    def run(*positions):
        return run_to_the_end([Job(each, ISMCTSConfig(), 0) for each in positions], scrambled, 64)

    expected, generation = essence(*run(good)), hosted._steppers.all[0].generation
    before, damaged, after = run(good, bad, good)
    assert [essence(each) for each in (before, after, *run(good))] == [expected] * 3
    if cause:
        assert isinstance(damaged, InvalidInputError)
        assert str(damaged).startswith(f"start: given this, the game cabt {cause}")
    else:
        assert essence(damaged) != expected
    assert hosted._steppers.all[0].generation == generation  # No search was played again.
    assert len(engines(hosted)) <= 3  # They are used again.


def test_many_searches_take_turns_so_that_their_engines_fit(hosted):
    counts, fitting = [], hosted.max_bytes // hosted.search_bytes

    def counting(leaves):
        counts.append(len(engines(hosted)))
        return uniform(leaves)

    positions = [position_of(hosted, battle_with([toy.ENERGY]))] * (2 * fitting)
    results = Searcher(hosted, counting).search(positions, ISMCTSConfig(determinizations=1))
    assert (len(results), max(counts)) == (2 * fitting, fitting)


def test_moves_and_a_missing_library_are_refused(game):
    battle = battle_with([4])
    with pytest.raises(InvalidInputError, match="cabt takes none"):
        game.position(start_of(battle.observation, battle.decks), ["0"])
    with pytest.raises(GameError, match=r"cannot use nowhere\.so as the CABT engine"):
        Cabt("nowhere.so")
