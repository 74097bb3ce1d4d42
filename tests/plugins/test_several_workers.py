"""One game's searches in several workers, whose number changes no result."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from leafpool_client import Client, position, search_request
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import GumbelConfig, InvalidInputError, ISMCTSConfig, Searcher
from leafpool_search.core.job import Job
from leafpool_search.plugin import PluginGame, RulesSpec, WorkerGame, WorkerLimits
from support import faulty_games
from support.evaluators import essence, scrambled
from support.examples import finding_plug_ins
from support.runners import run_to_the_end
from support.server import ServerProcess, eventually

GUMBEL, ISMCTS = GumbelConfig(simulations=48), ISMCTSConfig()
SEARCHES = 13


def hosted(name, workers):
    return WorkerGame(RulesSpec(f"support.faulty_games:{name}"), WorkerLimits(60, 512, workers))


@pytest.fixture(scope="module")
def race():
    yield (game := hosted("Race", 3))
    game.close()


def run(game, config, starts):
    """Search from different totals, so that a row in the wrong place changes some result."""
    jobs = [
        Job(game.position(start, ["1", "2", "3"][seed % 3]), config, seed)
        for seed, start in enumerate(starts)
    ]
    return run_to_the_end(jobs, scrambled, 4096)


def in_process(name, config):
    game = PluginGame(getattr(faulty_games, name)())
    return list(map(essence, run(game, config, [""] * SEARCHES)))


def running(game):
    return [stepper._process is not None for stepper in game._steppers.all]


@pytest.mark.parametrize("workers", [0, 65, 1.5, "2"])
def test_the_number_of_workers_is_checked(workers):
    with pytest.raises(InvalidInputError, match=r"^workers: .* from 1 to 64"):
        WorkerLimits(workers=workers)


@pytest.mark.parametrize(
    ("cores", "gigabytes", "workers"), [(1, 64, 1), (4, 64, 3), (64, 64, 6), (64, 8, 2), (8, 1, 1)]
)
def test_the_default_number_follows_the_cores_and_the_memory(cores, gigabytes, workers):
    assert WorkerLimits().worker_count(cores, gigabytes << 30) == workers
    assert WorkerLimits(workers=9).worker_count(cores, gigabytes << 30) == 9


@pytest.mark.slow
def test_workers_start_when_they_are_needed_and_change_no_result():
    game = hosted("DiceRace", 3)
    for _ in range(3):
        run(game, ISMCTS, [""] * 2)
    assert running(game) == [True, False, False]
    assert list(map(essence, run(game, ISMCTS, [""] * SEARCHES))) == in_process("DiceRace", ISMCTS)
    assert running(game) == [True] * 3
    processes = [stepper._process for stepper in game._steppers.all]
    game.close()
    assert all(process.dead for process in processes)


@pytest.mark.slow
@pytest.mark.parametrize("config", [GUMBEL, ISMCTS], ids=["gumbel", "ismcts"])
def test_faults_in_several_workers_fail_only_their_own_searches(race, config):
    faults = {1: "crash play 2", 5: "crash encode 3", 6: "raise play 1"}
    results = run(race, config, [faults.get(index, "") for index in range(SEARCHES)])
    for index, (result, expected) in enumerate(
        zip(results, in_process("Race", config), strict=True)
    ):
        if index in faults:
            assert ("crashed" if "crash" in faults[index] else "KeyError") in str(result)
        else:
            assert essence(result) == expected


@pytest.mark.slow
def test_leaves_come_back_in_order(race):
    histories = ["3" * (index % 3) + "1" * (index // 3) for index in range(SEARCHES)]
    (ours, names), (theirs, expected) = (
        game.named_leaves([game.position(moves=list(moves)) for moves in histories])
        for game in (race, PluginGame(faulty_games.Race()))
    )
    assert (ours.inputs.tolist(), names) == (theirs.inputs.tolist(), expected)


@pytest.mark.slow
def test_the_workers_of_one_searcher_work_at_the_same_time(race, tmp_path):
    gates = [tmp_path / str(index) for index in range(SEARCHES)]
    for gate in gates:
        gate.mkdir()
    positions = [race.position(f"gate play 0 {gate}") for gate in gates]
    with ThreadPoolExecutor() as pool:
        results = pool.submit(Searcher(race, scrambled).search, positions)
        try:
            eventually(lambda: sum((gate / "reached").exists() for gate in gates) == 3)
        finally:
            for gate in gates:
                (gate / "open").touch()
        assert len(results.result()) == SEARCHES


def test_threads_divide_the_workers_and_a_game_in_play_keeps_its_own(race):
    steppers = race._steppers
    first, second = steppers.new_tenant(), steppers.new_tenant()
    assert steppers.place(first, [0] * 4) == [0] * 4
    other = threading.Thread(target=steppers.place, args=[second, [0] * 30])
    other.start()
    other.join()
    assert second.roots == [0, 30, 0]
    first.roots[0] = second.roots[1] = 0
    homes = steppers.place(first, [0] * 30)
    assert first.roots == [10] * 3
    first.roots[:] = [0] * 3
    assert steppers.place(first, homes[::-1]) == homes[::-1]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="a worker's launcher is a process too")
def test_a_servers_replies_do_not_depend_on_its_workers():
    def replies(workers):
        flags = ("--game", "leduc_poker", "--game", "prize_duel:PrizeDuel", "--workers", workers)
        flags += ("--model", "leduc_poker=uniform", "--cache-mb", 0)
        with ServerProcess(*flags, env=finding_plug_ins()) as host, Client(host.address) as client:
            deal = list("14682379")
            found = client.search_batch(
                search_request("prize_duel", moves=deal, seed=seed) for seed in range(24)
            )
            request = pb.SelfPlayRequest(position=position("prize_duel"), seeds=range(12))
            games = {game.seed: list(game.position.moves) for game in client.self_play(request)}
            assert host.metric("search_threads", game="prize_duel") == workers
            assert len(psutil.Process(host.process.pid).children()) == 1 + workers
        return list(map(essence, found)), games

    assert replies(1) == replies(3)
