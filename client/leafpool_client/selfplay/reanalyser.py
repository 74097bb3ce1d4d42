"""Searches the decisions of a shard again, with another network or other settings."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafpool_client.client import Client
from leafpool_client.errors import ResourceExhaustedError, ServiceError
from leafpool_client.messages import BUDGETS, GAME_SETTINGS, search_request
from leafpool_client.played_settings import played_settings
from leafpool_client.selfplay.arrays import lengths, lists_of
from leafpool_client.selfplay.batches import read_batch
from leafpool_client.selfplay.diagnostics import game_diagnostics
from leafpool_client.selfplay.errors import SelfPlayError
from leafpool_client.selfplay.search_columns import SEARCHED, search_columns
from leafpool_client.selfplay.shards import has_observations
from leafpool_client.v1 import leafpool_pb2 as pb

# Together these fill a GPU's batches, also while one call is being read or written.
SEARCHES_PER_CALL, CALLS_AT_ONCE = 512, 4
OBSERVATION_BYTES_PER_CALL = 2**24
OVERLOAD_PAUSE_SECONDS, MAX_OVERLOAD_PAUSES = 0.5, 240


class Sample(NamedTuple):
    """Any position of a game that can be searched, and one at which self-play can begin."""

    searched: pb.Position
    start: pb.Position


class Reanalyser:
    """Keeps to the version that `model` has at first, so that a folder gets a single one.

    None stands for the only model of a server that never gets another. `changes` are search options
    that replace a shard's own.
    """

    def __init__(
        self, client: Client, model: str | None, changes: Mapping[str, Any], sample: Sample
    ) -> None:
        self._client, self.changes, self._sample = client, changes, sample.start
        self.version = client.evaluate([sample.searched], model=model or "").model_version
        self._model = "" if model is None else self.version  # Naming one loads a second copy.
        self._settings: dict[str, str] = {}

    def settings(self, shard: pa.Table) -> list[str]:
        """Return the `settings` that each game has after its reanalysis."""
        before = shard["settings"].to_pylist()
        for text in set(before) - self._settings.keys():
            self._settings[text] = self._changed(text) if self.changes else text
        return [self._settings[text] for text in before]

    def refresh(self, shard: pa.Table, on_searched: Callable[[int], object]) -> pa.Table:
        """Return `shard` with new targets. `on_searched` is told how many decisions were done."""
        settings, by_game = self.settings(shard), shard["decisions"].combine_chunks()
        before, counts = by_game.flatten(), lengths(by_game)
        searches = self._search(shard, settings, on_searched)
        if not searches.field("actions").equals(before.field("actions").cast(SEARCHED["actions"])):
            raise SelfPlayError("its moves lead to other positions on this server")
        fields = [
            (searches if field.name in SEARCHED else before).field(field.name).cast(field.type)
            for field in before.type
        ]
        columns = {
            "settings": pa.array(settings, pa.string()),
            "decisions": lists_of(pa.StructArray.from_arrays(fields, fields=before.type), counts),
            "diagnostics": game_diagnostics(lists_of(searches, counts)),
        }
        for name, column in columns.items():
            shard = shard.set_column(shard.schema.get_field_index(name), name, column)
        return shard

    def _changed(self, text: str) -> str:
        """Return the settings in this JSON with the changes, and with every default filled in."""
        kept = before = played_settings(text)
        if self.changes.get("algorithm", before["algorithm"]) != before["algorithm"]:
            kept = {"simulations": before.get("simulations")}
        elif BUDGETS & self.changes.keys():
            kept = before | dict.fromkeys(BUDGETS)
        config = _config(kept | dict(self.changes))
        # Only a reply of self-play spells out the defaults, so this plays a game of one move.
        probe = pb.SelfPlayRequest(
            position=self._sample,
            config=config,
            model=self._model,
            seeds=[0],
            max_moves=1,
            columns=True,
        )
        (reply,) = self._client.self_play(probe)
        filled = json.loads(read_batch(reply).setup.settings)
        after = {name: value for name, value in filled.items() if name not in GAME_SETTINGS}
        after |= {name: value for name, value in json.loads(text).items() if name in GAME_SETTINGS}
        return text if played_settings(json.dumps(after)) == before else json.dumps(after)

    def _search(
        self, shard: pa.Table, settings: Sequence[str], on_searched: Callable[[int], object]
    ) -> pa.StructArray:
        by_game = shard["decisions"].combine_chunks()
        rows = np.repeat(np.arange(len(shard)), lengths(by_game)).tolist()
        plies, seeds = (by_game.flatten().field(name).to_pylist() for name in ("ply", "seed"))
        games, starts, moves = (shard[name].to_pylist() for name in ("game", "start", "moves"))
        configs = {text: _config(played_settings(text)) for text in set(settings)}
        with_diagnostics = any(config.HasField("ismcts") for config in configs.values())
        observations, per_call = None, SEARCHES_PER_CALL
        if has_observations(by_game.type) and rows:
            observations = by_game.flatten().field("observation")
            longest = pc.max(pc.binary_length(observations)).as_py()
            per_call = min(per_call, 1 + OBSERVATION_BYTES_PER_CALL // (1 + longest))

        def request(decision: int) -> pb.SearchRequest:
            row = rows[decision]
            if observations is None:
                played = moves[row][: plies[decision]]
                where = pb.Position(game=games[row], start=starts[row], moves=played)
            else:
                where = pb.Position(game=games[row], start=observations[decision].as_py())
            made = pb.SearchRequest(
                position=where, config=configs[settings[row]], model=self._model
            )
            made.config.seed = seeds[decision]
            return made

        def call(first: int) -> pa.StructArray:
            decisions = range(first, min(first + per_call, len(rows)))
            return search_columns(self._replies(list(map(request, decisions))), with_diagnostics)

        parts = [search_columns([], with_diagnostics)]
        pool = ThreadPoolExecutor(CALLS_AT_ONCE, "reanalysis")
        try:
            for part in pool.map(call, range(0, len(rows), per_call)):
                parts.append(part)
                on_searched(len(part))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # Closing the client ends the others.
        return pa.concat_arrays(parts)

    def _replies(self, requests: Sequence[pb.SearchRequest]) -> list[pb.SearchResponse]:
        """Wait for a server that is full, as self-play does, for as long as it answers any."""
        replies: dict[int, pb.SearchResponse] = {}
        pauses = 0
        while missing := [place for place in range(len(requests)) if place not in replies]:
            time.sleep(OVERLOAD_PAUSE_SECONDS if pauses else 0)
            pauses += 1
            results = self._client.search_batch(requests[place] for place in missing)
            for place, result in zip(missing, results, strict=True):
                if not isinstance(result, ServiceError):
                    replies[place], pauses = result, 0
                elif not isinstance(result, ResourceExhaustedError) or pauses > MAX_OVERLOAD_PAUSES:
                    raise result
        return [replies[place] for place in range(len(requests))]


def _config(settings: Mapping[str, Any]) -> pb.SearchConfig:
    options: dict[str, Any] = {"priority": "background", **settings}
    try:
        return search_request("", **options).config
    except ValueError as error:
        raise SelfPlayError(str(error)) from None
