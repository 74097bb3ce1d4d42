"""Leduc poker: six cards, an ante of 1, and two rounds with up to two raises of 2, then of 4.

The network's input is OpenSpiel's information state tensor, 30 bits: the mover, the mover's
card, the board card, and a call bit and a raise bit for each of four turns in each round. Those
bits are also the key of the information set.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from leafpool_search.compiled import (
    Bytes,
    Ints,
    Record,
    Records,
    Words,
    entry_point,
    kernel,
    record,
)
from leafpool_search.core.game import CHANCE, Game, Outcome, Position, States
from leafpool_search.core.referee import DRAW, GOES_ON, STATUS, Opening
from leafpool_search.core.views import DETERMINIZE, REVEAL, STAY, Views
from leafpool_search.errors import InvalidInputError, quoted
from leafpool_search.evaluation.layout import InputLayout, InputTensor, Packing
from leafpool_search.games.record_states import RecordStates

CARDS = ("Jh", "Js", "Qh", "Qs", "Kh", "Ks")  # a card's rank is half its index
BETS = ("fold", "call", "raise")
FOLD, CALL, RAISE = range(3)
DECK = len(CARDS)
UNKNOWN = DECK  # in place of a card: not dealt yet, or given as "?"
MAX_RAISES = 2
MAX_STAKE = 13  # payoffs are in units of this
OWN_CARD_BIT, BOARD_BIT, BETS_BIT, INPUT_BITS = 2, 8, 14, 30
ROUND_BITS = 8

RULES = ("", "fold", "showdown")
BY_FOLD, BY_SHOWDOWN = 1, 2
BETTING, BOARD_DUE, FOLDED, SHOWDOWN = range(4)
STATE = record(
    bets=np.int32,  # the input's bits from BETS_BIT
    first_card=np.int8,
    second_card=np.int8,
    board=np.int8,
    matched=np.int8,  # the chips that both players have put in
    owed=np.int8,  # what the mover must add to call
    turns=np.int8,  # in this round
    raises=np.int8,  # in this round
    mover=np.int8,  # after a fold, the player who folded
    status=np.int8,
)


@kernel
def _is_legal(state: Record, bet: int) -> bool:
    return bool(state.owed > 0 if bet == FOLD else bet == CALL or state.raises < MAX_RAISES)


@kernel
def _bet(state: Record, bet: int) -> None:
    if bet == FOLD:
        state.status = FOLDED
        return
    second_round = state.board != UNKNOWN
    state.bets |= 1 << (ROUND_BITS * second_round + 2 * state.turns + (bet == RAISE))
    state.matched += state.owed
    state.owed = (4 if second_round else 2) if bet == RAISE else 0
    state.raises += bet == RAISE
    state.turns += 1
    state.mover = 1 - state.mover
    if bet == CALL and state.turns > 1:
        state.status = SHOWDOWN if second_round else BOARD_DUE
        state.turns = state.raises = state.mover = 0


@kernel
def _draw_card(seed: np.uint64, one_taken: int, other_taken: int) -> int:
    left = DECK - 1 - (max(one_taken, other_taken) != UNKNOWN)
    return _card_at(int(np.int64(seed >> np.uint64(1)) % left), one_taken, other_taken)


@kernel
def _card_at(index: int, one_taken: int, other_taken: int) -> int:
    """Return the card at `index` among those that are left."""
    index += index >= min(one_taken, other_taken)
    return int(index + (index >= max(one_taken, other_taken)))


@kernel
def _lead(state: Record) -> float:
    """Return what the mover expects to win at a showdown, for each chip at stake."""
    first, second, board = state.first_card >> 1, state.second_card >> 1, state.board >> 1
    first, second = first + DECK * (first == board), second + DECK * (second == board)
    lead = 0.0 if first == second else 1.0 if (first > second) == (state.mover == 0) else -1.0
    # One of the four cards that can still come pairs the lower hand.
    return lead / 2 if state.board == UNKNOWN else lead


@kernel
def _final_value(state: Record) -> float:
    """Return the mover's payoff in a finished game."""
    return float((-1.0 if state.status == FOLDED else _lead(state)) * state.matched / MAX_STAKE)


@kernel
def _seen_bits(state: Record) -> int:
    own = state.second_card if state.mover else state.first_card
    board = 0 if state.board == UNKNOWN else 1 << (BOARD_BIT + state.board)
    return int(1 << state.mover | 1 << (OWN_CARD_BIT + own) | board | state.bets << BETS_BIT)


@entry_point
def _explore(states: Records, steps: Records, out: Views) -> None:
    end = 0
    for i, step in enumerate(steps):
        states[step.child] = states[step.parent]
        state, view = states[step.child], out.rows[i]
        if step.action == DETERMINIZE and state.mover == 0:
            state.second_card = _draw_card(step.seed, state.first_card, state.board)
        elif step.action == DETERMINIZE:
            state.first_card = _draw_card(step.seed, state.second_card, state.board)
        elif step.action != STAY and step.action != REVEAL:
            _bet(state, step.action + 0)
        if state.status == BOARD_DUE:
            state.board = _draw_card(step.seed, state.first_card, state.second_card)
            state.status = BETTING
        view.first_option, view.mover, view.refused = end, state.mover, False
        if state.status == BETTING:
            view.key = _seen_bits(state)
            view.progress = _lead(state) * (state.matched + state.owed) / MAX_STAKE
            for bet in range(len(BETS)):
                option = out.options[end]
                option.key, option.action, option.category = bet, bet, 0
                end += _is_legal(state, bet)
        else:
            view.value = _final_value(state)
        view.option_count = end - view.first_option


@kernel
def _card_is_due(state: Record) -> bool:
    return bool(state.second_card == UNKNOWN or state.status == BOARD_DUE)


@entry_point
def _play_moves(states: Records, roots: Ints, codes: Ints, statuses: Records) -> None:
    """Play a move in each root. The move codes number the bets first, and then the cards."""
    for i, root in enumerate(roots):
        state, status, card = states[root], statuses[i], codes[i] - len(BETS)
        if card >= 0 and state.first_card == UNKNOWN:
            state.first_card = card
        elif card >= 0 and state.second_card == UNKNOWN:
            state.second_card = card
        elif card >= 0:
            state.board, state.status = card, BETTING
        elif codes[i] != STAY:
            _bet(state, codes[i] + 0)
        status.mover = CHANCE if _card_is_due(state) else state.mover
        status.rule, status.winner, status.value, status.has_shortcut = GOES_ON, DRAW, 0, False
        if state.status == FOLDED or state.status == SHOWDOWN:
            status.rule = BY_FOLD if state.status == FOLDED else BY_SHOWDOWN
            value = _final_value(state) * (1 - 2 * state.mover)
            if value:
                status.value, status.winner = value, value < 0


@entry_point
def _deal_cards(states: Records, roots: Ints, fractions: NDArray[np.float64], codes: Ints) -> None:
    for i, root in enumerate(roots):
        state = states[root]
        left = DECK - (state.first_card != UNKNOWN) - (state.second_card != UNKNOWN)
        codes[i] = len(BETS) + _card_at(
            int(fractions[i] * left), state.first_card, state.second_card
        )


@entry_point
def _encode(states: Records, slots: Ints, words: Words) -> None:
    for i, slot in enumerate(slots):
        words[i, 0] = _seen_bits(states[slot])


class LeducPoker(Game):
    """`moves` are the first player's card, the second's, bets, the board card, and bets."""

    name = "leduc_poker"
    players = ("first", "second")
    layout = InputLayout((InputTensor((INPUT_BITS,), Packing.BIT_PER_CELL),))
    logit_count = max_legal_actions = len(BETS)
    hidden_information = chance = True

    def _parse(self, start: str, moves: Sequence[str]) -> Position:
        if start.strip() not in ("", "startpos"):
            raise InvalidInputError(
                f"start: {quoted(start)} should be empty; give a Leduc position as moves"
            )
        state = np.zeros(1, STATE)[0]
        state["first_card"] = state["second_card"] = state["board"] = UNKNOWN
        state["matched"] = 1
        for number, move in enumerate(moves):
            if cause := _replay_move(state, number, move.strip()):
                raise InvalidInputError(f"moves[{number}]: {cause}")
        mover, status = int(state["mover"]), state["status"]
        if len(moves) < 2 or status == BOARD_DUE:
            return Position(self, state.tobytes(), CHANCE, None)
        outcome = None
        if status == FOLDED:
            outcome = Outcome(1 - mover, RULES[BY_FOLD])
        elif status == SHOWDOWN:
            _require_cards(state, (0, 1), "a showdown needs both cards")
            lead = _lead(state)
            outcome = Outcome(None if lead == 0 else mover ^ (lead < 0), RULES[BY_SHOWDOWN])
        else:
            _require_cards(state, (mover,), "the player to move can see this card")
        return Position(self, state.tobytes(), mover, outcome)

    def require_revealed(self, position: Position) -> None:
        if position.mover != CHANCE:  # Self-play may begin before the cards are dealt.
            _require_cards(_state(position), (0, 1), "the fixed-hidden search needs both cards")

    def legal_actions(self, position: Position) -> list[str]:
        if position.outcome or position.mover == CHANCE:
            return list(self.chance_outcomes(position))
        return [name for bet, name in enumerate(BETS) if _is_legal(_state(position), bet)]

    def chance_outcomes(self, position: Position) -> dict[str, float]:
        if position.mover != CHANCE:
            return {}
        left = [name for card, name in enumerate(CARDS) if card not in _cards(_state(position))]
        return dict.fromkeys(left, 1 / len(left))

    def payoff(self, position: Position) -> float | None:
        if position.outcome is None:
            return None
        return _final_value(_state(position)) * (-1 if position.mover else 1)

    def notation(self, position: Position) -> str:
        return ""

    def diagram(self, position: Position) -> str:
        state = _state(position)
        *hands, board = [(*CARDS, "?")[card] for card in _cards(state)]
        lines = []
        for player, name in enumerate(self.players):
            card = hands[player] if position.outcome or player == position.mover else "?"
            chips = state["matched"] + (state["owed"] if player != state["mover"] else 0)
            lines.append(f"{name:<6}  {card:<2}  in for {chips}")
        return "\n".join([*lines, f"board   {board}"])

    def new_states(self) -> States:
        return _LeducStates(self, STATE, (*BETS, *CARDS))


def _state(position: Position) -> Record:
    return np.frombuffer(bytearray(position.state), STATE)[0]


def _cards(state: Record) -> tuple[int, int, int]:
    return state["first_card"], state["second_card"], state["board"]


def _require_cards(state: Record, players: Sequence[int], reason: str) -> None:
    for player in players:
        if _cards(state)[player] == UNKNOWN:
            raise InvalidInputError(f"moves[{player}]: '?' must be spelled out, since {reason}")


def _replay_move(state: Record, number: int, move: str) -> str | None:
    """Play the move with that number, or say what is wrong with it."""
    if state["status"] in (FOLDED, SHOWDOWN):
        return "the game is already over"
    if number >= 2 and state["status"] == BETTING:
        if move not in BETS or not _is_legal(state, BETS.index(move)):
            legal = ", ".join(name for bet, name in enumerate(BETS) if _is_legal(state, bet))
            return f"{quoted(move)} is not one of the legal bets: {legal}"
        _bet(state, BETS.index(move))
    elif number >= 2 or move != "?":
        if move not in CARDS:
            return f"a card is due, and {quoted(move)} is not one of {' '.join(CARDS)}"
        if CARDS.index(move) in _cards(state):
            return f"{move} has been dealt already"
        state[("first_card", "second_card", "board")[min(number, 2)]] = CARDS.index(move)
        state["status"] = BETTING
    return None


class _LeducStates(RecordStates):
    rule_names = RULES

    def begin_games(self, roots: Ints, opening: Opening) -> None:
        for number, move in enumerate(opening.moves):
            if move.strip() == "?":
                cause = (
                    f"moves[{number}]: '?' must be spelled out, since self-play plays both hands"
                )
                self.failures.update(dict.fromkeys(roots.tolist(), InvalidInputError(cause)))

    def release(self, roots: Sequence[int]) -> None:
        for root in roots if self.failures else ():
            self.failures.pop(root, None)

    def play(self, roots: Ints, codes: Ints) -> Records:
        statuses = np.empty(len(roots), STATUS)
        _play_moves(self._states, roots, codes, statuses)
        return statuses

    def chance_codes(self, roots: Ints, fractions: NDArray[np.float64]) -> Ints:
        codes = np.empty(len(roots), np.int32)
        _deal_cards(self._states, roots, fractions, codes)
        return codes

    def _step(self, steps: Records, observations: Records, actions: Ints) -> None:
        self._step_by_exploring(steps, observations, actions)

    def _explore(self, steps: Records, out: Views) -> None:
        _explore(self._states, steps, out)

    def encode(self, slots: Ints) -> Bytes:
        words = np.empty((len(slots), 1), np.uint64)
        _encode(self._states, slots, words)
        return words.view(np.uint8)
