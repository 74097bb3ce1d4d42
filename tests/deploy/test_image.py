"""The Dockerfile's steps, replayed in a folder with no Docker engine.

What they install is made read-only, and a user who is not root runs it. The base image's Python
is this one, and its packages stand in for a download of torch.
"""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from robustness.traffic import send_everything
from support.server import ServerProcess

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(900)]

ROOT = Path(__file__).parents[2]


class Replay:
    """All stages share one file system, whose root is `folder`."""

    def __init__(self, folder):
        self.folder, self.settings = folder, {}
        self.variables = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
        self._arguments = {"TORCH_INDEX": folder.as_uri()}
        text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
        text = re.sub(r"(?<=[ =])(?=/(?:opt|src|tmp)\b)", str(folder), text)
        for instruction, rest in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
            self._follow(instruction, rest)

    def _follow(self, instruction, rest):
        if instruction in ("ARG", "ENV"):
            for word in shlex.split(rest):
                name, _, value = word.partition("=")
                known = self._arguments | self.variables
                value = re.sub(r"\$(\w+)", lambda match, known=known: known[match[1]], value)
                if instruction == "ENV":
                    self.variables[name] = value
                else:
                    self._arguments.setdefault(name, value)
        elif instruction == "COPY" and not rest.startswith("--from"):
            self._copy(rest.split()[0])
        elif instruction == "WORKDIR":
            self._work = Path(rest)
            self._work.mkdir()
        elif instruction == "RUN":
            env = os.environ | self._arguments | self.variables
            env.pop("PYTHONPATH", None)
            subprocess.run(rest, shell=True, check=True, cwd=self._work, env=env)
            for site in self.folder.glob("opt/*/lib/*/site-packages"):
                (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        else:
            self.settings[instruction] = rest

    def _copy(self, source):
        admitted = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
        assert source in (".", *admitted)
        for name in admitted if source == "." else [source]:
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, self._work / name)
            elif (ROOT / name).exists():
                shutil.copy(ROOT / name, self._work)

    def as_its_user(self, *command):
        if os.geteuid() != 0:
            return list(command)
        user, group = self.settings["USER"].split(":")
        # Root's Python may lie in a private home, so the user may read all, but write nothing more.
        reading = ("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search")
        return ["setpriv", "--reuid", user, "--regid", group, "--clear-groups", *reading, *command]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.nb?")}


@pytest.fixture(scope="module")
def image():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        image = Replay(folder)
        shutil.rmtree(folder / "src")
        (folder / "tmp").mkdir()
        (folder / "tmp").chmod(0o1777)
        for path in (folder / "opt").rglob("*"):
            if not path.is_symlink():
                assert path.stat().st_mode & 0o004, f"only its owner may read {path}"
                os.utime(path)  # a layer does not keep times exactly
                path.chmod(path.stat().st_mode & ~0o222)
        yield image


def test_the_loader_looks_where_gke_mounts_the_nvidia_driver(image):
    # An empty entry would stand for the current folder.
    assert image.variables["LD_LIBRARY_PATH"].split(":") == ["/usr/local/nvidia/lib64"]
    assert "LD_LIBRARY_PATH" in (ROOT / "Dockerfile").read_text().rpartition("\nFROM ")[2]


def test_it_serves_with_the_kernels_of_the_build(image):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    loopback = {"LEAFPOOL_HOST": "127.0.0.1", "LEAFPOOL_METRICS_HOST": "127.0.0.1"}
    env = image.variables | loopback | {"LEAFPOOL_HEALTH_PORT": port}
    command = [*json.loads(image.settings["ENTRYPOINT"]), *json.loads(image.settings["CMD"])]
    check = image.as_its_user(*json.loads(image.settings["HEALTHCHECK"].partition("CMD")[2]))

    with ServerProcess(command=image.as_its_user(*command), env=env) as server:
        assert "Uid:\t0\t" not in Path(f"/proc/{server.process.pid}/status").read_text()
        assert subprocess.run(check, env=env, check=False).returncode == 0
        send_everything(server)
        server.process.terminate()
        assert server.process.wait(60) == 0
        assert {json.loads(line)["level"] for line in server.log.splitlines()} <= {
            "info",
            "warning",
        }
    assert subprocess.run(check, env=env, check=False).returncode == 1
    built = contents(image.folder / "opt/leafpool/kernels")
    assert built
    used = contents(Path(env["NUMBA_CACHE_DIR"]))
    assert [path for path in used if used[path] != built.get(path)] == []
    assert used.keys() == built.keys()
    assert len(contents(image.folder / "tmp")) == len(built)  # Numba falls back to the home folder
