"""The order of the root's actions in a search that may end at any moment, or with a proof."""

from typing import NamedTuple

import numpy as np

from leafpool_search.compiled import Floats, Record, Records
from leafpool_search.gumbel.report import certainty, halving_winner
from leafpool_search.gumbel.selection import score_children
from leafpool_search.gumbel.tree import Arena
from leafpool_search.improvement import expected_value, improve_policy
from leafpool_search.pool import NONE

# In the middle of a stage, a root action with under this share of the most visits is a guess.
TRUSTED_SHARE = 0.5


class Ranking(NamedTuple):
    children: list[int]  # the best first
    contenders: Records  # the arms of those that trail the best by nothing but their scores


def rank_actions(arena: Arena, search: Record, *, halved: bool) -> Ranking:
    """By proof, then by winning a whole halving, then by having enough visits, then by score."""
    root = arena.nodes[search["root"]]
    winner = halving_winner(arena, search) if halved else NONE
    arms = arena.arms[: score_children(arena, root, search["config"])]
    numbers, children = arms["source"].tolist(), arena.nodes[arms["source"]]
    scores = children["noise"] + arms["logit"] + arms["bonus"]
    enough = TRUSTED_SHARE * arms["visits"].max(where=children["verdict"] == 0, initial=0)
    tiers = [
        (certainty(root, child), number == winner, min(visits, enough))
        for number, child, visits in zip(numbers, children, arms["visits"], strict=True)
    ]
    # A tie goes to the older child, which has the higher prior.
    order = sorted(range(len(arms)), key=lambda i: (tiers[i], scores[i]))[::-1]
    contenders = [i for i in order if tiers[i] == tiers[order[0]]]
    return Ranking([numbers[i] for i in order], arms[contenders])


def policy_and_value(arena: Arena, root: Record, contenders: Records) -> tuple[Floats, float]:
    """The improved policy among `contenders` alone, and the expectation of Q under it."""
    improve_policy(contenders)
    policy = np.zeros(root["edge_count"], np.float32)
    policy[arena.nodes["edge"][contenders["source"]] - root["first_edge"]] = contenders["policy"]
    return policy, expected_value(contenders)
