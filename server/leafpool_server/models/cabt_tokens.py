"""A small network over CABT's tokens, with heads for the policy, the value and the prizes."""

from torch import Tensor, nn

from leafpool_search import Game
from leafpool_search.games.cabt import tokens
from leafpool_server.models.architecture import Architecture
from leafpool_server.models.base import ModelError
from leafpool_server.models.trainable import Trainable

CARDS = ATTACKS = 2048  # an id past the end of a table shares its last row
CODES = 64  # of a token's kind, an option's type, an area, a place or a count
SUM_SCALE = 16  # keeps the sum of a typical state's tokens near the size of one


class CabtTokens(Trainable):
    """The state's tokens are embedded and summed, and each action's token is scored against them.

    The third output is the prize head, ISMCTS's auxiliary value: the mover's lead in prizes.
    """

    def __init__(self, game: Game, architecture: Architecture) -> None:
        super().__init__(game, architecture)
        if tuple(tensor.shape for tensor in game.layout.tensors) != tokens.SHAPES:
            raise ModelError(f"this network takes CABT's tokens, which {game.name} does not give")
        width = architecture.channels

        def table(rows: int) -> nn.Embedding:
            return nn.Embedding(rows, width, padding_idx=0)

        self.cards, self.attacks = table(CARDS), table(ATTACKS)
        self.kinds, self.amounts, self.places = table(CODES), table(CODES), table(CODES)
        self.types, self.areas = table(CODES), table(CODES)
        self.numbers, self.counts, self.pokemon = table(CODES), table(CODES), table(CARDS)
        self.state_token, self.action_token = nn.Linear(width, width), nn.Linear(width, width)
        self.tower = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)
            )
            for _ in range(architecture.blocks)
        )
        self.norm = nn.LayerNorm(width)
        self.question, self.policy = nn.Linear(width, width), nn.Linear(width, 1)
        self.value, self.prizes = nn.Linear(width, 1), nn.Linear(width, 1)

    def forward(self, state: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = self._state(state)
        for block in self.tower:
            features = features + block(features)
        features = self.norm(features)
        answers = self._actions(actions) + self.question(features).unsqueeze(1)
        logits = self.policy(answers.relu()).squeeze(2)
        value, prizes = (head(features).squeeze(1).tanh() for head in (self.value, self.prizes))
        return logits, value, prizes

    def _state(self, state: Tensor) -> Tensor:
        kind, card, place, amount = (state[:, :, field] for field in range(4))
        embedded = _rows(self.kinds, kind) + _rows(self.cards, card) + _rows(self.places, place)
        size = amount.clamp(min=0).log1p().unsqueeze(2)
        each = self.state_token(embedded + size * _rows(self.amounts, kind)).relu()
        summed: Tensor = (each * (kind > 0).unsqueeze(2)).sum(1) / SUM_SCALE
        return summed

    def _actions(self, actions: Tensor) -> Tensor:
        tables = (
            *(self.types, self.areas, self.cards, self.places, self.pokemon, self.attacks),
            *(self.numbers, self.cards, self.cards, self.counts),
        )  # in the order of `tokens.ACTION_FIELDS`
        first, *others = (_rows(table, actions[:, :, field]) for field, table in enumerate(tables))
        embedded: Tensor = self.action_token(sum(others, first))
        return embedded


def _rows(table: nn.Embedding, ids: Tensor) -> Tensor:
    rows: Tensor = table(ids.long().clamp(0, table.num_embeddings - 1))
    return rows
