"""Loading a game refuses one that changes its states, and no other."""

import pytest

from leafpool_search import GameError, InvalidInputError, load_game
from leafpool_search.plugin import PluginGame, RulesSpec, WorkerGame
from support import cabt_stand_in, faulty_games
from support import flawed_games as games


@pytest.mark.parametrize(
    ("game", "method"),
    [
        (games.PlaysInPlace, "play"),
        (games.CopiesShallowly, "play"),
        (games.SharesItsStart, "play"),
        (lambda: games.Handles(games.CopiesShallowly()), "play"),
        (games.EncodeFlipsTheBoard, "encode"),
        (games.ProgressLeavesAMark, "progress"),
        (games.DeterminizesInPlace, "determinize"),
    ],
)
def test_a_method_that_changes_its_state_is_named(game, method):
    with pytest.raises(GameError, match=rf"is refused: {method} changes the state .*\(moves: "):
        PluginGame(game())


def test_the_refusal_has_the_moves_that_show_the_fault():
    with pytest.raises(GameError, match=r"\(moves: \d \d \d \d \d\)$"):
        PluginGame(games.PlaysTheFifthMoveInPlace())


@pytest.mark.parametrize(
    "game",
    [
        games.Caches,
        games.HasOpaqueStates,
        games.SlipsByChance,
        games.KeepsAGeneratorInItsStates,
        games.RefusesTheCentre,
        games.NeverEnds,
        games.NeverStopsRolling,
        games.StartsFromAnObservation,
        faulty_games.UnseededRace,
        faulty_games.DiceRace,
        # These have faults that do not spoil a state.
        games.AddsNoise,
        games.ShufflesItsActions,
        games.StartsAtRandom,
        games.Raises,
        games.EncodesBothCards,
        lambda: games.CrashesInTheThirdMove("exit"),
        games.answering("payoff", 2),
    ],
)
def test_no_other_game_is_refused(game):
    assert PluginGame(game()).position().outcome is None


def test_a_game_with_no_default_start_is_not_refused():
    assert PluginGame(games.NeedsAStart()).position("empty").mover == 0


@pytest.mark.parametrize("simulator", [games.Caches, games.SlipsByChance, games.Raises])
def test_every_state_is_released_once(simulator):
    PluginGame(rules := games.Handles(simulator()))
    assert (rules.held, rules.misuses) == ({}, 0)
    assert next(rules.numbers) > 0


def test_a_slow_game_gets_few_calls():
    PluginGame(rules := games.IsSlow())
    assert 0 < rules.calls <= 2 + 1 / 0.05


def test_leafpools_own_adapters_are_not_played():
    class Watched(cabt_stand_in.StandIn):
        starts = 0

        def initial_state(self, start):
            self.starts += 1

    assert PluginGame(Watched()).rules.starts == 0


def test_a_game_in_workers_is_refused_too():
    with pytest.raises(GameError, match="the game tic_tac_toe is refused: play changes the state"):
        load_game("support.flawed_games:CopiesShallowly")


@pytest.mark.slow
def test_a_crash_in_some_position_is_left_to_the_requests_that_reach_it():
    game = load_game("support.flawed_games:CrashesInTheThirdMove")
    assert len(game.legal_actions(game.position(moves="0 1"))) == 7
    with pytest.raises(InvalidInputError, match="crashed"):
        game.position(moves="0 1 2")
    game.close()


@pytest.mark.slow
def test_only_the_first_reading_worker_checks(tmp_path):
    game = WorkerGame(RulesSpec("support.flawed_games:LogsItsStarts", (str(tmp_path),)))
    with pytest.raises(InvalidInputError, match="crashed"):
        game.position("crash")
    assert len(game.leaves([game.position("given")])) == 1
    game.close()
    assert len(list(tmp_path.iterdir())) == 1
