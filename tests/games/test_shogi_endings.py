"""Mate, repetition and the declaration: in a position, along a search's path, and in a search."""

import numpy as np
import pytest
from rsshogi.core import Board

from leafpool_search import (
    Evaluations,
    GameOverError,
    GumbelConfig,
    InvalidInputError,
    Outcome,
    Searcher,
    StopReason,
    uniform,
)
from leafpool_search.core.referee import DRAW
from leafpool_search.games.shogi.board import BOARD
from support.shogi import (
    INITIAL,
    SHOGI,
    for_side,
    oracle_moves,
    outside_cases,
    random_games,
    scattered_sfens,
    walk,
)

both_sides = pytest.mark.parametrize("side", [0, 1])

SHUFFLE = INITIAL, "5i5h 5a5b 5h5i 5b5a " * 3
# The rook checks with every move. The king's move ends the first game, and the rook's the second.
CHASE = "7k1/9/9/9/9/9/9/9/K7R b p 1", "1i2i 2a1a 2i1i 1a2a " * 3
CHASE_FROM_CHECK = "7k1/9/9/9/9/9/9/9/K6R1 w - 1", "2a1a 2i1i 1a2a 1i2i " * 3
BROKEN_CHASE = CHASE[0], "9i9h 2a3a 9h9i 3a2a " + "1i2i 2a1a 2i1i 1a2a " * 2

# Ten pieces in the zone, worth 26 points.
ENTERED = "RRBB5/GGGG1K3/SS7/9/9/9/9/9/8k"


def no_network(leaves):
    pytest.fail("the network was called")


def hopeful(leaves):
    """Whoever moves is ahead, so an ordinary move has a Q of -0.5."""
    return Evaluations(uniform(leaves).logits, np.full(len(leaves), 0.5, np.float32))


def search(position, evaluator=uniform, **settings):
    return Searcher(SHOGI, evaluator).search([position], GumbelConfig(**settings), [1])[0]


def one_visit_each(position):
    """The chosen action, and each action's Q."""
    count = len(SHOGI.legal_actions(position))
    result = search(position, hopeful, simulations=count, max_considered=count)
    return result.action, dict(zip(result.actions, result.q_values.tolist(), strict=True))


def key_of(position):
    return np.frombuffer(position.state.board, BOARD)["key"].item()


def oracle_mates(sfen):
    board, mates = Board(sfen), []
    for move in board.legal_moves():
        child = board.copy()
        child.apply_move(move)
        if not child.legal_moves():
            mates.append(move.to_usi())
    return mates


class TestMate:
    @both_sides
    @pytest.mark.parametrize(
        ("sfen", "move", "rule"),
        [
            ("4k4/9/4P4/9/9/9/9/9/9 b G 1", "G*5b", "checkmate"),
            ("k8/9/9/1G7/9/9/9/9/1L6K b - 1", "8d9c", "no_legal_move"),
        ],
    )
    def test_no_move_loses(self, side, sfen, move, rule):
        sfen, moves = for_side(side, sfen, move)
        ended = SHOGI.position(sfen, moves)
        assert ended.outcome == Outcome(side, rule)
        assert SHOGI.legal_actions(ended) == []
        with pytest.raises(GameOverError, match=f"{SHOGI.players[side]} won"):
            search(ended)
        row = walk(SHOGI.position(sfen), moves)
        assert (row["action_count"], row["value"]) == (0, -1)

    @both_sides
    def test_mate_in_one_needs_no_network(self, side):
        sfen, (mate,) = for_side(side, "4k4/9/4P4/9/9/9/9/9/9 b G2r2b3g4s4n4l17p 1", "G*5b")
        position = SHOGI.position(sfen)
        result = search(position, no_network)
        assert (result.action, result.stop_reason) == (mate, StopReason.MATE_IN_ONE)
        assert result.actions == SHOGI.legal_actions(position)
        assert result.policy[result.actions.index(mate)] == result.root_value == 1

    @pytest.mark.parametrize(
        "sfen",
        [
            pytest.param("kn7/1p7/1S7/9/9/9/9/9/8K b P 1", id="pawn drop"),
            pytest.param("8k/9/8P/9/9/9/9/4r4/4K4 b G 1", id="the mover is in check"),
        ],
    )
    def test_an_illegal_mate_is_no_shortcut(self, sfen):
        assert SHOGI.shortcut(SHOGI.position(sfen)) is None

    @pytest.mark.parametrize("case", outside_cases("shogi_cases.json", "mate_in_1"))
    def test_data_set(self, case):
        position = SHOGI.position(case["sfen"])
        ends = {m: SHOGI.position(case["sfen"], [m]).outcome for m in SHOGI.legal_actions(position)}
        mates = sorted(move for move, end in ends.items() if end == Outcome(0, "checkmate"))
        assert mates == case["expected"]["mating_moves"]
        assert search(position, no_network).action in mates

    def test_agrees_with_brute_force(self):
        late = [sfen for _, sfens in random_games() for sfen in sfens[-5:]]
        found = 0
        for sfen in late + scattered_sfens()[:1000]:
            mates, shortcut = oracle_mates(sfen), SHOGI.shortcut(SHOGI.position(sfen))
            assert shortcut.action in mates if mates else shortcut is None, sfen
            found += bool(mates)
        assert found > 50


class TestRepetition:
    @both_sides
    @pytest.mark.parametrize(
        ("game", "perpetual"),
        [(SHUFFLE, False), (CHASE, True), (CHASE_FROM_CHECK, True), (BROKEN_CHASE, False)],
    )
    def test_fourth_sighting_ends_the_game(self, side, game, perpetual):
        sfen, moves = for_side(side, *game)
        ended = SHOGI.position(sfen, moves)
        outcome = Outcome(1 - side, "perpetual_check") if perpetual else Outcome(None, "repetition")
        assert ended.outcome == outcome
        with pytest.raises(InvalidInputError, match=r"moves\[12\]: .* after the game has ended"):
            SHOGI.position(sfen, [*moves, moves[-4]])

        value = 0 if not perpetual else 1 if ended.mover == outcome.winner else -1
        for known in range(len(moves)):  # the rest lie on the search's path
            root = SHOGI.position(sfen, moves[:known])
            assert walk(root, moves[known:-1])["action_count"] > 0
            row = walk(root, moves[known:])
            assert (row["action_count"], row["value"]) == (0, value)

    def test_a_position_has_one_key_however_it_is_reached_and_shares_it_with_none(self):
        keys = {}
        for moves, sfens in random_games()[:20]:
            for played, sfen in enumerate(sfens):
                keys[sfen.rpartition(" ")[0]] = key = key_of(SHOGI.position("", moves[:played]))
                assert key == key_of(SHOGI.position(sfen))
        assert len(set(keys.values())) == len(keys)

    def test_mirrored_moves_do_not_cancel(self):
        assert SHOGI.position("", "1g1f 9c9d 2g2f 8c8d 3g3f 7c7d 4g4f 6c6d").outcome is None

    def test_the_mover_is_part_of_the_position(self):
        # Black's triangle brings the same board back with the other side to move.
        lap = "9i9h 1a1b 9h8i 1b1a 8i9i 1a1b 9i9h 1b1a 9h8i 1a1b 8i9i 1b1a "
        assert SHOGI.position("8k/9/9/9/9/9/9/9/K8 b - 1", lap * 2).outcome is None

    def test_the_hands_are_part_of_the_position(self):
        # Each lap restores the board and hands White one of Black's pawns.
        lap = "P*1b 1a1b 9i9h 1b2a 9h9i 2a1a "
        assert SHOGI.position("8k/9/9/9/9/9/9/9/K8 b 9P 1", lap * 5).outcome is None

    @pytest.mark.parametrize("case", outside_cases("shogi_cases.json", "repetition"))
    def test_data_set(self, case):
        sfen, moves, expected = case["sfen"], case["moves"], case["expected"]
        assert len(moves) == expected["fourth_occurrence_at_ply"]
        winner = {"draw": None, "black_loses": 1}[expected["result"]]
        assert SHOGI.position(sfen, moves).outcome.winner == winner

    @both_sides
    @pytest.mark.parametrize(("game", "q"), [(SHUFFLE, 0), (CHASE, 1), (CHASE_FROM_CHECK, -1)])
    def test_search_values_the_repeating_move(self, side, game, q):
        sfen, (*history, last) = for_side(side, *game)
        action, q_values = one_visit_each(SHOGI.position(sfen, history))
        assert q_values.pop(last) == q
        assert set(q_values.values()) == {-0.5}
        assert (action == last) == (q >= 0)

    @both_sides
    def test_search_sees_the_loss_two_moves_ahead(self, side):
        sfen, moves = for_side(side, *CHASE)
        result = search(SHOGI.position(sfen, moves[:-2]), simulations=800, max_considered=32)
        assert result.actions[result.q_values.argmin()] == moves[-2] != result.action
        assert result.q_values.min() < 0

    def test_searches_keep_their_own_histories(self):
        sfen, moves = for_side(0, *CHASE)
        about_to_win, too_early = SHOGI.position(sfen, moves[:11]), SHOGI.position(sfen, moves[:3])
        searcher = Searcher(SHOGI, uniform)
        for pairs in (1, 7, 2, 20, 1, 20, 20):  # the store of histories grows and is compacted
            results = searcher.search(
                [about_to_win, too_early] * pairs, GumbelConfig(simulations=4)
            )
            assert [result.q_values.max() for result in results] == [1, 0] * pairs


class TestDeclaration:
    @pytest.mark.parametrize(
        ("sfen", "for_black", "for_white"),
        [
            pytest.param(f"{ENTERED} b 2P 1", True, True, id="28 points"),
            pytest.param(f"{ENTERED} b P 1", False, True, id="27 points"),
            pytest.param(f"{ENTERED} b - 1", False, False, id="26 points"),
            pytest.param(f"{ENTERED} b 9p 1", False, False, id="the opponent's hand"),
            pytest.param("+R+R+B6/GGGG1K3/SSS6/9/9/9/9/9/8k b BP 1", True, True, id="promoted"),
            pytest.param("RRBB5/GGGG1K3/S8/S8/9/9/9/9/8k b 9P 1", False, False, id="nine pieces"),
            pytest.param("RRBB5/GGGG5/SS7/8K/9/9/9/9/8k b 9P 1", False, False, id="king outside"),
            pytest.param("RRBB1p3/GGGG1K3/SS7/9/9/9/9/9/8k b 9P 1", False, False, id="in check"),
        ],
    )
    def test_conditions(self, sfen, for_black, for_white):
        for side, valid in enumerate((for_black, for_white)):
            position = SHOGI.position(*for_side(side, sfen))
            assert ("win" in SHOGI.legal_actions(position)) == valid

    @pytest.mark.parametrize("case", outside_cases("shogi_cases.json", "declaration_27_point"))
    def test_data_set(self, case):
        actions = SHOGI.legal_actions(SHOGI.position(case["sfen"]))
        assert ("win" in actions) == case["expected"]["side_to_move_can_declare"]

    @both_sides
    def test_declaring_ends_the_game(self, side):
        sfen, moves = for_side(side, f"{ENTERED} b 2P 1", "win")
        assert SHOGI.position(sfen, moves).outcome == Outcome(side, "declaration")
        with pytest.raises(InvalidInputError, match="ended by declaration"):
            SHOGI.position(sfen, moves * 2)

    def test_at_the_root_it_comes_before_a_mate(self):
        sfen = "RRB6/GGG2K3/SSSS5/9/9/9/7+P1/9/8k b BG2P 1"
        assert oracle_mates(sfen)
        result = search(SHOGI.position(sfen), no_network)
        assert (result.action, result.stop_reason) == ("win", StopReason.DECLARATION)
        assert sorted(result.actions) == sorted([*oracle_moves(Board(sfen)), "win"])

    @both_sides
    def test_below_the_root_only_a_check_prevents_it(self, side):
        sfen, (check,) = for_side(side, f"{ENTERED} w 2Pp 1", "P*4a")
        action, q_values = one_visit_each(SHOGI.position(sfen))
        assert (action, q_values.pop(check)) == (check, -0.5)
        assert set(q_values.values()) == {-1}


def test_the_referee_agrees_with_a_replay_at_every_move():
    repeated = [(start, moves.split()) for start, moves in (SHUFFLE, CHASE, CHASE_FROM_CHECK)]
    declared = f"{ENTERED} b 2P 1", ["win"]
    referee, root = SHOGI.new_states(), np.zeros(1, np.int32)
    referee.reserve(1)
    for start, moves in [*repeated, declared, ("", random_games()[0][0])]:
        referee.load(root, [SHOGI.position(start)])
        for played, move in enumerate(moves, 1):
            (status,) = referee.play(root, np.int32([referee.code_of(move)]))
            replayed = SHOGI.position(start, moves[:played])
            winner, rule = replayed.outcome or (None, "")
            assert (status["mover"], referee.rule_names[status["rule"]]) == (replayed.mover, rule)
            assert status["winner"] == (DRAW if winner is None else winner)
            assert status["value"] == (SHOGI.payoff(replayed) or 0)
            assert status["has_shortcut"] == (SHOGI.shortcut(replayed) is not None)
        referee.release([0])
