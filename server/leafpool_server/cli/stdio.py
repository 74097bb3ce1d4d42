"""The standard streams of a process that another program drives through pipes."""

import os
from typing import BinaryIO

STDIN, STDOUT, STDERR = range(3)


def take_stdin() -> BinaryIO:
    """Return the real input, and leave an empty stdin in its place.

    Some native libraries inspect stdin as they load, such as NumPy's (its issue 24290). On Windows
    that hangs for as long as another thread waits to read the same pipe.
    """
    real = os.fdopen(os.dup(STDIN), "rb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), STDIN)
    return real


def take_stdout() -> BinaryIO:
    """Return the real output. What libraries print goes to stderr from now on."""
    real = os.fdopen(os.dup(STDOUT), "wb")
    os.dup2(STDERR, STDOUT)
    return real
