"""`leafpool check`, as a user runs it."""

import os
import re
import sys
from unittest import mock

import pytest

from support.commands import assert_fails_in_one_line, run
from support.examples import finding_plug_ins

GAME = """
from support.sound_games import TicTacToe
from check_helper import lead


class Game(TicTacToe):
    def progress(self, state):
        print("thinking")
        return lead(state.cells)
"""
HELPER = """
def lead(cells):
    return 1 / (cells.count(None) - 7) / 8
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


def test_a_sound_game_passes_and_is_told_what_was_checked():
    result = run("check", "support.sound_games:HighCard", "--games", 3)
    assert result.exit_code == 0
    assert result.stdout.startswith("high_card: 15 positions in 3 random games\n")
    counts = re.search(r"had 3 and 3 turns, and won (\d) and (\d) games, with (\d) ", result.stdout)
    assert sum(map(int, counts.groups())) == 3
    assert "ok       play leaves its state as it was (12 positions)\n" in result.stdout
    assert "ok       symmetries[0] holds (3 games)\n" in result.stdout
    assert result.stdout.endswith("\n0 faults found\n")


def test_a_fault_in_the_current_folder_has_its_moves_file_and_line(folder):
    (folder / "check_game.py").write_text(GAME)
    (folder / "check_helper.py").write_text(HELPER)
    result = run("check", "check_game:Game", "--games", 2)
    assert result.exit_code == 1
    assert "FAULT    Each call works" in result.stdout
    assert "skipped  A game can be replayed: a fault came first" in result.stdout
    finding = r"fault: progress raised ZeroDivisionError.*\n  moves: \d \d\n  at .*helper.py:3\n"
    assert re.search(finding + "\n1 fault found\n$", result.stdout)
    assert "thinking" not in result.stdout


def test_a_module_that_does_not_load_has_its_line(folder):
    (folder / "check_broken.py").write_text("\nundefined\n")
    result = run("check", "check_broken:Game")
    assert_fails_in_one_line(result, "cannot load check_broken:Game: NameError")
    assert result.stderr.endswith("check_broken.py:2\n")


@pytest.mark.parametrize("command", ["check", "search"])
@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("named_game:Gaem", "has no attribute 'Gaem'"),
        ("named_game.py:Game", "name the module without .py"),
        ("named_game", "module:Name"),
    ],
)
def test_a_wrong_name_gets_one_line_and_no_traceback(folder, command, target, cause, capfd):
    (folder / "named_game.py").write_text("from support.sound_games import TicTacToe as Game")
    with mock.patch.dict(os.environ, finding_plug_ins()):
        assert_fails_in_one_line(run(command, target), cause)
    assert capfd.readouterr().err == ""  # A worker would write here.


def test_an_installed_game_is_found_by_its_name(folder):
    (package := folder / "slips-1.0.dist-info").mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: slips\nVersion: 1.0\n")
    entry = "[leafpool.games]\ntic_tac_toe = support.flawed_games:PlaysInPlace\n"
    (package / "entry_points.txt").write_text(entry)
    sys.path.append(str(folder))
    result = run("check", "tic_tac_toe")
    assert (result.exit_code, "fault: play changes the state" in result.stdout) == (1, True)


def test_the_seed_and_the_start_choose_the_games():
    game = ("check", "support.flawed_games:NeedsAStart", "--games", 5)
    assert "initial_state raised InvalidInputError: start: must be" in run(*game).stdout
    first, again, other = (run(*game, "--start", "empty", "--seed", n) for n in (1, 1, 2))
    assert (first.exit_code, first.stdout) == (0, again.stdout)
    assert first.stdout != other.stdout


@pytest.mark.parametrize("name", ["tic_tac_toe", "kuhn_poker"])
def test_an_openspiel_game_is_checked(name):
    pytest.importorskip("pyspiel")
    result = run("check", f"openspiel:{name}", "--games", 3)
    assert (result.exit_code, "skipped" in result.stdout) == (0, False), result.stdout


@pytest.mark.parametrize(
    ("game", "cause"),
    [
        ("chess", "no game 'chess' to check"),
        ("shogi", "neither Rules nor CompiledRules"),
        ("builtins:dict", "neither Rules nor CompiledRules"),
        ("support.nowhere:Game", "ModuleNotFoundError"),
    ],
)
def test_what_cannot_be_checked_fails_in_one_line(game, cause):
    assert_fails_in_one_line(run("check", game), cause)
