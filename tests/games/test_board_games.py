"""Known answers in Othello, Hex and Go. Most run the rules uncompiled, which is quicker here."""

import functools
import random

import numpy as np
import pytest

from leafpool_search import InvalidInputError, Searcher, load_game, playouts
from leafpool_search.compiled_game import CompiledGame

BLACK, WHITE = 0, 1
KO = "A2 B2 B1 C1 pass A1"  # White's A1 has just captured B1.
BLACK_MUST_PASS = "d3 c3 b3 b2 f5 a3 a1 c1"
NEITHER_CAN_PLACE = (
    "e6 d6 c5 f6 d7 e3 g6 e7 f8 b6 f7 e8 d8 c8 c6 b7 b5 g8 a6 c7 b8 a8 c3 a4 e2 a5 a7 f4 g4 "
    "g3 a3 g7 g2 b2 b4 f2 c1 h4 d2 f3 g1 e1 g5 a2 d1 b3 f1 h2 h8 h7 h3 h6 h5 f5 d3 a1 h1 c4"
)
COLUMN_A, COLUMN_K = ([f"{column}{row}" for row in range(1, 12)] for column in "ak")
ROW_1, ROW_11 = ([f"{column}{row}" for column in "abcdefghijk"] for row in (1, 11))
# Black's wall has 44 points, White's has 36, and E1 touches both.
WALLS = "D1 F1 " + " ".join(f"E{row} F{row}" for row in range(2, 10))


@functools.cache
def game(name):
    return CompiledGame(load_game(name).rules, compiled=False)


def legal(name, moves):
    return game(name).legal_actions(game(name).position(moves=moves))


def planes(name, moves):
    leaves = game(name).leaves([game(name).position(moves=moves)])
    return game(name).layout.unpack(leaves.inputs)[0][0]


def alternate(black, white):
    return [move for pair in zip(black, white, strict=True) for move in pair]


def test_othello_has_the_published_numbers_of_openings():
    lines, counts = [[]], []
    for _ in range(4):
        lines = [[*line, move] for line in lines for move in legal("othello", line)]
        counts.append(len(lines))
    assert counts == [4, 12, 56, 244]


def test_an_othello_player_passes_only_when_forced():
    assert legal("othello", BLACK_MUST_PASS) == ["pass"]
    assert "pass" not in legal("othello", f"{BLACK_MUST_PASS} pass")


def test_a_swap_gives_white_the_mirrored_stone():
    after = game("hex").position(moves="c2 swap")
    assert after.mover == BLACK
    assert game("hex").diagram(after).splitlines()[2:4] == [
        "  2 . . . . . . . . . . .",
        "   3 . O . . . . . . . . .",
    ]
    assert {"c2", "b3", "swap"} & set(legal("hex", "c2 swap")) == {"c2"}


def test_a_ko_may_be_retaken_after_a_threat():
    assert "B1" not in legal("go_9x9", KO)
    assert "B1" in legal("go_9x9", f"{KO} E5 E4")


@pytest.mark.parametrize(
    ("name", "moves", "outcome"),
    [
        ("othello", "e6 f4 e3 f6 g5 d6 e7 f5 c5", (BLACK, "no_discs")),
        ("othello", f"{NEITHER_CAN_PLACE} pass", None),
        ("othello", f"{NEITHER_CAN_PLACE} pass pass", (WHITE, "two_passes")),
        ("hex", alternate(COLUMN_A, COLUMN_K)[:-1], (BLACK, "connection")),
        ("hex", alternate(ROW_1, ROW_11), (WHITE, "connection")),
        ("go_9x9", "pass pass", (WHITE, "two_passes")),
        ("go_9x9", "pass E5 pass", None),
        ("go_9x9", f"{WALLS} pass pass", (BLACK, "two_passes")),  # by 8 points, less komi
        ("go_9x9", f"{WALLS} pass E1 pass pass", (WHITE, "two_passes")),  # by 7
        ("go_9x9", f"{WALLS} pass A5 pass pass", (WHITE, "two_passes")),  # A5 counts as alive.
        # Black gives two stones and takes one back, which repeats the board.
        ("go_9x9", "C2 A2 D1 B2 B1 pass A1 C1 B1", (WHITE, "superko")),
        ("go_19x19", "K10 pass pass", (BLACK, "two_passes")),
    ],
)
def test_outcomes(name, moves, outcome):
    assert game(name).position(moves=moves).outcome == outcome


def test_go_is_scored_at_the_move_limit():
    """Black fills all but one point, White captures them there, and Black starts again."""
    *points, last, _ = game("go_9x9").rules.actions
    moves = [*alternate(points, ["pass"] * 79 + [last]), "E5"]
    assert game("go_9x9").position(moves=moves).outcome is None
    assert game("go_9x9").position(moves=[*moves, "pass"]).outcome == (WHITE, "longest_game")


@pytest.mark.parametrize(
    ("name", "moves", "message"),
    [
        ("othello", "d4", "d4 is occupied"),
        ("othello", "a1", "a1 flips no disc"),
        ("othello", "pass", "may not pass"),
        ("hex", "swap", "only the second move"),
        ("hex", "a1 a2 swap", "only the second move"),
        ("hex", "a1 a1", "a1 is occupied"),
        ("go_9x9", "E5 e5", "E5 is occupied"),
        ("go_9x9", f"{KO} B1", "B1 retakes a ko"),
        ("go_9x9", "A2 E5 B1 A1", "A1 is suicide"),
        ("go_9x9", "A2 A1 B2 E5 C1 B1", "B1 is suicide"),
        ("go_9x9", "I5", "'I5'"),
        ("go_9x9", "A10", "'A10'"),
    ],
)
def test_refusals(name, moves, message):
    with pytest.raises(InvalidInputError, match=rf"moves\[{len(moves.split()) - 1}\].*{message}"):
        game(name).position(moves=moves)


@pytest.mark.parametrize(
    ("name", "move", "row", "column"),
    [
        ("othello", "d3", 2, 3),
        ("hex", "k2", 1, 10),
        ("go_9x9", "A1", 8, 0),
        ("go_9x9", "J9", 0, 8),
        ("go_19x19", "T18", 1, 18),
    ],
)
def test_a_move_in_either_case_names_its_cell(name, move, row, column):
    for spelling in (move.lower(), move.upper()):
        added = planes(name, spelling)[..., 1] - planes(name, "")[..., :2].sum(-1) > 0
        assert np.argwhere(added).tolist() == [[row, column]]
    assert game(name).rules.actions.index(move) == len(added) * row + column


@pytest.mark.parametrize(("name", "count"), [("othello", 3), ("hex", 1), ("go_9x9", 7)])
def test_the_image_of_a_game_is_a_game(name, count):
    rng, actions = random.Random(0), game(name).rules.actions
    moves = ["c2", "swap"] if name == "hex" else []
    while len(moves) < 10:
        moves.append(rng.choice(legal(name, moves)))
    assert len({each.logits.tobytes() for each in game(name).symmetries}) == count
    for (cells,), logits in game(name).symmetries:
        image = {actions[source]: actions[target] for target, source in enumerate(logits)}
        turned = [image[move] for move in moves]
        assert np.array_equal(planes(name, turned).ravel(), planes(name, moves).ravel()[cells])
        assert set(legal(name, turned)) == {image[move] for move in legal(name, moves)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "moves", "win"),
    [("hex", alternate(COLUMN_A[:-1], COLUMN_K[:-1]), "a11"), ("go_9x9", "E5 pass", "pass")],
)
def test_playouts_lead_the_search_to_a_win_among_the_last_of_many_actions(name, moves, win):
    """The default search considers only 16 actions."""
    position = load_game(name).position(moves=moves)
    results = Searcher(position.game, playouts).search([position] * 20, seeds=range(20))
    assert {(result.action, result.root_v_hat) for result in results} == {(win, 1)}


def test_a_long_list_of_legal_moves_keeps_both_of_its_ends():
    with pytest.raises(
        InvalidInputError, match=r"'I5' is not .* 'A9 .* H9 J9 .* \.\.\. .* J1 pass'"
    ):
        game("go_9x9").position(moves="I5")


def test_a_go_playout_passes_only_to_keep_its_eyes():
    rules, rng = game("go_9x9").rules, np.ones(1, np.uint64)
    *points, _ = rules.actions
    chosen = []
    for empty in (["A9", "J1"], ["A9", "J1", "J2"]):
        stones = [point for point in points if point not in empty]
        position = game("go_9x9").position(moves=alternate(stones, ["pass"] * len(stones)))
        state = game("go_9x9")._plain(bytearray(position.state.record))
        chosen.append({rules.actions[rules.playout_action(state, rng)] for _ in range(30)})
    assert chosen == [{"pass"}, {"J1", "J2"}]
