import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from leafpool_server.cli import app
from leafpool_server.models.timing import Timing, suggested_batch

# Any file that exists can stand for the driver of a GPU that torch does not find.
WITH_AN_UNUSABLE_GPU = (
    "import pathlib, torch; from leafpool_server.models import devices; "
    "devices.NVIDIA_DRIVER = pathlib.Path(); torch.cuda.is_available = lambda: False; "
    "from leafpool_server.cli import app; app()"
)


def bench(*arguments):
    return CliRunner().invoke(app, ["bench", *arguments, "--seconds", "0.01"])


@pytest.mark.slow
def test_it_times_each_size_and_suggests_one():
    report = json.loads(bench("leduc_poker", "--max-batch", "6", "--json").stdout)
    timings = [Timing(**timing) for timing in report["timings"]]
    assert [timing.batch for timing in timings] == [1, 2, 4, 6]
    assert report["max_batch"] == suggested_batch(timings)
    assert (
        "Suggested: leafpool serve --max-batch" in bench("connect_four", "--max-batch", "2").stdout
    )


@pytest.mark.slow
def test_a_model_s_warning_reaches_stderr_once():
    flags = "--max-batch=1", "--seconds=0.01", "--json"
    command = [sys.executable, "-c", WITH_AN_UNUSABLE_GPU, "bench", "connect_four", *flags]
    variables = {name: text for name, text in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=True)
    (warning,) = done.stderr.splitlines()
    assert warning.startswith("warning: ")
    assert "on the CPU" in warning
    assert "float32" in json.loads(done.stdout)["description"]


def test_the_smallest_batch_that_is_about_the_fastest_is_suggested():
    assert suggested_batch([Timing(1, 10), Timing(2, 94), Timing(4, 96), Timing(8, 100)]) == 4


def test_a_missing_model_is_one_line():
    result = bench("shogi", "--model", "absent.pt2")
    assert (result.exit_code, result.stderr) == (1, "error: absent.pt2: no such file\n")
