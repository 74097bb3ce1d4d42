"""All ISMCTS searches of one game. This owns their memory, and calls the kernels in order.

Candidates are compared on one pool of worlds, so a larger pool needs a new search. Each stage of a
search with limits is therefore a search of its own, and the last whole one answers.
"""

import numpy as np

from leafpool_search.arrays import grown
from leafpool_search.compiled import INT, Floats, Ints, Records, Words
from leafpool_search.core.config import MAX_LEAF_BATCH, MAX_SIMULATIONS
from leafpool_search.core.diagnostics import DIAGNOSTICS, FALLBACK_REASONS, REASON_NAMES
from leafpool_search.core.forest import Forest, Wave
from leafpool_search.core.game import Game
from leafpool_search.core.improvement import ARM
from leafpool_search.core.job import AnalysisOptions, Job
from leafpool_search.core.life_cycle import DONE, Answers
from leafpool_search.core.pool import FIRST_UNIT, Pool
from leafpool_search.core.report import LINE, MOVE, SUMMARY, Report
from leafpool_search.core.shares import Quotas
from leafpool_search.core.stages import Stage
from leafpool_search.core.views import STEP
from leafpool_search.errors import EvaluationError, GameError, LeafpoolError
from leafpool_search.evaluation.leaves import Leaves
from leafpool_search.ismcts import records, starts, waves
from leafpool_search.ismcts.config import ISMCTSConfig
from leafpool_search.ismcts.modes import BY_VISITS, VISIT, GumbelFallback
from leafpool_search.ismcts.records import PAGE_SIZE, Arena, Waiting, Walk
from leafpool_search.ismcts.report import update_ending, write_report
from leafpool_search.ismcts.table import enlarged_table

# Searches that grow by this factor lead up to a large first stage, so that there is an answer.
RUN_UP_FACTOR = 8
SMALLEST_RUN_UP = 32
_NO_AUXILIARY = np.zeros(0, np.float32)


class IsmctsForest(Forest):
    """A wave's `places` are edges, one for each action of its leaves."""

    config_class, search_dtype, has_diagnostics = ISMCTSConfig, records.SEARCH, True

    def __init__(self, game: Game, max_bytes: int = 0) -> None:
        super().__init__(game, max_bytes)
        self.pools = (
            Pool(records.NODE, 1),
            Pool(records.EDGE, PAGE_SIZE),
            Pool(records.PLY, 1, self.states),
        )
        self._scratch = (
            np.zeros(2 * game.max_legal_actions, ARM),
            np.zeros(game.max_legal_actions + 1, records.CHOICE),
            np.zeros(game.max_legal_actions, records.OPTION),
        )
        self._arena = self._new_arena(np.zeros(0, INT))
        self._walk = Walk(np.zeros(0, STEP), np.zeros(0, INT))
        self._chosen = np.zeros(0, INT)
        self._answers: dict[int, Report] = {}  # A row in a later stage has that of the last.

    @property
    def resident_bytes(self) -> int:
        return super().resident_bytes + self._arena.buckets.nbytes

    def start(self, rows: Ints, seeds: Words, configs: Records) -> Ints:
        self._forget_answers(rows)
        return self._start(rows, seeds, configs, same_job=False)

    def report(self, rows: Ints) -> Report:
        if not self._answers:
            return self._report(rows)
        reports = []
        for place, row in enumerate(rows.tolist()):
            if self.searches["phase"][row] == DONE:
                reports.append(self._report(rows[place : place + 1]))
            else:
                reports.append(self._answers[row])
                update_ending(self._answers[row].summaries, self.searches, row)
        return Report.join(reports)

    def plan_stage(
        self, job: Job, options: AnalysisOptions, last: Stage | None, max_width: int
    ) -> Stage:
        stage = super().plan_stage(job, options, last, max_width)
        if (last and last.planned) or not _may_be_cut_short(job, options):
            return stage
        size, least = stage.simulations, last.simulations + 1 if last else SMALLEST_RUN_UP
        while size // RUN_UP_FACTOR >= least:
            size //= RUN_UP_FACTOR
        return stage if size == stage.simulations else Stage(size, 0, stage.waves)

    def begin_stage(self, rows: Ints, job: Job, options: AnalysisOptions, stage: Stage) -> None:
        searches = self.searches
        for place in np.flatnonzero(searches["has_answer"][rows]).tolist():
            self._answers[int(rows[place])] = self._report(rows[place : place + 1])
        if stage.planned > stage.simulations:  # A run-up is no part of any budget.
            searches["earlier_simulations"][rows] += searches["simulations"][rows]
        assert isinstance(job.config, ISMCTSConfig)
        packed = job.config.resized(stage.simulations, stage.waves.width).packed
        self._restart(rows, np.frombuffer(bytearray(packed) * len(rows), records.CONFIG))

    def is_exhausted(self, row: int) -> bool:
        return bool(2 * self.searches["simulations"][row] > MAX_SIMULATIONS)

    def recover(self, row: int) -> LeafpoolError | None:
        """Search again by visits if Gumbel halving has failed, and the settings allow that."""
        search, config = self.searches[row], self.owners[row].config
        if not (failure := int(search["failure"])):
            return super().recover(row)
        if config.gumbel_fallback_policy is GumbelFallback.ERROR:
            return GameError(
                f"Gumbel halving failed with {REASON_NAMES[failure]}: "
                f"{FALLBACK_REASONS[str(REASON_NAMES[failure])]}; "
                "set gumbel_fallback_policy to marked_fallback to search by visits instead"
            )
        # Start from the row's settings, since those of a stage or a fast search are not the job's.
        rows = np.array([row], INT)
        by_visits = self.searches["config"][rows]
        by_visits["selection"], by_visits["tree_noise"] = BY_VISITS, 0
        if config.target.needs_halving:
            by_visits["target"] = VISIT
        self._restart(rows, by_visits)
        search["fallback"] = failure
        return None

    def _gather(self, quotas: Quotas, limit: int, lone_limit: int) -> Wave | None:
        """Run one leaf batch of each search that is chosen."""
        searches, widest = self.searches, max(limit, MAX_LEAF_BATCH)
        if len(self._walk.plies) < widest:
            self._walk = Walk(np.zeros(widest, STEP), np.zeros(widest, INT))
        self._chosen = grown(self._chosen, widest)
        self._reserve(plies=2 * widest)  # A simulation may also start a world to be reused.
        count, chosen = waves.launch(
            self._arena,
            searches,
            quotas,
            self._cursors,
            limit,
            lone_limit,
            self._walk,
            self._chosen,
        )
        if count == 0:
            return None
        waiting = _room_for_leaves(count, self.game.max_legal_actions)
        while count:
            views = self.states.step(self._walk.steps[:count], keyed=True)
            last = views.rows[-1]
            options = int(last["first_action"] + last["action_count"])
            self._reserve(nodes=count, pages=count + options // PAGE_SIZE, plies=count)
            count = waves.advance(self._arena, searches, self._walk, views, waiting)
        self.some_done |= waves.end_batches(self._arena, searches, self._chosen[:chosen])

        if not (count := int(waiting.found[0])):
            return None
        offsets = waiting.offsets[: count + 1]
        inputs = self.states.encode(slots := waiting.slots[:count])
        actions = waiting.actions[: offsets[-1]].copy()
        leaves = Leaves(self.game.layout, inputs, offsets, actions, self.game.logit_count)
        return Wave(leaves, waiting.rows[:count], slots, waiting.edges[: offsets[-1]].copy())

    def _back_up(self, wave: Wave, answers: Answers, auxiliary: Floats | None) -> None:
        if auxiliary is None:
            auxiliary = _NO_AUXILIARY
        elif auxiliary.shape != wave.rows.shape:
            raise EvaluationError("the evaluator must give an auxiliary value per leaf, or none")
        auxiliary = np.ascontiguousarray(auxiliary, np.float32)
        waves.absorb(self._arena, self.searches, wave.rows, wave.places, answers, auxiliary)
        self.some_done |= waves.end_batches(self._arena, self.searches, wave.rows)

    def _free_trees(self, rows: Ints) -> Ints:
        self._forget_answers(rows)
        starts.free_trees(self._arena, self.searches, rows)
        origins: Ints = self.searches["origin"][rows]
        return origins

    def _simulation_bytes(self) -> int:
        return int(self.pools[0].unit_bytes + self.game.typical_actions * records.EDGE.itemsize)

    def _start(self, rows: Ints, seeds: Words, configs: Records, same_job: bool) -> Ints:
        self._reserve(plies=len(rows))
        hidden, roots = self.game.hidden_information, np.empty(len(rows), INT)
        starts.start(self._arena, self.searches, rows, seeds, configs, hidden, same_job, roots)
        return roots

    def _restart(self, rows: Ints, configs: Records) -> None:
        self._start(rows, self.searches["seed"][rows], configs, same_job=True)

    def _report(self, rows: Ints) -> Report:
        actions = self.searches["tally"]["root_legal"][rows]
        lines = np.minimum(self.searches["limits"]["lines"][rows], actions).sum()
        report = Report(
            np.empty(len(rows), SUMMARY),
            np.empty(actions.sum() + lines + len(rows), MOVE),
            np.empty(lines, LINE),
            np.empty(len(rows), DIAGNOSTICS),
        )
        moves, lines = write_report(self._arena, self.searches, rows, report)
        return report._replace(moves=report.moves[:moves], lines=report.lines[:lines])

    def _forget_answers(self, rows: Ints) -> None:
        for row in rows.tolist() if self._answers else ():
            self._answers.pop(row, None)

    def _reserve(self, nodes: int = 0, pages: int = 0, plies: int = 0) -> None:
        node_pool, page_pool, ply_pool = self.pools
        changed = node_pool.reserve(nodes, self.max_bytes)
        changed |= page_pool.reserve(pages, self.max_bytes)
        changed |= ply_pool.reserve(plies, self.max_bytes)
        count = FIRST_UNIT + node_pool.taken + nodes
        buckets = enlarged_table(self._arena.buckets, node_pool.records, count)
        if changed or buckets is not self._arena.buckets:
            self._arena = self._new_arena(buckets)

    def _new_arena(self, buckets: Ints) -> Arena:
        nodes, edges, plies = (pool.records for pool in self.pools)
        node_pool, page_pool, ply_pool = (pool.links for pool in self.pools)
        return Arena(nodes, edges, plies, buckets, node_pool, page_pool, ply_pool, *self._scratch)


def _may_be_cut_short(job: Job, options: AnalysisOptions) -> bool:
    limits = options.limits
    too_large = job.config.tree_bytes(job.position.game) > limits.memory_bytes
    timed = limits.seconds is not None or job.on_progress is not None
    return bool(options.open_ended or limits.depth or timed or too_large)


def _room_for_leaves(count: int, max_actions: int) -> Waiting:
    rows, slots, offsets = np.zeros((3, count + 1), np.int32)
    actions, edges = np.empty((2, count * max_actions), np.int32)
    return Waiting(np.zeros(1, np.int32), rows, slots, offsets, actions, edges)
