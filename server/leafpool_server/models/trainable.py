"""What the built-in networks share: how one is made, and how it is traced for serving."""

import copy
import functools
import pkgutil
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import Graph, GraphModule, Proxy
from torch.fx.proxy import GraphAppendingTracer

from leafpool_search import Game
from leafpool_server.models.architecture import NETWORKS, Architecture, default_architecture


class Trainable(nn.Module):
    """A network from a game's inputs to logits `[B, logit_count]` and values `[B]`."""

    def __init__(self, game: Game, architecture: Architecture) -> None:
        super().__init__()
        self.game_name = game.name
        self.architecture = architecture


def build(game: Game, architecture: Architecture) -> Trainable:
    """A network with random weights."""
    network: Trainable = pkgutil.resolve_name(NETWORKS[architecture.name])(game, architecture)
    return network


def seeded(game: Game, seed: int = 0, architecture: Architecture | None = None) -> Trainable:
    """An untrained network whose weights depend only on `seed`."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return build(game, architecture or default_architecture(game))


def trace(network: Trainable, inputs: int) -> GraphModule:
    """Return the graph of `network` in inference mode.

    This takes milliseconds, where `torch.export` takes seconds. Unlike that and `symbolic_trace`,
    it patches nothing in torch, so other threads can go on running networks meanwhile.
    """
    graph, stand_in = Graph(), copy.deepcopy(network).eval()
    tracer = GraphAppendingTracer(graph)
    arguments = [Proxy(graph.placeholder(f"input{number}"), tracer) for number in range(inputs)]
    weights = stand_in.state_dict()
    for name in weights:
        owner, _, attribute = name.rpartition(".")
        layer = stand_in.get_submodule(owner)
        delattr(layer, attribute)
        setattr(layer, attribute, Proxy(graph.get_attr(name), tracer))
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.forward = functools.partial(_normalize, layer)  # type: ignore[method-assign]
    graph.output(tuple(output.node for output in stand_in(*arguments)))
    return GraphModule(weights, graph)


def _normalize(layer: Any, features: Tensor) -> Tensor:
    """Batch normalization without the layer's check of the input's shape, which a proxy lacks."""
    statistics = layer.weight, layer.bias, layer.running_mean, layer.running_var
    return torch.batch_norm(features, *statistics, False, 0.0, layer.eps, False)
