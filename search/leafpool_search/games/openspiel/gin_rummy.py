"""Keeps the opponent's true hand out of the worlds of gin rummy.

OpenSpiel resamples by shuffling that hand together with the stock, so which world a seed gives
depends on the hand. After the opponent's knock it does not resample at all. Here the game is
played again with other cards in the place of those that the mover never saw.
"""

import functools
import random
from collections.abc import Sequence
from typing import Any

MAX_POINTS = 10  # of a card


class _Seen:
    """A history, less the cards that the opponent drew from the stock and still holds."""

    def __init__(self, game: Any, history: Sequence[int], opponent: int) -> None:
        self._game, self._actions = game, list(history)
        self.blanks: list[int] = []  # where those draws are in the history
        state = game.new_initial_state()
        unseen, secret = set(state.legal_actions()), set()
        for index, action in enumerate(history):
            dealt, before = state.is_chance_node(), set(state.hands()[opponent])
            state.apply_action(action)
            hand = set(state.hands()[opponent])
            if dealt and action in hand:
                self.blanks.append(index)
                secret.add(action)
            elif dealt:
                unseen.remove(action)
            # When a card was drawn is a secret too, so each takes the earliest blank.
            for shown in sorted((before - hand) & secret):
                self._actions[self.blanks.pop(0)] = shown
                secret.remove(shown)
                unseen.remove(shown)
        self.unseen = sorted(unseen)
        self.known_in_hand = set(state.hands()[opponent]) - secret

    def filled(self, cards: Sequence[int]) -> Any:
        actions, state = dict(enumerate(self._actions)), self._game.new_initial_state()
        actions.update(zip(self.blanks, cards, strict=False))
        for action in actions.values():
            state.apply_action(action)
        return state

    @functools.cached_property
    def stand_in(self) -> Any:
        return self.filled(self.unseen)


class GinRummyDeterminizer:
    def __init__(self, game: Any) -> None:
        self._ranks = game.get_parameters()["num_ranks"]
        # A replay costs as much as twenty resamplings, and each root is determinized many times.
        self._seen = functools.lru_cache(maxsize=4096)(functools.partial(_Seen, game))

    def determinize(self, state: Any, rng: random.Random) -> Any:
        mover = state.current_player()
        seen = self._seen(tuple(state.history()), 1 - mover)
        if not state.knocked()[1 - mover]:
            return seen.stand_in.resample_from_infostate(mover, rng.random)
        allowance = state.knock_card() - sum(map(self._points, seen.known_in_hand))
        return seen.filled(self._deadwood(seen, allowance, rng))

    def _deadwood(self, seen: _Seen, allowance: int, rng: random.Random) -> list[int]:
        """Return cards for the blanks, with few enough points for the opponent to have knocked."""
        cards, rest = [], sorted(seen.unseen, key=self._points)
        for still_to_draw in reversed(range(len(seen.blanks))):
            most = allowance - sum(map(self._points, rest[:still_to_draw]))
            card = rng.choice([card for card in rest if self._points(card) <= most])
            rest.remove(card)
            cards.append(card)
            allowance -= self._points(card)
        return cards

    def _points(self, card: int) -> int:
        return int(min(card % self._ranks + 1, MAX_POINTS))
