"""A plug-in that runs in processes of its own, where it can harm nothing else."""

import contextlib
from collections.abc import Collection, Mapping
from typing import Any

from leafpool_search.core.game import States
from leafpool_search.errors import GameError, InvalidInputError
from leafpool_search.plugin.game import ScriptedGame
from leafpool_search.plugin.live_store import Answer, Command, LostGameError, NewGame, Observed
from leafpool_search.plugin.process import RulesSpec, Worker, WorkerLimits, WorkerLostError
from leafpool_search.plugin.replay import Script
from leafpool_search.plugin.steppers import Steppers
from leafpool_search.plugin.summary import Summary
from leafpool_search.plugin.worker_states import WorkerStates

DEFAULT_LIMITS = WorkerLimits()
TREES_SHARE = 0.7  # Trees may fill this share of what a worker has left. Its calls need the rest.


class CompiledRulesError(GameError):
    """The target is `CompiledRules`, which need no worker."""


class WorkerGame(ScriptedGame):
    """One worker reads positions and others step searches, which a bad position never meets.

    One more holds the live games, if any is played. This process does not import the plug-in.
    """

    def __init__(self, spec: RulesSpec, limits: WorkerLimits = DEFAULT_LIMITS) -> None:
        self._reader, self._live = Worker(spec, limits), Worker(spec, limits)
        try:
            traits, idle_bytes = self._reader.call("traits")
            # A crash or a hang in some position fails only the requests that reach it.
            with contextlib.suppress(WorkerLostError):
                self.is_live = self._reader.call("is_live")
            with contextlib.suppress(WorkerLostError):
                self._reader.call("check_rules")
            if traits is None:
                raise CompiledRulesError(f"{spec.target} is compiled: give it to CompiledGame")
            super().__init__(traits)
        except WorkerLostError as lost:
            raise GameError(f"cannot load {spec.target}: it {lost}") from None
        except BaseException:
            self._reader.close()
            raise
        # All trees together fit in one worker, so it does not matter where they are.
        self.max_bytes = int(TREES_SHARE * max((limits.memory_mb << 20) - idle_bytes, 2**21))
        self._steppers = Steppers(spec, limits)
        self.workers = len(self._steppers.all)

    def new_states(self) -> States:
        return WorkerStates(self, self._steppers)

    def close(self) -> None:
        """End the workers now, and not when this object is collected."""
        self._reader.close()
        self._steppers.close()
        self._live.close()

    def advance_live(self, commands: Mapping[int, Command]) -> dict[int, Answer]:
        """If the worker dies, the game that it was busy with fails, and all others are lost."""
        self._live.notice_death()
        try:
            answers: dict[int, Answer] = self._live.call("advance_live", commands)
        except WorkerLostError as lost:
            answers = dict.fromkeys(commands, LostGameError())
            if lost.root in answers:
                answers[lost.root] = GameError(f"the game {self.name} {lost}")
        except GameError as error:  # The worker is closed, or cannot start.
            answers = dict.fromkeys(commands, error)
        return answers

    def end_live(self, numbers: Collection[int]) -> None:
        with contextlib.suppress(GameError):  # A dead worker holds nothing.
            if numbers:
                self._live.call("end_live", list(numbers))

    def first_observation(self, new: NewGame) -> Observed:
        observed: Observed = self._read("start", "first_observation", new)
        return observed

    def _summarize(self, script: Script, afresh: bool = False) -> Summary:
        field = "moves" if script.moves else "start"
        summary: Summary = self._read(field, "summarize", script, afresh)
        return summary

    def _read(self, field: str, method: str, *arguments: Any) -> Any:
        """Call the reader, and blame `field` if it dies."""
        self._reader.notice_death()
        try:
            return self._reader.call(method, *arguments)
        except WorkerLostError as lost:
            raise InvalidInputError(f"{field}: given this, the game {self.name} {lost}") from None
