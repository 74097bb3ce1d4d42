"""Leduc poker: six cards, an ante of 1, and two rounds with up to two raises of 2, then of 4.

`moves` are the first player's card, the second's, bets, the board card, and bets.

The network's input is OpenSpiel's information state tensor, 30 bits: the mover, the mover's
card, the board card, and a call bit and a raise bit for each of four turns in each round. Those
bits are also the key of the information set.
"""

import numpy as np
from numpy.typing import NDArray

from leafpool_search.compiled import Bools
from leafpool_search.compiled_game import CHANCE, CompiledRules, Rng, State, randrange
from leafpool_search.errors import InvalidInputError

PLAYERS = ("first", "second")
CARDS = ("Jh", "Js", "Qh", "Qs", "Kh", "Ks")  # a card's rank is half its index
BETS = ("fold", "call", "raise")
FOLD, CALL, RAISE = range(3)
DECK = len(CARDS)
UNKNOWN = DECK  # in place of a card: not dealt yet, or given as "?"
BOARD = 2  # the place of its card, after the players'
MAX_RAISES = 2
MAX_STAKE = 13  # payoffs are in units of this
OWN_CARD_BIT, BOARD_BIT, BETS_BIT, INPUT_BITS = 2, 8, 14, 30
ROUND_BITS = 8
OTHER_SUIT = [bit ^ 1 if OWN_CARD_BIT <= bit < BETS_BIT else bit for bit in range(INPUT_BITS)]

# A phase up to `BOARD` is the place of the card that is due.
BETTING, FOLDED, SHOWDOWN = range(BOARD + 1, BOARD + 4)
STATE = {
    "bets": np.int32,  # the input's bits from BETS_BIT
    "cards": (np.int8, 3),
    "matched": np.int8,  # the chips that both players have put in
    "owed": np.int8,  # what the mover must add to call
    "turns": np.int8,  # in this round
    "raises": np.int8,  # in this round
    "mover": np.int8,  # after a fold, the player who folded
    "phase": np.int8,
}


def setup(state: State) -> None:
    state.cards[:], state.matched = UNKNOWN, 1


def mover(state: State) -> int:
    return CHANCE if state.phase <= BOARD else int(state.mover)


def legal_actions(state: State, legal: Bools) -> None:
    if state.phase == BETTING:
        legal[FOLD], legal[CALL], legal[RAISE] = state.owed > 0, True, state.raises < MAX_RAISES
        return
    for card in range(DECK):
        legal[card] = card != state.cards[0] and card != state.cards[1]
    legal[UNKNOWN] = state.phase != BOARD


def weight(state: State, card: int) -> int:
    return 0 if card == UNKNOWN else 1


def play(state: State, move: int) -> None:
    if state.phase <= BOARD:
        state.cards[state.phase] = move
        state.phase = 1 if state.phase == 0 else BETTING
    elif move == FOLD:
        state.phase = FOLDED
    else:
        second_round = state.cards[BOARD] != UNKNOWN
        state.bets |= 1 << (ROUND_BITS * second_round + 2 * state.turns + (move == RAISE))
        state.matched += state.owed
        state.owed = (4 if second_round else 2) if move == RAISE else 0
        state.raises += move == RAISE
        state.turns += 1
        state.mover = 1 - state.mover
        if move == CALL and state.turns > 1:
            state.phase = SHOWDOWN if second_round else BOARD
            state.turns = state.raises = state.mover = 0


def payoff(state: State) -> float | None:
    if state.phase < FOLDED:
        return None
    won = lead(state) if state.phase == SHOWDOWN else 2.0 * state.mover - 1
    return float(won * state.matched / MAX_STAKE)


def progress(state: State) -> float:
    """Return what a showdown is worth if the last raise is called."""
    return float(lead(state) * (state.matched + state.owed) / MAX_STAKE)


def lead(state: State) -> float:
    """Return what the first player expects to win at a showdown, for each chip at stake."""
    first, second, board = state.cards[0] >> 1, state.cards[1] >> 1, state.cards[BOARD] >> 1
    first, second = first + DECK * (first == board), second + DECK * (second == board)
    share = int(first > second) - int(first < second)
    # One of the four cards that can still come pairs the lower hand.
    return share * (0.5 if state.cards[BOARD] == UNKNOWN else 1.0)


def seen_bits(state: State) -> int:
    own = 1 << (OWN_CARD_BIT + state.cards[state.mover])
    board = 0 if state.cards[BOARD] == UNKNOWN else 1 << (BOARD_BIT + state.cards[BOARD])
    return int(1 << state.mover | own | board | state.bets << BETS_BIT)


def encode(state: State, words: NDArray[np.int64]) -> None:
    words[0] = seen_bits(state)


def determinize(state: State, rng: Rng) -> None:
    own, board = state.cards[state.mover], state.cards[BOARD]
    card = randrange(rng, DECK - 1 - (board != UNKNOWN))
    card += card >= min(own, board)
    state.cards[1 - state.mover] = card + (card >= max(own, board))


def previous_decision(state: State) -> int | None:
    """Play all bets but the last again, from the deal."""
    bets, board = state.bets, state.cards[BOARD]
    if bets == 0:
        return None
    state.bets = state.owed = state.turns = state.raises = state.mover = 0
    state.cards[BOARD], state.matched, last = UNKNOWN, 1, FOLD
    for bit in range(INPUT_BITS - BETS_BIT):
        if bets >> bit & 1:
            if last != FOLD:
                play(state, last)
            if state.phase == BOARD:
                play(state, board)
            last = RAISE if bit & 1 else CALL
    return last


def validate(state: State) -> None:
    needed = {BETTING: [state.mover], SHOWDOWN: [0, 1]}.get(state.phase, [])
    reason = "a showdown needs both cards" if needed[1:] else "the player to move can see this card"
    for player in needed:
        if state.cards[player] == UNKNOWN:
            raise InvalidInputError(f"moves[{player}]: '?' must be spelled out, since {reason}")


def why_illegal(state: State, move: int) -> str:
    return f"{CARDS[move]} has been dealt already" if state.phase <= BOARD and move < DECK else ""


def diagram(state: State) -> str:
    *hands, board = [(*CARDS, "?")[card] for card in state.cards]
    lines = []
    for player, name in enumerate(PLAYERS):
        card = hands[player] if state.phase >= FOLDED or player == mover(state) else "?"
        chips = state.matched + (state.owed if player != state.mover else 0)
        lines.append(f"{name:<6}  {card:<2}  in for {chips}")
    return "\n".join([*lines, f"board   {board}"])


LEDUC_POKER = CompiledRules(
    name="leduc_poker",
    players=PLAYERS,
    state=STATE,
    actions=BETS,
    outcomes=(*CARDS, "?"),
    input_shape=(INPUT_BITS,),
    encoding="words",
    endings=("fold", "showdown"),
    setup=setup,
    mover=mover,
    legal_actions=legal_actions,
    weight=weight,
    play=play,
    payoff=payoff,
    ending=lambda state: state.phase - FOLDED,
    progress=progress,
    encode=encode,
    information_set=seen_bits,
    determinize=determinize,
    previous_decision=previous_decision,
    validate=validate,
    why_illegal=why_illegal,
    diagram=diagram,
    default_settings={"root_selection": "mirror_descent"},
    symmetries=[lambda bits, logits: (bits[OTHER_SUIT], logits)],
)
