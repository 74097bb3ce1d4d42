"""Runs a search in stages of doubling budgets until a limit ends it.

Sequential Halving must know its budget, and an open-ended search does not. So it halves again
and again, each time with as many simulations as all the earlier stages had together.
"""

import time
from collections.abc import Sequence
from typing import Protocol

from leafpool_search.anytime.job import MAX_NODES, AnytimeJob
from leafpool_search.anytime.width import Waves, waves_by_cost, waves_by_size
from leafpool_search.config import MAX_LEAF_BATCH, MAX_SIMULATIONS
from leafpool_search.errors import LeafpoolError
from leafpool_search.forest import NO_CEILING, Wave
from leafpool_search.game import Game, StopReason
from leafpool_search.gumbel.stages import GumbelStages
from leafpool_search.ismcts.config import ISMCTSConfig
from leafpool_search.ismcts.stages import IsmctsStages
from leafpool_search.leaves import BatchCost, Evaluations
from leafpool_search.result import Analysis, Line, SearchResult, shortcut_result
from leafpool_search.stages import Stages

CLAIM_BYTES = 2**20


class MemoryPool(Protocol):
    """Memory that searches share."""

    def claim(self, size: int) -> bool: ...
    def release(self, size: int) -> None: ...


class AnytimeSearch:
    """Driven as a `Forest` is, by one thread, but with one job at a time.

    It keeps the tree until `close`, and the next job goes on from it if its position follows from
    the last. With the model's `cost`, a search on the clock suits its waves to that.
    """

    def __init__(
        self,
        game: Game,
        max_width: int,
        cost: BatchCost | None = None,
        pool: MemoryPool | None = None,
    ) -> None:
        self._no_wave = Wave.empty(game)
        self._max_width = min(max_width, MAX_LEAF_BATCH)
        self._cost, self._pool = cost, pool
        self.claimed = 0  # bytes, which `close` gives back to the pool
        self._stages: Stages | None = None
        self._job: AnytimeJob | None = None  # the one that runs, or else the last
        self._running = False  # from `admit` to `harvest`
        self._waves_out = 0  # that were gathered and have not come back
        self._overlap = False  # in this stage
        self._reused = 0  # visits that the job found at its root
        self._planned = 0  # simulations of the stages that it has begun
        self._stages_begun = 0
        self._gathered_at = self._reported_at = 0.0

    def __len__(self) -> int:
        return int(self._running)

    def admit(self, jobs: Sequence[AnytimeJob]) -> None:
        (job,) = jobs
        previous, self._job, self._running = self._job, job, True
        self._reused = self._planned = self._stages_begun = 0
        self._gathered_at = self._reported_at = time.monotonic()
        if shortcut := job.position.game.shortcut(job.position):
            self.close()
            result = shortcut_result(job.position, shortcut, job.seed)
            job.result = self._with_analysis(job, result, [Line(result.pv, 1.0, 0, mate_in=1)])
            return
        if self._stages and previous and (moves := self._moves_since(previous, job)) is not None:
            self._reused = self._stages.follow(moves, job)
        if not 0 < self._reused < MAX_NODES:
            self.close()
            self._reused = 0
            self._stages = _new_stages(job)

    def gather(self, limit: int, ceiling: int = NO_CEILING) -> Wave:
        """The search decides the width of its wave, whatever room there is."""
        job, stages = self._job, self._stages
        if job is None or stages is None or job.result is not None:
            return self._no_wave
        # A report must not count simulations that are under way, so it waits for them.
        report_due = time.monotonic() - self._reported_at >= job.progress_seconds
        may_overlap = self._overlap and stages.can_overlap and not report_due
        if self._waves_out > (1 if may_overlap else 0):
            return self._no_wave
        try:
            if reason := self._advance(job, stages):
                if not self._waves_out:
                    job.result = self._report(job, stages, reason)
                return self._no_wave
            if stages.has_answer and report_due:
                job.on_progress(self._report(job, stages, None))
                self._reported_at = time.monotonic()
            wave = stages.gather()
        except LeafpoolError as error:
            job.result = error
            return self._no_wave
        if len(wave.leaves):
            self._waves_out += 1
            wave.left_out = self._overlap and stages.can_overlap  # asks for the next batch early
        return wave

    def deliver(self, wave: Wave, evaluations: Evaluations) -> None:
        assert self._stages is not None
        assert self._job is not None
        self._waves_out -= 1
        try:
            self._stages.deliver(wave, evaluations)
        except LeafpoolError as error:
            self.cancel(self._job, error)

    def fail(self, wave: Wave, error: LeafpoolError) -> None:
        assert self._job is not None
        self._waves_out -= 1
        self.cancel(self._job, error)

    def cancel(self, job: AnytimeJob, error: LeafpoolError) -> None:
        job.result = error

    def harvest(self) -> list[AnytimeJob]:
        job = self._job
        if not self._running or self._waves_out or job is None or job.result is None:
            return []
        self._running = False
        if isinstance(job.result, LeafpoolError) or (self._stages and not self._stages.reusable):
            self.close()  # no search can go on from this one
        return [job]

    def close(self) -> None:
        """Free the tree."""
        if self._stages:
            self._stages.close()
        if self._pool:
            self._pool.release(self.claimed)
        self._stages, self.claimed = None, 0

    def _moves_since(self, previous: AnytimeJob, job: AnytimeJob) -> Sequence[str] | None:
        """The moves from the kept tree's root to the job's, or None if it must start afresh."""
        played = len(previous.history)
        same = job.history[:played] == previous.history and job.terms == previous.terms
        # The branches that the game has left behind are not freed, so they must leave room.
        roomy = self.claimed <= job.limits.memory_bytes // 2
        return job.history[played:] if same and roomy else None

    def _advance(self, job: AnytimeJob, stages: Stages) -> StopReason | None:
        """Get ready for the next wave, or say why there is none."""
        if stages.proven:
            return StopReason.PROVEN
        if stages.between_stages and self._stages_begun and (reason := self._spent(job, stages)):
            return reason
        if (reason := self._limit_reached(job, stages)) and stages.has_answer:
            return reason
        if stages.between_stages:
            self._begin_stage(job, stages)
        if not self._claim(stages.nbytes, job.limits.memory_bytes) and stages.has_answer:
            return StopReason.MEMORY_LIMIT
        return None

    def _spent(self, job: AnytimeJob, stages: Stages) -> StopReason | None:
        if not job.config.budget:
            return StopReason.POLICY_ONLY
        if not job.open_ended and self._planned == job.config.budget:
            return StopReason.BUDGET_SPENT
        if self._planned == (job.limits.nodes or MAX_NODES):
            return StopReason.NODE_LIMIT
        return StopReason.EXHAUSTED if stages.exhausted else None

    def _limit_reached(self, job: AnytimeJob, stages: Stages) -> StopReason | None:
        now, limits = time.monotonic(), job.limits
        # Expect the next wave to take as long as the last, and do not start one that is too late.
        answer_at = now + (1 + self._waves_out) * (now - self._gathered_at)
        self._gathered_at = now
        if job.stopped:
            return StopReason.STOPPED
        if limits.seconds is not None and answer_at - job.started_at >= limits.seconds:
            return StopReason.TIME_LIMIT
        if limits.depth is not None and stages.depth >= limits.depth:
            return StopReason.DEPTH_LIMIT
        return None

    def _begin_stage(self, job: AnytimeJob, stages: Stages) -> None:
        left = (job.limits.nodes or MAX_NODES) - self._planned
        size = min(max(job.config.budget, self._planned), MAX_SIMULATIONS, left)
        waves = Waves()
        if job.open_ended and size:
            if left < min(2 * size, MAX_SIMULATIONS):
                size = left  # so that the last stage, which decides, is the largest
            if job.config.leaf_batch is None:
                waves = self._waves_for(job, size)
        stages.begin(size, waves.width)
        self._overlap = waves.overlap
        self._planned += size
        self._stages_begun += 1

    def _waves_for(self, job: AnytimeJob, stage: int) -> Waves:
        """A measured cost differs between runs, so only a search that time ends may follow it."""
        repeatable = job.limits.nodes or job.limits.depth
        if self._cost is None or repeatable or isinstance(job.config, ISMCTSConfig):
            return waves_by_size(stage, self._max_width)
        return waves_by_cost(stage, self._max_width, self._cost)

    def _claim(self, size: int, limit: int) -> bool:
        if size <= self.claimed:
            return True
        more = min(size + CLAIM_BYTES, limit) - self.claimed
        if size > limit or (self._pool and not self._pool.claim(more)):
            return False
        self.claimed += more
        return True

    def _report(self, job: AnytimeJob, stages: Stages, reason: StopReason | None) -> SearchResult:
        """With no reason, what the result would be if the search were stopped now."""
        result, lines = stages.report(job.line_count, final=reason is not None)
        result = result._replace(stop_reason=reason or StopReason.STOPPED)
        return self._with_analysis(job, result, lines)

    def _with_analysis(
        self, job: AnytimeJob, result: SearchResult, lines: list[Line]
    ) -> SearchResult:
        seconds = time.monotonic() - job.started_at
        return result._replace(analysis=Analysis(lines, seconds, self._reused, self.claimed))


def _new_stages(job: AnytimeJob) -> Stages:
    if isinstance(job.config, ISMCTSConfig):
        return IsmctsStages(job, job.config)
    return GumbelStages(job, prove=job.prove, max_bytes=job.limits.memory_bytes)
