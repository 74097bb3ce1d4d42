"""Worlds that fit what the mover knows: each deck list, less the known cards, is shuffled."""

import collections
import math
import random
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from leafpool_search.compiled import INT, Ints
from leafpool_search.games.cabt.engine import Hidden
from leafpool_search.games.cabt.memory import UNKNOWN, Memory, cards_in_sight
from leafpool_search.games.cabt.observation import Json


class Guess(NamedTuple):
    """A deck list that the opponent may have."""

    cards: Sequence[int]
    weight: float = 1.0


def narrowed(guesses: Sequence[Guess], seen: Iterable[int]) -> list[Guess]:
    """Return the guesses that lack the fewest of the cards `seen`, with their posterior weights.

    A list's likelihood is the number of ways to draw those cards from it.
    """
    if len(guesses) == 1:
        return list(guesses)
    counts, scored = collections.Counter(seen).items(), []
    for cards, weight in guesses:
        copies = collections.Counter(cards)
        missing = sum([max(0, count - copies[card]) for card, count in counts])
        ways = math.prod([math.perm(copies[card], min(n, copies[card])) for card, n in counts])
        scored.append((missing, math.log(weight) + math.log(ways), cards))
    fewest = min(missing for missing, _, _ in scored)
    highest = max(score for missing, score, _ in scored if missing == fewest)
    return [Guess(cards, math.exp(score - highest)) for n, score, cards in scored if n == fewest]


class Belief:
    """A sampler of hidden cards. `memory` must have taken in `observation`."""

    def __init__(
        self,
        observation: Json,
        memory: Memory,
        your_deck: Sequence[int],
        guesses: Sequence[Guess],
        basics: Collection[int],
    ) -> None:
        current, in_sight = observation["current"], cards_in_sight(observation)
        you = current["yourIndex"]
        self._your_deck, self._basics = tuple(your_deck), basics
        guesses = narrowed(guesses, memory.opponent_cards.values())
        self._lists = [tuple(guess.cards) for guess in guesses]
        self._weights = [guess.weight for guess in guesses]
        self._searched_deck = [card["id"] for card in observation["select"]["deck"] or ()]
        self._setting_up = current["turn"] == 0
        hand = [
            memory.opponent_cards[serial]
            for serial in memory.opponent_hand
            if serial not in in_sight[1 - you]
        ]
        top = [] if self._searched_deck else memory.deck_tops[you]
        self._you = _Side(current["players"][you], in_sight[you], [], memory.prizes[you], top)
        self._opponent = _Side(
            current["players"][1 - you],
            in_sight[1 - you],
            hand,
            memory.prizes[1 - you],
            memory.deck_tops[1 - you],
        )

    def sample(self, rng: random.Random) -> Hidden:
        you, opponent = self._you, self._opponent
        yours = _Pile(self._your_deck, you, self._basics, rng)
        theirs = _Pile(rng.choices(self._lists, self._weights)[0], opponent, self._basics, rng)
        yours.take_basics(you.face_down_active)  # The engine knows which, and does not say.
        active = theirs.take_basics(opponent.face_down_active)
        hand = list(opponent.hand)
        # The engine fails on a player who is about to put a Basic Pokémon into play and has none.
        if self._setting_up and opponent.hand_count > len(hand) and not opponent.has_active:
            hand += theirs.take_basics(1)
        hand += theirs.take(opponent.hand_count - len(hand))
        return Hidden(
            your_deck=self._searched_deck or you.deal_deck(yours),
            your_prize=you.deal_prizes(yours, rng),
            opponent_deck=opponent.deal_deck(theirs),
            opponent_prize=opponent.deal_prizes(theirs, rng),
            opponent_hand=hand,
            opponent_active=active,
        )


class _Pile:
    """The shuffled cards of a list that `side` may hide. If they run out, others are copied."""

    def __init__(
        self,
        listed: tuple[int, ...],
        side: "_Side",
        basics: Collection[int],
        rng: random.Random,
    ) -> None:
        unseen = side.unseen(listed)
        # Sorting by random numbers is several times quicker than `shuffle`.
        order = np.frombuffer(rng.randbytes(4 * len(unseen)), "<u4").argsort(kind="stable")
        self._cards: list[int] = unseen[order].tolist()
        self._listed, self._basics, self._rng = listed, basics, rng

    def take(self, count: int) -> list[int]:
        taken, self._cards = self._cards[:count], self._cards[count:]
        if len(taken) < count:
            taken += self._rng.choices(self._listed, k=count - len(taken))
        return taken

    def take_basics(self, count: int) -> list[int]:
        taken = []
        for _ in range(count):
            # Taking the first in the pile would leave too few of them near its top.
            if left := [index for index, card in enumerate(self._cards) if card in self._basics]:
                taken.append(self._cards.pop(self._rng.choice(left)))
            else:
                taken.append(self._rng.choice([c for c in self._listed if c in self._basics]))
        return taken


class _Side:
    """One player's hidden piles, and the cards that are known to be in them."""

    def __init__(
        self,
        player: Json,
        in_sight: dict[int, int],
        hand: list[int],
        prizes: list[int],
        deck_top: list[int],
    ) -> None:
        self._deck_count, self.hand_count = player["deckCount"], player["handCount"]
        self.has_active = bool(player["active"])
        self.face_down_active = player["active"].count(None)
        self._shown_prizes = [card and card["id"] for card in player["prize"]]  # None if face down
        hidden_prizes = collections.Counter(prizes) - collections.Counter(self._shown_prizes)
        # A memory that has missed observations may know of more cards than a pile has.
        self._prizes = sorted(hidden_prizes.elements())[: self._shown_prizes.count(None)]
        self._deck_top = deck_top[max(0, len(deck_top) - self._deck_count) :]
        self.hand = hand[: self.hand_count]
        self._unseen: dict[tuple[int, ...], Ints] = {}
        self._known = collections.Counter(
            [*in_sight.values(), *self.hand, *self._prizes, *self._deck_top]
        )

    def unseen(self, listed: tuple[int, ...]) -> Ints:
        if listed not in self._unseen:
            rest = collections.Counter(listed) - self._known
            self._unseen[listed] = np.array(sorted(rest.elements()), INT)
        return self._unseen[listed]

    def deal_deck(self, pile: _Pile) -> list[int]:
        top = [pile.take(1)[0] if card == UNKNOWN else card for card in self._deck_top]
        return pile.take(self._deck_count - len(top)) + top

    def deal_prizes(self, pile: _Pile, rng: random.Random) -> list[int]:
        cards = self._prizes + pile.take(self._shown_prizes.count(None) - len(self._prizes))
        rng.shuffle(cards)  # Nobody knows which prize is which.
        return [card or cards.pop() for card in self._shown_prizes]
