"""Who gets how much of a batch."""

import collections
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leafpool_search import BatchCost, GumbelConfig, ISMCTSConfig, load_game, uniform
from leafpool_search.forest import Forest, Job
from leafpool_server.capacity import Capacity
from leafpool_server.engine import PositionJob, Share
from leafpool_server.engine.kept_trees import KeptTrees
from leafpool_server.engine.lanes import Lanes
from leafpool_server.engine.room import INTERACTIVE_SECONDS, Room
from leafpool_server.models.uniform import UniformModel

GAME = load_game("connect_four")


def new_lanes(game):
    return Lanes(game, KeptTrees(game, UniformModel(2), Capacity(1000, 2**30), post=None))


class Clients:
    """Evaluations that the model never answers, so that each lane stays after its last row."""

    def __init__(self, background=False):
        self._lanes, self._client_of, self._background = new_lanes(GAME), {}, background

    def ask(self, **rows_by_client):
        for client, rows in rows_by_client.items():
            job = PositionJob([GAME.position()] * rows)
            self._client_of[job] = client
            self._lanes.admit(Share(self._background, client), [job], bytes_in_use=0)

    def batch(self, room):
        rows = collections.Counter()
        for demand in self._lanes.gather(Room(room)):
            for job, span, _ in demand.wave.parts:
                rows[self._client_of[job]] += span.stop - span.start
        return rows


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
    clients = Clients(background)
    clients.ask(**dict.fromkeys("abcdefg"[:count], 500))
    batches = [clients.batch(room) for _ in range(50)]
    assert max(map(len, batches)) == 4
    totals = sum(batches, collections.Counter()).values()
    assert len(totals) == count
    assert max(totals) - min(totals) <= room / 2


ARRIVALS = st.dictionaries(st.sampled_from("abcdef"), st.integers(1, 20))


@given(st.lists(ARRIVALS, max_size=8), st.integers(1, 24), st.booleans())
def test_a_batch_is_full_while_rows_wait(arrivals, room, background):
    clients, waiting = Clients(background), 0
    for rows_by_client in arrivals:
        clients.ask(**rows_by_client)
        waiting += sum(rows_by_client.values())
        size = clients.batch(room).total()
        assert size == min(room, waiting)
        waiting -= size


def after_their_roots(game, configs):
    """Lanes with a search each."""
    game = load_game(game)
    lanes = new_lanes(game)
    for client, config in enumerate(configs):
        lanes.admit(Share(client=client), [Job(game.position(), config, 0)], 0)
    for demand in lanes.gather(Room(len(configs))):
        demand.source.deliver(demand.wave, uniform(demand.wave.leaves))
    return lanes


def widths(lanes, room):
    return [len(demand.wave.leaves) for demand in lanes.gather(Room(room))]


def test_a_sweep_that_does_not_fit_waits_for_the_next_batch():
    lanes = after_their_roots("shogi", [GumbelConfig()] * 3)
    assert (widths(lanes, 40), lanes.left_out) == ([16, 16], True)
    assert (widths(lanes, 40), lanes.left_out) == ([16], False)


def test_an_ismcts_batch_that_does_not_fit_waits_for_the_next_batch():
    lanes = after_their_roots("connect_four", [ISMCTSConfig(leaf_batch=6)] * 2)
    assert (len(widths(lanes, 8)), lanes.left_out) == (1, True)
    assert (len(widths(lanes, 8)), lanes.left_out) == (1, False)


def test_a_search_wider_than_a_batch_gets_one_to_itself():
    lanes = after_their_roots("shogi", [GumbelConfig(leaf_batch=1), GumbelConfig()])
    assert [widths(lanes, 8), widths(lanes, 8)] == [[1], [16]]


CPU, GPU = BatchCost(fixed=1e-4, per_row=1e-4), BatchCost(fixed=4e-4, per_row=2e-6)


def rows_by_priority(lanes, room):
    """Gather and answer a batch. Returns its rows of interactive and of background work."""
    rows = [0, 0]
    for demand in lanes.gather(room):
        rows[isinstance(demand.source, Forest)] += len(demand.wave.leaves)
        demand.source.deliver(demand.wave, uniform(demand.wave.leaves))
    lanes.harvest()
    return rows


def self_play():
    lanes = new_lanes(game := load_game("shogi"))
    config = GumbelConfig(simulations=4096)  # whose first sweeps are all 16 wide
    lanes.admit(Share(background=True), [Job(game.position(), config, n) for n in range(16)], 0)
    rows_by_priority(lanes, Room(16))
    return lanes, lambda rows: lanes.admit(Share(), [PositionJob([game.position()] * rows)], 0)


def test_background_batches_are_short_while_interactive_work_is_about(monkeypatch):
    (lanes, ask), room = self_play(), Room(128, CPU)
    assert rows_by_priority(lanes, room) == [0, 128]
    ask(1)
    rows_by_priority(lanes, room)
    assert rows_by_priority(lanes, room) == [0, 16]
    later = time.monotonic() + INTERACTIVE_SECONDS
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert rows_by_priority(lanes, room) == [0, 128]


@pytest.mark.parametrize(("cost", "background"), [(CPU, 32), (GPU, 16 * 112)])
def test_beside_interactive_rows_background_work_gets_its_eighth_or_what_is_cheap(cost, background):
    (lanes, ask), room = self_play(), Room(128, cost)
    batches = [ask(14) or rows_by_priority(lanes, room) for _ in range(16)]
    assert list(map(sum, zip(*batches, strict=True))) == [16 * 14, background]
