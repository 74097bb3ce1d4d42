"""`leafpool search` with limits, with ISMCTS, on shogi records and on whole games."""

import json
from xml.etree import ElementTree

import pytest

from leafpool_client.usi.notation import INITIAL
from leafpool_server.cli.shogi_records import read_record, write_kif
from support.commands import assert_fails_in_one_line, run

MOVES = ["7g7f", "3c3d", "8h2b+", "3a2b", "B*4e"]
KIF = """\
# ---- 棋譜ファイル ----
開始日時：2024/01/02 10:00:00
手合割：平手\u3000\u3000
先手：髙橋①
手数----指手---------消費時間--
   1 ７六歩(77)   ( 0:01/00:00:01)
*2 comments may begin with a number
   2 ３四歩(33)   ( 0:02/00:00:02)+
   3 ２二角成(88) ( 0:01/00:00:02)
   4 同　銀(31)   ( 0:01/00:00:03)
   5 ４五角打     ( 0:01/00:00:03)
   6 投了         ( 0:01/00:00:04)
まで5手で先手の勝ち

変化：2手
   2 ８四歩(83)   ( 0:00/00:00:00)
"""  # noqa: RUF001
EMPTY_RANKS = "\n".join(f"|{' ・' * 9}|{rank}" for rank in "二三四五六七八九")
PROBLEM = f"""\
上手の持駒：歩十七\u3000飛二\u3000
  ９ ８ ７ ６ ５ ４ ３ ２ １
+---------------------------+
| ・ ・ ・ ・v玉 ・ ・ ・ ・|一
{EMPTY_RANKS}
+---------------------------+
下手の持駒：金
上手番
"""  # noqa: RUF001
CSA = """\
'コメント,+1 is no move
V2.2
N+髙橋
PI
+
+7776FU,T1
-3334FU
T2
+8822UM,T1,-3122GI
+0045KA
%TORYO
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("a.kif", KIF, "cp932"),
        ("a.KIF", KIF, "utf-8"),
        ("a.kifu", KIF, "utf-8-sig"),
        ("a.csa", CSA, "cp932"),
        ("a.csa", CSA, "utf-8"),
    ],
    ids=lambda value: value[:9],
)
def test_records_as_programs_save_them(tmp_path, name, text, encoding, newline):
    (tmp_path / name).write_text(text, encoding, newline=newline)
    assert read_record(tmp_path / name) == (INITIAL, MOVES)


@pytest.mark.parametrize(
    ("name", "text", "sfen"),
    [
        ("a.kif", PROBLEM, "4k4/9/9/9/9/9/9/9/9 w G17p2r 1"),
        ("a.kif", PROBLEM.replace("十七", "17"), "4k4/9/9/9/9/9/9/9/9 w G17p2r 1"),
        ("a.kif", KIF[: KIF.index("手数")].replace("平手", "角落ち"), "lnsgkgsnl/1r7/"),
        ("a.csa", "P-51OU\nP+53TO00KI\nP-00AL\n+\n", "4k4/9/4+P4/9/9/9/9/9/9 b G17p4l4n4s3g2b2r 1"),
    ],
    ids=["hands", "digits", "handicap", "the rest"],
)
def test_a_record_s_start(tmp_path, name, text, sfen):
    (tmp_path / name).write_text(text, "cp932")
    assert read_record(tmp_path / name)[0].startswith(sfen)


@pytest.mark.parametrize(
    ("start", "moves", "winner", "rule"),
    [
        ("4k4/9/4P4/9/9/9/9/9/9 b G17p 1", ["G*5b"], 0, "checkmate"),
        ("4k4/9/9/9/9/9/9/9/4K4 w 2Pr 1", [], 0, "time_forfeit"),
        ("4k4/9/9/9/9/9/9/9/4K4 w 2Pr 1", ["R*1a"], 1, "engine_failure"),
        (INITIAL, MOVES, 1, "perpetual_check"),
        (INITIAL, MOVES, 0, "illegal_move"),
        (INITIAL, MOVES, None, "repetition"),
        (INITIAL, [*MOVES, "win"], 1, "declaration"),
    ],
)
def test_each_ending_can_be_saved(tmp_path, start, moves, winner, rule):
    game = {"start": start, "moves": moves, "winner": winner, "rule": rule, "players": ["a", "b"]}
    write_kif(tmp_path / "a.kifu", game)
    assert read_record(tmp_path / "a.kifu") == (start, [move for move in moves if move != "win"])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.kif", "", "neither a position nor a move"),
        ("a.kif", CSA, "neither a position nor a move"),
        ("a.csa", KIF, "a.csa: "),
        ("a.kif", KIF.replace("３四歩(33)", "???"), "move 2, '???"),
        ("a.kif", KIF.replace("３四", "３五"), "illegal move"),
        ("a.kif", KIF.replace("平手", "五々将棋"), "handicap '五々将棋' is unknown"),
        ("a.kif", PROBLEM.replace("歩十七", "残り全部"), "the hand '残り全部"),
        ("a.csa", f"{CSA}/\n{CSA}", "holds 2 games"),
    ],
    ids=lambda value: value[:9],
)
def test_a_bad_record_is_never_half_read(tmp_path, name, text, message):
    (tmp_path / name).write_text(text, "utf-8")
    assert_fails_in_one_line(run("search", "shogi", tmp_path / name), message)


def test_a_position_from_a_record(ask, tmp_path):
    (path := tmp_path / "my game.kif").write_text(KIF, "cp932")
    expected = ask("evaluate", "shogi", *MOVES[:3])
    assert ask("evaluate", path, "--ply=3") == expected
    assert ask("evaluate", f"position startpos moves {' '.join(MOVES[:3])}") == expected
    assert "Black's hand: -" in ask("search", "shogi", path)
    assert_fails_in_one_line(run("search", path, "--ply=6"), "more than the game's 5 moves")


def test_a_whole_game(ask, tmp_path):
    game = "search", "connect_four", *"1212131", "--nodes=300"
    positions = json.loads(ask(*game, "--whole-game", "--json"))["positions"]
    assert [each["played"] for each in positions] == [*"1212131", ""]
    assert [each["value"] for each in positions[-2:]] == [1, 1]
    assert (positions[5]["search"]["action"], positions[7]["search"]) == ("1", None)
    shown = ask(*game, "--graph", tmp_path / "graph.svg")
    assert "3??" in shown
    assert "|####################" in shown
    curve = ElementTree.parse(tmp_path / "graph.svg").findall("{*}polyline")[-1]
    assert len(curve.get("points").split()) == 8


def test_a_whole_game_with_chance(ask):
    shown = ask("search", "leduc_poker", "Kh Jh raise call Qs raise fold", "--whole-game", "--json")
    positions = json.loads(shown)["positions"]
    assert [each["ply"] for each in positions] == [2, 3, 5, 6, 7]
    assert positions[-1]["value"] == pytest.approx(3 / 13)


def test_lines_and_proofs(ask):
    shown = ask("search", "shogi_mate", "--nodes=9999", "--lines=2")
    assert "Lines:     wins in 3  1f5b" in shown
    assert "Ended:     proven" in shown


def test_ismcts(ask):
    flags = "--leaf-batch=2", "--determinizations=4", "--root-selection=gumbel_sequential_halving"
    shown = ask("search", "leduc_poker", "Kh", "?", *flags)
    for text in ("simulations 32", "Stops:     new node", "Halving:   2 candidates to 1"):
        assert text in shown
    assert "Halving" not in ask("search", "leduc_poker", "Kh ?", "--root-selection=visit")
    assert "ISMCTS:" in ask("search", "leduc_poker", "Kh ?", "--leaf-batch=2")


def test_chance_s_moves_are_listed(server):
    result = run("search", "leduc_poker", "Kh", "--server", server.address)
    assert (result.exit_code, result.stdout.count("20.0%")) == (1, 5)


def test_settings_of_both_searches_are_refused():
    result = run("search", "shogi", "--c-scale=8", "--c-puct=1")
    assert_fails_in_one_line(result, "c_scale: not a setting of ismcts")
