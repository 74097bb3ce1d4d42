"""Any mix of work under a small memory budget keeps the service's guarantees.

A seeded search with a fixed budget equals the library's, which other tests compare with mctx. An
answer has spent its budget unless its own request ended it. Load only delays or refuses a request.
"""

import asyncio
import collections
import functools
from typing import NamedTuple

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from leafpool_search import GumbelConfig, ISMCTSConfig, Limits, StopReason, load_game
from leafpool_search.core.job import AnalysisOptions, Job
from leafpool_search.core.runner import Runner
from leafpool_search.errors import OverloadedError
from leafpool_search.gumbel.forest import GumbelForest
from leafpool_search.selfplay import SelfPlay, SelfPlayJob
from leafpool_server.engine import Memory, PositionJob
from leafpool_server.engine.evaluations import EvaluationQueue
from leafpool_server.engine.memory import TREE_LIMIT
from leafpool_server.errors import AbandonedError
from support.engine_games import assert_played_as_alone, self_play_job
from support.evaluators import essence
from support.gated_model import running_engine
from support.growth import FULL_HANDS
from support.hashed_model import HashedModel, hashed
from support.runners import run_to_the_end

SHOGI, BUDGET = load_game("shogi"), 4 * 2**20
LINE = ("4g4f", "6c6d", "4f4e")  # Kept trees follow these moves.


def options(open_ended=False, prove=False, line_count=1, **limits):
    limits = Limits(**{"memory_bytes": int(TREE_LIMIT * BUDGET)} | limits)
    return AnalysisOptions(
        limits=limits, open_ended=open_ended, prove=prove, line_count=line_count, max_width=32
    )


class Call(NamedTuple):
    kind: str
    count: int
    start: str
    plies: int
    config: GumbelConfig | ISMCTSConfig
    options: AnalysisOptions | None
    tree_key: str
    background: bool
    client: str | None
    then: str  # The caller does this after the next call has been made.
    pause: float


CONFIGS = [GumbelConfig(simulations=n, gumbel_scale=1) for n in (200, 24, 0)]
CONFIGS += [GumbelConfig(simulations=300, leaf_batch=16), ISMCTSConfig(simulations=80)]
OPTIONS = [
    None,
    options(open_ended=True, nodes=900),
    options(line_count=3),
    options(prove=True),
    options(seconds=600),
    options(seconds=0.005),
    options(depth=3),
    options(memory_bytes=2**20),
    options(open_ended=True, seconds=0.02),
]
CHOICES = Call(
    kind=["search"] * 6 + ["self-play", "evaluation", "swap"],
    count=[1, 4, 8],
    start=[FULL_HANDS, ""],
    plies=range(len(LINE) + 1),
    config=CONFIGS,
    options=OPTIONS + OPTIONS[:2] * 2,
    tree_key=["", "a", "b"],
    background=[False, True],
    client=[None, "one", "other"],
    then=["wait"] * 4 + ["stop", "cancel"],
    pause=[0, 0.001, 0.01],
)
# Left to draw each field, Hypothesis would spend its few examples on near copies of one.
CALLS = st.randoms(use_true_random=True).map(
    lambda random: [Call(*map(random.choice, CHOICES)) for _ in range(8)]
)
# These calls are sure to run out of memory, whatever else is drawn.
FIXED = Call("search", 8, FULL_HANDS, 0, CONFIGS[0], None, "", False, None, "wait", 0.001)
OPEN = FIXED._replace(count=4, options=OPTIONS[1], tree_key="a")
CROWD = [FIXED._replace(kind="self-play", background=True), OPEN, FIXED, OPEN._replace(plies=1)]


def jobs_of(call):
    position = SHOGI.position(call.start, LINE[: call.plies])
    if call.kind == "evaluation":
        return [PositionJob([position] * 10 * call.count)]
    if call.kind == "self-play":
        return [self_play_job(SHOGI, call.config, range(call.count), 2, 4, call.start)]
    jobs = [Job(position, call.config, seed % 2, call.options) for seed in range(call.count)]
    if call.options:
        jobs[0].tree_key, jobs[0].history = call.tree_key, (call.start, *LINE[: call.plies])
    return jobs


@functools.cache
def alone(start, plies, config, seed, options, version):
    job = Job(SHOGI.position(start, LINE[:plies]), config, seed, options)
    return run_to_the_end([job], hashed(version), 64)[0]


def check_search(call, job, version):
    result, asked = job.result, call.options or options()
    reason, limits = result.stop_reason, asked.limits
    is_ismcts = isinstance(job.config, ISMCTSConfig)
    if reason is StopReason.NODE_LIMIT:
        assert result.stats.simulations == limits.nodes
    elif reason in (StopReason.BUDGET_SPENT, StopReason.POLICY_ONLY):
        assert result.stats.simulations == job.config.budget
    else:
        assert {
            StopReason.TIME_LIMIT: limits.seconds is not None and limits.seconds < 1,
            StopReason.DEPTH_LIMIT: limits.depth,
            StopReason.STOPPED: call.then == "stop" and call.options,
            StopReason.PROVEN: asked.prove,
            # ISMCTS cannot prune, so it ends when its tree alone has filled its own limit.
            StopReason.MEMORY_LIMIT: is_ismcts
            and call.options
            and result.analysis.tree_bytes > limits.memory_bytes / 2,
        }[reason]
    reused = result.analysis and result.analysis.reused_visits
    if reason is StopReason.BUDGET_SPENT and not reused:
        untimed = options() if limits.seconds else call.options
        expected = alone(call.start, call.plies, job.config, job.seed, untimed, version)
        assert essence(result) == essence(expected)


def check(call, job, version):
    if isinstance(job.result, AbandonedError):
        assert call.then == "cancel"
    elif isinstance(job.result, OverloadedError):
        assert call.then == "stop" or call.options.limits.seconds < 1
    elif isinstance(job, SelfPlayJob):
        assert job.answer() == call.count
        assert sorted(game.seed for game in job.games) == list(range(call.count))
        for game in job.games:
            assert_played_as_alone(SHOGI, job.config, game)
    elif isinstance(job, PositionJob):
        (value,) = hashed(version)(SHOGI.leaves(job.rows[:1])).values
        assert [each.value for each in job.answer()] == [value] * len(job.rows)
    else:
        job.answer()
        check_search(call, job, version)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110 (search threads set no event)
            await asyncio.sleep(0.002)


async def run(calls, threads, concurrency, cache_bytes):
    """Return each job with its call, and with the version that served when it was made."""
    memory, models, made = Memory(1000, BUDGET), [HashedModel("0", 64, concurrency)], []
    async with running_engine(SHOGI, models[0], cache_bytes, memory, threads) as engine:

        def swap():
            models.append(HashedModel(str(len(models)), 64, concurrency))
            engine.use(models[-1:])
            engine.resize_cache(cache_bytes)

        loop, futures = asyncio.get_running_loop(), []
        for call in calls:
            if call.kind == "swap":
                swap()
                continue
            jobs = jobs_of(call)
            made += [(call, job, engine.version) for job in jobs]
            futures.append(future := engine.run(jobs, call.background, call.client))
            if call.then == "cancel":
                loop.call_later(2 * call.pause, future.cancel)
            elif call.then == "stop" and call.kind == "search":
                loop.call_later(2 * call.pause, engine.hurry, jobs)
            await asyncio.sleep(call.pause)
        await until(lambda: memory.jobs == 0)
        await asyncio.gather(*futures, return_exceptions=True)
        swap()  # This drops the kept trees.
        await until(lambda: memory.held_bytes == 0 and all(each.closings for each in models[:-1]))
    assert engine.ended.result() is None
    assert [model.closings for model in models] == [1] * len(models)
    return made


@pytest.fixture
def seen(monkeypatch):
    """Count each job that a search thread hands over, and each way of freeing memory."""
    events = []

    def watch(owner, name, happened):
        def watched(*arguments):
            result = method(*arguments)
            events.extend(happened(result))
            return result

        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, watched)

    for holder in (Runner, SelfPlay, EvaluationQueue):
        watch(holder, "take_finished", lambda jobs: jobs)
    watch(Runner, "requeue", lambda _: ["requeue"])
    watch(GumbelForest, "prune", lambda _: ["prune"])
    return events


@pytest.mark.parametrize("random_mixes", [2, pytest.param(24, marks=pytest.mark.slow)])
def test_any_mix_of_work_keeps_the_guarantees(seen, random_mixes):
    totals = collections.Counter()

    # Threads make a failure hard to repeat, so shrinking would only take time.
    @settings(max_examples=random_mixes, phases=[Phase.explicit, Phase.generate])
    @example(CROWD, 1, 0, False)
    @example(CROWD, 2, 1, True)
    @given(CALLS, st.integers(1, 2), st.integers(0, 1), st.booleans())
    def mix(calls, threads, concurrency, cached):
        seen.clear()
        made = asyncio.run(run(calls, threads, concurrency, cached * 2**20))
        counts = collections.Counter(seen)
        totals.update({event: counts[event] for event in ("requeue", "prune")})
        for call, job, version in made:
            if counts[job] or not isinstance(job.result, OverloadedError):  # It was accepted.
                assert counts[job] == 1
                check(call, job, version)

    mix()
    assert min(totals["requeue"], totals["prune"]) >= 10
