"""CABT's token network."""

import dataclasses
import random

import numpy as np
import pytest
import torch

from leafpool_search import load_game
from leafpool_search.games.cabt.battle import start_of
from leafpool_search.plugin import PluginGame
from leafpool_server.models import ModelError, load_model, trainable
from leafpool_server.models.architecture import Architecture
from leafpool_server.models.checkpoint import save_checkpoint
from support import cabt_stand_in as toy

GAME = PluginGame(toy.StandIn())


@pytest.fixture(scope="module")
def leaves():
    battles = [toy.Battle(random.Random(seed)) for seed in range(3)]
    return GAME.leaves([GAME.position(start_of(b.observation, b.decks)) for b in battles])


def inputs_of(leaves):
    return map(torch.from_numpy, leaves.layout.unpack(leaves.inputs))


@pytest.mark.parametrize(
    ("precision", "error"),
    [pytest.param("float32", 1e-5, marks=pytest.mark.slow), ("float16", 0.005), ("bfloat16", 0.03)],
)
def test_a_checkpoint_serves_all_three_heads(tmp_path, leaves, device, precision, error):
    state, actions = inputs_of(leaves)
    for cards in (state[:, :, 1], actions[:, :, 2]):
        cards.add_(1201 * (cards > 0))  # ids that bfloat16 cannot hold
    leaves = dataclasses.replace(leaves, inputs=leaves.layout.float_rows([state, actions]))
    save_checkpoint(network := trainable.seeded(GAME), path := tmp_path / "tokens.safetensors")
    model = load_model(GAME, str(path), device=device, precision=precision)
    served = model.evaluate(leaves)
    model.close()
    logits, values, prizes = (head.detach().numpy() for head in network(state, actions))
    assert served.logits == pytest.approx(logits[leaves.action_rows(), leaves.actions], abs=error)
    assert np.stack([served.values, served.auxiliary]) == pytest.approx(
        np.stack([values, prizes]), abs=error
    )


def test_a_logit_follows_its_token_and_the_order_of_the_state_is_nothing(leaves):
    network, (state, actions) = trainable.seeded(GAME), inputs_of(leaves)
    logits, *heads = network(state, actions)
    flipped, *same = network(state.flip(1), actions.flip(1))
    torch.testing.assert_close((flipped.flip(1), *same), (logits, *heads))
    assert logits[0, 0] != logits[0, -1]


def test_it_refuses_another_games_inputs():
    with pytest.raises(ModelError, match="takes CABT's tokens"):
        trainable.build(load_game("connect_four"), Architecture(name="cabt_tokens"))
