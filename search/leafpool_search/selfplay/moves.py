"""The moves of self-play that are drawn by lot, for many games at once."""

import numpy as np

from leafpool_search.compiled import INT, Ints, Records, keeps_gil
from leafpool_search.core.game import States
from leafpool_search.core.report import Report
from leafpool_search.core.views import staying
from leafpool_search.selfplay.dice import Fractions


def random_actions(states: States, roots: Ints, fractions: Fractions) -> Ints:
    """Return the legal action at each fraction, from 0 to 1, of all that its root has."""
    views, actions, _ = states.step(staying(roots))
    places = views["first_action"] + (fractions * views["action_count"]).astype(INT)
    chosen: Ints = actions.take(places, mode="clip")  # A root that has failed has no action.
    return chosen


def moves_at_temperature(report: Report, temperatures: Fractions, fractions: Fractions) -> Ints:
    """Return a move of each search: its own choice at the temperature 0, or one from its policy."""
    chosen = np.empty(len(fractions), INT)
    _draw_moves(report.summaries, report.moves, temperatures, fractions, chosen)
    return chosen


@keeps_gil
def _draw_moves(
    summaries: Records, moves: Records, temperatures: Fractions, fractions: Fractions, chosen: Ints
) -> None:
    for i, summary in enumerate(summaries):
        chosen[i] = moves[summary.pv_start].action
        if temperatures[i] == 0:
            continue
        # Relative to the highest share, no power overflows and the best move keeps the weight 1.
        root, power = moves[summary.start : summary.pv_start], 1 / temperatures[i]
        highest = total = 0.0
        for move in root:
            highest = max(highest, move.policy)
        for move in root:
            total += (move.policy / highest) ** power
        left = fractions[i] * total
        for move in root:
            left -= (move.policy / highest) ** power
            if left < 0:
                chosen[i] = move.action
                break
