"""AlphaZero's search, one simulation at a time, with a score for every legal action."""

import math

import numpy as np

from leafpool_search.noise import draw, log_gamma_noise
from support.plain_gumbel import PlainNode, softmax


class PuctNode(PlainNode):
    noisy_priors = None

    def mean_results(self):
        return self.totals / np.maximum(self.visits, 1)

    def priors(self):
        return softmax(self.logits) if self.noisy_priors is None else self.noisy_priors

    def select(self):
        config, visits = self._config, 1 + self.visits.sum()
        unvisited = (self.value + self.totals.sum()) / visits - config.fpu_reduction
        q = np.where(self.visits > 0, self.mean_results(), unvisited)
        weight = config.c_puct + math.log((visits + config.c_puct_base + 1) / config.c_puct_base)
        return int((q + weight * self.priors() * math.sqrt(visits) / (1 + self.visits)).argmax())


def plain_puct(game, moves, evaluator, config, seed):
    """Returns the root and the chosen action."""
    root = PuctNode(game, moves, evaluator, config)
    count, share = len(root.names), config.dirichlet_fraction
    alpha = config.dirichlet_alpha or 10 / count
    gammas = [log_gamma_noise(np.uint64(draw(np.uint64(seed), i)), alpha) for i in range(count)]
    root.noisy_priors = (1 - share) * root.priors() + share * softmax(np.array(gammas))
    for _ in range(config.simulations):
        root.visit(root.select())
    best = max(range(count), key=lambda i: (root.visits[i], root.totals[i], root.priors()[i]))
    return root, root.names[best]
