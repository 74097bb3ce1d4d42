"""All Gumbel searches of one game: this owns the memory, and calls the kernels in order."""

from collections.abc import Sequence

import numpy as np

from leafpool_search.compiled import INT, Floats, Ints, Words, grown
from leafpool_search.config import MAX_LEAF_BATCH
from leafpool_search.forest import NO_CEILING, Answers, Forest, Job, Wave
from leafpool_search.game import Game
from leafpool_search.gumbel import waves
from leafpool_search.gumbel.report import count_moves, write_report
from leafpool_search.gumbel.tree import BLOCK, CONFIG, EDGE, NODE, SEARCH, Arena
from leafpool_search.improvement import ARM
from leafpool_search.leaves import Leaves
from leafpool_search.pool import enlarged, new_pool
from leafpool_search.report import Report
from leafpool_search.result import SearchResult
from leafpool_search.views import STEP

MIN_PAGE_SIZE = 128
# A simulation adds at most one node. Besides those: the root, the move of an empty budget,
# and the unused end of a block.
EXTRA_NODES = 2 + BLOCK


class GumbelForest(Forest):
    def __init__(self, game: Game) -> None:
        super().__init__(game, SEARCH)
        self._arena = Arena(
            nodes=np.zeros(0, NODE),
            edges=np.zeros(0, EDGE),
            block_pool=new_pool(),
            page_pool=new_pool(),
            arms=np.zeros(game.max_legal_actions + 1, ARM),
            page_size=max(MIN_PAGE_SIZE, 2 * game.max_legal_actions),
            logit_count=game.logit_count,
        )
        self._nodes_promised = 0
        self._pages_taken = 0
        self._next_row = 0
        self._no_waves = {left_out: Wave.empty(game, left_out) for left_out in (False, True)}
        self._make_room(max(MAX_LEAF_BATCH, game.max_legal_actions))  # for any one search's wave

    def gather(self, limit: int, ceiling: int = NO_CEILING) -> Wave:
        if limit > self._room:
            self._make_room(limit)
        searches, rows = self._searches, self._rows

        count, left_out, self._next_row = waves.descend(
            self._arena, searches, self._next_row, limit, ceiling, self._steps, rows
        )
        if count == 0:
            return self._no_waves[left_out]
        steps = self._steps[:count]
        observations, legal = self._states.step(steps)

        if self._pages_taken + count >= len(self._arena.page_pool):
            self._reserve_pages(self._pages_taken + count)
        nodes, offsets = np.empty(count, INT), np.empty(count + 1, INT)
        count, actions, pages = waves.expand(
            self._arena, searches, steps, rows, observations, legal, nodes, offsets
        )
        self._pages_taken += pages
        if count < len(steps):
            nodes, offsets = nodes[:count], offsets[: count + 1]

        inputs = self._states.encode(nodes)
        leaves = Leaves(self.game.layout, inputs, offsets, legal[:actions].copy())
        if self._states.failures:
            self._cancel_failures()
        return Wave(leaves, rows[:count].copy(), nodes, left_out)

    def _plant(self, rows: Ints, seeds: Words, jobs: Sequence[Job]) -> None:
        configs = np.frombuffer(b"".join([job.config.packed for job in jobs]), CONFIG)
        self._nodes_promised += sum(configs["budget"].tolist()) + EXTRA_NODES * len(jobs)
        self._reserve_nodes(self._nodes_promised)
        roots = np.empty(len(rows), INT)
        waves.plant(self._arena, self._searches, rows, seeds, configs, roots)
        self._states.load(roots, [job.position for job in jobs])

    def _back_up(self, wave: Wave, answers: Answers, auxiliary: Floats | None) -> None:
        waves.absorb(self._arena, self._searches, wave.rows, wave.nodes, answers)

    def _report(self, rows: Ints) -> list[SearchResult]:
        report = Report.empty(len(rows), count_moves(self._arena, self._searches, rows))
        end = write_report(self._arena, self._searches, rows, report)
        return report.results(self._states.action_names(report.slots[:end], report.actions[:end]))

    def _uproot(self, rows: Ints) -> None:
        roots = np.empty(len(rows), INT)
        pages, budgets = waves.uproot(self._arena, self._searches, rows, roots)
        self._pages_taken -= pages
        self._nodes_promised -= budgets + EXTRA_NODES * len(rows)
        self._states.release(roots.tolist())

    def _make_room(self, steps: int) -> None:
        # Zeroed, since plug-ins read each step's seed, which `descend` does not write.
        self._room, self._steps, self._rows = steps, np.zeros(steps, STEP), np.empty(steps, INT)

    def _reserve_nodes(self, count: int) -> None:
        if (blocks := count // BLOCK + 1) >= len(self._arena.block_pool):
            pool = enlarged(self._arena.block_pool, blocks)
            nodes = grown(self._arena.nodes, len(pool) * BLOCK)
            self._arena = self._arena._replace(block_pool=pool, nodes=nodes)
            self._states.reserve(len(pool) * BLOCK)

    def _reserve_pages(self, count: int) -> None:
        pool = enlarged(self._arena.page_pool, count)
        edges = grown(self._arena.edges, len(pool) * self._arena.page_size)
        self._arena = self._arena._replace(page_pool=pool, edges=edges)
