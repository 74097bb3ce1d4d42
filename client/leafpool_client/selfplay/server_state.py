"""What the fleet knows of one server. The fleet holds its lock while it uses this."""

import logging
import time

import grpc

from leafpool_client.errors import ServiceError

logger = logging.getLogger(__name__)


class ServerState:
    """A server is failing from an error or a stall until it shows progress again.

    It gets one warning for that time, however many of its streams notice.
    """

    def __init__(self, name: str, wait_seconds: float, stall_seconds: float) -> None:
        self.name, self._wait_seconds, self._stall_seconds = name, wait_seconds, stall_seconds
        self.problem = ""  # This says why it is failing, if it is.
        self.left_out = False
        self._silent_seconds = 0.0
        self._first_error_at: float | None = None
        self._last_error_at = -1.0
        self._has_calls = self._fails_in_games = False

    @property
    def is_lost(self) -> bool:
        """Whether no more games can be expected of it."""
        if self._has_calls:
            return self._silent_seconds >= self._stall_seconds + self._wait_seconds
        return self.left_out

    def answered(self, called_at: float, has_games: bool) -> None:
        """Note a reply to the call that began at `called_at`."""
        self._silent_seconds = 0.0
        # A game that fails at the same move each time makes progress until then.
        if has_games or not self._fails_in_games:
            self._first_error_at = None
            # A stopping server still finishes the games of its older calls.
            if called_at > self._last_error_at and not self.left_out:
                self.problem = ""

    def time_passed(self, seconds: float, has_calls: bool, games: int) -> None:
        """Note that so many more seconds have passed, at the end of which it owes `games`."""
        self._has_calls = has_calls
        self._silent_seconds = self._silent_seconds + seconds if has_calls else 0.0
        if self._silent_seconds >= self._stall_seconds:
            self._set_problem(games, f"it has made no progress for {self._silent_seconds:.0f} s")

    def failed(self, error: ServiceError, games: int) -> None:
        """Note that a call has ended with `error` while it owed `games` in all."""
        self._last_error_at = now = time.monotonic()
        self._fails_in_games = error.code == grpc.StatusCode.INTERNAL
        self._set_problem(games, str(error) or error.code.name)
        if self._first_error_at is None:
            self._first_error_at = now
        if now - self._first_error_at >= self._wait_seconds and not self.left_out:
            self.left_out = True
            if self._wait_seconds:
                logger.warning("%s is left out after %g s", self.name, self._wait_seconds)

    def _set_problem(self, games: int, problem: str) -> None:
        if not self.problem:
            logger.warning("%s has left %d games unplayed: %s", self.name, games, problem)
        self.problem = problem
