"""Reading the results and the diagnostics out of finished searches."""

import math

from leafpool_search.compiled import Ints, Record, Records, entry_point, kernel
from leafpool_search.core.diagnostics import MAX_ROUNDS
from leafpool_search.core.improvement import improve_policy
from leafpool_search.core.pool import NONE
from leafpool_search.core.puct import visit_policy
from leafpool_search.core.report import Report, append_move, write_ending, write_root
from leafpool_search.ismcts import modes
from leafpool_search.ismcts.formulas import q_policy, spread
from leafpool_search.ismcts.records import Arena
from leafpool_search.ismcts.root import score_root


@entry_point
def write_report(arena: Arena, searches: Records, rows: Ints, report: Report) -> tuple[int, int]:
    """Fill `report`, and return its numbers of moves and lines. A variation is one action."""
    end = line_count = 0
    for i, row in enumerate(rows):
        search, summary, moves = searches[row], report.summaries[i], report.moves
        arms = arena.arms[: score_root(arena, search)]
        chosen = _final_choice(arena.edges, search, arms)
        _set_target(arena.edges, search, arms)
        listed = arena.arms[len(arms) : len(arms) + search.tally.root_legal]
        _list_every_action(arena, search, arms, listed)
        write_root(moves, summary, search, listed, end)
        summary.root_v_hat = arena.nodes[search.root_node].value
        for arm in listed:
            append_move(moves, summary, search.root, arena.edges[arm.source].action)
        if search.limits.lines:
            _write_lines(arena, search, listed, chosen, summary, moves, report.lines[line_count:])
        else:
            append_move(moves, summary, search.root, arena.edges[chosen].action)
        end, line_count = summary.end, line_count + summary.line_count
        if arena.edges[chosen].visits > 0:
            _measure_spread(search, arms)
        diagnostics = report.diagnostics[i]
        diagnostics.stops, diagnostics.tally = search.stops, search.tally
        diagnostics.rounds = search.round if search.config.selection == modes.BY_HALVING else 0
        diagnostics.fallback = search.fallback
        for number in range(MAX_ROUNDS):
            for field in range(search.trace.shape[1]):
                diagnostics.trace[number, field] = search.trace[number, field]
    return end, line_count


@entry_point
def update_ending(summaries: Records, searches: Records, row: int) -> None:
    """Update the report of a search's last whole stage with how the search has ended."""
    write_ending(summaries[0], searches[row])


@kernel
def _write_lines(
    arena: Arena,
    search: Record,
    listed: Records,
    chosen: int,
    summary: Record,
    moves: Records,
    lines: Records,
) -> None:
    """Write the chosen action, then the visited ones by visits and Q. This modifies `listed`."""
    while summary.line_count < search.limits.lines:
        best, best_rank = -1, (False, 0, math.inf)
        for i, arm in enumerate(listed):
            rank = (arm.source == chosen and arm.visits >= 0, arm.visits + 0, arm.q)
            if rank > best_rank:
                best, best_rank = i, rank
        if best < 0:
            return
        arm, line = listed[best], lines[summary.line_count]
        line.start, line.end = summary.end, summary.end + 1
        line.value, line.visits, line.mate_in = arm.q, arm.visits, 0
        append_move(moves, summary, search.root, arena.edges[arm.source].action)
        arm.visits, summary.line_count = -1, summary.line_count + 1


@kernel
def _final_choice(edges: Records, search: Record, arms: Records) -> int:
    best, best_rank = NONE, (-math.inf, -math.inf, -math.inf)
    for arm in arms:
        edge, visits = edges[arm.source], float(arm.visits)
        if search.config.selection == modes.BY_VISITS:
            rank = (visits, arm.q, edge.rank)
        elif search.config.selection == modes.BY_Q:
            rank = (min(visits, 1.0), arm.q, edge.rank)
        else:
            rank = (edge.rank + arm.bonus, arm.q, visits)
        if edge.last_round == search.round and rank > best_rank:
            best, best_rank = arm.source, rank
    return best


@kernel
def _set_target(edges: Records, search: Record, arms: Records) -> None:
    target, visited = search.config.target, False
    for arm in arms:
        visited |= arm.visits > 0
    if target == modes.GUMBEL_COMPLETED_Q or not visited:  # with no visit, that is the prior
        improve_policy(arms)
    elif target == modes.VISIT:
        visit_policy(arms)
    else:
        first_round = search.round if target == modes.GUMBEL_Q else 1
        for arm in arms:
            arm.logit = 0.0 if edges[arm.source].last_round >= first_round else -math.inf
        q_policy(arms, search.config.q_temperature, target == modes.COMPLETED_Q)


@kernel
def _list_every_action(arena: Arena, search: Record, arms: Records, listed: Records) -> None:
    """Fill `listed` with an arm for each legal root action.

    Equivalent actions share their edge's prior and policy equally, and the first has its visits.
    """
    for index, arm in enumerate(arms):
        arena.edges[arm.source].mark = index
    number = arena.nodes[search.root_node].first_edge
    for arm in listed:
        first = arena.edges[arena.edges[number].merged_into]
        merged = arms[first.mark]
        arm.source, arm.q = number, merged.q
        arm.prior, arm.policy = merged.prior / first.copies, merged.policy / first.copies
        arm.visits, number = arena.edges[number].visits, arena.edges[number].next


@kernel
def _measure_spread(search: Record, arms: Records) -> None:
    visit_policy(arms)
    search.tally.visit_entropy, search.tally.visit_top_share = spread(arms)
    for arm in arms:
        arm.logit = 0.0
    q_policy(arms, search.config.q_temperature, False)
    search.tally.q_entropy, search.tally.q_top_share = spread(arms)
