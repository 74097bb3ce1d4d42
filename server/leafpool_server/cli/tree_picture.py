"""The top of a search's tree as a picture, or as input for Graphviz."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_server.cli.errors import CommandError

SUFFIXES = (".svg", ".png", ".pdf", ".dot")
DEFAULT_NODES = 40
MAX_DRAWN_NODES = 400  # More make a picture too large to read. Graphviz's input has no limit.
COLUMN_INCHES, ROW_INCHES, CAPTION_INCHES = 1.7, 0.42, 0.5
MAX_DRAWN_NAME = 24  # A longer name of a move would run into the next column.
AS_WRITTEN: dict[str, Any] = {"parse_math": False, "usetex": False}
CAPTION = (
    "Each move has its visits, its prior, and Q for the player who made it.\n"
    "Blue is good for that player, and red is bad. The chosen line is black."
)


def nodes_to_draw(path: Path, asked: int | None) -> int:
    """Return how many nodes to ask for, or refuse a file that could not show them."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise CommandError(f"--tree: {path} must end in one of {', '.join(SUFFIXES)}")
    if not path.parent.is_dir():
        raise CommandError(f"--tree: there is no folder {path.parent}")
    if asked is None:
        return DEFAULT_NODES
    if asked < 1 or (asked > MAX_DRAWN_NODES and suffix != ".dot"):
        raise CommandError(
            f"--tree-nodes: a picture has 1 to {MAX_DRAWN_NODES} nodes; a .dot file may have more"
        )
    return asked


def save_tree(reply: pb.SearchResponse, path: Path) -> None:
    if not reply.tree:
        raise CommandError("--tree: the server sent no tree, so it may be of an older release")
    try:
        if path.suffix.lower() == ".dot":
            path.write_text(_graphviz(reply.tree), encoding="utf-8")
        else:
            _draw(reply, path)
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None


def _label(node: pb.TreeNode, max_name: float = math.inf) -> str:
    if node.parent < 0:
        return f"root\nN {node.visits}  Q {node.value:+.2f}"
    # A game of one's own may use any name, and XML has no way to hold a control character.
    name = "".join(each if each.isprintable() else repr(each)[1:-1] for each in node.action)
    if len(name) > max_name:
        name = name[: int(max_name) - 1] + "…"
    return f"{name}\nN {node.visits}  P {node.prior:.0%}  Q {node.value:+.2f}"


def _graphviz(tree: Sequence[pb.TreeNode]) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"})
    nodes = [f'  {i} [label="{_label(node).translate(escapes)}"];' for i, node in enumerate(tree)]
    edges = [f"  {node.parent} -> {i};" for i, node in enumerate(tree) if i]
    return "\n".join(["digraph {", "  rankdir=LR;", "  node [shape=box];", *nodes, *edges, "}\n"])


def _places(tree: Sequence[pb.TreeNode]) -> list[tuple[int, int]]:
    """Return each node's column and row. Its most visited child is in its own row."""
    rows_below = [0] * len(tree)
    for i in reversed(range(1, len(tree))):
        rows_below[tree[i].parent] += max(1, rows_below[i])
    places, next_row = [(0, 0)], [0]
    for i, node in enumerate(tree[1:], 1):
        places.append((places[node.parent][0] + 1, next_row[node.parent]))
        next_row.append(next_row[node.parent])
        next_row[node.parent] += max(1, rows_below[i])
    return places


def _chosen_line(reply: pb.SearchResponse) -> set[int]:
    children = {(node.parent, node.action): i for i, node in enumerate(reply.tree)}
    line = [0]
    for move in reply.pv:
        if (line[-1], move) not in children:
            break
        line.append(children[line[-1], move])
    return set(line)


def _draw(reply: pb.SearchResponse, path: Path) -> None:
    # Importing these takes longer than a search does.
    from matplotlib import colormaps, rc_context
    from matplotlib.figure import Figure

    tree, places, chosen = reply.tree, _places(reply.tree), _chosen_line(reply)
    columns, rows = (1 + max(each) for each in zip(*places, strict=True))
    columns = max(columns, 3)  # The caption is this wide.
    height = rows * ROW_INCHES + CAPTION_INCHES
    figure = Figure(figsize=(columns * COLUMN_INCHES, height))
    axes = figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(height / ROW_INCHES - 0.6, -0.6))
    for i, (node, (x, y)) in enumerate(zip(tree, places, strict=True)):
        ink = "black" if i in chosen else "0.65"
        if i:
            width = 0.5 + 4 * math.sqrt(node.visits / tree[0].visits)
            bends = [x - 1, x - 0.5, x - 0.5, x], [places[node.parent][1]] * 2 + [y, y]
            axes.plot(*bends, color=ink, linewidth=width, zorder=1 + (i in chosen))
        fill = colormaps["RdBu"](0.5 + 0.25 * node.value)
        box = {"boxstyle": "round", "facecolor": fill, "edgecolor": ink}
        label = _label(node, MAX_DRAWN_NAME)
        axes.text(x, y, label, ha="center", va="center", size=7, bbox=box, **AS_WRITTEN)
    axes.text(-0.45, rows - 0.3, CAPTION, va="top", size=7)
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        if path.suffix.lower() == ".svg":  # It holds text, which the viewer draws in its own fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(path, dpi=120)
