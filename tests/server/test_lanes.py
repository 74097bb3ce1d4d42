"""Who gets how much of a batch."""

import collections

from hypothesis import given
from hypothesis import strategies as st

from leafpool_search import load_game
from leafpool_server.capacity import Capacity
from leafpool_server.engine import PositionJob, Share
from leafpool_server.engine.kept_trees import KeptTrees
from leafpool_server.engine.lanes import Lanes

GAME = load_game("connect_four")


class Clients:
    """Evaluations that the model never answers, so that each lane stays after its last row."""

    def __init__(self):
        trees = KeptTrees(GAME, 1, Capacity(1000, 2**30), post=None)
        self._lanes, self._client_of = Lanes(GAME, trees), {}

    def ask(self, **rows_by_client):
        for client, rows in rows_by_client.items():
            job = PositionJob([GAME.position()] * rows)
            self._client_of[job] = client
            self._lanes.admit(Share(client=client), [job], bytes_in_use=0)

    def batch(self, room):
        rows = collections.Counter()
        for demand in self._lanes.gather(room):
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


ARRIVALS = st.dictionaries(st.sampled_from("abcdef"), st.integers(1, 20))


@given(st.lists(ARRIVALS, max_size=8), st.integers(1, 24))
def test_a_batch_is_full_while_rows_wait(arrivals, room):
    clients, waiting = Clients(), 0
    for rows_by_client in arrivals:
        clients.ask(**rows_by_client)
        waiting += sum(rows_by_client.values())
        size = clients.batch(room).total()
        assert size == min(room, waiting)
        waiting -= size
