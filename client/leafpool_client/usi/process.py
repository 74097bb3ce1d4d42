"""A USI engine in a child process, as a GUI drives it."""

import contextlib
import queue
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Self

QUIT_SECONDS = 5


class EngineProcess:
    """A read raises `TimeoutError` when the engine is late, and `EOFError` when it has ended."""

    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str] | None = None
    ) -> None:
        # Engines for Windows write their names and messages in Shift_JIS.
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            encoding="utf-8",
            errors="replace",
        )
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        threading.Thread(target=self._read, name="usi-output", daemon=True).start()

    def send(self, *commands: str) -> None:
        assert self.process.stdin is not None
        # The next read reports a closed pipe, which on Windows is no BrokenPipeError.
        with contextlib.suppress(OSError):
            self.process.stdin.write("".join(f"{command}\n" for command in commands))
            self.process.stdin.flush()

    def read_until(self, start: str, seconds: float) -> list[str]:
        """The engine's lines, up to and with the first that begins with `start`."""
        deadline, lines = time.monotonic() + seconds, list[str]()
        while not (lines and lines[-1].startswith(start)):
            try:
                line = self._lines.get(timeout=max(0, deadline - time.monotonic()))
            except queue.Empty:
                raise TimeoutError(f"no {start} within {seconds:g} s") from None
            if line is None:
                self._lines.put(None)
                raise EOFError(f"it ended before its {start}")
            lines.append(line)
            if time.monotonic() > deadline + 1:  # an engine may talk for ever
                raise TimeoutError(f"no {start} within {seconds:g} s")
        return lines

    def close(self) -> None:
        assert self.process.stdin is not None
        with contextlib.suppress(OSError), self.process.stdin:
            self.send("quit")
        try:
            self.process.wait(QUIT_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _read(self) -> None:
        assert self.process.stdout is not None
        with self.process.stdout as output:
            for line in output:
                self._lines.put(line.strip())
        self._lines.put(None)
