"""Worlds that fit an observation: each deck list, less the cards in sight, is dealt at random."""

import collections
import random
from collections.abc import Collection, Iterator, Sequence

from leafpool_search.games.cabt.engine import DECK_SIZE, Hidden, Json

ATTACHMENTS = ("energyCards", "tools", "preEvolution")


class Belief:
    """A sampler of hidden cards, from the mover's deck list and a guess at the opponent's."""

    def __init__(
        self, observation: Json, deck_lists: Sequence[Sequence[int]], basics: Collection[int]
    ) -> None:
        current = observation["current"]
        mover = current["yourIndex"]
        # A card can be in sight twice, such as the source of an effect that is also in play.
        in_sight = {card["serial"]: card for card in _cards_in_sight(observation)}.values()
        self._you, self._opponent = (
            _Side(
                current["players"][player],
                deck_list,
                [card["id"] for card in in_sight if card["playerIndex"] == player],
                basics,
            )
            for player, deck_list in zip((mover, 1 - mover), deck_lists, strict=True)
        )
        self._searched_deck = [card["id"] for card in observation["select"]["deck"] or ()]
        self._setting_up = current["turn"] == 0

    def sample(self, rng: random.Random) -> Hidden:
        you, opponent = self._you, self._opponent
        yours, theirs = you.shuffled(rng), opponent.shuffled(rng)
        yours.take_basics(you.face_down_active)  # the engine knows which, and does not say
        active = theirs.take_basics(opponent.face_down_active)
        # The engine fails on a player who is about to put a Basic Pokémon into play and has none.
        needs_basic = self._setting_up and opponent.hand_count and not opponent.has_active
        hand = theirs.take_basics(int(needs_basic))
        hand += theirs.take(opponent.hand_count - len(hand))
        return Hidden(
            your_deck=self._searched_deck or yours.take(you.deck_count),
            your_prize=[card or yours.take(1)[0] for card in you.prizes],
            opponent_deck=theirs.take(opponent.deck_count),
            opponent_prize=[card or theirs.take(1)[0] for card in opponent.prizes],
            opponent_hand=hand,
            opponent_active=active,
        )


class _Side:
    def __init__(
        self, player: Json, deck_list: Sequence[int], in_sight: list[int], basics: Collection[int]
    ) -> None:
        self.deck_count, self.hand_count = player["deckCount"], player["handCount"]
        self.prizes = [card and card["id"] for card in player["prize"]]  # None if face down
        self.has_active = bool(player["active"])
        self.face_down_active = player["active"].count(None)
        counts = self.deck_count, self.hand_count, len(self.prizes), len(player["active"])
        if not all(0 <= count <= DECK_SIZE for count in counts):
            raise ValueError(f"a pile does not have 0 to {DECK_SIZE} cards")
        unseen = collections.Counter(deck_list) - collections.Counter(in_sight)
        self._unseen, self._deck_list, self._basics = sorted(unseen.elements()), deck_list, basics

    def shuffled(self, rng: random.Random) -> "_Pile":
        cards = sorted(self._unseen, key=lambda _: rng.random())  # quicker than `shuffle`
        return _Pile(cards, self._deck_list, self._basics, rng)


class _Pile:
    """Shuffled cards. If a wrong deck list makes them run out, listed cards are copied."""

    def __init__(
        self, cards: list[int], listed: Sequence[int], basics: Collection[int], rng: random.Random
    ) -> None:
        self._cards, self._listed, self._basics, self._rng = cards, listed, basics, rng

    def take(self, count: int) -> list[int]:
        taken, self._cards = self._cards[:count], self._cards[count:]
        return taken + self._rng.choices(self._listed, k=count - len(taken))

    def take_basics(self, count: int) -> list[int]:
        taken = []
        for _ in range(count):
            # Taking the first in the pile would leave too few of them near its top.
            if left := [index for index, card in enumerate(self._cards) if card in self._basics]:
                taken.append(self._cards.pop(self._rng.choice(left)))
            else:
                taken.append(self._rng.choice([c for c in self._listed if c in self._basics]))
        return taken


def _cards_in_sight(observation: Json) -> Iterator[Json]:
    select, current = observation["select"], observation["current"]
    piles = [[select["effect"], select["contextCard"]], select["deck"]]
    piles += current["looking"], current["stadium"]
    for player in current["players"]:
        piles += (player[zone] for zone in ("hand", "discard", "prize", "active", "bench"))
    for pile in piles:
        for card in filter(None, pile or ()):
            yield card
            for attachment in ATTACHMENTS:
                yield from card.get(attachment, ())
