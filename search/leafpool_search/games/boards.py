"""What games on a square board share. Cells are numbered row by row, from the top left."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from leafpool_search.core.symmetry import Transform

EMPTY, BLACK, WHITE = 0, 1, 2  # A player's colour is its number plus one.
PLAYERS = ("Black", "White")


def cell_names(columns: Iterable[str], rows: Iterable[int]) -> list[str]:
    """Return the name of each cell, such as `d3`."""
    return [f"{column}{row}" for row in rows for column in columns]


def draw(colours: Any, columns: str, rows: Sequence[int], slant: int = 0) -> str:
    """Draw Black as X and White as O, with each row `slant` spaces to the right of the last."""
    lines = [f"   {' '.join(columns)}"]
    for i, cells in enumerate(np.reshape(colours, (len(rows), len(columns)))):
        lines.append(f"{' ' * slant * i}{rows[i]:2} {' '.join('.XO'[cell] for cell in cells)}")
    return "\n".join(lines)


def turned(quarters: int, transposed: bool = False) -> Transform:
    """Return a symmetry of channels-last planes, and of logits that begin with one per cell."""
    return functools.partial(_turn, quarters, transposed)


def _turn(quarters: int, transposed: bool, planes: Any, logits: Any) -> tuple[Any, Any]:
    def image(board: Any) -> Any:
        return np.rot90(board.swapaxes(0, 1) if transposed else board, quarters)

    size = len(planes)
    cells, others = np.split(logits, [size * size])
    return image(planes), np.append(image(cells.reshape(size, size)), others)
