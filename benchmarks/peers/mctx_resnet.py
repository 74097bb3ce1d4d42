"""mctx on pgx's environments, with a Leafpool ResNet's weights in JAX, on all cores."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import pgx
import torch
from torch.nn.utils.fusion import fuse_conv_bn_eval

from benchmarks.measure import Tasks
from leafpool_search import load_game
from leafpool_server.models.resnet import NormalizedConv, PlanePolicy, ResNet

NAME = "mctx + pgx, same network"
SEARCHES, SIMULATIONS, OPENING_PLIES = 128, 32, 6


def searches(network: ResNet) -> Tasks:
    for name, layer in list(network.eval().named_modules()):
        if isinstance(layer, NormalizedConv):
            network.set_submodule(name, fuse_conv_bn_eval(layer.conv, layer.norm))
    environment, forward = pgx.make(network.game_name), _in_jax(network)
    step = jax.vmap(environment.step)

    def evaluate(states: Any) -> tuple[Any, Any]:
        logits, values = forward(states.observation.astype(jnp.float32))
        return jnp.where(states.legal_action_mask, logits, -1e9), values * ~states.terminated

    def play(_params: None, _key: Any, actions: Any, states: Any) -> tuple[Any, Any]:
        children = step(states, actions)
        logits, values = evaluate(children)
        rewards = children.rewards[jnp.arange(SEARCHES), states.current_player]
        discounts = jnp.where(children.terminated, 0.0, -1.0)
        output = mctx.RecurrentFnOutput(
            reward=rewards, discount=discounts, prior_logits=logits, value=values
        )
        return output, children

    @jax.jit
    def search(states: Any) -> Any:
        logits, values = evaluate(states)
        root = mctx.RootFnOutput(prior_logits=logits, value=values, embedding=states)
        output = mctx.gumbel_muzero_policy(
            None, jax.random.key(0), root, play, SIMULATIONS, ~states.legal_action_mask
        )
        return output.search_tree.summary().visit_counts.sum(), output.action_weights

    states = jax.vmap(environment.init)(jax.random.split(jax.random.key(0), SEARCHES))
    advance = jax.jit(step)
    for key in jax.random.split(jax.random.key(1), OPENING_PLIES):
        states = advance(states, jax.random.categorical(key, jnp.log(states.legal_action_mask)))
    _require_same_outputs(network, forward, np.float32(states.observation))
    return [lambda: int(jax.block_until_ready(search(states))[0])]


def _in_jax(network: Any) -> Callable[[Any], tuple[Any, Any]]:
    """`ResNet.forward` over `[B, height, width, planes]`."""

    def array(tensor: torch.Tensor) -> Any:
        return tensor.detach().numpy()

    def conv(layer: Any, planes: Any) -> Any:
        weights, order = array(layer.weight.permute(2, 3, 1, 0)), ("NHWC", "HWIO", "NHWC")
        convolved = jax.lax.conv_general_dilated(planes, weights, (1, 1), "SAME", None, None, order)
        return convolved + array(layer.bias)

    def linear(layer: Any, inputs: Any) -> Any:
        return inputs @ array(layer.weight).T + (0 if layer.bias is None else array(layer.bias))

    def forward(planes: Any) -> tuple[Any, Any]:
        relu, policy, value = jax.nn.relu, network.policy, network.value
        planes = relu(conv(network.stem, planes) + array(network.square_bias.permute(0, 2, 3, 1)))
        for block in network.tower:
            planes = relu(planes + conv(block.second, relu(conv(block.first, planes))))
        rows = len(planes)
        squares = planes.reshape(rows, -1, planes.shape[-1])
        if isinstance(policy, PlanePolicy):
            logits = linear(policy.planes, squares).swapaxes(1, 2).reshape(rows, -1)
            logits += array(policy.bias)
        else:
            logits = linear(policy[3], relu(linear(policy[0], squares)).reshape(rows, -1))
        pooled, norm = relu(linear(value.features, squares)).mean(1), value.norm
        scale = array(norm.weight / (norm.running_var + norm.eps).sqrt())
        pooled = (pooled - array(norm.running_mean)) * scale + array(norm.bias)
        return logits, jnp.tanh(linear(value.output, relu(linear(value.hidden, pooled))))[:, 0]

    return forward


def _require_same_outputs(network: ResNet, forward: Callable[[Any], Any], planes: Any) -> None:
    sizes = [tensor.shape[0] for tensor in load_game(network.game_name).layout.tensors]
    with torch.inference_mode():
        wanted = network(*torch.tensor(planes).permute(0, 3, 1, 2).split(sizes, 1))
    for got, expected in zip(forward(planes), wanted, strict=True):
        np.testing.assert_allclose(got, expected.numpy(), atol=1e-3, rtol=1e-3)
