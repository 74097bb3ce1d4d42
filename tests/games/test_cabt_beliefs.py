"""What CABT's worlds know: earlier observations, and several lists for the opponent's deck."""

import collections
import json
import os
import random

import msgspec
import pytest

from leafpool_search import InvalidInputError
from leafpool_search.games import CABT_LIBRARY
from leafpool_search.games.cabt import Cabt, Memory
from leafpool_search.games.cabt.battle import Battle, random_deck, random_selection, start_of
from leafpool_search.games.cabt.belief import Guess, narrowed
from leafpool_search.games.cabt.memory import DRAW, HIDDEN_DRAW, HIDDEN_MOVE, MOVE, SHUFFLE
from leafpool_search.games.cabt.observation import DECK, HAND, PRIZE
from support import cabt_simulator as toy
from support import cabt_stand_in as stand_in

RULES = stand_in.StandIn(in_process=True)
YOU, OPPONENT = 0, 1
PLAYED = 10  # This type of log entry has no areas.


@pytest.fixture
def battle():
    return stand_in.Battle(random.Random(0))


def log(kind, player, source=None, target=None, card=None):
    entry = {"type": kind, "playerIndex": player, "fromArea": source, "toArea": target}
    entry |= {"cardId": card["id"], "serial": card["serial"]} if card else {}
    return {name: value for name, value in entry.items() if value is not None}


def observed(battle, *logs):
    battle.state["actions"] += 1  # No two observations of a game have the same blob.
    return battle.observation | {"logs": list(logs)}


def worlds(battle, *observations, **fields):
    """Return worlds of the last observation. The memory goes through `notation`, as a client's."""
    memory = None
    for observation in observations:
        state = RULES.initial_state(start_of(observation, battle.decks, memory=memory, **fields))
        memory = json.loads(RULES.notation(state))["memory"]
    return [state.worlds.knowledge.belief.sample(random.Random(seed)) for seed in range(200)]


def ids(cards):
    return sorted(card["id"] for card in cards)


def test_a_look_through_the_deck_tells_the_prizes_for_the_rest_of_the_game(battle):
    you, look = battle.state["players"][YOU], observed(battle)
    look["select"]["deck"] = list(you["deck"])
    assert len({tuple(sorted(w.your_prize)) for w in worlds(battle, observed(battle))}) > 1
    later = worlds(battle, look, observed(battle))
    assert all(sorted(world.your_prize) == ids(you["prize"]) for world in later)
    assert all(sorted(world.your_deck) == ids(you["deck"]) for world in later)
    assert len({tuple(world.your_prize) for world in later}) > 1  # Their order stays unknown.

    you["hand"].append(taken := you["prize"].pop())
    last = worlds(battle, look, observed(battle, log(MOVE, YOU, PRIZE, HAND, taken)))
    assert all(sorted(world.your_prize) == ids(you["prize"]) for world in last)


@pytest.mark.parametrize(
    ("later", "is_known"),
    [
        (lambda card, other: log(HIDDEN_DRAW, OPPONENT), True),
        (lambda card, other: log(PLAYED, OPPONENT, card=other), True),
        (lambda card, other: log(HIDDEN_MOVE, YOU, HAND, DECK), True),
        (lambda card, other: log(PLAYED, OPPONENT, card=card), False),
        (lambda card, other: log(MOVE, OPPONENT, HAND, DECK, card), False),
        (lambda card, other: log(HIDDEN_MOVE, OPPONENT, HAND, DECK), False),
    ],
)
def test_a_card_that_went_to_the_opponents_hand_stays_until_it_may_have_left(
    battle, later, is_known
):
    card, other = [c for c in battle.state["players"][OPPONENT]["deck"] if c["id"] == toy.FOSSIL][
        :2
    ]
    shown = observed(battle, log(MOVE, OPPONENT, DECK, HAND, card))
    found = worlds(battle, shown, observed(battle, later(card, other)))
    assert all(toy.FOSSIL in world.opponent_hand for world in found) == is_known
    for world in found:
        assert [*world.opponent_hand, *world.opponent_deck, *world.opponent_prize].count(3) == 4


def test_a_card_on_top_of_the_deck_is_drawn_next_unless_the_deck_is_shuffled(battle):
    deck = battle.state["players"][YOU]["deck"]
    lower, upper = (next(c for c in deck if c["id"] == id_) for id_ in (toy.FOSSIL, 4))
    placed = observed(battle, *(log(MOVE, YOU, HAND, DECK, card) for card in (lower, upper)))

    def tops(*logs):
        return {world.your_deck[-1] for world in worlds(battle, placed, observed(battle, *logs))}

    assert tops() == {4}
    assert tops(log(DRAW, YOU, card=upper)) == {toy.FOSSIL}
    assert len(tops(log(SHUFFLE, YOU))) > 2


def test_an_observation_counts_once_and_a_new_game_forgets(battle):
    memory, card = Memory(), {"id": 4, "serial": 70}
    battle.state["turn"] = 5
    placed = observed(battle, log(MOVE, OPPONENT, HAND, DECK, card))
    for _ in range(2):
        memory.observe(placed, toy.DECK)
    assert memory.deck_tops == ([], [4])
    battle.state["turn"] = 1
    memory.observe(observed(battle), toy.DECK)
    assert memory.deck_tops == ([], [])
    assert 70 not in memory.opponent_cards


def test_the_logs_of_the_longest_turn_are_read_and_not_sent_back(battle):
    played = log(PLAYED, OPPONENT, card={"id": 2, "serial": 100})
    observation = observed(battle, *[played] * 100_000)
    start = json.loads(start_of(observation, battle.decks))
    notation = RULES.notation(RULES.initial_state(json.dumps(start)))
    assert json.loads(notation)["memory"]["opponent_cards"]["100"] == 2
    assert len(notation) < 10_000


def test_lists_are_weighed_by_the_ways_to_draw_the_cards_seen():
    one, three, none = [7] + [1] * 59, [7] * 3 + [1] * 57, [1] * 60
    guesses = [Guess(one, 2.0), Guess(three, 1.0), Guess(none, 100.0)]
    assert narrowed(guesses, [7]) == [Guess(one, pytest.approx(2 / 3)), Guess(three, 1.0)]
    assert narrowed(guesses, [7, 7]) == [Guess(three, 1.0)]
    assert narrowed(guesses, [7] * 4 + [9]) == [Guess(three, 1.0)]  # It is the nearest.


def test_worlds_draw_the_opponents_list_by_weight_until_a_card_rules_it_out(battle):
    fossil = next(c for c in battle.state["players"][OPPONENT]["deck"] if c["id"] == toy.FOSSIL)
    without = [toy.ENERGY if card == toy.FOSSIL else card for card in toy.DECK]
    lists = [toy.DECK, {"cards": without, "weight": 3}]

    def share(*observations):
        found = worlds(battle, *observations, opponent_prior_deck=lists)
        return sum(toy.FOSSIL in world.opponent_deck for world in found) / len(found)

    assert share(observed(battle)) == pytest.approx(0.25, abs=0.08)
    seen = observed(battle, log(MOVE, OPPONENT, HAND, DECK, fossil), log(SHUFFLE, OPPONENT))
    assert share(seen, observed(battle)) == 1


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"opponent_prior_deck": [toy.DECK, toy.DECK[1:]]}, r"opponent_prior_deck\[1\] needs 60"),
        ({"opponent_prior_deck": [{"cards": toy.DECK, "weight": -1}]}, "must be a number"),
        ({"opponent_prior_deck": [{"cards": toy.DECK, "weight": 0}]}, "needs a weight above 0"),
        ({"memory": {"prizes": [[-5], []]}}, "has -5, which is no card's id"),
        ({"memory": {"opponent_hand": [70]}}, "a serial that opponent_cards lacks"),
        ({"memory": {"prize": []}}, "memory is malformed: .*unknown field `prize`"),
        ({"memory": {"deck_tops": [[1] * 9999, []]}}, "length <= 240"),
        ({"memory": {"seat": 1}}, "memory is that of player 1, and the observation is player 0's"),
        ({"memroy": {}}, "it has 'memroy', which is not one of observation, "),
        ({"opponent_prior_deck": {"cards": toy.DECK, "weights": 2}}, "has 'weights'"),
        ({"your_full_deck": [4] * 60}, "your_full_deck lacks the card 1, which the mover has"),
        ({"progress": "damage"}, "not one of turn, board, prizes"),
    ],
)
def test_a_bad_belief_is_refused_with_its_cause(battle, fields, cause):
    with pytest.raises(InvalidInputError, match=f"^start: .*{cause}"):
        RULES.initial_state(start_of(battle.observation, battle.decks, **fields))


@pytest.mark.skipif(not os.getenv(CABT_LIBRARY), reason=f"{CABT_LIBRARY} is not set")
def test_all_that_a_memory_claims_is_true_in_the_real_engine():
    rules, rng = Cabt(os.environ[CABT_LIBRARY]), random.Random(0)
    claims, wrong = collections.Counter(), collections.Counter()
    for _ in range(40):
        battle = Battle(rules.library, [random_deck(rules.library, rng) for _ in "ab"])
        memories = Memory(), Memory()
        for _ in range(120):
            if (observation := battle.observation)["current"]["result"] >= 0:
                break
            memory = memories[you := observation["current"]["yourIndex"]]
            memory.observe(observation, battle.decks[you])
            assert msgspec.convert(msgspec.to_builtins(memory), Memory) == memory
            truth = battle.hidden()
            for kind, known, true in (
                ("hand", map(memory.opponent_cards.get, memory.opponent_hand), truth.opponent_hand),
                ("prizes", memory.prizes[you], truth.your_prize),
                ("their prizes", memory.prizes[1 - you], truth.opponent_prize),
                *(("top", [k], [t]) for k, t in _tops(memory.deck_tops[you], truth.your_deck)),
                *(
                    ("top", [k], [t])
                    for k, t in _tops(memory.deck_tops[1 - you], truth.opponent_deck)
                ),
            ):
                if known := collections.Counter(known):
                    claims[kind] += 1
                    wrong[kind] += not known <= collections.Counter(true)
            battle.select(random_selection(observation, rng))
        battle.close()
    assert claims["hand"]
    assert claims["prizes"]
    assert wrong.total() <= 0.002 * claims.total()


def _tops(known, deck):
    return [pair for pair in zip(known[::-1], deck[::-1], strict=False) if pair[0]]
