"""Each check finds a game with exactly its fault, and none finds one in a sound game."""

import math
import random
import re
from pathlib import Path

import numpy as np
import pytest

from leafpool_search.plugin import Action, PluginGame
from leafpool_search.plugin.audit.thorough import Audit
from support import flawed_games as games
from support.examples import example
from support.sound_games import HighCard, TicTacToe, on_cells

CHANGES = "changes the state that it is given"
LEAKS = "gives another answer in a world from determinize"
FALSE = "is not a symmetry of the rules: .*"
FAULTS = {
    f"play {CHANGES}": [
        games.PlaysInPlace,
        games.CopiesShallowly,
        games.SharesItsStart,
        games.DrawsFromASharedDeck,
    ],
    f"encode {CHANGES}": [games.EncodeFlipsTheBoard],
    f"progress {CHANGES}": [games.ProgressLeavesAMark],
    f"determinize {CHANGES}": [games.DeterminizesInPlace],
    f"diagram {CHANGES}": [games.DiagramFillsTheBlanks],
    "actions gives different answers for one state": [games.ShufflesItsActions],
    "encode gives different answers for one state": [games.AddsNoise],
    "initial_state gives different states for the same start": [games.StartsAtRandom],
    "play gives different states for the same moves": [games.Slips, games.CountsItsGames],
    "encode does not tell who moves": [games.HidesTheMover],
    rf"symmetries\[7\] {FALSE}": [games.ShiftsItsRows],
    rf"symmetries\[0\] {FALSE} has another input": [games.MirrorsOnlyItsInput],
    rf"symmetries\[0\] {FALSE}": [games.HasOneDiagonal],
    rf"symmetries\[0\] {FALSE} has other legal actions": [games.KeepsACornerClosed],
    rf"symmetries\[0\] {FALSE} has another payoff": [games.ReversesItsRanks],
    f"encode {LEAKS}": [games.EncodesBothCards],
    f"information_set {LEAKS}": [games.KeysByBothCards],
    f"actions {LEAKS}": [games.BetsOnlyAgainstLowCards],
    "determinize depends on what the mover cannot see": [
        games.KeepsTheTrueWorld,
        games.KeepsTheSuit,
    ],
    "determinize gives different worlds for the same seed": [games.DealsWithItsOwnGenerator],
    "determinize gives a world that looks different to its mover": [games.DealsBothCardsAgain],
}


def audited(rules, count=8, **options):
    random.seed(0)  # Some of the games draw from the global generator.
    audit = Audit(rules, **options)
    while audit.games < count and not audit.is_spoiled:
        audit.play_game()
    return audit


def only_fault(rules, **options):
    [fault] = audited(rules, **options).faults
    return fault


@pytest.mark.parametrize(("game", "message"), [(g, text) for text in FAULTS for g in FAULTS[text]])
def test_a_fault_is_found_and_no_other(game, message):
    assert re.match(message, str(only_fault(game())))


@pytest.mark.parametrize(
    ("method", "answer", "problem"),
    [
        ("payoff", 2, "gave 2, which is not between -1 and 1"),
        ("progress", math.nan, "gave nan, which is not between -1 and 1"),
        ("mover", 2, "gave 2, not 0, 1"),
        ("actions", [], "gave none"),
        ("actions", [Action("a", 9)], "gave a logit that is not from 0 to 8"),
        ("actions", [Action("a", 1), Action("b", 1)], "gave two actions the same logit"),
        ("actions", [Action("a", 1), Action("a", 2)], "gave two actions the same name, 'a'"),
        ("actions", [Action(1, 1)], "gave the name 1, which is not text"),
        ("actions", [Action("a", 1, key=object())], "gave a key that holds the type object"),
        ("information_set", (1, frozenset("ab")), "gave a key that holds the type frozenset"),
        ("encode", [np.zeros(9)], "gave the shapes [(9,)], not [(2, 3, 3)]"),
        ("encode", [np.full((2, 3, 3), np.inf)], "gave a number that is not finite"),
    ],
)
def test_an_answer_that_breaks_the_interface_is_found_where_it_is_given(method, answer, problem):
    fault = only_fault(games.answering(method, answer)(), count=2)
    assert (fault.function, len(fault.moves), fault.place) == (method, 3, "")
    assert fault.problem.startswith(problem)


def test_an_exception_is_traced_to_the_games_own_line_and_its_moves_reproduce_it():
    fault = only_fault(games.Raises(), count=2)
    assert str(fault).startswith("encode raised ValueError: cannot reshape")
    path, _, line = fault.place.rpartition(":")
    assert "The fault is on this line" in Path(path).read_text().splitlines()[int(line) - 1]
    game = PluginGame(games.Raises())
    with pytest.raises(Exception, match="cannot reshape"):
        game.leaves([game.position(moves=fault.moves)])


def test_the_two_histories_of_a_shared_input_have_one_input_and_different_movers():
    fault = only_fault(games.HidesTheMover())
    other = re.search("same input after (.*), where", fault.problem)[1].replace("(none)", "")
    game = PluginGame(games.HidesTheMover())
    positions = [game.position(moves=moves) for moves in (fault.moves, other)]
    assert {position.mover for position in positions} == {0, 1}
    assert np.array_equal(*game.leaves(positions).inputs)


def test_a_seed_decides_the_games():
    def moves(seed):
        return only_fault(games.PlaysTheFifthMoveInPlace(), seed=seed).moves

    assert moves(1) == moves(1) != moves(2)


@pytest.mark.parametrize(
    "game",
    [
        TicTacToe,
        HighCard,
        example("prize_duel").PrizeDuel,
        example("prize_duel").OpenPrizeDuel,
        games.Caches,
        games.HasOpaqueStates,
        games.PassesFromTheMoversSide,
    ],
)
def test_a_sound_game_passes_every_check(game):
    audit = audited(game(), count=4)
    assert audit.faults == []
    assert [check.claim for check in audit.checks if not check.passes] == []


@pytest.mark.parametrize("game", [games.SlipsByChance, games.KeepsAGeneratorInItsStates])
def test_randomness_in_play_is_allowed_with_chance_and_rules_out_the_checks_that_replay(game):
    audit = audited(game(), count=4)
    assert audit.faults == []
    skipped = [check for check in audit.checks if not check.passes]
    assert {check.why_not for check in skipped} == {"play has randomness of its own"}
    assert "symmetries[0] holds" in [check.claim for check in skipped]


def test_a_symmetry_whose_images_cannot_be_reached_is_not_said_to_hold():
    class StartsInACorner(TicTacToe):
        symmetries = (on_cells(lambda cells: cells[..., ::-1]), on_cells(np.matrix_transpose))

        def initial_state(self, start):
            return self.play(super().initial_state(start), Action("0", 0))

    audit = audited(StartsInACorner(), count=2)
    assert (audit.faults, [check.passes for check in audit.checks[-2:]]) == ([], [0, 2])


def test_a_game_that_starts_from_an_observation_is_played_in_its_worlds():
    audit = audited(games.StartsFromAnObservation(), count=2)
    assert (audit.faults, audit.turns.total(), audit.unfinished) == ([], 2 * 4, 0)


def test_a_refused_step_ends_its_game_and_is_no_fault():
    audit = audited(games.RefusesTheCentre())
    assert (audit.faults, audit.unfinished > 0) == ([], True)


def test_an_endless_game_is_cut_off():
    audit = audited(games.NeverEnds(), count=1)
    assert (audit.faults, audit.unfinished) == ([], 1)
    positions = audit.turns.total()
    audit.play_game(seconds=-1)
    assert (audit.faults, audit.unfinished, audit.turns.total()) == ([], 2, positions + 1)


@pytest.mark.parametrize("simulator", [TicTacToe, games.SlipsByChance, games.Raises])
def test_every_state_is_released_once_and_not_used_afterwards(simulator):
    audit = audited(rules := games.Handles(simulator()), count=2)
    assert len(audit.faults) == (simulator is games.Raises)
    assert (rules.held, rules.misuses) == ({}, 0)
    assert next(rules.numbers) > 50


def test_a_play_that_returns_nothing_is_named():
    class ReturnsNothing(TicTacToe):
        def play(self, state, action):
            super().play(state, action)

    assert str(only_fault(ReturnsNothing())) == "play returns None, and not the next state"


def test_one_shape_in_place_of_a_list_of_them_is_named():
    class OneShape(TicTacToe):
        input_shapes = (2, 3, 3)

    with pytest.raises(ValueError, match=r"input_shapes .* as in \[\(2, 3, 3\)\]"):
        PluginGame(OneShape())
