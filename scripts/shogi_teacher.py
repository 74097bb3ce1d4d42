"""Have a USI engine play shogi against itself, and write the games as hcpe3.

Each position gets the engine's score, and its best few moves weighted by their scores. Now and
then a random move is played, since a search also asks its network about the result of blunders.
"""

import argparse
import math
import random
import re
from pathlib import Path

from rich.progress import track
from rsshogi.core import AperyMove, Board

from leafpool_client.selfplay.hcpe3 import CANDIDATE, GAME_HEADER, MOVE_HEADER, pack_move
from leafpool_client.usi.process import EngineProcess

DRAW, BLACK_WON, WHITE_WON = range(3)
MATE_SCORE = 30_000
MATE_PLY_COST = 200  # so that the shortest mate is preferred
TARGET_TEMPERATURE = 100  # centipawns
TARGET_VISITS = 1000
RANDOM_MOVE_RATE = 0.08
MAX_PLIES = 200
ANSWER_SECONDS = 600
LINE = re.compile(r" multipv (\d+) score (cp|mate) (-?\d+).* pv (\S+)")


class Teacher:
    def __init__(self, engine: EngineProcess, depth: int, lines: int) -> None:
        self._engine, self._depth = engine, depth
        self._ask("usi", until="usiok")
        options = f"setoption name MultiPV value {lines}", "setoption name Contempt value 0"
        self._ask(*options, "isready", until="readyok")

    def scores(self, board: Board) -> dict[str, int]:
        """The best legal moves, each with its score for the mover."""
        position = f"position sfen {board.to_sfen()}"
        reply = self._ask(position, f"go depth {self._depth}", until="bestmove")
        deepest = {rank: line for rank, *line in LINE.findall(reply)}
        return {
            move: int(amount) if unit == "cp" else _mate_score(int(amount))
            for unit, amount, move in deepest.values()
            # Fairy-Stockfish will mate with a pawn drop, which the rules forbid.
            if board.is_legal_move(AperyMove.from_usi(move).to_move())
        }

    def _ask(self, *commands: str, until: str) -> str:
        self._engine.send(*commands)
        return "\n".join(self._engine.read_until(until, ANSWER_SECONDS))


def _mate_score(plies: int) -> int:
    return int(math.copysign(MATE_SCORE - MATE_PLY_COST * abs(plies), plies))


def play(teacher: Teacher, rng: random.Random) -> bytes:
    """One game as an hcpe3 record."""
    board = Board()
    start = bytes(board.to_hcp())
    plies: list[bytes] = []
    while len(plies) < MAX_PLIES and not board.is_mated() and (scores := teacher.scores(board)):
        best = max(scores.values())
        weights = [math.exp((score - best) / TARGET_TEMPERATURE) for score in scores.values()]
        if rng.random() < RANDOM_MOVE_RATE:
            move = rng.choice(board.legal_moves()).to_usi()
        else:
            [move] = rng.choices(list(scores), weights)
        ply = MOVE_HEADER.pack(pack_move(move), best, len(scores))
        for candidate, weight in zip(scores, weights, strict=True):
            ply += CANDIDATE.pack(pack_move(candidate), round(TARGET_VISITS * weight))
        plies.append(ply)
        board.apply_usi(move)
    result = DRAW
    if board.is_mated():
        result = BLACK_WON if len(plies) % 2 else WHITE_WON
    return GAME_HEADER.pack(start, len(plies), result, 0) + b"".join(plies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the .hcpe3 file to write")
    parser.add_argument("--engine", default="/usr/games/fairy-stockfish")
    parser.add_argument("--games", type=int, default=1000)
    parser.add_argument("--depth", type=int, default=2)
    parser.add_argument("--lines", type=int, default=5, help="moves scored in each position")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    with EngineProcess([arguments.engine]) as engine, arguments.out.open("wb") as out:
        teacher = Teacher(engine, arguments.depth, arguments.lines)
        for _ in track(range(arguments.games), "Playing"):
            out.write(play(teacher, rng))


if __name__ == "__main__":
    main()
