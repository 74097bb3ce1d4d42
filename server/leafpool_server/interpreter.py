"""The settings of Python itself that a server needs, since all of its threads share one GIL."""

import contextlib
import gc
import sys
from collections.abc import Iterator

try:
    from uvloop import new_event_loop
except ImportError:  # Windows has no uvloop.
    from asyncio import new_event_loop  # type: ignore[assignment]

__all__ = ["new_event_loop", "tuned_interpreter"]

# Engines and models take the GIL back after each kernel. By default each wait may last 5 ms.
GIL_SWITCH_SECONDS = 20e-6
# Games under way hold thousands of objects that are no garbage. At the default threshold of 700,
# looking through them takes a fifth of a fleet's server's time. The older generations come sooner
# in turn, so that real garbage waits about as long as by default.
COLLECTOR_THRESHOLDS = (20_000, 1, 1)


@contextlib.contextmanager
def tuned_interpreter() -> Iterator[None]:
    """The old settings come back afterwards, since a server may be embedded in another program."""
    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    sys.setswitchinterval(GIL_SWITCH_SECONDS)
    gc.set_threshold(*COLLECTOR_THRESHOLDS)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        gc.set_threshold(*thresholds)
