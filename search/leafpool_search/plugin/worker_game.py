"""A plug-in that runs in processes of its own, where it can harm nothing else."""

import contextlib

from leafpool_search.core.game import States
from leafpool_search.errors import GameError, InvalidInputError
from leafpool_search.plugin.game import ScriptedGame
from leafpool_search.plugin.process import RulesSpec, Worker, WorkerLimits, WorkerLostError
from leafpool_search.plugin.replay import Script
from leafpool_search.plugin.summary import Summary
from leafpool_search.plugin.worker_states import Stepper, WorkerStates

DEFAULT_LIMITS = WorkerLimits()
TREES_SHARE = 0.7  # Trees may fill this share of what a worker has left. Its calls need the rest.


class CompiledRulesError(GameError):
    """The target is `CompiledRules`, which need no worker."""


class WorkerGame(ScriptedGame):
    """One worker reads positions and another steps searches, which a bad position never meets.

    This process does not import the plug-in.
    """

    def __init__(self, spec: RulesSpec, limits: WorkerLimits = DEFAULT_LIMITS) -> None:
        self._reader = Worker(spec, limits)
        try:
            traits, idle_bytes = self._reader.call("traits")
            # A crash or a hang in some position fails only the requests that reach it.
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
        self.max_bytes = int(TREES_SHARE * max((limits.memory_mb << 20) - idle_bytes, 2**21))
        self._stepper = Stepper(spec, limits)

    def new_states(self) -> States:
        return WorkerStates(self, self._stepper)

    def close(self) -> None:
        """End the workers now, and not when this object is collected."""
        self._reader.close()
        self._stepper.close()

    def _summarize(self, script: Script) -> Summary:
        self._reader.notice_death()
        try:
            summary: Summary = self._reader.call("summarize", script)
        except WorkerLostError as lost:
            field = "moves" if script.moves else "start"
            raise InvalidInputError(f"{field}: given this, the game {self.name} {lost}") from None
        return summary
