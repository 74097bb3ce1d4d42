"""OpenSpiel's games as plug-ins, here in the test's own process, against OpenSpiel itself."""

import random

import numpy as np
import pytest

from leafpool_search import CHANCE, InvalidInputError, ISMCTSConfig, Searcher, UnknownNameError
from leafpool_search.plugin import PluginGame
from support.evaluators import essence, scrambled

pyspiel = pytest.importorskip("pyspiel")
pytestmark = pytest.mark.oracle

KINDS = pyspiel.GameType
PERFECT = [
    kind.short_name
    for kind in pyspiel.registered_games()
    if kind.information == KINDS.Information.PERFECT_INFORMATION
    and kind.dynamics == KINDS.Dynamics.SEQUENTIAL
    and kind.utility == KINDS.Utility.ZERO_SUM
    and kind.min_num_players <= 2 <= kind.max_num_players
    and kind.default_loadable
]
POKERS = ["kuhn_poker", "leduc_poker", "universal_poker"]
KNOCK = 55


def load(name):
    from leafpool_search.games.openspiel.rules import OpenSpielRules

    return PluginGame(OpenSpielRules(f"openspiel:{name}"))


def position_of(game, state):
    return game.position(moves=list(map(str, state.history())))


def states_of_a_game(name, rng, choose=None):
    state = pyspiel.load_game(name).new_initial_state()
    while not state.is_terminal():
        yield state
        chosen = choose and not state.is_chance_node() and choose(state)
        state = state.child(chosen or rng.choice(state.legal_actions()))
    yield state


@pytest.mark.parametrize("name", [*PERFECT, *POKERS, "gin_rummy"])
def test_each_game_is_read_encoded_and_searched(name):
    game, states = load(name), states_of_a_game(name, random.Random(0))
    state = next(s for ply, s in enumerate(states) if ply >= 2 and s.is_player_node())
    position = position_of(game, state)
    legal = list(map(str, state.legal_actions()))
    assert (position.mover, game.legal_actions(position)) == (state.current_player(), legal)

    leaves = game.leaves([position])
    wanted = state.information_state_tensor() if name in POKERS else state.observation_tensor()
    assert np.array_equal(leaves.layout.unpack(leaves.inputs)[0].ravel(), np.float32(wanted))

    searcher = Searcher(game, scrambled)
    for config in (None, ISMCTSConfig(determinizations=2)):
        [result] = searcher.search([position], config, [0])
        assert (result.actions, result.visits.sum()) == (legal, result.stats.simulations)


def test_chance_and_payoffs_are_openspiels():
    game = load("pig(winscore=8,diceoutcomes=4)")
    for state in states_of_a_game("pig(winscore=8,diceoutcomes=4)", random.Random(1)):
        if (position := position_of(game, state)).mover == CHANCE:
            assert game.chance_outcomes(position) == dict.fromkeys("0123", 0.25)
    assert game.payoff(position) == state.returns()[0] != 0
    kuhn = load("kuhn_poker")
    assert kuhn.payoff(kuhn.position(moves="0 2 0 0")) == -0.5  # the ante, of a stake of 2


def test_a_parameter_can_add_chance_to_a_game():
    game = load("chess(chess960=true)")
    assert len(game.chance_outcomes(game.position())) == 960
    [result] = Searcher(game, scrambled).search([game.position(moves="518")], seeds=[0])
    assert result.action in result.actions


@pytest.mark.parametrize("name", POKERS)
def test_the_opponents_cards_never_change_a_poker_result(name):
    game, rng, compared = load(name), random.Random(0), 0
    searcher = Searcher(game, scrambled)
    for state in (state for _ in range(6) for state in states_of_a_game(name, rng)):
        if state.is_player_node():
            other = state.resample_from_infostate(state.current_player(), rng.random)
            compared += other.history() != state.history()
            positions = [position_of(game, each) for each in (state, other)]
            first, second = map(essence, searcher.search(positions, seeds=[1, 1]))
            assert first == second
    assert compared >= 5


def test_the_opponents_cards_never_change_a_gin_rummy_result():
    def towards_a_knock(state):
        legal, mover = state.legal_actions(), state.current_player()
        if state.current_phase() == pyspiel.gin_rummy.Phase.DISCARD and KNOCK not in legal:
            return min(legal, key=lambda card: state.child(card).deadwood()[mover])
        return KNOCK if KNOCK in legal else None

    def with_a_card_swapped(state):
        """Another history: a card of the stock, for one of like rank in the opponent's hand."""
        history, opponent = state.history(), 1 - state.current_player()
        for card in set(state.hands()[opponent]) - set(state.known_cards()[opponent]):
            for other in set(range(card % 13, 52, 13)) - set(history):
                return [str(other if action == card else action) for action in history]
        return None

    game, rng, after_knock = load("gin_rummy"), random.Random(0), []
    searcher, config = Searcher(game, scrambled), ISMCTSConfig(determinizations=2)
    games = (states_of_a_game("gin_rummy", rng, towards_a_knock) for _ in range(4))
    for state in (state for states in games for state in states if state.is_player_node()):
        knocked = state.knocked()[1 - state.current_player()]
        if (knocked or rng.random() < 0.08) and (moves := with_a_card_swapped(state)):
            try:
                positions = [position_of(game, state), game.position(moves=moves)]
            except InvalidInputError:  # the card was in a meld
                continue
            first, second = map(essence, searcher.search(positions, config, [1, 1]))
            assert first == second
            after_knock.append(knocked)
    assert 0 < sum(after_knock) < len(after_knock)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("matrix_rps", "is not sequential"),
        ("tiny_hanabi", "is not zero-sum"),
        ("hearts", "is not a game of two players"),
        ("kuhn_poker(players=3)", "has 3 players"),
        ("phantom_ttt", "cannot resample"),
        ("efg_game(filename=game.efg)", "from a file"),
        ("turn_based_simultaneous_game(game=goofspiel())", "no game inside it"),
        ("universal_poker(gamedef=x)", "'gamedef' is not among the parameters"),
        ("go(board_size=100001)", "at most 100000"),
        ("go(board_size=nine)", "is a whole number"),
        ("hex(swap=1)", "true or false"),
        ("go(board_size=40)", "OpenSpiel refuses"),
        ("mnk(m=200,n=200)", "over 16384 actions"),
        ("mnk(m=40,n=40)", "over 1024 legal actions"),
        ("pig(winscore=9000)", "over 16384 inputs"),
        ("go" + " " * 600, "at most 512 characters"),
    ],
)
def test_any_other_game_is_refused_with_the_reason(name, cause):
    with pytest.raises(InvalidInputError, match=f"^game: .*{cause}"):
        load(name)


def test_an_unknown_name_lists_the_games():
    with pytest.raises(UnknownNameError, match=r"backgammon, .* tic_tac_toe"):
        load("snap")
