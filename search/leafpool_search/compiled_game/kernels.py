"""The batch kernels of any compiled game. `compiler.py` makes a copy of them for each game.

A game's function may raise at any call. So a kernel notes in its `work` record which item it is at
and which function it calls, and it starts at `work.index`, so that it can be resumed.

A move's code is its action, or for an outcome of chance its number plus `ACTION_COUNT`.
"""

# mypy: disable-error-code="arg-type, return-value"
# (Only `np.int64` widens an integer in a kernel, so that its callers compile once.)

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leafpool_search.compiled import Bytes, Floats, Ints, Record, Records, Words
from leafpool_search.compiled_game.rules import CompiledRules
from leafpool_search.compiled_game.tools import count_bits, lowest_bit, randrange
from leafpool_search.core.game import CHANCE, MAX_MOVES
from leafpool_search.core.referee import DRAW, GOES_ON
from leafpool_search.core.views import BY_PATH, DETERMINIZE, REWIND, STAY
from leafpool_search.noise import draw, hash_words, unit_interval

# A leaf's value is the mean of this many playouts, or of fewer once they have had so many moves.
MAX_PLAYOUTS, PLAYOUT_MOVES = 64, 1000  # A word has a bit for each playout.
_TIE_BREAK = 2.0**-20  # Without it, a search would try equal actions from the first one on.
_WINNING_LOGIT = 20.0  # This is far above the Gumbel noise, so a search considers the action.

FUNCTIONS = (
    *("", "mover", "payoff", "legal_actions", "play", "encode", "weight", "determinize"),
    *("information_set", "progress", "playout_action", "ending", "previous_decision"),
)
NOT_STARTED, MOVER, PAYOFF, LEGAL_ACTIONS, PLAY, ENCODE, WEIGHT, REDEAL = range(8)
INFORMATION_SET, PROGRESS, PLAYOUT_ACTION, ENDING, PREVIOUS_DECISION = range(8, len(FUNCTIONS))

_ONE, _GATHER_BYTES = np.uint64(1), np.uint64(0x0102040810204080)
_FEW_ACTIONS = 16
_MAX_WEIGHT = 2**40  # Their sum then fits in a word.

# Each game's copy has its own values of these. Numba drops the branches that they rule out.
rules: Any = None
ACTION_COUNT = OUTCOME_COUNT = MAX_LEGAL_ACTIONS = ENDING_COUNT = 0
HAS_CHANCE = HAS_HIDDEN = HAS_WEIGHT = HAS_KEY = HAS_PROGRESS = HAS_PLAYOUT = HAS_ENDING = False
HAS_HISTORY = ENCODES_BOOLS = False


def constants_of(game: CompiledRules) -> dict[str, int]:
    return {
        "ACTION_COUNT": len(game.actions),
        "OUTCOME_COUNT": len(game.outcomes),
        "MAX_LEGAL_ACTIONS": min(len(game.actions), game.max_legal_actions or len(game.actions)),
        "ENDING_COUNT": len(game.endings),
        "HAS_CHANCE": bool(game.outcomes),
        "HAS_HIDDEN": bool(game.determinize),
        "HAS_WEIGHT": bool(game.weight),
        "HAS_KEY": bool(game.information_set),
        "HAS_PROGRESS": bool(game.progress),
        "HAS_PLAYOUT": bool(game.playout_action),
        "HAS_ENDING": bool(game.ending),
        "HAS_HISTORY": bool(game.previous_decision),
        "ENCODES_BOOLS": game.encoding == "bools",
    }


def step(
    states: Records, works: Records, steps: Records, views: Records, actions: Ints, keyed: bool
) -> None:
    """Do what `States.step` does."""
    work, end = works[0], 0
    if work.index:
        end = views[work.index - 1].first_action + views[work.index - 1].action_count
    for i in range(work.index, len(steps)):
        work.index, state, view = i, states[steps[i].child], views[i]
        view.first_action, view.action_count = end, 0
        if steps[i].action != STAY:
            _copy(states[steps[i].parent]._words, state._words)
        work.rng[0] = steps[i].seed
        if steps[i].action >= 0:
            _play(work, state, np.int64(steps[i].action))
        elif HAS_HIDDEN and steps[i].action == DETERMINIZE:
            _determinize(work, state)
        elif HAS_HISTORY and steps[i].action == REWIND:
            view.taken = _rewind(work, state)
            if view.taken < 0:
                continue
        payoff, mover = _payoff(work, state), _mover(work, state)
        if HAS_CHANCE and mover == CHANCE:
            payoff, mover = _let_chance_move(work, state, payoff)
        view.mover = mover
        if math.isnan(payoff):
            if HAS_PROGRESS:
                view.progress = _for_player(_progress(work, state), mover)
            if (HAS_CHANCE or HAS_HIDDEN) and keyed:
                view.key = _key(work, state)
            view.action_count = _mark_moves(work, state, mover)  # Nothing can fail after this.
            _list_actions(work, actions[end:])
            end += view.action_count
        else:
            view.value = _for_player(payoff, mover)
    _finish(work)


def encode(states: Records, works: Records, slots: Ints, rows: Bytes) -> None:
    work, words = works[0], rows.view(np.uint64)
    for i in range(work.index, len(slots)):
        work.index = i
        _encode(work, states[slots[i]], words[i])
    _finish(work)


def play_out(
    states: Records,
    works: Records,
    slots: Ints,
    seeds: Words,
    offsets: Ints,
    actions: Ints,
    logits: Floats,
    values: Floats,
) -> None:
    """Do what `States.play_out` does."""
    work = works[0]
    for i in range(work.index, len(slots)):
        work.index, work.rng[0], leaf = i, seeds[i], states[slots[i]]
        start, stop = offsets[i], offsets[i + 1]
        if not HAS_HIDDEN and _mark_wins(work, leaf, actions[start:stop], logits[start:stop]):
            values[i] = 1
        else:
            values[i] = _mean_result(work, leaf, actions[start:stop], logits[start:stop])
    _finish(work)


def play_moves(states: Records, works: Records, roots: Ints, codes: Ints, out: Records) -> None:
    """Do what `Referee.play` does."""
    work = works[0]
    for i in range(work.index, len(roots)):
        work.index, state, status = i, states[roots[i]], out[i]
        if codes[i] != STAY:
            _play(work, state, _move_of(codes[i]))
        payoff = _payoff(work, state)
        status.mover, status.rule, status.winner = _mover(work, state), GOES_ON, DRAW
        if not math.isnan(payoff):
            status.rule = GOES_ON + 1 + _ending(work, state)
            if payoff:
                status.value, status.winner = payoff, payoff < 0
    _finish(work)


def play_openings(
    states: Records,
    works: Records,
    roots: Ints,
    streams: Words,
    lengths: Ints,
    codes: Ints,
    out: Records,
) -> None:
    """Do what `Referee.play_openings` does. Each root has a row of `codes`."""
    work, attempts = works[0], lengths.shape[1]
    for i in range(work.index, len(roots)):
        work.index, root, state = i, states[roots[i]], work.state
        out[i].attempt, out[i].moves = attempts, 0
        for attempt in range(attempts):
            _copy(root._words, state._words)
            moves = _play_opening(work, streams[i], attempt, lengths[i], codes[i])
            if math.isnan(_payoff(work, state)):
                _copy(state._words, root._words)
                out[i].attempt, out[i].moves = attempt, moves
                break
    _finish(work)


def draw_outcomes(
    states: Records, works: Records, roots: Ints, fractions: NDArray[np.float64], codes: Ints
) -> None:
    """Do what `Referee.chance_codes` does."""
    work = works[0]
    for i in range(work.index, len(roots)):
        work.index = i
        total = _weigh_outcomes(work, states[roots[i]])
        codes[i] = ACTION_COUNT + _outcome_at(work, min(int(fractions[i] * total), total - 1))
    _finish(work)


def replay(works: Records, codes: Sequence[int]) -> tuple[int, int, int, float, int, int]:
    """Play `codes` from `work.state` while they are legal, and list the moves that can follow.

    Returns how many were played, the first that was an unseen outcome or else -1, and then the
    mover, the payoff or NaN, the ending, and the number of moves in `work.moves`.
    """
    work, played, unseen = works[0], 0, -1
    state = work.state
    while True:
        payoff, mover = _payoff(work, state), _mover(work, state)
        if not math.isnan(payoff):
            return played, unseen, max(mover, 0), payoff, _ending(work, state), 0
        count = _mark_moves(work, state, mover)
        if played == len(codes) or (codes[played] >= ACTION_COUNT) != (mover == CHANCE):
            break
        move = _move_of(codes[played])
        if not (move >= 0 and work.legal.mask[move]):
            break
        if HAS_WEIGHT and mover == CHANCE and unseen < 0 and _weight(work, state, move) == 0:
            unseen = played
        _play(work, state, move)
        played += 1
    _list_moves(work, work.moves)
    if HAS_CHANCE and mover == CHANCE:
        _weigh_outcomes(work, state)
    return played, unseen, mover, payoff, 0, count


def _finish(work: Record) -> None:
    work.index, work.calling = 0, NOT_STARTED


def _play_opening(work: Record, stream: np.uint64, attempt: int, lengths: Ints, codes: Ints) -> int:
    """Play one attempt in `work.state`, up to chance or the game's end, and count its moves."""
    state = work.state
    for move in range(lengths[attempt]):
        if not math.isnan(_payoff(work, state)):
            return move
        mover = _mover(work, state)
        if mover == CHANCE:
            return move
        lot = unit_interval(np.uint64(draw(stream, move * len(lengths) + attempt)))
        action = _marked_move(work, int(lot * _mark_moves(work, state, mover)))
        _play(work, state, action)
        codes[move] = action
    return np.int64(lengths[attempt])


def _let_chance_move(work: Record, state: Record, payoff: float) -> tuple[float, int]:
    """Return the payoff and the mover once a player must move, or the game has ended."""
    for _ in range(MAX_MOVES):
        if not math.isnan(payoff):
            return payoff, 0
        _play(work, state, _outcome_at(work, randrange(work.rng, _weigh_outcomes(work, state))))
        payoff, mover = _payoff(work, state), _mover(work, state)
        if mover != CHANCE:
            return payoff, mover
    raise ValueError("chance moves on and on")


def _mark_wins(work: Record, leaf: Record, actions: Ints, logits: Floats) -> bool:
    """Give a high logit to each action that wins at once, and return whether there is one.

    Playouts would seldom find it among many, and never if `playout_action` shuns it.
    """
    player, state, found = _mover(work, leaf), work.state, False
    for j in range(len(actions)):
        _copy(leaf._words, state._words)
        _play(work, state, np.int64(actions[j]))
        if _for_player(_payoff(work, state), player) == 1:
            logits[j], found = _WINNING_LOGIT, True
    return found


def _mean_result(work: Record, leaf: Record, actions: Ints, logits: Floats) -> float:
    """Return the mover's mean result in playouts, and write the logits that they give."""
    player, total, playouts, moves = _mover(work, leaf), 0.0, 0, 0
    _clear(work.taken)
    _clear(work.taken_first)
    while playouts < MAX_PLAYOUTS and moves < PLAYOUT_MOVES:
        payoff, length = _play_once(work, leaf, player, _ONE << np.uint64(playouts))
        work.results[playouts] = _for_player(payoff, player)
        total, playouts, moves = total + work.results[playouts], playouts + 1, moves + length
    mean = total / playouts
    for j in range(len(actions)):
        gain, bits = _TIE_BREAK * randrange(work.rng, 1024), work.taken_first[actions[j]]
        while bits:
            gain, bits = gain + work.results[lowest_bit(bits)] - mean, bits & (bits - _ONE)
        logits[j] = gain / playouts
    return mean


def _play_once(work: Record, leaf: Record, player: int, bit: np.uint64) -> tuple[float, int]:
    """Return the payoff and the length of a random game. One that does not end is a draw.

    It sets `bit` for the actions that it takes, and for those that `player` is the first to take.
    """
    state = work.state
    _copy(leaf._words, state._words)
    if HAS_HIDDEN:
        _determinize(work, state)
    for length in range(MAX_MOVES):
        payoff = _payoff(work, state)
        if not math.isnan(payoff):
            return payoff, length
        mover = _mover(work, state)
        move = _random_move(work, state, mover)
        if mover != CHANCE:
            if mover == player:
                work.taken_first[move] |= bit & ~work.taken[move]
            work.taken[move] |= bit
        _play(work, state, move)
    return 0.0, MAX_MOVES


def _random_move(work: Record, state: Record, mover: int) -> int:
    if HAS_CHANCE and mover == CHANCE:
        return _outcome_at(work, randrange(work.rng, _weigh_outcomes(work, state)))
    if HAS_PLAYOUT:
        work.calling = PLAYOUT_ACTION
        action = np.int64(rules.playout_action(state, work.rng))
        if not 0 <= action < ACTION_COUNT:
            raise IndexError("it gave no index of actions")
        return action
    return _marked_move(work, randrange(work.rng, _mark_moves(work, state, mover)))


def _marked_move(work: Record, skipped: int) -> int:
    """Return the marked move that has so many others before it."""
    word = 0
    while skipped >= count_bits(work.legal_bits[word]):
        skipped, word = skipped - count_bits(work.legal_bits[word]), word + 1
    bits = work.legal_bits[word]
    for _ in range(skipped):
        bits &= bits - _ONE
    return 64 * word + lowest_bit(bits)


def _weigh_outcomes(work: Record, state: Record) -> int:
    """List the outcomes of chance with their weights in `work`, and return the total weight."""
    count, total = _mark_moves(work, state, np.int64(CHANCE)), 0
    _list_moves(work, work.moves)
    for i in range(count):
        work.weights[i] = _weight(work, state, np.int64(work.moves[i])) if HAS_WEIGHT else 1
        total += work.weights[i]
    if total == 0:
        raise ValueError("it gave every outcome the weight 0")
    return total


def _outcome_at(work: Record, target: int) -> int:
    i = 0
    while target >= work.weights[i]:
        target, i = target - work.weights[i], i + 1
    return np.int64(work.moves[i])


def _list_actions(work: Record, actions: Ints) -> None:
    """Do what `_list_moves` does. It may write up to `MAX_LEGAL_ACTIONS` places."""
    if MAX_LEGAL_ACTIONS == ACTION_COUNT <= _FEW_ACTIONS:
        count = 0
        for action in range(ACTION_COUNT):  # This has no branch for the processor to guess.
            actions[count] = action
            count += work.legal.mask[action]
    else:
        _list_moves(work, actions)


def _list_moves(work: Record, moves: Ints) -> None:
    """Write the moves that are marked to the front of `moves`."""
    count = 0
    for word in range(len(work.legal_bits)):
        bits = work.legal_bits[word]
        while bits:
            moves[count] = 64 * word + lowest_bit(bits)
            bits, count = bits & (bits - _ONE), count + 1


def _move_of(code: int) -> int:
    return np.int64(code - ACTION_COUNT if code >= ACTION_COUNT else code)


def _for_player(value: float, player: int) -> float:
    return 0.0 - value if player else value  # Negation would make a draw -0.0.


def _copy(source: Words, target: Words) -> None:
    for i in range(len(source)):
        target[i] = source[i]


def _clear(words: Words) -> None:
    for i in range(len(words)):
        words[i] = 0


def _pack(flags: Words, bits: Words) -> None:
    """Turn each byte of `flags`, which is 0 or 1, into a bit."""
    for word in range(len(bits)):
        packed = np.uint64(0)
        for i in range(min(8, len(flags) - 8 * word)):
            packed |= flags[8 * word + i] * _GATHER_BYTES >> np.uint64(56) << np.uint64(8 * i)
        bits[word] = packed


# The rest call the game's functions, and check their answers, on which unchecked kernels rely.


def _mover(work: Record, state: Record) -> int:
    work.calling = MOVER
    mover = rules.mover(state)
    if not (mover == 0 or mover == 1 or (HAS_CHANCE and mover == CHANCE)):
        raise ValueError("it must give 0, 1 or, if the game has outcomes, CHANCE")
    return np.int64(mover)


def _payoff(work: Record, state: Record) -> float:
    """Return the first player's payoff, or NaN while the game goes on."""
    work.calling = PAYOFF
    payoff = rules.payoff(state)
    return math.nan if payoff is None else _unit(payoff + 0.0)


def _progress(work: Record, state: Record) -> float:
    work.calling = PROGRESS
    return _unit(rules.progress(state) + 0.0)


def _unit(value: float) -> float:
    if not -1 <= value <= 1:
        raise ValueError("it gave a value that is not between -1 and 1")
    return value


def _mark_moves(work: Record, state: Record, mover: int) -> int:
    """Set the bits of the legal moves in `work`, and return how many they are."""
    work.calling = LEGAL_ACTIONS
    _clear(work.legal.words)
    rules.legal_actions(state, work.legal.mask.view(np.bool_))
    _pack(work.legal.words, work.legal_bits)
    count = 0
    for word in range(len(work.legal_bits)):
        count += count_bits(work.legal_bits[word])
    if count == 0:
        raise ValueError("it marked none, though payoff says that the game goes on")
    if HAS_CHANCE:  # The mask is as long as the longer of the two lists.
        for move in range(OUTCOME_COUNT if mover == CHANCE else ACTION_COUNT, len(work.moves)):
            if work.legal.mask[move]:
                raise IndexError("it marked a move that has no name")
    if mover != CHANCE and count > MAX_LEGAL_ACTIONS:
        raise ValueError("it marked more than max_legal_actions")
    return count


def _play(work: Record, state: Record, move: int) -> None:
    work.calling = PLAY
    rules.play(state, move)


def _determinize(work: Record, state: Record) -> None:
    work.calling = REDEAL
    rules.determinize(state, work.rng)


def _rewind(work: Record, state: Record) -> int:
    work.calling = PREVIOUS_DECISION
    given = rules.previous_decision(state)
    if given is None:
        return -1
    action, is_over = np.int64(given + 0), not math.isnan(_payoff(work, state))
    mover = np.int64(CHANCE) if is_over else _mover(work, state)
    if mover != CHANCE and 0 <= action < ACTION_COUNT:
        _mark_moves(work, state, mover)
        if work.legal.mask[action]:
            return action
    work.calling = PREVIOUS_DECISION
    raise ValueError("it must go back to a player's decision, and give an action that is legal")


def _encode(work: Record, state: Record, row: Words) -> None:
    work.calling = ENCODE
    _clear(work.input.words)
    if ENCODES_BOOLS:
        rules.encode(state, work.input.planes.view(np.bool_))
        _pack(work.input.words, row[: len(work.row)])  # The compiler knows that length.
    else:
        rules.encode(state, work.input.planes)
        _copy(work.input.words, row)


def _key(work: Record, state: Record) -> np.uint64:
    if HAS_KEY:
        work.calling = INFORMATION_SET
        key = np.uint64(rules.information_set(state))
    else:
        _encode(work, state, work.row)
        key = np.uint64(hash_words(_ONE, work.row))
    return _GATHER_BYTES if key == BY_PATH else key  # Any other word will do for that one.


def _weight(work: Record, state: Record, outcome: int) -> int:
    work.calling = WEIGHT
    weight = rules.weight(state, outcome)
    if not (0 <= weight <= _MAX_WEIGHT and weight == np.int64(weight)):
        raise ValueError("it must give a whole number from 0 to 2**40")
    return np.int64(weight)


def _ending(work: Record, state: Record) -> int:
    if not HAS_ENDING:
        return 0
    work.calling = ENDING
    ending = np.int64(rules.ending(state))
    if not 0 <= ending < ENDING_COUNT:
        raise IndexError("it gave no index of endings")
    return ending
