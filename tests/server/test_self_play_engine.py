"""Self-play games inside an engine, under memory pressure, new models and failures."""

import asyncio
import math

import pytest

from leafpool_search import EvaluationError, GumbelConfig, ISMCTSConfig, load_game
from leafpool_search.compiled_game.states import CompiledStates
from leafpool_search.core.referee import Referee
from leafpool_search.core.runner import Runner
from leafpool_search.plugin import PluginGame
from leafpool_search.selfplay import SelfPlay
from leafpool_server.engine import Memory
from leafpool_server.engine.eviction import shrink_searches
from support.engine_games import assert_played_as_alone, self_play_job
from support.examples import example
from support.gated_model import GatedModel, answer_in_turn, running_engine
from support.growth import FULL_HANDS
from support.hashed_model import HashedModel, hashed
from support.worlds import Worlds, bandit

pytestmark = pytest.mark.asyncio

SHOGI, CONNECT_FOUR = load_game("shogi"), load_game("connect_four")
NOISY = GumbelConfig(simulations=8, gumbel_scale=1)


@pytest.mark.parametrize(
    ("game", "config"),
    [
        (CONNECT_FOUR, NOISY),
        (load_game("leduc_poker"), ISMCTSConfig(simulations=16)),
        (PluginGame(example("prize_duel").PrizeDuel()), ISMCTSConfig(simulations=16)),
    ],
    ids=["connect_four", "leduc_poker", "plug-in"],
)
async def test_seeds_and_chance_are_those_of_pythons_generator(game, config):
    seeds = [*range(12), 2**63, 2**64 - 1]
    async with running_engine(game, HashedModel()) as engine:
        await engine.run([job := self_play_job(game, config, seeds, 512, 5)])
    assert sorted(each.seed for each in job.games) == seeds
    for record in job.games:
        assert_played_as_alone(game, config, record)


@pytest.mark.parametrize(
    ("name", "config", "max_moves"),
    [
        ("connect_four", NOISY, 42),
        ("othello", NOISY, 35),
        ("leduc_poker", ISMCTSConfig(simulations=16), 512),
        ("leduc_poker", ISMCTSConfig(simulations=16), 4),
    ],
)
async def test_openings_are_the_same_in_one_call_and_move_by_move(
    monkeypatch, name, config, max_moves
):
    async def games():
        job = self_play_job(game, config, range(200), max_moves, 64, opening_plies=30)
        await engine.run([job])
        return {
            each.seed: (list(each.position.moves), [decision.ply for decision in each.decisions])
            for each in job.games
        }

    async with running_engine(game := load_game(name), HashedModel()) as engine:
        at_once = await games()
        monkeypatch.setattr(CompiledStates, "play_openings", Referee.play_openings)
        assert len(at_once) == 200
        assert at_once == await games()


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("owner", "method", "simulations", "max_moves", "budget"),
    [(Runner, "requeue", 100, 3, 2**22), (SelfPlay, "give_up_games", 2, 12, 2**19)],
    ids=["trees", "records"],
)
async def test_memory_pressure_and_threads_change_no_game(
    monkeypatch, threads, owner, method, simulations, max_moves, budget
):
    calls, original = [], getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *each: calls.append(1) or original(*each))
    config = GumbelConfig(simulations=simulations, gumbel_scale=1)
    async with running_engine(SHOGI, HashedModel(), 0, Memory(9, budget), threads) as engine:
        jobs = [self_play_job(SHOGI, config, range(16), max_moves, 8, FULL_HANDS) for _ in "ab"]
        jobs[1].seeds = jobs[0].seeds
        await engine.run(jobs)
    games = jobs[0].games + jobs[1].games
    assert calls
    assert sorted(each.seed for each in games) == list(range(16))
    for record in games:
        assert_played_as_alone(SHOGI, config, record)


async def test_a_fast_search_that_is_requeued_stays_fast(monkeypatch):
    calls, original = [], Runner.requeue
    monkeypatch.setattr(Runner, "requeue", lambda *each: calls.append(1) or original(*each))
    config, games = GumbelConfig(simulations=100, gumbel_scale=1), []
    fast = {"full_search_share": 0.01, "fast_simulations": 100}
    for budget in (2**22, 2**30):
        async with running_engine(SHOGI, HashedModel(), 0, Memory(9, budget)) as engine:
            job = self_play_job(SHOGI, config, range(16), 3, 16, FULL_HANDS, **fast)
            await engine.run([job])
        games.append({each.seed: each.position for each in job.games})
    assert calls
    assert games[0] == games[1]


async def test_a_fast_search_that_falls_back_has_no_root_noise():
    async def moves(noise):
        config = ISMCTSConfig(gumbel_fallback_policy="marked_fallback", dirichlet_fraction=noise)
        fast = {"full_search_share": 1e-9, "fast_simulations": 32}
        await engine.run([job := self_play_job(game, config, range(32), 1, 32, **fast)])
        return {each.seed: each.position.moves[0] for each in job.games}

    # The second world lacks the last action, so halving fails.
    game = PluginGame(Worlds(bandit(0.0, 0.0, 0.0, -1.0), bandit(0.0, 0.0, 0.0)))
    async with running_engine(game, HashedModel()) as engine:
        assert len(quiet := await moves(0)) == 32
        assert await moves(1) == quiet


async def test_a_new_model_plays_from_the_next_move_and_the_old_one_is_closed():
    old, new, closed = GatedModel(64), HashedModel("new"), asyncio.Event()
    loop = asyncio.get_running_loop()
    old.close = lambda: loop.call_soon_threadsafe(closed.set)
    config = GumbelConfig(policy_only=True, gumbel_scale=1)  # Each move takes one batch.
    async with running_engine(CONNECT_FOUR, old) as engine:
        playing = engine.run([job := self_play_job(CONNECT_FOUR, config, [0], 6, 1)])
        for _ in range(2):
            (await old.next()).answer(hashed("gated"))
        third = await old.next()
        engine.use([new])
        assert not closed.is_set()
        answer_in_turn(engine, third, evaluator=hashed("gated"))
        await playing
        await closed.wait()
    (record,) = job.games
    assert [each.search.model_version for each in record.decisions] == ["gated"] * 3 + ["new"] * 3
    assert_played_as_alone(CONNECT_FOUR, config, record)


async def test_a_search_that_is_requeued_after_a_new_model_keeps_the_old_one():
    job, freed = self_play_job(CONNECT_FOUR, NOISY, range(4), 2, 4), []
    async with running_engine(CONNECT_FOUR, old := GatedModel(64)) as engine:
        playing, (thread,) = engine.run([job]), engine.threads
        batch = await old.next()
        engine.use([HashedModel("new")])
        # With no end to the excess, every search but one is requeued.
        thread.post(lambda: freed.append(shrink_searches([thread.workload], math.inf, 2**30)))
        answer_in_turn(engine, batch, evaluator=hashed("gated"))
        await old.answer_until(playing, evaluator=hashed("gated"))
    assert (freed, len(job.games)) == ([True], 4)
    for record in job.games:
        assert [each.search.model_version for each in record.decisions] == ["gated", "new"]
        assert_played_as_alone(CONNECT_FOUR, NOISY, record)


async def test_a_model_error_fails_only_the_call_in_its_batch():
    def not_finite(leaves):
        answer = hashed("gated")(leaves)
        answer.values[:] = float("nan")
        return answer

    async with running_engine(CONNECT_FOUR, model := GatedModel(64)) as engine:
        failing, sound = (self_play_job(CONNECT_FOUR, NOISY, [7, 8], 4, 1) for _ in "ab")
        tasks = [engine.run([failing])]
        batch = await model.next()
        tasks.append(engine.run([sound]))
        # The server would mend a batch that only raised once.
        answer_in_turn(engine, batch, evaluator=not_finite)
        await model.answer_until(*tasks)
    assert (type(failing.result), failing.failed_seed) == (EvaluationError, 7)
    assert sound.result == len(sound.games) == 2
