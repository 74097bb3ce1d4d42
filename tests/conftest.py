import contextlib
import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from support.server import UNIFORM, ServerProcess

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for the tests that import ONNX Runtime themselves
# A shell starts background jobs with SIGINT ignored, which the processes under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Compile the kernels before the workers start, since each would compile all of them.

    Two servers share the work: one compiles ISMCTS while the other compiles Gumbel search.
    """
    servers = [
        ServerProcess("--game=leduc_poker"),
        ServerProcess("--game=shogi", "--model=shogi=uniform", "--model=connect_four=uniform"),
    ]
    for server in servers:
        # If a server cannot start, the tests that need one say why, and the others still run.
        with contextlib.suppress(AssertionError), server:
            pass


def pytest_collection_modifyitems(items):
    """Start the longest tests first, so that no worker is left running one alone at the end."""
    items.sort(key=lambda item: not item.get_closest_marker("packaging"))


@pytest.fixture(scope="session")
def server():
    """A server process with uniform models, shared by the tests that leave it as they found it."""
    with ServerProcess(*UNIFORM) as process:
        yield process


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda" and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs CUDA")
    return request.param
