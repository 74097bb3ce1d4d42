"""Reading the results and the diagnostics out of searches, which may be in mid-stage."""

import math

from leafpool_search.compiled import Ints, Record, Records, entry_point, inlined, kernel
from leafpool_search.core.diagnostics import MAX_ROUNDS
from leafpool_search.core.improvement import improve_policy
from leafpool_search.core.life_cycle import is_spent
from leafpool_search.core.pool import NONE
from leafpool_search.core.puct import visit_policy
from leafpool_search.core.report import Report, append_move, write_root
from leafpool_search.ismcts import modes
from leafpool_search.ismcts.formulas import q_policy, spread
from leafpool_search.ismcts.records import Arena
from leafpool_search.ismcts.root import score_root
from leafpool_search.ismcts.streams import MOVE
from leafpool_search.noise import draw, gumbel_noise


@entry_point
def write_report(arena: Arena, searches: Records, rows: Ints, report: Report) -> tuple[int, int]:
    """Fill `report`, and return its numbers of moves and lines. A variation is one action."""
    end = line_count = 0
    for i, row in enumerate(rows):
        search, summary, moves = searches[row], report.summaries[i], report.moves
        arms = arena.arms[: score_root(arena, search)]
        most_visits = _rule_out(arena.edges, search, arms)
        chosen = _final_choice(arena.edges, search, arms)
        _set_target(arena.edges, search, arms, chosen, most_visits)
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
        if most_visits > 0:
            _measure_spread(search, arms)
        diagnostics = report.diagnostics[i]
        diagnostics.stops, diagnostics.tally = search.stops, search.tally
        diagnostics.rounds = search.round if search.config.selection == modes.BY_HALVING else 0
        diagnostics.fallback = search.fallback
        for number in range(MAX_ROUNDS):
            for field in range(search.trace.shape[1]):
                diagnostics.trace[number, field] = search.trace[number, field]
    return end, line_count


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
def _rule_out(edges: Records, search: Record, arms: Records) -> int:
    """Give the logit -inf to the arms that must not be played, and return the most visits.

    Those are the actions that were refused and never played, unless all were. Halving that was
    stopped also leaves out the little tried, whose Q it has not yet put to the test.
    """
    most_visits, some_playable = 0, False
    for arm in arms:
        most_visits = max(most_visits, arm.visits)
        some_playable |= not _never_played(edges[arm.source])
    stopped = search.config.selection == modes.BY_HALVING and not is_spent(search)
    for arm in arms:
        little_tried = stopped and 2 * arm.visits < most_visits
        if little_tried or (some_playable and _never_played(edges[arm.source])):
            arm.logit = -math.inf
    return most_visits


@inlined
def _never_played(edge: Record) -> bool:
    return bool(edge.refusals > 0 and edge.visits == 0)


@inlined
def _is_finalist(search: Record, edge: Record) -> bool:
    if search.config.selection != modes.BY_HALVING:
        return bool(edge.last_round > 0)
    return bool(edge.last_round == search.round if is_spent(search) else edge.visits > 0)


@kernel
def _final_choice(edges: Records, search: Record, arms: Records) -> int:
    if search.winner != NONE:
        return int(search.winner)
    best, best_rank = NONE, (0, -math.inf, -math.inf, -math.inf)
    for index, arm in enumerate(arms):
        edge, visits = edges[arm.source], float(arm.visits)
        tier = _is_finalist(search, edge) + (arm.visits > 0)  # All finalists may be ruled out.
        if search.config.selection == modes.BY_VISITS:
            rank = (tier, visits, arm.q, edge.rank)
        elif search.config.selection == modes.BY_DESCENT:  # This draws from the new policy.
            noise = gumbel_noise(draw(search.seed, MOVE), index)
            rank = (0, arm.logit + arm.bonus + noise, 0.0, 0.0)
        elif search.config.selection == modes.BY_Q:
            rank = (tier, arm.q, edge.rank, visits)
        else:
            rank = (tier, edge.rank + arm.bonus, arm.q, visits)
        if arm.logit > -math.inf and rank > best_rank:
            best, best_rank = arm.source, rank
    return best


@kernel
def _set_target(
    edges: Records, search: Record, arms: Records, chosen: int, most_visits: int
) -> None:
    target = search.config.target
    if search.winner != NONE:
        for arm in arms:
            arm.policy = arm.source == search.winner
    elif target == modes.GUMBEL_COMPLETED_Q or target == modes.DESCENT_POLICY or most_visits == 0:
        improve_policy(arms)  # With no visit, this is the prior.
    elif target == modes.VISIT:
        visit_policy(arms)
    else:
        for arm in arms:
            edge = edges[arm.source]
            counts = edge.last_round > 0 or arm.visits > 0
            if target == modes.GUMBEL_Q:
                counts = _is_finalist(search, edge) or arm.source == chosen
            arm.logit = 0.0 if counts and arm.logit > -math.inf else -math.inf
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
