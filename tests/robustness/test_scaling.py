import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_memory_grows_no_faster_than_the_work():
    command = [sys.executable, "-m", "robustness.scaling", "--repeats", "1"]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
