"""Who gets how much of a batch."""

import collections
import time
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leafpool_search import BatchCost, GumbelConfig, ISMCTSConfig, Limits, load_game, uniform
from leafpool_search.algorithms import new_forest
from leafpool_search.core.job import AnalysisOptions, Job
from leafpool_search.core.runner import Runner
from leafpool_server.engine import PositionJob
from leafpool_server.engine.batch_size import INTERACTIVE_SECONDS, BatchSize
from leafpool_server.engine.scheduler import Scheduler, Share


class Clients:
    """A scheduler with an evaluation queue and a forest. It stands in for their batch queue too."""

    def __init__(self, game="connect_four", config=None, cost=None, background=False):
        self.game, self._cost, self._background = load_game(game), cost, background
        self._scheduler, self._client_of = Scheduler(), {}
        self._evaluations = PositionJob([self.game.position()]).new_queue()
        self._runner = Runner(new_forest(self.game, config or GumbelConfig()))
        self._scheduler.sources += [self._evaluations, self._runner.forest]
        self.model = SimpleNamespace(max_batch=None)

    def ask(self, **rows_by_client):
        for client, rows in rows_by_client.items():
            self._client_of[job := PositionJob([self.game.position()] * rows)] = client
            self._evaluations.admit(job, self._share(client, self._background))

    def search(self, client, *configs, background=False, options=None):
        position = self.game.position()
        jobs = [Job(position, config, seed, options) for seed, config in enumerate(configs)]
        self._runner.admit(jobs, self._share(client, background))

    def plan(self, max_batch, model_is_busy=False):
        if max_batch != self.model.max_batch:
            self.model.max_batch, self.size = max_batch, BatchSize(max_batch, self._cost)
        self._scheduler.survey()
        return self._scheduler.plan(self, model_is_busy, max_leaves=max_batch)

    def plan_again(self):
        return self._scheduler.plan_again()

    def batch(self, max_batch):
        """Return each client's rows. The model never answers, so each share stays."""
        rows, plan = collections.Counter(), self.plan(max_batch)
        for _, wave in plan.waves if plan else ():
            for job, span, _ in wave.parts:
                rows[self._client_of[job]] += span.stop - span.start
        return rows

    def answered_batch(self, max_batch):
        """Return the rows of evaluations, and those of searches."""
        rows = [0, 0]
        for source, wave in self.plan(max_batch).waves:
            rows[source is self._runner.forest] += len(wave.leaves)
            source.deliver(wave, uniform(wave.leaves))
        return rows

    def _share(self, client, background):
        return self._scheduler.number(Share(self, background, client))


def test_a_client_that_only_waits_for_the_model_takes_no_share():
    clients = Clients()
    clients.ask(early=8)
    clients.batch(8)
    clients.ask(greedy=80, modest=20)
    assert clients.batch(8) == {"greedy": 4, "modest": 4}


def test_what_a_client_leaves_goes_to_those_served_before_it():
    clients = Clients()
    clients.ask(one=80, other=80, small=2)
    assert clients.batch(12) == {"one": 5, "other": 5, "small": 2}


def test_a_stream_of_new_clients_starves_no_old_one():
    clients = Clients()
    clients.ask(old=100)
    clients.batch(2)
    served = 0
    for number in range(10):
        clients.ask(**{f"a{number}": 1, f"b{number}": 1})
        served += clients.batch(2)["old"]
    assert served >= 3


@pytest.mark.parametrize(("background", "room"), [(False, 4), (True, 16), (True, 18)])
@pytest.mark.parametrize("count", [5, 7])
def test_clients_that_take_turns_get_equal_shares(background, room, count):
    clients = Clients(background=background)
    clients.ask(**dict.fromkeys("abcdefg"[:count], 500))
    batches = [clients.batch(room) for _ in range(50)]
    assert {batch.total() for batch in batches} == {room}
    totals = sum(batches, collections.Counter()).values()
    assert len(totals) == count
    assert max(totals) - min(totals) <= room / 2


ARRIVALS = st.dictionaries(st.sampled_from("abcdef"), st.integers(1, 20))


@given(st.lists(ARRIVALS, max_size=8), st.integers(1, 24), st.booleans())
def test_a_batch_is_full_while_rows_wait(arrivals, room, background):
    clients, waiting = Clients(background=background), 0
    for rows_by_client in arrivals:
        clients.ask(**rows_by_client)
        waiting += sum(rows_by_client.values())
        size = clients.batch(room).total()
        assert size == min(room, waiting)
        waiting -= size


def after_their_roots(game, configs):
    clients = Clients(game, configs[0])
    for client, config in enumerate(configs):
        clients.search(client, config)
    clients.answered_batch(len(configs))
    return clients


def simulations(clients, max_batch):
    plan = clients.plan(max_batch)
    return plan.simulations, plan.left_out


def test_a_sweep_that_does_not_fit_waits_for_the_next_batch():
    clients = after_their_roots("shogi", [GumbelConfig()] * 3)
    assert [simulations(clients, 40), simulations(clients, 40)] == [(32, True), (16, False)]


def test_an_ismcts_batch_that_does_not_fit_waits_for_the_next_batch():
    clients = after_their_roots("connect_four", [ISMCTSConfig(leaf_batch=6)] * 2)
    assert [simulations(clients, 8), simulations(clients, 8)] == [(6, True), (6, False)]


def test_a_search_wider_than_a_batch_gets_one_to_itself():
    clients = after_their_roots("shogi", [GumbelConfig(leaf_batch=1), GumbelConfig()])
    assert [clients.answered_batch(8)[1] for _ in range(4)].count(16) == 1


def test_the_searches_of_each_share_take_turns():
    clients, config = Clients("shogi"), GumbelConfig(simulations=1000, leaf_batch=1)
    for client in "ab":
        clients.search(client, *[config] * 10)
    for _ in range(50):
        clients.answered_batch(8)
    assert set(clients._runner.forest.searches["simulations"][:20].tolist()) == {19}


CPU, GPU = BatchCost(fixed=1e-4, per_row=1e-4), BatchCost(fixed=4e-4, per_row=2e-6)


def test_a_search_whose_two_waves_come_back_together_is_not_taken_for_a_serial_one():
    cost = BatchCost(fixed=300e-6, per_row=2e-6)
    options = AnalysisOptions(limits=Limits(seconds=600), open_ended=True, max_width=32, cost=cost)
    clients = Clients("shogi")
    clients.search(None, GumbelConfig(simulations=4096), options=options)
    for _ in range(4):  # In a smaller tree, the second wave would find only the first's leaves.
        clients.answered_batch(128)
    first, second = clients.plan(128), clients.plan(128, model_is_busy=True)
    assert (first.overlaps, len(second.waves)) == (True, 1)
    for source, wave in first.waves + second.waves:
        source.deliver(wave, uniform(wave.leaves))
    assert clients.plan_again() is None
    assert clients.plan(128).overlaps


def beside_self_play(cost):
    clients = Clients("shogi", cost=cost)
    config = GumbelConfig(simulations=4096)  # Its first sweeps are all 16 wide.
    clients.search("fleet", *[config] * 16, background=True)
    clients.answered_batch(16)
    return clients


def test_background_batches_are_short_while_interactive_work_is_about(monkeypatch):
    clients = beside_self_play(CPU)
    assert clients.answered_batch(128) == [0, 128]
    clients.ask(player=1)
    clients.answered_batch(128)
    assert clients.answered_batch(128) == [0, 16]
    later = time.monotonic() + INTERACTIVE_SECONDS
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert clients.answered_batch(128) == [0, 128]


@pytest.mark.parametrize(("cost", "background"), [(CPU, 32), (GPU, 16 * 112)])
def test_beside_interactive_rows_background_work_gets_its_eighth_or_what_is_cheap(cost, background):
    clients = beside_self_play(cost)
    batches = [clients.ask(player=14) or clients.answered_batch(128) for _ in range(16)]
    assert list(map(sum, zip(*batches, strict=True))) == [16 * 14, background]
