"""A real battle as the live game of self-play and matches."""

from collections.abc import Sequence

import msgspec

from leafpool_search.errors import InvalidInputError, quoted
from leafpool_search.games.cabt import options
from leafpool_search.games.cabt.battle import Battle
from leafpool_search.games.cabt.belief import Guess, narrowed
from leafpool_search.games.cabt.memory import Memory
from leafpool_search.games.cabt.observation import Json, Observation
from leafpool_search.games.cabt.progress import prize_lead
from leafpool_search.plugin import LiveGame


class LiveBattle(LiveGame):
    """Each player has a memory, and knows only that the other's deck is from `pool`.

    `fields` go into every observation's `start`. A selection that leaves no choice is played.
    """

    def __init__(self, battle: Battle, pool: Sequence[Sequence[int]], fields: Json) -> None:
        self._battle, self._fields = battle, fields
        self._guesses, self._memories = list(map(Guess, pool)), (Memory(), Memory())
        self._advance()

    def observation(self, reveal: bool) -> str:
        # The memory has taken in the logs, which can be longer than all the rest.
        fields: Json = self._fields | {"observation": self._battle.observation | {"logs": []}}
        if self._seen.payoff is None:
            mover = self._seen.current.your_index
            memory = self._memories[mover]
            guesses = narrowed(self._guesses, memory.opponent_cards.values())
            fields |= {"your_full_deck": self._battle.decks[mover], "memory": memory}
            fields["opponent_prior_deck"] = [guess.cards for guess in guesses]
            if reveal:
                fields["hidden"] = self._battle.hidden()._asdict()
        return msgspec.json.encode(fields).decode()

    def play(self, move: str) -> None:
        for action in self._actions:
            if action.name == move:
                self._battle.select(action.data)
                self._advance()
                return
        raise InvalidInputError(f"move: {quoted(move)} is not one of the legal moves")

    def lead(self) -> float:
        return prize_lead(self._seen)

    def close(self) -> None:
        self._battle.close()

    def _advance(self) -> None:
        battle = self._battle
        while True:
            self._seen = seen = msgspec.convert(battle.observation, Observation)
            self._actions = options.actions(seen) if seen.payoff is None else ()
            if not self._actions:
                return
            mover = seen.current.your_index
            self._memories[mover].observe(battle.observation, battle.decks[mover])
            if not options.is_forced(self._actions):
                return
            battle.select(self._actions[0].data)
