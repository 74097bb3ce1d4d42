"""Games in a forest. Each keeps its row, and starts a new search there after each move."""

import collections
import contextlib
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from leafpool_search.arrays import grown, picked
from leafpool_search.compiled import INT, WORD, Ints, Records, Words, record
from leafpool_search.core.config import SearchConfig
from leafpool_search.core.diagnostics import DIAGNOSTICS
from leafpool_search.core.forest import Forest
from leafpool_search.core.game import CHANCE
from leafpool_search.core.job import Work
from leafpool_search.core.life_cycle import IDLE, QUEUED, READY
from leafpool_search.core.referee import GOES_ON, STATUS, Opening, Referee
from leafpool_search.core.report import MOVE, Report, shortcut_report
from leafpool_search.core.result import shortcut_result
from leafpool_search.core.review import find_decided
from leafpool_search.core.views import STAY
from leafpool_search.errors import LeafpoolError
from leafpool_search.selfplay import dice
from leafpool_search.selfplay.games import DECISION, PLAYED, Games, joined_report
from leafpool_search.selfplay.journal import Journal
from leafpool_search.selfplay.position_referee import PositionReferee

# Playing moves has a fixed cost. While this many searches keep the model busy, those that are done
# wait until they are this share of them.
MIN_AT_WORK, MOVED_TOGETHER = 256, 1 / 2
# Finished games wait for company until they are this share of their job's, or for this long.
SENT_TOGETHER, MAX_WAIT_SECONDS = 1 / 8, 0.05
MAX_SENT_ACTIONS = 2**17  # The games that are sent together have about this many root actions.
MIN_BUDGET_PER_SENT_ACTION = 4096  # A message is copied many times, outside the memory budget.
MAX_UNSENT = 2
MOVE_LIMIT = "move_limit"  # This rule ends a game that would go on.
GAME_BYTES = 2048  # A game takes about this much before it has a tree or a move.
EXPECTED_DECISIONS = 128  # Memory is planned for a game with this many.


@dataclass(eq=False)
class SelfPlayJob(Work[int]):
    """Games of one opening and config, until `seeds` is empty. Its result is their number.

    Several jobs may share their `seeds`. `on_games` is called on the forest's thread. Its receiver
    must `release` `credit` when it has dealt with them, or no more games end and begin.
    `on_progress` is called there too, at most every `progress_seconds`, if a game has advanced.
    """

    opening: Opening
    config: SearchConfig
    max_moves: int
    parallel_games: int
    seeds: collections.deque[int]
    on_games: Callable[["SelfPlayJob", Games], object]
    credit: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(MAX_UNSENT))
    failed_seed: int | None = None  # This is the seed of the game that failed first.
    progress_seconds: float = math.inf
    on_progress: Callable[[], object] = lambda: None

    def __post_init__(self) -> None:
        self.nbytes = GAME_BYTES * self.parallel_games

    @property
    def expected_bytes(self) -> int:
        return self.config.tree_bytes(self.opening.position.game)


@dataclass
class _Progress:
    """How far a job has got."""

    share: int
    max_games: int  # This falls when games are given up, and rises again as others are sent.
    rows: set[int] = field(default_factory=set)
    finished: list[int] = field(default_factory=list)  # These rows hold games that are not sent.
    sent: int = 0
    sent_at: float = 0.0
    work: tuple[int, ...] = ()  # This is what `_work_done` gave at `checked_at`.
    checked_at: float = 0.0


class SelfPlay:
    """Call `take_finished` before each `gather` of the forest, since it also plays the moves."""

    def __init__(self, forest: Forest, version: str) -> None:
        self.forest, states = forest, forest.states
        self.jobs: dict[SelfPlayJob, _Progress] = {}
        self._referee = states if isinstance(states, Referee) else PositionReferee(states)
        self._versions = [version]  # New searches use the last of these.
        self._games: Records = np.zeros(0, _game_dtype(forest))  # Each row has one.
        self._played, self._decisions, self._diagnostics = (
            Journal(dtype, forest.max_bytes) for dtype in (PLAYED, DECISION, DIAGNOSTICS)
        )
        # Where these are many, a game has whole pages of the system's, which can be given back.
        self._actions = Journal(MOVE, forest.max_bytes, 4 * forest.game.typical_actions)
        self._journals = self._played, self._decisions, self._actions, self._diagnostics

    @property
    def has_unsent_games(self) -> bool:
        return any(progress.finished for progress in self.jobs.values())

    @property
    def held_bytes(self) -> int:
        return sum([each.pool.taken * each.pool.unit_bytes for each in self._journals])

    @property
    def resident_bytes(self) -> int:
        return sum([each.pool.resident_bytes for each in self._journals])

    def trim(self) -> None:
        for journal in self._journals:
            journal.pool.trim()

    def admit(self, job: SelfPlayJob, share: int) -> None:
        """Queue the first games of `job`, which start with the forest's `start_queued`."""
        self.jobs[job] = progress = _Progress(share, job.parallel_games)
        self._begin_games(job)
        progress.work, progress.checked_at = self._work_done(progress), time.monotonic()

    def use_model(self, version: str, share_of: Callable[[SelfPlayJob], int]) -> None:
        """Have the next move of every game searched with a new model, in these shares."""
        self._versions.append(version)
        for job, progress in self.jobs.items():
            progress.share = share_of(job)
            searches, rows = self.forest.searches, np.array(list(progress.rows), INT)
            self._games["share"][rows] = progress.share
            queued = rows[searches["phase"][rows] == QUEUED]  # These have evaluated nothing yet.
            searches["share"][queued] = progress.share
            self._games["version"][queued] = len(self._versions) - 1

    def give_up_games(self, fraction: float) -> bool:
        """Free this fraction of each job's records, and return whether any game was given up.

        The shortest games go first, and are played again from their seeds. Each job keeps one.
        """
        before = len(self.forest.owners)
        for job, progress in self.jobs.items():
            rows = np.array(list(progress.rows), INT)
            sizes = sum(each.lengths(rows) * each.pool.records.itemsize for each in self._journals)
            order = np.argsort(sizes := np.asarray(sizes, np.int64))
            count = 1 + int(np.searchsorted(sizes[order].cumsum(), fraction * sizes.sum()))
            if not len(rows := rows[order[: min(count, len(rows) - 1)]]):
                continue
            job.seeds.extendleft(self._games["seed"][rows].tolist())
            progress.rows.difference_update(rows.tolist())
            progress.finished = [row for row in progress.finished if row in progress.rows]
            progress.max_games = len(progress.rows)
            self.forest.requeue(rows)  # They wait for no leaves after this.
            self._remove(rows)
        return len(self.forest.owners) < before

    def take_finished(self) -> list[SelfPlayJob]:
        """Hand over the games that are due, and return the jobs that have ended."""
        if not self.jobs:
            return []
        self._advance()
        ended, now = [], time.monotonic()
        for job, progress in self.jobs.items():
            if job.result is None and progress.finished:
                enough = len(progress.finished) >= SENT_TOGETHER * len(progress.rows)
                due = enough or now >= progress.sent_at + MAX_WAIT_SECONDS
                if due and job.credit.acquire(blocking=False):
                    self._send(job, progress)
                    progress.sent_at = now
                    progress.max_games = min(progress.max_games + 1, job.parallel_games)
                    self._begin_games(job)
            if job.result is not None or not progress.rows:
                ended.append(job)
            elif now >= progress.checked_at + job.progress_seconds:
                before, progress.work = progress.work, self._work_done(progress)
                progress.checked_at = now
                if progress.work != before:
                    job.on_progress()
        for job in ended:
            progress = self.jobs.pop(job)
            rows = np.array(list(progress.rows), INT)
            if isinstance(job.result, LeafpoolError):
                self.forest.abort(rows, job.result)
            job.result = job.result or progress.sent
            self._remove(rows)
        return ended

    def _work_done(self, progress: _Progress) -> tuple[int, ...]:
        """Return counts that change with each step of a job, even within one long search."""
        if not len(rows := np.array(list(progress.rows), INT)):
            return ()
        searches = self.forest.searches
        counts = self._games["plies"], searches["simulations"], searches["network_calls"]
        return progress.sent, *(int(each[rows].sum()) for each in counts)

    def _advance(self) -> None:
        """Play the moves that searches have chosen, and start the searches that follow."""
        forest, rows = self.forest, np.empty(len(self.forest.searches), INT)
        count, at_work, some_failed = find_decided(forest.searches, rows)
        if at_work >= MIN_AT_WORK and count < MOVED_TOGETHER * at_work and not some_failed:
            return
        if not len(rows := self._without_failures(rows[:count]) if some_failed else rows[:count]):
            return
        report = forest.report(rows)
        slots, actions = report.moves["slot"].copy(), report.moves["action"].copy()
        report.moves["action"] = self._referee.move_codes(slots, actions)
        self._play(rows, self._decide(rows, report))

    def _begin_games(self, job: SelfPlayJob) -> None:
        forest, progress, seeds = self.forest, self.jobs[job], []
        with contextlib.suppress(IndexError):  # Another thread may take the last seed.
            for _ in range(progress.max_games - len(progress.rows)):
                seeds.append(job.seeds.popleft())  # noqa: PERF401 (those taken must be kept)
        if not (count := len(seeds)):
            return
        rows = forest.add_rows(
            [job] * count, [job.opening.position] * count, np.zeros(count, WORD), 0
        )
        progress.rows.update(rows.tolist())
        self._games = games = grown(self._games, len(forest.searches))
        for journal in self._journals:
            journal.reserve_rows(len(forest.searches))
        games["seed"][rows], games["share"][rows], games["plies"][rows] = seeds, progress.share, 0
        games["opening_plies"][rows], games["max_plies"][rows] = (
            len(job.opening.moves),
            job.max_moves,
        )
        games["config"][rows] = job.config.packed
        decision_bytes = DECISION.itemsize + forest.game.typical_actions * MOVE.itemsize
        searches = forest.searches
        searches["in_game"][rows], searches["share"][rows] = True, progress.share
        searches["extra_bytes"][rows] += min(job.max_moves, EXPECTED_DECISIONS) * decision_bytes
        self._referee.begin_games(searches["origin"][rows], job.opening)
        self._go_on(rows, self._referee.play(searches["origin"][rows], np.full(count, STAY, INT)))
        searches["phase"][rows[searches["phase"][rows] == READY]] = QUEUED

    def _decide(self, rows: Ints, report: Report) -> Ints:
        """Record the searches of these games, and return the codes of the moves to play."""
        games, summaries = self._games, report.summaries
        self.forest.on_report(report)
        decisions = np.empty(len(rows), DECISION)
        decisions["summary"] = summaries
        decisions["ply"] = games["opening_plies"][rows] + games["plies"][rows]
        decisions["mover"], decisions["version"] = games["mover"][rows], games["version"][rows]
        self._decisions.append(rows, decisions)
        self._actions.append(rows, report.moves, summaries["end"] - summaries["start"])
        if self.forest.has_diagnostics:
            self._diagnostics.append(rows, grown(report.diagnostics, len(rows)))
        chosen: Ints = report.moves["action"][summaries["pv_start"]]
        return chosen

    def _play(self, rows: Ints, codes: Ints) -> None:
        if self.forest.states.failures:  # A game that has failed has named no move.
            sound = np.isin(rows, self._without_failures(rows))
            rows, codes = rows[sound], codes[sound]
        self._played.append(rows, codes)
        self._games["plies"][rows] += 1
        self._go_on(rows, self._referee.play(self.forest.searches["origin"][rows], codes))

    def _go_on(self, rows: Ints, statuses: Records) -> None:
        """End each game, or have its next move searched, drawn by chance, or played at once."""
        forest, games = self.forest, self._games
        if forest.states.failures:
            sound = np.isin(rows, self._without_failures(rows))
            rows, statuses = rows[sound], statuses[sound]
        over = (statuses["rule"] != GOES_ON) | (games["plies"][rows] == games["max_plies"][rows])
        if over.any():
            self._finish(rows[over], statuses[over])
            rows, statuses = rows[~over], statuses[~over]
        games["mover"][rows], games["version"][rows] = statuses["mover"], len(self._versions) - 1
        words = self._next_words(rows)
        by_chance, at_once = statuses["mover"] == CHANCE, statuses["has_shortcut"]
        searched = ~(by_chance | at_once)
        seeds = dice.search_seeds(words)
        self._search(rows[searched], seeds[searched])
        if by_chance.any():
            roots, fractions = (
                forest.searches["origin"][rows[by_chance]],
                dice.fractions(words[by_chance]),
            )
            self._play(rows[by_chance], self._referee.chance_codes(roots, fractions))
        for place in np.flatnonzero(at_once).tolist():
            self._take_shortcut(rows[place : place + 1], seeds[place].item())

    def _search(self, rows: Ints, seeds: Words) -> None:
        forest = self.forest
        forest.start(rows, seeds, self._games["config"][rows].view(forest.search_dtype["config"]))
        forest.searches["share"][rows] = self._games["share"][rows]

    def _take_shortcut(self, row: Ints, seed: int) -> None:
        """Play a move that wins on the spot. That happens once in a game, so Python may do it."""
        referee, opening = self._referee, self.forest.owners[row.item()].opening
        moves = [referee.move_names[code] for code in self._played.read(row)["code"].tolist()]
        try:
            position = self.forest.game.position(opening.start, [*opening.moves, *moves])
        except LeafpoolError as error:  # With the moves in its start, it may be over the limit.
            self.forest.abort(row, error)
            return
        shortcut = self.forest.game.shortcut(position)
        assert shortcut is not None
        result = shortcut_result(position, shortcut, seed)
        report = shortcut_report(result, list(map(referee.code_of, result.actions)))
        self._play(row, self._decide(row, report))

    def _next_words(self, rows: Ints) -> Words:
        games = self._games
        places = games["plies"][rows] % dice.MOVES
        if len(empty := rows[places == 0]):
            games["words"][empty] = dice.draw(
                games["seed"][empty].tolist(), games["plies"][empty].tolist()
            )
        words: Words = games["words"][rows, places]
        return words

    def _without_failures(self, rows: Ints) -> Ints:
        """Return the sound rows. Each of the others starts its search again, or fails its job."""
        forest = self.forest
        forest.abort_spoiled()
        failed = forest.searches["failed"][rows]
        for row in rows[failed].tolist():
            job = forest.owners[row]
            job.result = job.result or forest.recover(row)
            if job.result is not None and job.failed_seed is None:
                job.failed_seed = int(self._games["seed"][row])
        sound: Ints = rows[~failed]
        return sound

    def _finish(self, rows: Ints, statuses: Records) -> None:
        self._games["ending"][rows], self.forest.searches["phase"][rows] = statuses, IDLE
        for row in rows.tolist():
            self.jobs[self.forest.owners[row]].finished.append(row)

    def _send(self, job: SelfPlayJob, progress: _Progress) -> None:
        rows = np.array(progress.finished, INT)
        affordable = self.forest.max_bytes // MIN_BUDGET_PER_SENT_ACTION or MAX_SENT_ACTIONS
        actions = self._actions.lengths(rows).cumsum()
        count = 1 + int(np.searchsorted(actions, min(affordable, MAX_SENT_ACTIONS)))
        rows, progress.finished = rows[:count], progress.finished[count:]
        games, decisions = picked(self._games, rows), self._decisions.read(rows)
        sent = Games(
            seeds=games["seed"],
            endings=games["ending"],
            move_counts=games["plies"],
            moves=self._played.read(rows)["code"],
            decision_counts=self._decisions.lengths(rows),
            decisions=decisions,
            report=joined_report(decisions, self._actions.read(rows), self._diagnostics.read(rows)),
            move_names=self._referee.move_names,
            rule_names=[MOVE_LIMIT, *self._referee.rule_names[GOES_ON + 1 :]],
            versions=self._versions,
        )
        progress.rows.difference_update(rows.tolist())
        progress.sent += len(rows)
        self._remove(rows)
        job.on_games(job, sent)

    def _remove(self, rows: Ints) -> None:
        self._referee.end_games(self.forest.searches["origin"][rows])
        for journal in self._journals:
            journal.clear(rows)
        self.forest.remove_rows(rows)


def _game_dtype(forest: Forest) -> np.dtype[np.void]:
    return record(
        seed=np.uint64,
        words=(np.uint64, dice.MOVES),
        ending=STATUS,
        opening_plies=np.int32,
        plies=np.int32,  # These were played after the opening.
        max_plies=np.int32,
        share=np.int32,  # Its next search runs in this share.
        version=np.int32,  # This and `mover` are those of the search under way.
        mover=np.int32,
        config=(np.void, forest.search_dtype["config"].itemsize),
    )
