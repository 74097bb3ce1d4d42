"""What a soak runs beside its clients: servers that restart, model versions, and a fleet."""

import collections
import os
import signal
import sys
import threading
import time

from leafpool_client.selfplay import read_shard, shard_paths
from leafpool_search import load_game
from leafpool_server.models.checkpoint import save_checkpoint
from leafpool_server.models.trainable import seeded
from robustness.traffic import GAMES
from support.constant_network import network, publish
from support.selfplay import start_selfplay
from support.server import ServerProcess, eventually

EXIT_SECONDS = 120
FLEET_MODEL = "fleet"
SHARDS = 4  # Each run of the fleet writes this many, or more.


class Versions:
    """Connect Four has ONNX files, and Leduc poker has checkpoints."""

    def __init__(self, folder):
        self.folder, self.latest = folder, -1
        (folder / "leduc_poker" / "default").mkdir(parents=True)
        self.publish()

    def publish(self):
        self.latest += 1
        for name in ("default", FLEET_MODEL):
            publish(self.folder, name, self.latest, network(self.latest % 128))
        checkpoint = self.folder / "leduc_poker" / "default" / f"{self.latest}.safetensors"
        save_checkpoint(seeded(load_game("leduc_poker"), self.latest), checkpoint)
        for old in self.folder.glob(f"*/*/{self.latest - 4}.*"):
            old.unlink()


class Replica:
    """One address, and the processes that serve there one after another."""

    def __init__(self, folder, models, batch_seconds):
        folder.mkdir()
        self.folder, self.address = folder, "127.0.0.1:0"
        self._flags = [f"--game={game}" for game in GAMES]
        self._flags += ["--model=shogi=uniform", f"--models={models}", "--poll-seconds=0.2"]
        # A cache takes its memory as it fills, which would look like a leak.
        self._flags += ["--cache-mb=4", "--device=cpu", f"--batch-seconds={batch_seconds}"]
        self._spawn()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.__exit__()

    def await_serving(self):
        self.address = self.server.__enter__().address

    def stop(self):
        self.server.process.terminate()
        self._await_exit(0)
        assert "Traceback" not in (log := self.server.log), log[log.index("Traceback") :][:3000]

    def hang(self):
        """The server must notice by itself, and exit."""
        (self.folder / "stuck").touch()
        self._await_exit(1)
        (self.folder / "stuck").unlink()

    def start_again(self):
        self.server.__exit__()
        self._spawn()
        self.await_serving()

    def await_idle(self):
        for gauge in ("open_requests", "queue_jobs", "reserved_bytes"):
            eventually(lambda gauge=gauge: self.server.metric(gauge) == 0)

    def counted(self):
        """The calls that all its processes have counted, by method and code."""
        lines = (self.folder / "calls").read_text().splitlines()
        return collections.Counter(tuple(line.split()) for line in lines)

    def _spawn(self):
        path = os.pathsep.join(filter(None, sys.path))
        self.server = ServerProcess(
            *(*self._flags, "--port", self.address.rpartition(":")[2]),
            env=os.environ | {"FAULTS": str(self.folder), "PYTHONPATH": path},
            command=(sys.executable, "-m", "robustness.soak_server", "serve"),
        )

    def _await_exit(self, status):
        assert self.server.process.wait(EXIT_SECONDS) == status, self.server.log[-3000:]


class Fleet:
    """Runs of `leafpool selfplay`, one after another. Every other one is stopped, and resumed."""

    def __init__(self, folder, addresses, run_games):
        self._folder, self._addresses, self._run_games = folder, addresses, run_games
        self.runs = self.stops = self.games = self.warnings = 0
        self.last_run, self.abandoned = threading.Event(), threading.Event()

    def play(self):
        while not self.last_run.is_set():
            out = self._folder / f"run-{self.runs}"
            seeds = range(self.runs * self._run_games, (self.runs + 1) * self._run_games)
            if self.runs % 2 == 0:
                status, errors = self._run(out, seeds, stop_when=lambda out=out: shard_paths(out))
                if status:  # Otherwise the first shard was also the last.
                    assert status == 128 + signal.SIGTERM, errors
                    assert f"Games in {out}: {len(_seeds_in(out)):,}." in errors, errors
                    self.stops += 1
            status, errors = self._run(out, seeds, stop_when=lambda: False)
            assert status == 0, errors
            assert sorted(_seeds_in(out)) == list(seeds), "a game was lost or doubled"
            self.runs, self.games = self.runs + 1, self.games + len(seeds)

    def _run(self, out, seeds, stop_when):
        flags = ["connect_four", "--games", len(seeds), "--first-seed", seeds[0]]
        flags += ["--model", FLEET_MODEL, "--simulations", 4, "--parallel-games", 16]
        flags += ["--shard-games", len(seeds) // SHARDS, "--server", ",".join(self._addresses)]
        with start_selfplay(out, *flags) as command:
            try:
                while command.poll() is None and not stop_when():
                    assert not self.abandoned.is_set()
                    time.sleep(0.1)
                if len(shard_paths(out)) < SHARDS:  # A run that is complete may be exiting.
                    command.terminate()
                errors = command.communicate(timeout=EXIT_SECONDS)[1]
            finally:
                command.kill()
        assert "Traceback" not in errors, errors
        self.warnings += errors.count("has left")
        return command.returncode, errors


def _seeds_in(folder):
    shards = (read_shard(path, ["seed"]) for path in shard_paths(folder))
    return [seed for shard in shards for seed in shard["seed"].to_pylist()]
