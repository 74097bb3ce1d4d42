"""An engine in this process, on a model that answers when the test says so."""

import asyncio
import contextlib
import queue
from concurrent.futures import Future

from leafpool_search import load_game
from leafpool_server.engine import Engine, Memory
from leafpool_server.metrics import Metrics
from leafpool_server.models import Model
from support.evaluators import scrambled


class Submission:
    def __init__(self, parts):
        self.parts, self.future = parts, Future()
        self.size = sum(map(len, parts))

    def answer(self, evaluator=scrambled):
        self.future.set_result([evaluator(part) for part in self.parts])


class GatedModel(Model):
    version = description = "gated"

    def __init__(self, max_batch):
        self.max_batch = max_batch
        self._submissions = queue.Queue()

    def submit(self, parts):
        self._submissions.put(submission := Submission(parts))
        return submission.future

    async def next(self):
        return await asyncio.to_thread(self._submissions.get, timeout=120)

    async def answer_until(self, *tasks, evaluator=scrambled):
        """Answer every batch until the tasks are done. Returns the sizes of the batches."""
        sizes = []
        while not all(task.done() for task in tasks):
            with contextlib.suppress(queue.Empty):
                submission = self._submissions.get_nowait()
                submission.answer(evaluator)
                sizes.append(submission.size)
            await asyncio.sleep(0.0005)
        return sizes


def gated_engine(game="shogi", max_batch=64, **settings):
    return running_engine(load_game(game), GatedModel(max_batch), **settings)


@contextlib.asynccontextmanager
async def running_engine(game, model, cache_bytes=0, memory=None, threads=1):
    memory = memory or Memory(max_jobs=1000, max_bytes=2**30)
    metrics = Metrics(memory, methods=()).for_engine(game.name, model.version)
    engine = Engine(game, "default", [model], threads, memory, metrics)
    engine.model = model
    engine.resize_cache(cache_bytes)
    try:
        yield engine
    finally:
        await engine.stop()
    if not memory.workloads:
        assert (memory.jobs, memory.held_bytes) == (0, 0)


def answer_in_turn(engine, *submissions, evaluator=scrambled):
    """Answer batches once the search thread has read all that it was sent before.

    The thread may be anywhere in its step, so a plain answer can overtake a job or a cancellation.
    """

    def answer():
        for submission in submissions:
            submission.answer(evaluator)

    (thread,) = engine.threads
    thread.post(answer)


def start(engine, *jobs, **share):
    return engine.run(jobs, **share)
