"""The same checks on `CompiledRules`, and those that only such a game needs."""

import dataclasses
import sys
from pathlib import Path

import numpy as np
import pytest

from leafpool_search import GameError, load_game
from leafpool_search.compiled_game import CHANCE, randrange
from leafpool_search.games import leduc_poker
from leafpool_search.plugin.audit import compilation
from leafpool_search.plugin.audit.registration import check_rules
from leafpool_search.plugin.audit.thorough import Audit
from support.commands import run
from support.examples import example

noughts = example("tic_tac_toe")
TIC_TAC_TOE, LEDUC = noughts.TIC_TAC_TOE, leduc_poker.LEDUC_POKER


def faults_of(rules, games=3, **changes):
    audit = Audit(dataclasses.replace(rules, **changes))
    while audit.games < games and not audit.is_spoiled:
        audit.play_game()
    return audit.faults


def encodes_in_place(state, planes):
    state.board[:] = -state.board
    noughts.encode(state, planes)


def reads_past_the_board(state, legal):
    noughts.legal_actions(state, legal)
    legal[0] &= state.board[3 * state.turn] < 2  # The fault is on this line.


def sees_both_cards(state, words):
    words[0] = leduc_poker.seen_bits(state) | 4 << state.cards[1 - state.mover]


def marks_an_unnamed_bet(state, legal):
    leduc_poker.legal_actions(state, legal)
    legal[5] |= state.phase == leduc_poker.BETTING


def deals_both_cards(state, rng):
    state.cards[state.mover] = randrange(rng, 6)
    leduc_poker.determinize(state, rng)


@pytest.mark.parametrize(
    ("rules", "changes", "message"),
    [
        (TIC_TAC_TOE, {"encode": encodes_in_place}, "encode changes the state that it is given"),
        (TIC_TAC_TOE, {"legal_actions": lambda state, legal: None}, "legal_actions gave none"),
        (TIC_TAC_TOE, {"progress": lambda state: state.turn}, "progress gave 2.0, which is not"),
        (TIC_TAC_TOE, {"ending": lambda state: 1}, "ending gave 1, which is no index"),
        (TIC_TAC_TOE, {"playout_action": lambda state, rng: 4}, "playout_action gave 4, which"),
        (LEDUC, {"legal_actions": marks_an_unnamed_bet}, "legal_actions marked 5, which has no"),
        (TIC_TAC_TOE, {"mover": lambda state: CHANCE}, "mover gave CHANCE, but the game declares"),
        (LEDUC, {"encode": sees_both_cards}, "encode gives another answer in a world"),
        (
            LEDUC,
            {"determinize": deals_both_cards},
            "determinize gives a world that looks different",
        ),
    ],
)
def test_a_fault_is_found_under_its_own_functions_name(rules, changes, message):
    [fault] = faults_of(rules, games=1, **changes)
    assert str(fault).startswith(message)


def test_an_index_out_of_range_has_its_moves_and_its_line():
    [fault] = faults_of(TIC_TAC_TOE, legal_actions=reads_past_the_board)
    assert str(fault).startswith("legal_actions raised IndexError")
    path, _, line = fault.place.rpartition(":")
    assert "The fault is on this line" in Path(path).read_text().splitlines()[int(line) - 1]
    assert len(fault.moves) == 3


def test_registration_names_the_function_and_the_field_that_it_writes():
    check_rules(TIC_TAC_TOE)
    check_rules(dataclasses.replace(TIC_TAC_TOE, legal_actions=reads_past_the_board))
    with pytest.raises(GameError, match=r"encode changes .*: it writes to board \(moves: \w\d\)"):
        check_rules(dataclasses.replace(TIC_TAC_TOE, encode=encodes_in_place))


@pytest.mark.parametrize(
    ("function", "written", "problem"),
    [
        ("encode", lambda state, planes: planes + 1, "returns a value, which would be ignored"),
        ("legal_actions", lambda state, legal: [0], "returns a value, which would be ignored"),
        ("setup", lambda state: np.ones(9), "returns a value, which would be ignored"),
        ("mover", lambda state: None, "returns None"),
    ],
)
def test_registration_refuses_a_wrong_kind_of_return(function, written, problem):
    with pytest.raises(GameError, match=f"is refused: {function} {problem}"):
        check_rules(dataclasses.replace(TIC_TAC_TOE, **{function: written}))


def test_compiled_rules_are_refused_before_the_server_imports_them(tmp_path, monkeypatch):
    source = Path(noughts.__file__).read_text().replace("own = 1 - 2", "state.turn = own = 1 - 2")
    (tmp_path / "careless.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(GameError, match=r"is refused: encode changes .* it writes to turn"):
        load_game("careless:TIC_TAC_TOE")
    assert "careless" not in sys.modules


@pytest.mark.parametrize("name", ["connect_four", "leduc_poker"])
def test_a_built_in_game_passes_every_check(name):
    result = run("check", name, "--games", 2)
    assert (result.exit_code, "skipped" in result.stdout) == (0, False), result.stdout
    assert "ok       Compiling changes nothing (2 games)" in result.stdout
    assert "ok       symmetries[0] holds" in result.stdout


def plays_for_more(state, move):
    leduc_poker.play(state, move)
    state.matched += state.phase == 1


def never_folds(state, legal):
    leduc_poker.legal_actions(state, legal)
    legal[0] &= state.phase != leduc_poker.BETTING


def encodes_no_bets(state, words):
    words[0] = leduc_poker.seen_bits(state) & (1 << leduc_poker.BETS_BIT) - 1


def deals_after_a_draw(state, rng):
    randrange(rng, 2)
    leduc_poker.determinize(state, rng)


@pytest.mark.parametrize(
    ("function", "plain"),
    [
        ("play", plays_for_more),
        ("payoff", lambda state: (payoff := leduc_poker.payoff(state)) and payoff / 2),
        ("ending", lambda state: leduc_poker.SHOWDOWN - state.phase),
        ("legal_actions", never_folds),
        ("weight", lambda state, card: (1 + card // 2) * leduc_poker.weight(state, card)),
        ("encode", encodes_no_bets),
        ("progress", lambda state: leduc_poker.progress(state) / 2),
        ("information_set", lambda state: 2 * leduc_poker.seen_bits(state)),
        ("determinize", deals_after_a_draw),
    ],
)
def test_each_function_is_compared_with_its_compiled_form(function, plain, monkeypatch):
    """Leduc's own kernels stand for the compiled form of each variant, to spare compiling it."""
    monkeypatch.setattr(compilation, "CompiledGame", lambda rules: load_game("leduc_poker"))
    [fault] = faults_of(LEDUC, **{function: plain})
    assert str(fault) == f"{function} gives another result once compiled"


def plays_out_by_a_huge_number(state, rng):
    """Python's integers grow, and Numba's wrap, so only one of the two takes the last cell."""
    free = np.flatnonzero(state.board == 0)
    return free[-1] if (2 * int(state.turn) + 1) << 63 > 0 else free[(len(free) + 1) // 3]


@pytest.mark.slow
def test_integers_that_wrap_only_when_compiled_are_found():
    [fault] = faults_of(TIC_TAC_TOE, games=1, playout_action=plays_out_by_a_huge_number)
    assert str(fault) == "playout_action gives another result once compiled"


@pytest.mark.slow
def test_a_function_that_numba_cannot_compile_is_found():
    [fault] = faults_of(TIC_TAC_TOE, mover=lambda state: int(np.base_repr(state.turn)[-1]))
    assert str(fault).startswith("compiled code fails: the game tic_tac_toe cannot be compiled")
    assert "base_repr" in str(fault)


def forgets_the_raises(state):
    taken = leduc_poker.previous_decision(state)
    return None if taken is None else leduc_poker.CALL


def test_a_wrong_history_is_found(monkeypatch):
    monkeypatch.setattr(compilation, "CompiledGame", lambda rules: load_game("leduc_poker"))
    [fault] = faults_of(LEDUC, previous_decision=forgets_the_raises)
    assert str(fault).startswith("previous_decision does not give the decision before")
