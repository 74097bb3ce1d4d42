"""A network and its optimizers: one step of training, and the losses."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from leafpool_search import Game
from leafpool_server.models.trainable import Trainable
from leafpool_server.models.unpacking import Unpacker
from leafpool_server.training.examples import Examples
from leafpool_server.training.muon import Muon
from leafpool_server.training.settings import TrainingConfig, TrainingError
from leafpool_server.training.symmetries import Images

WARM_UP_STEPS = 20
DECAY_SHARE = 0.6  # of the run; over this last part the learning rate falls to zero
ILLEGAL_LOGIT = -1e4
IMAGE_STREAM = 1  # It keeps the images' random numbers apart from those that shuffle an epoch.


class Scores(NamedTuple):
    """Both losses are KL divergences from the target, so a perfect fit has 0."""

    policy_loss: float
    value_loss: float
    accuracy: float  # how often the likeliest action is one of the target's likeliest


class Batch(NamedTuple):
    inputs: list[Tensor]
    legal: Tensor  # [B, logit_count]
    policy: Tensor  # [B, logit_count]
    values: Tensor  # [B]


class Learner:
    def __init__(
        self, game: Game, network: Trainable, config: TrainingConfig, device: torch.device
    ) -> None:
        self.network = network
        self.steps_done = 0
        self._game, self._config, self._device = game, config, device
        self._unpack = Unpacker(device)
        self._images = Images(game.symmetries, device) if game.symmetries else None
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        layers = (layer for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d))
        matrices = dict.fromkeys(layer.weight for layer in layers if len(layer.weight) > 1)
        others = [weight for weight in network.parameters() if weight not in matrices]
        self._optimizers = (
            Muon(list(matrices), config.learning_rate, config.weight_decay),
            torch.optim.Adam(others, config.learning_rate),
        )

    def learn(self, examples: Examples, progress: float) -> Scores:
        """Take one step, with that share of the whole run done."""
        self.network.train().zero_grad()
        policy_loss, value_loss, accuracy = self._scores(self._augmented(self._batch(examples)))
        loss = policy_loss + self._config.value_weight * value_loss
        loss.backward()  # type: ignore[no-untyped-call]
        for optimizer in self._optimizers:
            optimizer.param_groups[0]["lr"] = self._learning_rate(progress)
            optimizer.step()
        self.steps_done += 1
        return Scores(policy_loss.item(), value_loss.item(), accuracy.item())

    @torch.no_grad()
    def score(self, examples: Examples) -> Scores:
        self.network.eval()
        return Scores(*map(float, self._scores(self._batch(examples))))

    def state(self) -> dict[str, Any]:
        return {
            "steps_done": self.steps_done,
            "network": self.network.state_dict(),
            "optimizers": [optimizer.state_dict()["state"] for optimizer in self._optimizers],
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from `state`, but with this learner's config."""
        self.steps_done = state["steps_done"]
        self.network.load_state_dict(state["network"])
        for optimizer, saved in zip(self._optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(optimizer.state_dict() | {"state": saved})

    def _learning_rate(self, progress: float) -> float:
        rising = (self.steps_done + 1) / WARM_UP_STEPS
        falling = (1 - progress) / DECAY_SHARE
        return self._config.learning_rate * min(rising, 1, falling)

    def _batch(self, examples: Examples) -> Batch:
        leaves = examples.leaves
        arrays = (leaves.inputs, leaves.action_rows(), leaves.actions, examples.policy)
        packed, rows, actions, targets = (torch.from_numpy(a).to(self._device) for a in arrays)
        policy = targets.new_zeros(len(leaves), self._game.logit_count)
        legal = torch.zeros_like(policy, dtype=torch.bool)
        policy.index_put_((rows, actions), targets, accumulate=True)  # actions may share a logit
        legal[rows, actions] = True
        values = torch.from_numpy(examples.values).to(self._device)
        return Batch(self._unpack(leaves.layout, packed), legal, policy, values)

    def _augmented(self, batch: Batch) -> Batch:
        """Return a random image of each example. It depends only on the seed and the step."""
        if self._images is None:
            return batch
        rng = np.random.default_rng([self._config.seed, self.steps_done, IMAGE_STREAM])
        chosen = self._images.draw(len(batch.values), rng)
        return batch._replace(
            inputs=self._images.of_inputs(batch.inputs, chosen),
            legal=self._images.of_logits(batch.legal, chosen),
            policy=self._images.of_logits(batch.policy, chosen),
        )

    def _scores(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        logits, values, *_ = self.network(*batch.inputs)
        if not values.isfinite().all():
            raise TrainingError(f"the network diverged at step {self.steps_done}: lower the rate")
        log_priors = logits.masked_fill(~batch.legal, ILLEGAL_LOGIT).log_softmax(1)
        policy_loss = functional.kl_div(log_priors, batch.policy, reduction="batchmean")
        # Unlike a squared error, cross-entropy still tells lopsided positions apart.
        chances, targets = (values + 1) / 2, (batch.values.clamp(-1, 1) + 1) / 2
        cross_entropy = functional.binary_cross_entropy
        value_loss = cross_entropy(chances, targets) - cross_entropy(targets, targets)
        chosen = batch.policy.gather(1, log_priors.argmax(1, keepdim=True)).squeeze(1)
        return policy_loss, value_loss, (chosen == batch.policy.amax(1)).float().mean()
