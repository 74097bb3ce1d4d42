"""Searches that bring no seed get different ones."""

import subprocess
import sys

import pytest

PROGRAM = """
import os
from leafpool_search.core.seeds import fresh_seed

fresh_seed()
if os.fork():
    os.wait()
print(fresh_seed(), flush=True)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
def test_a_fork_does_not_repeat_its_parents_seeds():
    assert len(set(subprocess.check_output([sys.executable, "-c", PROGRAM]).split())) == 2
