"""Games in a forest. Each keeps its row, and starts a new search there after each move."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from leafpool_search.arrays import grown, picked
from leafpool_search.compiled import INT, WORD, Bools, Floats, Ints, Records, Words, record
from leafpool_search.core.diagnostics import DIAGNOSTICS
from leafpool_search.core.forest import Forest
from leafpool_search.core.game import CHANCE
from leafpool_search.core.life_cycle import IDLE, QUEUED, READY
from leafpool_search.core.referee import GOES_ON, STATUS, Opening, Referee
from leafpool_search.core.report import MOVE, Report, shortcut_report
from leafpool_search.core.result import shortcut_result
from leafpool_search.core.review import find_decided
from leafpool_search.core.views import STAY
from leafpool_search.errors import LeafpoolError
from leafpool_search.selfplay import dice
from leafpool_search.selfplay.config import PLAY
from leafpool_search.selfplay.dice import Lot
from leafpool_search.selfplay.games import DECISION, NO_PLAYER, PLAYED, Games, joined_report
from leafpool_search.selfplay.job import SelfPlayJob
from leafpool_search.selfplay.journal import Journal
from leafpool_search.selfplay.moves import moves_at_temperature, random_actions
from leafpool_search.selfplay.position_referee import PositionReferee

# Playing moves has a fixed cost. While this many searches keep the model busy, those that are done
# wait until they are this share of them.
MIN_AT_WORK, MOVED_TOGETHER = 256, 1 / 2
# Finished games wait for company until they are this share of their job's, or for this long.
SENT_TOGETHER, MAX_WAIT_SECONDS = 1 / 8, 0.05
MAX_SENT_ACTIONS = 2**17  # The games that are sent together have about this many root actions.
MIN_BUDGET_PER_SENT_ACTION = 4096  # A message is copied many times, outside the memory budget.
MOVE_LIMIT = "move_limit"  # This rule ends a game that would go on.
RESIGNATION = "resignation"
_RESIGNED = -1  # This stands in place of the referee's rule, until the game is sent.
MAX_OPENING_ATTEMPTS = 8  # After so many random openings that end the game, it gets none.
EXPECTED_DECISIONS = 128  # Memory is planned for a game with this many.

Moves: TypeAlias = tuple[Ints, Ints]  # These are rows, and the code of a move for each.
_NO_MOVES: Moves = np.zeros(0, INT), np.zeros(0, INT)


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
            self._use_newest_model(rows[searches["phase"][rows] == QUEUED])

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
        self._play(*self._decide(rows, report))

    def _begin_games(self, job: SelfPlayJob) -> None:
        forest, progress, seeds = self.forest, self.jobs[job], []
        with contextlib.suppress(IndexError):  # Another thread may take the last seed.
            for _ in range(progress.max_games - len(progress.rows)):
                seeds.append(job.seeds.popleft())  # noqa: PERF401 (those taken must be kept)
        if not (count := len(seeds)):
            return
        starts = (dice.lots(np.array(seeds, WORD), Lot.START) * len(job.openings)).astype(INT)
        positions = [job.openings[start].position for start in starts.tolist()]
        rows = forest.add_rows([job] * count, positions, np.zeros(count, WORD), 0)
        progress.rows.update(rows.tolist())
        self._games = games = grown(self._games, len(forest.searches))
        for journal in self._journals:
            journal.reserve_rows(len(forest.searches))
        games["seed"][rows], games["share"][rows] = seeds, progress.share
        games["start"][rows], games["max_plies"][rows] = starts, job.max_moves
        games["attempts"][rows], games["would_resign"][rows] = 0, NO_PLAYER
        games["words_block"][rows] = -1
        games["config"][rows], games["fast_config"][rows] = (
            job.config.packed,
            job.fast_config.packed,
        )
        games["play"][rows] = np.frombuffer(job.play.packed, PLAY)
        decision_bytes = DECISION.itemsize + forest.game.typical_actions * MOVE.itemsize
        searches = forest.searches
        searches["in_game"][rows], searches["share"][rows] = True, progress.share
        searches["extra_bytes"][rows] += min(job.max_moves, EXPECTED_DECISIONS) * decision_bytes
        self._play(*self._open(rows))
        searches["phase"][rows[searches["phase"][rows] == READY]] = QUEUED

    def _open(self, rows: Ints) -> Moves:
        """Begin games whose roots hold their openings, and draw how many random moves follow."""
        games, roots = self._games, self.forest.searches["origin"][rows]
        seeds, attempts = games["seed"][rows], games["attempts"][rows]
        most = np.minimum(games["play"]["opening_plies"][rows], games["max_plies"][rows] - 1)
        lengths = (dice.lots(seeds, Lot.OPENING_LENGTH, attempts) * (most + 1)).astype(INT)
        games["random_moves"][rows] = lengths * (attempts < MAX_OPENING_ATTEMPTS)
        games["plies"][rows] = games["own_moves"][rows] = 0
        openings = self._openings(rows)
        games["opening_plies"][rows] = [len(opening.moves) for opening in openings]
        for place, opening in enumerate(openings):
            self._referee.begin_games(roots[place : place + 1], opening)
        return rows, np.full(len(rows), STAY, INT)

    def _open_again(self, rows: Ints) -> Moves:
        """Take back the moves of random openings that have left nothing to search."""
        states, roots = self.forest.states, self.forest.searches["origin"][rows]
        states.release(roots.tolist())
        states.load(roots, [opening.position for opening in self._openings(rows)])
        self._played.clear(rows)
        self._games["attempts"][rows] += 1
        return self._open(rows)

    def _openings(self, rows: Ints) -> list[Opening]:
        starts = zip(rows.tolist(), self._games["start"][rows].tolist(), strict=True)
        return [self.forest.owners[row].openings[start] for row, start in starts]

    def _decide(self, rows: Ints, report: Report) -> Moves:
        """Record the full searches of these games, and return the moves of those that go on."""
        games, play = self._games, self._games["play"]
        self.forest.on_report(report)
        goes_on = ~self._resign(rows, report.summaries["root_value"])
        self._record(rows, report, goes_on & games["is_full"][rows])
        searched = games["own_moves"][rows] - games["random_moves"][rows]
        temperatures = np.where(
            searched < play["temperature_moves"][rows],
            play["temperature"][rows],
            play["final_temperature"][rows],
        )
        lots = dice.lots(games["seed"][rows], Lot.MOVE, games["plies"][rows])
        games["own_moves"][rows] += 1
        return rows[goes_on], moves_at_temperature(report, temperatures, lots)[goes_on]

    def _resign(self, rows: Ints, values: Floats) -> Bools:
        """End the games whose movers resign at these values, and return which they are."""
        games = self._games
        resigns: Bools = values < games["play"]["resign_below"][rows]
        if not resigns.any():
            return resigns
        lots = dice.lots(games["seed"][rows], Lot.PLAYED_OUT)
        played_out = lots < games["play"]["played_out_share"][rows]
        first = rows[resigns & played_out & (games["would_resign"][rows] == NO_PLAYER)]
        games["would_resign"][first] = games["mover"][first]
        resigns &= ~played_out
        movers = games["mover"][rows[resigns]]
        endings = np.zeros(len(movers), STATUS)
        endings["rule"], endings["winner"], endings["value"] = _RESIGNED, 1 - movers, 2 * movers - 1
        self._finish(rows[resigns], endings)
        return resigns

    def _record(self, rows: Ints, report: Report, kept: Bools) -> None:
        """Add the `kept` searches of `report` to the decisions of their games."""
        games, summaries, moves = self._games, report.summaries, report.moves
        diagnostics, counts = report.diagnostics, summaries["end"] - summaries["start"]
        if self.forest.has_diagnostics:
            diagnostics = grown(diagnostics, len(rows))  # A shortcut has none.
        if not kept.all():
            rows, summaries, moves = rows[kept], summaries[kept], moves[kept.repeat(counts)]
            diagnostics, counts = diagnostics[kept[: len(diagnostics)]], counts[kept]
        decisions = np.empty(len(rows), DECISION)
        decisions["summary"] = summaries
        decisions["ply"] = games["opening_plies"][rows] + games["plies"][rows]
        decisions["mover"], decisions["version"] = games["mover"][rows], games["version"][rows]
        self._decisions.append(rows, decisions)
        self._actions.append(rows, moves, counts)
        if self.forest.has_diagnostics:
            self._diagnostics.append(rows, diagnostics)

    def _play(self, rows: Ints, codes: Ints) -> None:
        """Play these moves, and all that follow without a search."""
        while len(rows):
            rows, codes = self._sound(rows, codes)  # A game that has failed has named no move.
            moved = codes != STAY
            self._played.append(rows[moved], codes[moved])
            self._games["plies"][rows] += moved
            statuses = self._referee.play(self.forest.searches["origin"][rows], codes)
            moves = self._go_on(*self._sound(rows, statuses))
            rows, codes = map(np.concatenate, zip(*moves, strict=True))

    def _go_on(self, rows: Ints, statuses: Records) -> list[Moves]:
        """End each game or have its next move searched, and return the moves that need none."""
        games, moves = self._games, [_NO_MOVES]
        over = (statuses["rule"] != GOES_ON) | (games["plies"][rows] == games["max_plies"][rows])
        if (stops := over | statuses["has_shortcut"]).any():
            random_moves = games["random_moves"][rows]
            too_soon = stops & (random_moves > 0) & (games["own_moves"][rows] <= random_moves)
            if too_soon.any():
                moves.append(self._open_again(rows[too_soon]))
            self._finish(rows[over & ~too_soon], statuses[over & ~too_soon])
            rows, statuses = rows[~(over | too_soon)], statuses[~(over | too_soon)]
        in_opening = games["own_moves"][rows] < games["random_moves"][rows]
        if (at_random := in_opening & (statuses["mover"] != CHANCE)).any():
            moves.append(self._random_moves(rows[at_random]))
            rows, statuses = rows[~at_random], statuses[~at_random]
        return moves + self._begin_turns(rows, statuses) if len(rows) else moves

    def _begin_turns(self, rows: Ints, statuses: Records) -> list[Moves]:
        """Start the searches of these games, and return the moves of chance and of shortcuts."""
        games, moves = self._games, []
        games["mover"][rows] = statuses["mover"]
        self._use_newest_model(rows)
        lots = dice.lots(games["seed"][rows], Lot.FULL_SEARCH, games["plies"][rows])
        games["is_full"][rows] = lots < games["play"]["full_search_share"][rows]
        words = self._next_words(rows)
        by_chance, at_once = statuses["mover"] == CHANCE, statuses["has_shortcut"]
        searched = ~(by_chance | at_once)
        seeds = dice.search_seeds(words)
        self._search(rows[searched], seeds[searched])
        if by_chance.any():
            roots = self.forest.searches["origin"][rows[by_chance]]
            codes = self._referee.chance_codes(roots, dice.fractions(words[by_chance]))
            moves.append((rows[by_chance], codes))
        return moves + [
            self._take_shortcut(rows[place : place + 1], seeds[place].item())
            for place in np.flatnonzero(at_once).tolist()
        ]

    def _search(self, rows: Ints, seeds: Words) -> None:
        forest, games = self.forest, self._games
        configs = games["config"][rows]
        if (is_fast := ~games["is_full"][rows]).any():
            configs[is_fast] = games["fast_config"][rows[is_fast]]
        forest.start(rows, seeds, configs.view(forest.search_dtype["config"]))

    def _use_newest_model(self, rows: Ints) -> None:
        """Move searches that have evaluated nothing to the newest model, and record its version.

        A search's share decides which model answers it, so share and version only change together.
        """
        self.forest.searches["share"][rows] = self._games["share"][rows]
        self._games["version"][rows] = len(self._versions) - 1

    def _random_moves(self, rows: Ints) -> Moves:
        """Play the random moves that the referee can in one call, and return each game's next."""
        games, origins = self._games, self.forest.searches["origin"]
        own_moves, plies = games["own_moves"][rows], games["plies"][rows]
        left = np.minimum(games["random_moves"][rows] - own_moves, games["max_plies"][rows] - plies)
        numbers = own_moves[:, None] + np.arange(left.max(), dtype=INT)
        numbers = numbers * MAX_OPENING_ATTEMPTS + games["attempts"][rows, None]
        seeds = games["seed"][rows].repeat(numbers.shape[1])
        lots = dice.lots(seeds, Lot.OPENING_MOVE, numbers.ravel()).reshape(numbers.shape)
        codes = self._referee.play_at_random(origins[rows], lots[:, :-1].copy(), left - 1)
        counts = (codes != STAY).sum(axis=1, dtype=INT)
        self._played.append(rows, codes[codes != STAY], counts)
        games["plies"][rows], games["own_moves"][rows] = plies + counts, own_moves + counts + 1
        last = lots[np.arange(len(rows)), counts]
        rows, actions = self._sound(rows, random_actions(self.forest.states, origins[rows], last))
        return rows, self._referee.move_codes(origins[rows], actions)

    def _take_shortcut(self, row: Ints, seed: int) -> Moves:
        """Choose a move that wins on the spot. That happens once in a game, so Python may do it."""
        referee, (opening,) = self._referee, self._openings(row)
        moves = [referee.move_names[code] for code in self._played.read(row)["code"].tolist()]
        try:
            position = self.forest.game.position(opening.start, [*opening.moves, *moves])
        except LeafpoolError as error:  # With the moves in its start, it may be over the limit.
            self.forest.abort(row, error)
            return _NO_MOVES
        shortcut = self.forest.game.shortcut(position)
        assert shortcut is not None
        result = shortcut_result(position, shortcut, seed)
        report = shortcut_report(result, list(map(referee.code_of, result.actions)))
        return self._decide(row, report)

    def _next_words(self, rows: Ints) -> Words:
        games = self._games
        blocks, places = np.divmod(games["plies"][rows], dice.MOVES)
        if (stale := blocks != games["words_block"][rows]).any():
            empty, blocks = rows[stale], blocks[stale]
            games["words_block"][empty] = blocks
            games["words"][empty] = dice.draw(
                games["seed"][empty].tolist(), (blocks * dice.MOVES).tolist()
            )
        words: Words = games["words"][rows, places]
        return words

    def _sound(self, rows: Ints, items: Records) -> tuple[Ints, Records]:
        """Return the rows in which the game has not failed, and their `items`."""
        if not self.forest.states.failures:
            return rows, items
        sound = np.isin(rows, self._without_failures(rows))
        return rows[sound], items[sound]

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
        rules = [MOVE_LIMIT, *self._referee.rule_names[GOES_ON + 1 :], RESIGNATION]
        games["ending"]["rule"] %= len(rules)  # This makes `_RESIGNED` the last.
        sent = Games(
            seeds=games["seed"],
            openings=self._openings(rows),
            would_resign=games["would_resign"],
            endings=games["ending"],
            move_counts=games["plies"],
            moves=self._played.read(rows)["code"],
            decision_counts=self._decisions.lengths(rows),
            decisions=decisions,
            report=joined_report(decisions, self._actions.read(rows), self._diagnostics.read(rows)),
            move_names=self._referee.move_names,
            rule_names=rules,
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
    config = np.void, forest.search_dtype["config"].itemsize
    return record(
        seed=np.uint64,
        words=(np.uint64, dice.MOVES),
        words_block=np.int32,  # This numbers the block of moves that `words` is for, or is -1.
        ending=STATUS,
        play=PLAY,
        start=np.int32,  # This is its place among the job's openings.
        opening_plies=np.int32,
        attempts=np.int32,  # So many random openings have been taken back.
        random_moves=np.int32,  # So many of the players' first moves are random.
        own_moves=np.int32,  # The players have made so many of `plies`, and chance the rest.
        plies=np.int32,  # These were played after the opening.
        max_plies=np.int32,
        share=np.int32,  # Its next search runs in this share.
        version=np.int32,  # This and `mover` are those of the search under way.
        mover=np.int32,
        would_resign=np.int8,
        is_full=np.bool_,  # The search under way has `config`, and not `fast_config`.
        config=config,
        fast_config=config,
    )
