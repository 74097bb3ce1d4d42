"""One `Analyze` call."""

import asyncio
import contextvars
import functools
from collections.abc import AsyncIterator, Awaitable, Callable

from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import InvalidInputError, SearchResult
from leafpool_search.core.job import Job
from leafpool_server.catalog import Catalog
from leafpool_server.rpc.configs import MIN_PROGRESS_SECONDS
from leafpool_server.rpc.offloading import offloaded
from leafpool_server.rpc.results import response_fields
from leafpool_server.rpc.searches import read_search, search_reply

DEFAULT_PROGRESS_SECONDS = 0.25

# Of the current call, for the log.
first_command = contextvars.ContextVar[pb.AnalyzeRequest | None]("first_command")


async def analyze(
    catalog: Catalog,
    requests: AsyncIterator[pb.AnalyzeRequest],
    write: Callable[[pb.AnalyzeResponse], Awaitable[None]],
    draining: asyncio.Event,
) -> None:
    first = await anext(requests, None)
    if isinstance(first, InvalidInputError):  # it could not be parsed
        raise first
    first_command.set(first)
    if first is None or not first.HasField("start"):
        raise InvalidInputError("start: the first message must be a start")
    thread = await catalog.prepare(first.start.search.position.game, first.start.search.model)
    read = functools.partial(read_search, streamed=True)
    search = await offloaded(thread, read, catalog, first.start.search)
    job, version = search.job, search.engine.version
    first.start.search.config.seed = job.seed

    latest: SearchResult | None = None
    news, loop = asyncio.Event(), asyncio.get_running_loop()

    def note(progress: SearchResult) -> None:  # This runs on a search thread.
        nonlocal latest
        latest = progress
        loop.call_soon_threadsafe(news.set)

    job.progress_seconds, job.on_progress = _progress_seconds(first.start), note
    running = search.engine.run([job], search.background)
    running.add_done_callback(lambda _: news.set())
    stoppers = [
        asyncio.create_task(_until_stop(requests, job)),
        asyncio.create_task(draining.wait()),
    ]
    for stopper in stoppers:
        stopper.add_done_callback(
            lambda done: None if done.cancelled() else search.engine.hurry([job])
        )
    try:
        while await news.wait() and not running.done():
            news.clear()
            assert latest is not None
            progress = pb.SearchResponse(**response_fields(latest, version))
            await write(pb.AnalyzeResponse(progress=progress))
        running.result()
        await write(pb.AnalyzeResponse(result=search_reply(search, version)))
    finally:
        for task in (running, *stoppers):
            task.cancel()


async def _until_stop(requests: AsyncIterator[pb.AnalyzeRequest], job: Job) -> None:
    async for request in requests:
        if isinstance(request, InvalidInputError) or request.HasField("stop"):
            return
    # A client that has nothing more to say still wants the search, but can no longer stop it.
    assert job.options is not None
    job.ends_when_full = job.options.is_endless
    await asyncio.Future()


def _progress_seconds(start: pb.AnalyzeRequest.Start) -> float:
    if not start.HasField("progress_seconds"):
        return DEFAULT_PROGRESS_SECONDS
    if not start.progress_seconds >= MIN_PROGRESS_SECONDS:  # NaN fails too
        raise InvalidInputError(
            f"progress_seconds: {start.progress_seconds} is not {MIN_PROGRESS_SECONDS} or more"
        )
    return start.progress_seconds
