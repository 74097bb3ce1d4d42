"""Whether shogi self-play keeps a fast device busy. A model that only sleeps stands in for it."""

from collections.abc import Iterator

from benchmarks import self_play, sleeping_server
from benchmarks.measure import Options, Peer, Row
from benchmarks.server import served

GAME = "shogi"
# The model's positions a second, its batch, and the server's search threads
DEVICES = ((sleeping_server.A100_RATE, 256, 1), (200_000, 1024, 1), (200_000, 1024, 2))


def run(_: Options) -> Iterator[Row]:
    for rate, batch, threads in DEVICES:
        flags = ("--max-batch", str(batch), "--search-threads", str(threads), "--cache-mb", "0")
        speed = {sleeping_server.RATE_VARIABLE: str(rate)}
        with served("--game", GAME, *flags, program=sleeping_server.__name__, **speed) as server:
            fed = self_play.rates(server, GAME).model_positions
        work = f"Self-play, {GAME}, sleeping model, search threads: {threads}"
        yield Row(work, "positions/s", fed, Peer("the model alone", rate))
