"""OpenSpiel's games as plug-ins, here in the test's own process, against OpenSpiel itself."""

import itertools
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
TURN_BY_COUNT = ["amazons", "connect_four", "hex", "mnk", "tic_tac_toe"]  # of stones or arrows
# These show the mover's pieces first, and both players have the same moves and the same goal.
SAME_FOR_EITHER_MOVER = ["clobber", "havannah", "othello", "pentago", "y"]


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


def inputs_of(game, *histories):
    leaves = game.leaves([game.position(moves=list(map(str, each))) for each in histories])
    return leaves.layout.unpack(leaves.inputs)


def shared_tensor(name, decisions):
    """Return two histories of random play with one tensor of OpenSpiel's and either mover."""
    rng, seen = random.Random(0), {}
    games = (itertools.islice(states_of_a_game(name, rng), 150) for _ in itertools.count())
    states = (state for states in games for state in states if state.is_player_node())
    for state in itertools.islice(states, decisions):
        other = seen.setdefault(hash(tuple(state.observation_tensor())), state)
        if other.current_player() != state.current_player():
            return [
                each.history() for each in sorted((state, other), key=type(state).current_player)
            ]
    return None


@pytest.mark.parametrize(
    "name",
    [
        *("dots_and_boxes", "checkers", "oware", "breakthrough(rows=4,columns=3)", "pig", "twixt"),
        *("quoridor", "nine_mens_morris", "backgammon(hyper_backgammon=true)"),
        "hex(board_size=3,swap=true)",
        pytest.param("einstein_wurfelt_nicht", marks=pytest.mark.slow),
    ],
)
def test_positions_that_differ_only_in_the_mover_have_different_inputs(name):
    tensors, movers = inputs_of(load(name), *shared_tensor(name, 200_000))
    assert np.array_equal(*tensors)
    assert [np.unique(each).tolist() for each in movers] == [[0], [1]]


@pytest.mark.parametrize("name", PERFECT)
def test_a_game_gets_the_mover_unless_its_tensor_tells_it(name):
    rng, tensors = random.Random(0), ([], [])
    for _ in range(3):
        for state in itertools.islice(states_of_a_game(name, rng), 120):
            if state.is_player_node():
                tensors[state.current_player()].append(state.observation_tensor())
    first, second = map(np.array, tensors)
    has_a_cell = ((first.max(0) < second.min(0)) | (second.max(0) < first.min(0))).any()
    tells = has_a_cell or name in TURN_BY_COUNT + SAME_FOR_EITHER_MOVER
    assert len(load(name).layout.tensors) == (1 if tells else 2)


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
        ("battleship", "cannot resample"),
        ("battleship(loss_multiplier=2)", "is not zero-sum"),
        ("go_fish", "cannot resample"),
        ("nim(pile_sizes=0;0)", "over before anyone moves"),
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


def first_decision(game):
    states = states_of_a_game(game.get_type().short_name, random.Random(0))
    return next((state for state in states if state.is_player_node()), None)


def cannot_resample(game):
    state = first_decision(game)
    with pytest.raises(pyspiel.SpielError, match="not implemented"):
        state.resample_from_infostate(state.current_player(), random.Random(0).random)
    return game.get_type().information != KINDS.Information.PERFECT_INFORMATION


REASONS = {
    "is not a game of two players": lambda game: game.num_players() != 2,
    "is not sequential": lambda game: game.get_type().dynamics != KINDS.Dynamics.SEQUENTIAL,
    "is not zero-sum": lambda game: game.get_type().utility != KINDS.Utility.ZERO_SUM,
    "is over before anyone moves": lambda game: first_decision(game) is None,
    "OpenSpiel cannot resample it": cannot_resample,
}


def test_each_of_openspiels_games_is_served_or_refused_for_a_true_reason():
    refusals = {}
    for name in (kind.short_name for kind in pyspiel.registered_games() if kind.default_loadable):
        try:
            load(name)
        except InvalidInputError as error:
            refusals[name] = str(error)
    assert {"battleship", "go_fish", "hanabi", "goofspiel", "bridge"} <= set(refusals)
    for name, refusal in refusals.items():
        [holds] = (holds for reason, holds in REASONS.items() if refusal.endswith(reason))
        assert holds(pyspiel.load_game(name)), refusal


def test_an_unknown_name_lists_the_games():
    with pytest.raises(UnknownNameError, match=r"backgammon, .* tic_tac_toe"):
        load("snap")
