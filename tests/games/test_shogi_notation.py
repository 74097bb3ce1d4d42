"""Reading positions: what is accepted, what is refused, and that nothing else can happen."""

import collections
import random

import pytest

from leafpool_search import GumbelConfig, InvalidInputError, Searcher, uniform
from leafpool_search.core.game import MAX_MOVES
from support.shogi import INITIAL, SHOGI, random_games, scattered_sfen

BOARD = INITIAL.split()[0]
AFTER_TWO = "lnsgkgsnl/1r5b1/pppppp1pp/6p2/9/2P6/PP1PPPPPP/1B5R1/LNSGKGSNL b - 3"


@pytest.mark.parametrize(
    "start",
    [
        "",
        " \n",
        "startpos",
        "position startpos",
        "startpos moves",
        INITIAL,
        f"sfen {INITIAL}",
        f"position sfen {INITIAL}",
        f"  {BOARD}   b\t-\u30001\r\n",
        f"{BOARD} b -",
    ],
)
def test_ways_to_write_the_initial_position(start):
    assert SHOGI.notation(SHOGI.position(start)) == INITIAL


@pytest.mark.parametrize(
    ("start", "moves"),
    [
        ("", ["7g7f", "3c3d"]),
        ("", "7g7f  3c3d"),
        ("", [" 7g7f", "3c3d\n"]),
        ("position startpos moves 7g7f 3c3d", []),
        (f"position sfen {BOARD} b - moves 7g7f", ["3c3d"]),
    ],
)
def test_ways_to_give_moves(start, moves):
    assert SHOGI.notation(SHOGI.position(start, moves)) == AFTER_TWO


def test_hands_are_read_in_any_order_and_written_in_the_usual_one():
    position = SHOGI.position("4k4/9/9/9/9/9/9/9/4K4 w pP10pRP 7")
    assert SHOGI.notation(position) == "4k4/9/9/9/9/9/9/9/4K4 w R2P11p 7"


def test_diagram():
    lines = SHOGI.diagram(SHOGI.position("", "7g7f 3c3d 8h2b+")).splitlines()
    assert lines[:2] == ["White's hand: -", " 9  8  7  6  5  4  3  2  1"]
    assert lines[3] == " .  r  .  .  .  .  . +B  .  b"
    assert lines[-1] == "Black's hand: B"


@pytest.mark.parametrize(
    "sfen",
    [
        pytest.param("lnsgkgsnl/9/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL w - 1", id="two piece"),
        pytest.param("4k4/9/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL w - 1", id="ten piece"),
        pytest.param("3sks3/9/4S4/9/9/8B/9/9/9 b S2rb4g4n4l18p 1", id="the mover has no king"),
        pytest.param("3sks3/9/4S4/9/9/8B/9/9/9 w S2rb4g4n4l18p 1", id="the opponent has none"),
    ],
)
def test_handicaps_and_problems_can_be_searched(sfen):
    position = SHOGI.position(sfen)
    assert (SHOGI.notation(position), position.mover) == (sfen, " w " in sfen)
    (result,) = Searcher(SHOGI, uniform).search([position], GumbelConfig(simulations=200))
    assert result.visits.sum() == 200
    assert SHOGI.position(sfen, result.pv)


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ("hello", "'hello' is not an SFEN"),
        (BOARD, "is not an SFEN"),
        (f"{INITIAL} 7g7f", "is not an SFEN"),
        (f"{BOARD} x - 1", "the side to move is 'x'"),
        (f"{BOARD} b - one", "the move number is 'one'"),
        (f"{BOARD} b K 1", "the hands are 'K'"),
        (f"{BOARD} b 0P 1", "the hands are '0P'"),
        (f"{BOARD} b P 1", "there are 19 pawns, and a set has 18"),
        ("4k4/9/9/9/9/9/9/4K4 b - 1", "the board has 8 ranks"),
        ("4k4/9/8/9/9/9/9/9/4K4 b - 1", "rank c has 8 squares"),
        ("4k4/9/9P/9/9/9/9/9/4K4 b - 1", "rank c has 10 squares"),
        ("4k4/9/8Q/9/9/9/9/9/4K4 b - 1", "'Q' in rank c is not a piece"),
        ("4k4/9/8+G/9/9/9/9/9/4K4 b - 1", r"'\+G' in rank c is not a piece"),
        ("4k4/9/9/9/9/9/9/9/4K4 b 99P 1", "there are 99 pawns"),
        ("4k4/9/9/+r8/9/9/9/9/4K4 b Rr 1", "there are 3 rooks"),
        ("9/9/9/9/9/9/9/9/9 b - 1", "neither side has a king"),
        ("k3k4/9/9/9/9/9/9/9/4K4 b - 1", "White has 2 kings"),
        ("4k4/9/9/P8/P8/9/9/9/4K4 b - 1", "Black has two pawns on file 9"),
        ("P3k4/9/9/9/9/9/9/9/4K4 b - 1", "Black's pawn on 9a can never move"),
        ("4k4/9/9/9/9/9/9/8n/4K4 b - 1", "White's knight on 1h can never move"),
        ("4k4/4R4/9/9/9/9/9/9/4K4 b - 1", "White's king is in check, but Black moves"),
        ("4k4/4K4/9/9/9/9/9/9/9 w - 1", "Black's king is in check, but White moves"),
        ("startpos moves 7g7f 7g7f", r"moves\[1\]: '7g7f' is illegal"),
        pytest.param("startpos moves" + " 7g7f" * (MAX_MOVES + 1), "over the limit", id="moves"),
        pytest.param("9" * 10**6, "characters is over the limit", id="characters"),
    ],
)
def test_refusal_names_the_cause(start, cause):
    with pytest.raises(InvalidInputError, match=f"^start: .*{cause}"):
        SHOGI.position(start)


def test_a_bad_move_is_numbered_within_its_own_field():
    with pytest.raises(InvalidInputError, match=r"^moves\[1\]: 'resign' is not a USI move"):
        SHOGI.position("startpos moves 7g7f", ["3c3d", "resign"])


def mutated(rng, text):
    for _ in range(rng.randrange(3)):
        at = rng.randrange(len(text) + 1)
        patch = rng.choices("PLNSGBRKplnsgbrk+*/- 0123456789abiw\0\ud800歩٣", k=rng.randrange(3))
        text = text[:at] + "".join(patch) + text[at + rng.randrange(3) :]
    return text


def test_any_text_is_refused_or_can_be_searched():
    """With NUMBA_BOUNDSCHECK=1, this also shows that the kernels stay inside their arrays."""
    rng, playable, seen = random.Random(3), [], collections.Counter()
    for _ in range(10_000):
        moves, sfens = rng.choice(random_games())
        ply = rng.randrange(len(moves))
        start, tail = rng.choice([(sfens[ply], moves[ply : ply + 3]), (scattered_sfen(rng), [])])
        try:
            position = SHOGI.position(mutated(rng, start), mutated(rng, " ".join(tail)))
        except InvalidInputError as error:
            seen[str(error)[:5]] += 1
            continue
        written = SHOGI.notation(position)
        assert SHOGI.notation(SHOGI.position(written)) == written
        if position.outcome is None:
            playable.append(position)
    assert seen.keys() == {"start", "moves"}
    assert len(playable) > 500
    results = Searcher(SHOGI, uniform).search(playable, GumbelConfig(max_considered=2))
    for position, result in zip(playable, results, strict=True):
        assert SHOGI.position(SHOGI.notation(position), result.pv)
