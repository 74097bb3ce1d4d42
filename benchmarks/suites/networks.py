"""The bundled networks through gRPC, beside their raw rates and beside mctx."""

import functools
import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks import self_play
from benchmarks.measure import Options, Peer, Row, best_rates, race
from benchmarks.peers import mctx_resnet
from benchmarks.positions import mid_game_batches
from benchmarks.raw_model import raw_rate
from benchmarks.server import served, serving
from leafpool_client import Client, position
from leafpool_search import Game, load_game
from leafpool_server.models.checkpoint import load_checkpoint
from leafpool_server.models.loading import BUNDLED

EVALUATE_BATCH = 256
EVALUATE_CALLS = 40  # two at a time, as a fleet would; the first and last leave the model idle


def run(options: Options) -> Iterator[Row]:
    for game in map(load_game, ("connect_four", "shogi")):
        flags = ("--game", game.name, "--precision", "float32")  # as mctx runs it
        raw = raw_rate(game, None, options, "float32")
        with served(*flags) as server:
            rates = self_play.rates(server, game.name)
        network = load_checkpoint(BUNDLED / f"{game.name}.safetensors", game)
        (mctx_rate,) = best_rates([mctx_resnet.searches(network)], options)
        work = f"Self-play, {game.name}"
        yield Row(work, "simulations/s", rates.simulations, Peer(mctx_resnet.NAME, mctx_rate))
        yield Row(work, "positions/s", rates.positions, raw)

        with serving(*flags, "--cache-mb", "0") as address, Client(address) as client:
            yield from _evaluate(client, game, raw, options)
            if game.name == "shogi":
                yield from _one_search(client, game, options)


def _evaluate(client: Client, game: Game, raw: Peer, options: Options) -> Iterator[Row]:
    batches = mid_game_batches(game, EVALUATE_BATCH, options.seed)
    leaves = [game.leaves([game.position(moves=moves) for moves in batch]) for batch in batches]
    forms: dict[str, tuple[Any, list[Any]]] = {
        "positions": (
            lambda positions: len(client.evaluate(positions).evaluations),
            [[position(game.name, moves=moves) for moves in batch] for batch in batches],
        ),
        "tensors": (
            lambda tensors: len(client.evaluate_tensors(game.name, *tensors).values),
            [game.layout.unpack(each.inputs) for each in leaves],
        ),
    }
    with ThreadPoolExecutor(len(batches)) as pool:

        def calls(call: Any, inputs: list[Any]) -> int:
            # Each thread keeps to its own batch, so that no row in flight is a duplicate.
            repeats = EVALUATE_CALLS // len(inputs)
            return sum(
                pool.map(lambda each: sum(map(call, itertools.repeat(each, repeats))), inputs)
            )

        for form, (call, inputs) in forms.items():
            (rate,) = best_rates([[functools.partial(calls, call, inputs)]], options)
            yield Row(f"Evaluate, {game.name}, {EVALUATE_BATCH} {form}", "positions/s", rate, raw)


def _one_search(client: Client, game: Game, options: Options) -> Iterator[Row]:
    games = [moves for (moves,) in mid_game_batches(game, 1, options.seed)][:200]

    def search(moves: list[str], leaf_batch: int | None) -> tuple[str, list[int]]:
        reply = client.search(game.name, moves=moves, leaf_batch=leaf_batch)
        return reply.action, list(reply.visits)

    swept, sequential = (
        [lambda moves=moves, width=width: bool(search(moves, width)) for moves in games]
        for width in (None, 1)
    )
    work = f"One Search, {game.name}, 32 simulations"
    yield race(work, "searches/s", swept, {"leaf_batch=1": sequential}, options)
    agreeing = sum(search(moves, None) == search(moves, 1) for moves in games)
    yield Row(work, "% same move and visits", 100 * agreeing / len(games))
