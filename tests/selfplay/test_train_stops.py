"""`leafpool train` is stopped in the middle of a round's self-play."""

import signal

import pytest

from leafpool_client.selfplay import RunFolder
from support.commands import run
from support.selfplay import games_in


@pytest.mark.slow
def test_sigterm_first_writes_the_games_that_have_come(tmp_path, monkeypatch):
    store, come = RunFolder.store, []

    def until_stopped(batches):
        for batch in batches:
            is_first = not come
            come.extend(batch.seeds())
            yield batch
            if is_first:
                signal.raise_signal(signal.SIGTERM)

    def stopped_store(self, batches, *limits):
        store(self, until_stopped(batches), *limits)

    monkeypatch.setattr(RunFolder, "store", stopped_store)
    small = ("--channels", 8, "--blocks", 1, "--device", "cpu", "--set", "parallel_games=2")
    result = run("train", "leduc_poker", "--out", tmp_path, "--rounds", 2, "--games", 10**5, *small)
    assert result.exit_code == 128 + signal.SIGTERM, result.stderr
    assert f"Stopped by SIGTERM. {tmp_path} holds 0 of 2 rounds, and" in result.stderr
    assert [game["seed"] for game in games_in(tmp_path / "games")] == sorted(come) != []
