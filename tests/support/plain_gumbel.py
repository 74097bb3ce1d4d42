"""The paper's algorithm, one simulation at a time, with none of the library's economies."""

import math

import numpy as np

from leafpool_search.noise import gumbel_noise


def softmax(logits):
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()


def considered_visits(considered, budget):
    """For each simulation, the number of visits that its root action must have."""
    if considered == 1:
        return list(range(budget))
    rounds, schedule, sweep = math.ceil(math.log2(considered)), [], 0
    while len(schedule) < budget:
        for _ in range(max(1, budget // (rounds * considered))):
            schedule += [sweep] * considered
            sweep += 1
        considered = max(2, considered // 2)
    return schedule[:budget]


class PlainNode:
    def __init__(self, game, moves, evaluator, config):
        self._context = game, moves, evaluator
        self._config = config
        position = game.position(moves=moves)
        self.over = position.outcome is not None
        if self.over:
            winner = position.outcome.winner
            self.value = 0 if winner is None else 1 if winner == position.mover else -1
            return
        leaves, self.names = game.named_leaves([position])
        evaluations = evaluator(leaves)
        self.actions, self.value = leaves.actions, float(evaluations.values[0])
        self.logits = np.float64(evaluations.logits - evaluations.logits.max())
        self.visits, self.totals = np.zeros((2, len(self.names)))
        self.children = {}

    def mixed_value(self):
        visited, total = self.visits > 0, self.visits.sum()
        q = self.totals[visited] / self.visits[visited]
        mean = np.average(q, weights=softmax(self.logits)[visited]) if total else 0
        return (self.value + total * mean) / (1 + total)

    def completed_q(self):
        q = self.totals / np.maximum(self.visits, 1)
        return np.where(self.visits > 0, q, self.mixed_value())

    def improved_logits(self):
        q, config = self.completed_q(), self._config
        if config.rescale_values:
            # As in mctx, the range covers illegal actions, which are never visited.
            every_q = [*q, *[self.mixed_value()] * (self._context[0].logit_count - len(q))]
            q = (q - min(every_q)) / max(np.ptp(every_q), 1e-8)
        return self.logits + (config.c_visit + self.visits.max()) * config.c_scale * q

    def select(self):
        shortfall = softmax(self.improved_logits()) - self.visits / (1 + self.visits.sum())
        return int(shortfall.argmax())

    def visit(self, index, depth=1):
        """Run a simulation through an action. Returns its result for this node's mover."""
        game, moves, evaluator = self._context
        is_new = index not in self.children
        if is_new:
            line = [*moves, self.names[index]]
            self.children[index] = type(self)(game, line, evaluator, self._config)
        child = self.children[index]
        if is_new or child.over or depth == self._config.max_depth:
            result = -child.value
        else:
            result = -child.visit(child.select(), depth + 1)
        self.visits[index] += 1
        self.totals[index] += result
        return result


def plain_search(game, moves, evaluator, config, seed):
    """Returns the root and the chosen action."""
    root = PlainNode(game, moves, evaluator, config)
    noise = np.array([gumbel_noise(np.uint64(seed), action) for action in root.actions])

    def best_with(visits):
        scores = config.gumbel_scale * noise + root.improved_logits()
        return int(np.where(root.visits == visits, scores, -np.inf).argmax())

    for visits in considered_visits(min(config.max_considered, len(noise)), config.budget):
        root.visit(best_with(visits))
    return root, root.names[best_with(root.visits.max())]
