"""The moves and decisions of the games that have not been sent."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from leafpool_search.arrays import grown
from leafpool_search.compiled import INT, Bools, Ints, Records, record
from leafpool_search.core.diagnostics import DIAGNOSTICS
from leafpool_search.core.forest import Forest
from leafpool_search.core.report import MOVE, Report
from leafpool_search.selfplay.games import DECISION, PLAYED, joined_report
from leafpool_search.selfplay.journal import Journal

_TEXT = record(word=np.int32)  # An observation is its UTF-8, padded to a whole number of these.
TEXT_PAGE, TYPICAL_OBSERVATION_BYTES = 1024, 4096


class GameLog:
    """It keeps the moves and decisions of each game under the game's row in the forest."""

    def __init__(self, forest: Forest) -> None:
        self.moves, self.decisions, self._diagnostics = (
            Journal(dtype, forest.max_bytes) for dtype in (PLAYED, DECISION, DIAGNOSTICS)
        )
        # With large pages, a game with many actions fills whole memory pages, which can be freed.
        self.actions = Journal(MOVE, forest.max_bytes, 4 * forest.game.typical_actions)
        self.decision_bytes = DECISION.itemsize + forest.game.typical_actions * MOVE.itemsize
        self._journals = [self.moves, self.decisions, self.actions, self._diagnostics]
        self._texts = Journal(_TEXT, forest.max_bytes, TEXT_PAGE) if forest.game.is_live else None
        if self._texts:
            self._journals.append(self._texts)
            self.decision_bytes += TYPICAL_OBSERVATION_BYTES
        self._has_diagnostics = forest.has_diagnostics

    @property
    def held_bytes(self) -> int:
        return sum([each.pool.taken * each.pool.unit_bytes for each in self._journals])

    @property
    def resident_bytes(self) -> int:
        return sum([each.pool.resident_bytes for each in self._journals])

    def sizes(self, rows: Ints) -> NDArray[np.int64]:
        """Return the bytes of each game's records."""
        sizes = sum(each.lengths(rows) * each.pool.records.itemsize for each in self._journals)
        return np.asarray(sizes, np.int64)

    def reserve_rows(self, count: int) -> None:
        for journal in self._journals:
            journal.reserve_rows(count)

    def add_decisions(self, rows: Ints, decisions: Records, report: Report, kept: Bools) -> None:
        """Append the `kept` decisions, each with its search in `report`."""
        summaries, moves, _, diagnostics = report
        decisions["summary"], counts = summaries, summaries["end"] - summaries["start"]
        if self._has_diagnostics:
            diagnostics = grown(diagnostics, len(rows))  # A shortcut has none.
        if not kept.all():
            rows, decisions, moves = rows[kept], decisions[kept], moves[kept.repeat(counts)]
            diagnostics, counts = diagnostics[kept[: len(diagnostics)]], counts[kept]
        self.decisions.append(rows, decisions)
        self.actions.append(rows, moves, counts)
        if self._has_diagnostics:
            self._diagnostics.append(rows, diagnostics)

    def add_observations(self, rows: Ints, observations: Sequence[str]) -> Ints:
        """Append an observation to each row, and return their `observation_bytes`."""
        assert self._texts is not None
        texts = [text.encode() for text in observations]
        sizes = np.array(list(map(len, texts)), INT)
        words = _words(sizes)
        padded = map(bytes.ljust, texts, (words * _TEXT.itemsize).tolist())
        self._texts.append(rows, np.frombuffer(bytearray().join(padded), _TEXT), words)
        return sizes

    def read_observations(self, rows: Ints, decisions: Records) -> list[str]:
        """Return the observation of each of these games' `decisions`."""
        assert self._texts is not None
        data, sizes = self._texts.read(rows).tobytes(), decisions["observation_bytes"]
        starts = (_words(sizes).cumsum() - _words(sizes)) * _TEXT.itemsize
        return [data[at : at + size].decode() for at, size in zip(starts, sizes, strict=True)]

    def read_decisions(self, rows: Ints) -> tuple[Records, Report]:
        """Return the decisions of these games, and a report with the search of each."""
        decisions = self.decisions.read(rows)
        actions, diagnostics = self.actions.read(rows), self._diagnostics.read(rows)
        return decisions, joined_report(decisions, actions, diagnostics)

    def clear(self, rows: Ints) -> None:
        for journal in self._journals:
            journal.clear(rows)

    def trim(self) -> None:
        for journal in self._journals:
            journal.pool.trim()


def _words(sizes: Ints) -> Ints:
    return -(-sizes // _TEXT.itemsize)
