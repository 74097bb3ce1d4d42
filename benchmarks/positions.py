"""Distinct mid-game positions, drawn from a seed."""

import random
from typing import TypeAlias

from leafpool_search import Game

Moves: TypeAlias = list[str]

MID_GAME_PLIES = {
    "connect_four": (8, 20),
    "shogi": (30, 60),
    "tic_tac_toe": (2, 4),
    "othello": (20, 40),
    "hex": (20, 60),
    "go_9x9": (20, 60),
    "go_19x19": (80, 160),
}
POSITIONS = 512


def mid_game_batches(game: Game, size: int, seed: int, count: int = POSITIONS) -> list[list[Moves]]:
    """Batches of `size` games of random play, no two of which end in the same position."""
    rng = random.Random(seed)
    found: dict[bytes, Moves] = {}
    while len(found) < max(size, count):
        moves = _random_moves(game, rng, rng.randint(*MID_GAME_PLIES[game.name]))
        if _is_quiet(game, moves):
            found[game.leaves([game.position(moves=moves)]).inputs.tobytes()] = moves
    games = list(found.values())
    return [games[start : start + size] for start in range(0, len(games) - size + 1, size)]


def random_game(game: Game, seed: int, plies: int) -> Moves:
    """So many moves of random play, after which the game goes on and has no win in one."""
    rng = random.Random(seed)
    while not _is_quiet(game, moves := _random_moves(game, rng, plies)):
        pass
    return moves


def _random_moves(game: Game, rng: random.Random, plies: int) -> Moves:
    moves: Moves = []
    for _ in range(plies):
        if legal := game.legal_actions(game.position(moves=moves)):
            moves.append(rng.choice(legal))
    return moves


def _is_quiet(game: Game, moves: Moves) -> bool:
    """With a win in one, most simulations would end at once and flatter the rate."""
    legal = game.legal_actions(game.position(moves=moves))
    return bool(legal) and not any(game.position(moves=[*moves, move]).outcome for move in legal)
