"""How much memory a server process and its workers take, as Linux counts it."""

import re
from pathlib import Path

# Each side has over 400 legal moves here and for many plies after, where a typical one has 80.
FULL_HANDS = "4k4/9/3ppp3/9/9/9/3PPP3/9/4K4 b RB2G2S2N2L6Prb2g2s2n2l6p 1"


def workers(server):
    """Return the ids of the server's child processes."""
    lists = Path(f"/proc/{server.process.pid}/task").glob("*/children")
    return [int(pid) for each in lists for pid in each.read_text().split()]


class Growth:
    """It measures from the moment that it is made, so warm the server first."""

    def __init__(self, server):
        self._pids = [server.process.pid, *workers(server)]
        for pid in self._pids:
            Path(f"/proc/{pid}/clear_refs").write_text("5")  # This resets the peak.
        self._before = self._megabytes("VmRSS")

    @property
    def peak_mb(self):
        return self._megabytes("VmHWM") - self._before

    def _megabytes(self, field):
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in self._pids]
        return sum(int(re.search(rf"{field}:\s+(\d+)", each)[1]) for each in statuses) / 1024
