"""All ISMCTS searches of one game: this owns the memory, and calls the kernels in order."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from leafpool_search.compiled import Floats, Ints, Words, grown, opaque
from leafpool_search.config import MAX_LEAF_BATCH, SearchConfig
from leafpool_search.errors import EvaluationError, GameError
from leafpool_search.forest import DONE, NO_CEILING, Answers, Forest, Job, Wave
from leafpool_search.game import Game
from leafpool_search.improvement import ARM
from leafpool_search.ismcts import memory, waves
from leafpool_search.ismcts.memory import PAGE_SIZE, Arena, Waiting, Walk
from leafpool_search.ismcts.report import REASONS, diagnostics, write_report
from leafpool_search.ismcts.runtime_stats import FALLBACK_REASONS
from leafpool_search.ismcts.table import enlarged_table
from leafpool_search.leaves import Leaves
from leafpool_search.pool import enlarged, new_pool
from leafpool_search.report import Report
from leafpool_search.result import SearchResult
from leafpool_search.views import STEP

if TYPE_CHECKING:
    from leafpool_search.ismcts.config import ISMCTSConfig

_NO_AUXILIARY = np.zeros(0, np.float32)
_NETWORK_COUNTS = ["network_calls", "network_evaluations", "cache_hits"]
_BLANK_SEARCH = opaque(np.zeros(1, memory.SEARCH))


class IsmctsForest(Forest):
    """A wave's `nodes` are edges, one for each action of its leaves."""

    def __init__(self, game: Game) -> None:
        super().__init__(game, memory.SEARCH)
        self._arena = Arena(
            nodes=np.zeros(0, memory.NODE),
            edges=np.zeros(0, memory.EDGE),
            plies=np.zeros(0, memory.PLY),
            buckets=np.zeros(0, np.int32),
            node_pool=new_pool(),
            page_pool=new_pool(),
            ply_pool=new_pool(),
            taken=np.zeros(3, np.int32),
            arms=np.zeros(2 * game.max_legal_actions, ARM),
            choices=np.zeros(game.max_legal_actions + 1, memory.CHOICE),
        )
        self._next_row = 0
        self._walk = Walk(np.zeros(0, STEP), np.zeros(0, np.int32))

    def gather(self, limit: int, ceiling: int = NO_CEILING) -> Wave:
        """Run one leaf batch of each search: at most `limit` simulations of `max_depth` plies."""
        widest = max(limit, MAX_LEAF_BATCH)
        if len(self._walk.plies) < widest:
            self._walk = Walk(np.zeros(widest, STEP), np.zeros(widest, np.int32))
        self._reserve(plies=2 * widest)  # a simulation may also start a world to be reused
        count, left_out = waves.launch(
            self._arena, self._searches, self._next_row, limit, ceiling, self._walk
        )
        self._next_row = max(left_out, 0)

        waiting = _room_for_leaves(count, self.game.max_legal_actions)
        while count:
            views = self._states.explore(self._walk.steps[:count])
            last = views.rows[-1]
            options = int(last["first_option"] + last["option_count"])
            self._reserve(nodes=count, pages=count + options // PAGE_SIZE, plies=count)
            count = waves.advance(self._arena, self._searches, self._walk, views, waiting)
        waves.end_batches(self._arena, self._searches)

        [count] = waiting.found
        offsets = waiting.offsets[: count + 1]
        inputs = self._states.encode(waiting.slots[:count])
        leaves = Leaves(self.game.layout, inputs, offsets, waiting.actions[: offsets[-1]].copy())
        self._cancel_failures()
        return Wave(
            leaves, waiting.rows[:count], waiting.edges[: offsets[-1]].copy(), left_out >= 0
        )

    def harvest(self) -> list[Job]:
        for row in np.flatnonzero(self._searches["failure"]).tolist():
            if self._searches["phase"][row] == DONE and self._jobs[row].result is None:
                self._fall_back(row)
        return super().harvest()

    def _fall_back(self, row: int) -> None:
        """Fail a search whose Gumbel halving has failed, or start it afresh as a visit search."""
        job, before = self._jobs[row], self._searches[row].copy()
        if config := cast("ISMCTSConfig", job.config).fallback:
            rows = np.array([row], np.int32)
            self._uproot(rows)
            self._start(rows, np.array([job.seed], np.uint64), [job], [config])
            self._searches["fallback"][row] = before["failure"]
            self._searches[_NETWORK_COUNTS][row] = before[_NETWORK_COUNTS]
        else:
            reason = REASONS[before["failure"]]
            job.result = GameError(
                f"Gumbel halving failed with {reason}: {FALLBACK_REASONS[reason]}; "
                "set gumbel_fallback_policy to marked_fallback to search by visits instead"
            )

    def _plant(self, rows: Ints, seeds: Words, jobs: Sequence[Job]) -> None:
        self._start(rows, seeds, jobs, [job.config for job in jobs])

    def _start(
        self, rows: Ints, seeds: Words, jobs: Sequence[Job], configs: Sequence[SearchConfig]
    ) -> None:
        packed = np.frombuffer(b"".join([config.packed for config in configs]), memory.CONFIG)
        self._reserve(plies=len(rows))
        opaque(self._searches)[rows] = _BLANK_SEARCH
        waves.plant(self._arena, self._searches, rows, seeds, packed, self.game.hidden_information)
        self._states.load(self._searches["root"][rows], [job.position for job in jobs])

    def _back_up(self, wave: Wave, answers: Answers, auxiliary: Floats | None) -> None:
        if auxiliary is None:
            auxiliary = _NO_AUXILIARY
        elif auxiliary.shape != wave.rows.shape:
            raise EvaluationError("the evaluator must give an auxiliary value per leaf, or none")
        auxiliary = np.ascontiguousarray(auxiliary, np.float32)
        waves.absorb(self._arena, self._searches, wave.rows, wave.nodes, answers, auxiliary)
        waves.end_batches(self._arena, self._searches)

    def _report(self, rows: Ints) -> list[SearchResult]:
        moves = self._searches["tally"]["root_legal"][rows].sum() + len(rows)
        report = Report.empty(len(rows), moves)
        write_report(self._arena, self._searches, rows, report)
        names = self._states.action_names(report.slots, report.actions)
        searches = opaque(self._searches)[rows].view(memory.SEARCH)
        return report.results(names, diagnostics(searches))

    def _uproot(self, rows: Ints) -> None:
        waves.uproot(self._arena, self._searches, rows)
        self._states.release(self._searches["root"][rows].tolist())

    def _reserve(self, nodes: int = 0, pages: int = 0, plies: int = 0) -> None:
        """Make that many more free."""
        arena = self._arena
        nodes_taken, pages_taken, plies_taken = arena.taken.tolist()
        node_pool = enlarged(arena.node_pool, nodes_taken + nodes)
        page_pool = enlarged(arena.page_pool, pages_taken + pages)
        ply_pool = enlarged(arena.ply_pool, plies_taken + plies)
        if (len(node_pool), len(page_pool) * PAGE_SIZE, len(ply_pool)) != tuple(
            map(len, arena[:3])
        ):
            node_records = grown(arena.nodes, len(node_pool))
            self._arena = arena._replace(
                nodes=node_records,
                buckets=enlarged_table(arena.buckets, node_records),
                edges=grown(arena.edges, len(page_pool) * PAGE_SIZE),
                plies=grown(arena.plies, len(ply_pool)),
                node_pool=node_pool,
                page_pool=page_pool,
                ply_pool=ply_pool,
            )
            self._states.reserve(len(ply_pool))


def _room_for_leaves(count: int, max_actions: int) -> Waiting:
    rows, slots, offsets = np.zeros((3, count + 1), np.int32)
    actions, edges = np.empty((2, count * max_actions), np.int32)
    return Waiting(np.zeros(1, np.int32), rows, slots, offsets, actions, edges)
