"""A network for Leduc poker that is close to an equilibrium, distilled from OpenSpiel's CFR+.

It shows what a search does to a policy that cannot be improved.
"""

import collections
from typing import Any

import numpy as np
import pyspiel
import torch

from benchmarks import leduc_strength as leduc
from benchmarks.peers.open_spiel_ismcts import GAME
from leafpool_search import load_game
from leafpool_search.games.leduc_poker import BETS, MAX_STAKE
from leafpool_server.models.trainable import seeded
from leafpool_server.training.learner import ILLEGAL_LOGIT

ITERATIONS, STEPS, LEARNING_RATE = 300, 4000, 0.01


def solved(iterations: int = ITERATIONS) -> leduc.Policy:
    solver = pyspiel.CFRPlusSolver(GAME)
    for _ in range(iterations):
        solver.evaluate_and_update_policy()
    policy: leduc.Policy = solver.tabular_average_policy().policy_table()
    return policy


def action_values(policy: leduc.Policy) -> np.ndarray:
    """Return the exact Q of each action in `leduc.SETS`, if both players follow `policy`."""
    sums: dict[str, Any] = collections.defaultdict(lambda: np.zeros(len(BETS)))
    weights: dict[str, float] = collections.defaultdict(float)

    def value(state: Any, reach: np.ndarray) -> float:
        """`reach` has the probability of each player's moves so far, and then of chance's."""
        if state.is_terminal():
            return float(state.player_return(0) / MAX_STAKE)
        mover, total, q = state.current_player(), 0.0, np.zeros(GAME.max_chance_outcomes())
        name = state.information_state_string() if mover >= 0 else ""
        for action, share in policy[name] if name else state.chance_outcomes():
            after = reach.copy()
            after[mover] *= max(share, 1e-12)
            q[action] = value(state.child(action), after)
            total += share * q[action]
        if name:
            weights[name] += (belief := reach[1 - mover] * reach[-1])
            sums[name] += belief * q[: len(BETS)] * (-1 if mover else 1)
        return total

    value(GAME.new_initial_state(), np.ones(3))
    return np.array([sums[name] / weights[name] for name in leduc.SETS])


def distilled() -> torch.nn.Module:
    """Return the built-in network, fitted to the solver's policy and to its values."""
    policy, states = solved(), [state for state, _ in leduc.SETS.values()]
    shares = torch.tensor(leduc.as_shares(policy)).float()
    values = (shares * torch.tensor(action_values(policy)).float()).sum(1)
    inputs = torch.tensor([state.information_state_tensor() for state in states])
    legal = torch.tensor([state.legal_actions_mask() for state in states]).bool()
    network = seeded(load_game("leduc_poker")).train()
    optimizer = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, STEPS)
    for _ in range(STEPS):
        logits, predicted = network(inputs)
        loss = torch.nn.functional.cross_entropy(logits.masked_fill(~legal, ILLEGAL_LOGIT), shares)
        optimizer.zero_grad()
        (loss + torch.nn.functional.mse_loss(predicted, values)).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        schedule.step()
    return network.eval()
