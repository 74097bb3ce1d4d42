"""What the user of the trainer decides. This module is light, so that `--help` is quick."""

import enum
from dataclasses import dataclass

BUFFER_MB = 128


class TrainingError(Exception):
    """Training cannot go on. The message names the file or the setting, and the cause."""


class PolicyTarget(enum.StrEnum):
    """Which column of a shard the policy learns."""

    POLICY = "policy"
    VISITS = "visits"


@dataclass(frozen=True)
class Targets:
    """What a network is to learn from a recorded decision."""

    policy_target: PolicyTarget = PolicyTarget.POLICY
    outcome_weight: float = 0.0  # The rest of the value target is the searches' value.
    td_lambda: float = 0.7  # Each later search's value counts this much less in that.

    def __post_init__(self) -> None:
        for name in ("outcome_weight", "td_lambda"):
            if not 0 <= (share := getattr(self, name)) <= 1:  # NaN fails too.
                raise TrainingError(f"{name}: {share} is not between 0 and 1")


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """How a network learns from its examples."""

    rounds: int = 25  # Each ends with a point on the curves, and a save.
    steps: int = 100  # in each round
    batch_size: int = 128
    learning_rate: float = 0.007
    weight_decay: float = 0.02
    value_weight: float = 4.0
    auxiliary_weight: float = 1.0
    targets: Targets = Targets()
    mixed_precision: bool = False
    seed: int = 0


@dataclass(frozen=True)
class Promotion:
    """The match that a new version must win, against the one that serves, to take its place."""

    games: int = 0  # With none, every version serves.
    score: float = 0.55

    def passes(self, score: float) -> bool:
        return score >= self.score
