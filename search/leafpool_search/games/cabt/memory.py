"""What a player has seen earlier in its game, and cannot see now."""

import collections
import zlib
from collections.abc import Iterator, Sequence
from typing import Annotated, TypeAlias

import msgspec

from leafpool_search.errors import InvalidInputError
from leafpool_search.games.cabt.observation import DECK, DECK_SIZE, HAND, PRIZE, Json

# These are the types of the log entries that move hidden cards.
SHUFFLE, DRAW, HIDDEN_DRAW, MOVE, HIDDEN_MOVE = 0, 4, 5, 6, 7
UNKNOWN = 0  # This stands in place of a card's id.
_BOUNDED = msgspec.Meta(max_length=4 * DECK_SIZE)
_Pile: TypeAlias = Annotated[list[int], _BOUNDED]
_ATTACHMENTS = ("energyCards", "tools", "preEvolution")


class Memory(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """One player's knowledge. Show it each of that player's observations, in order.

    It claims only what is certain, so it forgets a pile from which a card has gone unseen.
    """

    opponent_cards: Annotated[dict[int, int], _BOUNDED] = {}  # These are all seen ids, by serial.
    opponent_hand: _Pile = []  # These are serials.
    # These two have card ids for players 0 and 1. The top of a deck comes last.
    prizes: tuple[_Pile, _Pile] = msgspec.field(default_factory=lambda: ([], []))
    deck_tops: tuple[_Pile, _Pile] = msgspec.field(default_factory=lambda: ([], []))
    seat: int | None = None
    turn: int = 0
    last: int = 0  # This is a checksum of the last observation, which must not count twice.

    def observe(self, observation: Json, your_full_deck: Sequence[int]) -> None:
        """Take in an observation as Kaggle gives it. One of an earlier turn begins a new game."""
        if not (current := observation["current"]):
            return
        you, checksum = current["yourIndex"], zlib.crc32(observation["search_begin_input"].encode())
        in_sight = cards_in_sight(observation)
        if foreign := set(in_sight[you].values()).difference(your_full_deck):
            raise InvalidInputError(
                f"start: your_full_deck lacks the card {min(foreign)}, which the mover has"
            )
        if (you, checksum) == (self.seat, self.last):
            return
        if current["turn"] < self.turn:
            self.opponent_cards, self.opponent_hand = {}, []
            self.prizes, self.deck_tops = ([], []), ([], [])
        elif self.seat not in (None, you):
            raise InvalidInputError(
                f"start: memory is that of player {self.seat}, and the observation is player "
                f"{you}'s; keep one memory for each player"
            )
        self.seat, self.turn, self.last = you, current["turn"], checksum
        for entry in observation.get("logs") or ():
            if "playerIndex" in entry:
                self._follow(entry, entry["playerIndex"], you)
        self.opponent_cards |= in_sight[1 - you]
        if observation["select"]["deck"]:  # The cards that are not in the deck are the prizes.
            rest = collections.Counter(your_full_deck)
            rest.subtract(in_sight[you].values())
            prizes = current["players"][you]["prize"]
            if min(rest.values()) >= 0 and rest.total() == prizes.count(None):
                face_up = [card["id"] for card in prizes if card]
                self.prizes[you][:] = [*rest.elements(), *face_up]

    def _follow(self, entry: Json, owner: int, you: int) -> None:
        kind, card, serial = entry["type"], entry.get("cardId", UNKNOWN), entry.get("serial")
        source, target = entry.get("fromArea"), entry.get("toArea")
        if kind in (DRAW, HIDDEN_DRAW):
            source, target = DECK, HAND
        top, prizes = self.deck_tops[owner], self.prizes[owner]
        if kind == SHUFFLE:
            top.clear()
        if source == DECK and top:
            # A card that is seen to leave may have been searched for, and not been on top.
            if top[-1] != card and card in top:
                top.remove(card)
            elif kind != MOVE or top[-1] in (card, UNKNOWN):
                top.pop()
        if target == DECK and (card or top):
            top.append(card)
        if source == PRIZE and not card:
            prizes.clear()
        elif source == PRIZE and card in prizes:
            prizes.remove(card)
        if target == PRIZE and card:
            prizes.append(card)
        # Logs that are made up must not grow a pile, and the time to search it, without end.
        del top[:-DECK_SIZE], prizes[:-DECK_SIZE], self.opponent_hand[:-DECK_SIZE]
        if owner == you:
            return
        if source == HAND and not card:
            self.opponent_hand.clear()
        if card and serial is not None:
            self.opponent_cards[serial] = card
            if serial in self.opponent_hand:  # Playing or attaching it is logged without areas.
                self.opponent_hand.remove(serial)
            if target == HAND:
                self.opponent_hand.append(serial)


def cards_in_sight(observation: Json) -> tuple[dict[int, int], dict[int, int]]:
    """Return the ids of each player's cards that an observation shows, by serial.

    A card can be shown twice, such as the source of an effect that is also in play.
    """
    found: tuple[dict[int, int], dict[int, int]] = {}, {}
    for card in _shown(observation):
        found[card["playerIndex"]][card["serial"]] = card["id"]
    return found


def _shown(observation: Json) -> Iterator[Json]:
    select, current = observation["select"], observation["current"]
    piles = [[select["effect"], select["contextCard"]], select["deck"]]
    piles += current["looking"], current["stadium"]
    for player in current["players"]:
        piles += player["hand"], player["discard"], player["prize"]
        for pokemon in filter(None, player["active"] + player["bench"]):
            piles += [pokemon], *(pokemon[attachment] for attachment in _ATTACHMENTS)
    for pile in piles:
        yield from filter(None, pile or ())
