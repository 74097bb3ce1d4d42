"""ISMCTS through the real server: its settings, its diagnostics and its metrics."""

import dataclasses
import random

import pytest
from prometheus_client.parser import text_string_to_metric_families

from leafpool_client import Client, ServiceError, search_request
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import ISMCTSConfig, Searcher, default_config, load_game, uniform
from leafpool_search.core.diagnostics import StopCounts
from leafpool_search.games.cabt.battle import start_of
from leafpool_search.plugin import PluginGame
from leafpool_server.models import trainable
from leafpool_server.models.checkpoint import save_checkpoint
from support import cabt_stand_in as toy
from support.examples import example, finding_plug_ins
from support.server import ServerProcess

DUEL, DEAL = PluginGame(example("prize_duel").PrizeDuel()), list("14682379")
BY_VISITS = {"root_selection": "visit"}
DEEP = {"simulations_per_determinization": 24}
TARGETS = ("visit", "q_softmax", "completed_q", "gumbel_q")
# A value that is not the default, and other settings under which it makes a difference.
CASES = [
    ("simulations", 50, {}),
    ("determinizations", 3, {}),
    ("simulations_per_determinization", 5, {}),
    ("root_selection", "visit", {}),
    ("root_selection", "q_value", {}),
    ("root_selection", "mirror_descent", {}),
    *(("policy_target", target, {}) for target in TARGETS),
    ("q_temperature", 0.5, {"policy_target": "q_softmax"}),
    ("c_puct", 4.0, BY_VISITS),
    ("max_root_candidates", 2, {}),
    ("max_candidates", 1, DEEP),
    ("max_depth", 1, {}),
    ("leaf_batch", 2, {}),
    ("virtual_loss", 1.0, BY_VISITS),
    ("dirichlet_fraction", 0.9, BY_VISITS),
    ("dirichlet_alpha", 0.01, BY_VISITS | {"dirichlet_fraction": 0.9}),
    ("gumbel_scale", 0.0, {"gumbel_scope": "tree"}),
    ("gumbel_value_scale", 1.0, {}),
    ("gumbel_maxvisit_init", 1.0, {}),
    ("gumbel_min_q_range", 2.0, {}),
    ("gumbel_scope", "tree", DEEP),
    ("value_weight", 5.0, {}),
    ("progress_weight", 0.0, {}),
    ("fixed_hidden", True, {}),
    ("reuse_root_states", True, {}),
]
DEFAULT_MODES = {
    "root_selection": "gumbel_sequential_halving",
    "policy_target": "gumbel_completed_q",
    "gumbel_scope": "root",
    "gumbel_fallback_policy": "marked_skip",
}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    tokens = tmp_path_factory.mktemp("models") / "tokens.safetensors"
    save_checkpoint(trainable.seeded(PluginGame(toy.StandIn())), tokens)
    games = ("leduc_poker", "prize_duel:PrizeDuel", "support.faulty_games:Refusing")
    flags = [word for name in games for word in ("--game", name)]
    flags += ["--model", "leduc_poker=uniform", "--model", f"{toy.__name__}:StandIn={tokens}"]
    flags += ["--precision", "bfloat16"]  # This spares an export to ONNX.
    with ServerProcess(*flags, env=finding_plug_ins()) as process:
        yield process


@pytest.fixture(scope="module")
def client(host):
    with Client(host.address) as client:
        yield client


def of_library(game, moves, **settings):
    config = default_config(game, **settings)
    [result] = Searcher(game, uniform).search([game.position(moves=moves)], config, [1])
    stats = result.diagnostics._asdict()
    stats |= {"stops": stats["stops"]._asdict(), "rounds": [r._asdict() for r in stats["rounds"]]}
    arrays = (result.visits, result.policy, result.q_values)
    return result.action, *(array.tolist() for array in arrays), pb.IsmctsDiagnostics(**stats)


def of_server(client, game, moves, **settings):
    reply = client.search(game.name, moves=moves, seed=1, algorithm="ismcts", **settings)
    return reply.action, reply.visits, reply.policy, reply.q_values, reply.diagnostics


def test_these_tests_cover_every_field_of_the_protocol_and_of_the_library():
    covered = {field for field, _, _ in CASES} | {"gumbel_fallback_policy", "auxiliary_weight"}
    covered |= {"step_size", "magnet_temperature"}  # These need a network.
    covered.add("random_symmetry")  # It needs a game that has one, so it has a file of its own.
    assert covered == set(pb.IsmctsConfig.DESCRIPTOR.fields_by_name)
    assert covered == {field.name for field in dataclasses.fields(ISMCTSConfig)}


@pytest.mark.parametrize(("field", "value", "others"), CASES)
def test_a_setting_reaches_the_search(client, field, value, others):
    expected = of_library(DUEL, DEAL, **others, **{field: value})
    assert expected != of_library(DUEL, DEAL, **others)
    assert of_server(client, DUEL, DEAL, **others, **{field: value}) == expected


def test_the_defaults_are_the_librarys_whether_spelled_out_or_not(client):
    expected = of_library(DUEL, DEAL)
    assert of_server(client, DUEL, DEAL) == expected
    assert of_server(client, DUEL, DEAL, **DEFAULT_MODES) == expected


@pytest.mark.parametrize(
    ("given", "halves"),
    [({}, False), ({"gumbel_scale": 0}, False), ({"policy_target": "gumbel_q"}, True)],
)
def test_poker_has_its_declared_defaults(client, given, halves):
    leduc, moves = load_game("leduc_poker"), ["Kh", "?"]
    reply = of_server(client, leduc, moves, **given)
    assert reply == of_library(leduc, moves, **given)
    assert bool(reply[-1].rounds) == halves


def test_the_constants_of_mirror_descent_reach_the_search(client):
    battle = toy.Battle(random.Random(0))
    start = start_of(battle.observation, battle.decks)
    settings = {"root_selection": "mirror_descent", "simulations": 8, "max_depth": 3, "seed": 1}
    plain, still, flat = (
        client.search(toy.StandIn.name, start, **settings, **given)
        for given in ({}, {"step_size": 0}, {"magnet_temperature": 1000})
    )
    assert still.policy == pytest.approx(list(plain.priors))
    assert plain.policy != pytest.approx(list(plain.priors))
    assert flat.policy != plain.policy


def test_the_prize_head_of_a_token_network_counts_when_it_has_weight(host, client):
    battle = toy.Battle(random.Random(0))
    start = start_of(battle.observation, battle.decks)
    without, with_head = (client.search("cabt", start, seed=1, auxiliary_weight=w) for w in (0, 1))
    assert len(set(without.priors)) > 1
    assert without.q_values != with_head.q_values
    assert (without.diagnostics.auxiliary_leaves, with_head.diagnostics.auxiliary_leaves) == (0, 64)
    assert host.metric("ismcts_auxiliary_leaves_total", game="cabt") == 64


def test_a_fallback_is_marked_in_the_reply_and_in_the_metrics(host, client):
    def fallbacks(reason):
        return host.metric("ismcts_fallbacks_total", game="refusing", reason=reason)

    with pytest.raises(ServiceError, match="Gumbel halving failed with root_step_refused"):
        client.search("refusing", gumbel_fallback_policy="error")
    assert fallbacks("root_step_refused") == 0
    reply = client.search("refusing", gumbel_fallback_policy="marked_fallback")
    assert (reply.diagnostics.fallback_reason, reply.diagnostics.rounds) == (
        "root_step_refused",
        [],
    )
    assert reply.policy == pytest.approx([visits / sum(reply.visits) for visits in reply.visits])
    assert (fallbacks("root_step_refused"), fallbacks("root_action_missing")) == (1, 0)
    by_default = client.search("refusing").diagnostics
    assert (by_default.fallback_reason, fallbacks("root_step_refused")) == ("root_step_refused", 2)
    assert by_default.rounds


def test_the_metrics_add_up_the_diagnostics_of_the_replies(host, client):
    def of_round(place, field):
        return lambda stats: getattr(stats.rounds[place], field) if stats.rounds[place:] else 0

    sums = {
        ("searches_total",): lambda stats: 1,
        ("plies_total",): lambda stats: stats.depth_sum,
        ("depth_sum",): lambda stats: stats.max_depth,
        ("nodes_total",): lambda stats: stats.nodes,
        ("worlds_total",): lambda stats: stats.worlds_dealt,
        ("legal_actions_total", "level", "root"): lambda stats: stats.root_legal,
        ("kept_actions_total", "level", "root"): lambda stats: stats.root_kept,
        ("selections_total", "level", "inner"): lambda stats: stats.inner_selections,
        ("legal_actions_total", "level", "inner"): lambda stats: stats.inner_legal,
        ("kept_actions_total", "level", "inner"): lambda stats: stats.inner_kept,
        ("leaf_batches_total",): lambda stats: stats.leaf_batches,
        ("leaves_total", "kind", "unique"): lambda stats: stats.leaf_unique,
        ("leaves_total", "kind", "collision"): lambda stats: stats.leaf_collisions,
        ("progress_leaves_total",): lambda stats: stats.progress_leaves,
        ("progress_total", "sign", "gain"): lambda stats: max(0, stats.progress_delta_sum),
        ("progress_total", "sign", "loss"): lambda stats: max(0, -stats.progress_delta_sum),
        ("rounds_total", "round", "2"): lambda stats: len(stats.rounds) > 1,
        ("round_candidates_total", "round", "1"): of_round(0, "candidates"),
        ("round_survivors_total", "round", "1"): of_round(0, "survivors"),
        ("round_simulations_total", "round", "2"): of_round(1, "simulations"),
        ("round_plies_total", "round", "2"): of_round(1, "max_depth"),
    }
    for name in StopCounts._fields:
        sums["stops_total", "reason", name] = lambda stats, name=name: getattr(stats.stops, name)
    for name in ("visit_entropy", "visit_top_share", "q_entropy", "q_top_share"):
        sums[f"{name}_sum",] = lambda stats, name=name: getattr(stats, name)

    def read():
        found = {}
        for family in text_string_to_metric_families(host.metrics_text()):
            for name, labels, value, *_ in family.samples:
                if labels.pop("game", None) == "prize_duel" and labels.pop("model", None):
                    found[name.removeprefix("leafpool_ismcts_"), *sum(labels.items(), ())] = value
        return {key: found[key] for key in sums}

    before = read()
    settings = ({}, BY_VISITS, {"max_root_candidates": 3, "max_candidates": 2, "max_depth": 3})
    replies = client.search_batch(
        search_request("prize_duel", moves=DEAL + list(played), seed=0, **each)
        for each in settings
        for played in ("", "8", "12")
    )
    grown = {key: value - before[key] for key, value in read().items()}
    stats = [reply.diagnostics for reply in replies]
    assert grown == pytest.approx({key: sum(map(of, stats)) for key, of in sums.items()})
