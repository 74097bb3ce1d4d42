"""Recorded games played again side by side, to get the network inputs of their positions."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from leafpool_search.compiled import FLOAT, INT, Floats, Ints, entry_point
from leafpool_search.core.game import CHANCE, Game, Position, States
from leafpool_search.core.referee import GOES_ON, Opening, Referee
from leafpool_search.core.views import staying
from leafpool_search.errors import InvalidInputError, quoted
from leafpool_search.evaluation.leaves import Leaves
from leafpool_search.selfplay.position_referee import PositionReferee

GAMES_AT_ONCE = 1024
ALL_PLACED = -1


class Recordings(NamedTuple):
    """Games as columns. Offsets divide a column, and a move is an index into `names`.

    A sample is a position to learn from: its game's start, and then so many `plies` of its moves.
    """

    names: Sequence[str]
    starts: Sequence[str]
    move_offsets: Ints  # [games + 1]
    moves: Ints
    sample_offsets: Ints  # [games + 1]
    plies: Ints  # [samples], rising within each game
    target_offsets: Ints  # [samples + 1]
    targets: Ints  # These are the moves that have a share of a sample's policy.
    weights: Floats  # These are parallel to `targets`, and of any scale.

    def moves_of(self, game: int, plies: int) -> list[str]:
        first = self.move_offsets[game]
        return [self.names[move] for move in self.moves[first : first + plies].tolist()]


class Replayed(NamedTuple):
    """Some of the samples, a row each."""

    samples: Ints
    leaves: Leaves
    policy: Floats  # This is parallel to the leaves' actions. A row adds up to 1, or is all zeros.
    movers: Ints
    progress: Floats  # This is the mover's, or NaN if the game does not say.


def replay(game: Game, recordings: Recordings) -> Iterator[Replayed]:
    """Yield the samples in no useful order, or raise `InvalidInputError` at an illegal move.

    A game ends where its rules say, although some programs play on through a repetition.
    """
    counts = np.diff(recordings.sample_offsets)
    lengths, plies = np.diff(recordings.move_offsets).repeat(counts), recordings.plies
    follows = np.ones(len(plies), np.bool_)
    follows[1:] = plies[1:] > plies[:-1]
    follows[recordings.sample_offsets[:-1][counts > 0]] = True
    if not (follows & (plies >= 0) & (plies <= lengths)).all():
        raise InvalidInputError("the plies of a game's decisions do not follow its moves")
    games, replayer = np.flatnonzero(counts).astype(INT), _Replayer(game.new_states(), recordings)
    for first in range(0, len(games), GAMES_AT_ONCE):
        yield from replayer.play(games[first : first + GAMES_AT_ONCE])


class _Replayer:
    def __init__(self, states: States, recordings: Recordings) -> None:
        self._states, self._game, self._recordings = states, states.game, recordings
        # A compiled referee trusts its moves, and those of chance cannot be checked from here.
        compiled = isinstance(states, Referee) and not self._game.chance
        self._referee = (
            states if isinstance(states, Referee) and compiled else PositionReferee(states)
        )
        self._codes = np.array(list(map(self._code_of, recordings.names)), INT)

    def play(self, games: Ints) -> Iterator[Replayed]:
        """Play each game from its first sample to its last."""
        recordings, referee = self._recordings, self._referee
        openings = [self._opening(game, self._first_ply(game)) for game in games.tolist()]
        games = games[[each.position.outcome is None for each in openings]]
        openings = [each for each in openings if each.position.outcome is None]
        if not openings:
            return
        with self._states.holding([each.position for each in openings]) as held:
            roots = held  # These are the games that go on.
            referee.begin_games(roots, openings)
            samples, ends = recordings.sample_offsets[games], recordings.sample_offsets[games + 1]
            plies = recordings.plies[samples]
            movers = np.array([each.position.mover for each in openings], INT)
            while len(roots):
                is_sample = recordings.plies[samples[roots]] == plies[roots]
                if (is_sample & (movers == CHANCE)).any():
                    raise InvalidInputError("a decision is recorded where chance moves")
                yield self._sampled(roots[is_sample], samples[roots[is_sample]])
                samples[roots] += is_sample
                roots = roots[samples[roots] < ends[roots]]
                statuses = referee.play(roots, self._legal_moves(roots, games[roots], plies[roots]))
                self._raise_failures()
                plies[roots] += 1
                goes_on = statuses["rule"] == GOES_ON
                roots, movers = roots[goes_on], statuses["mover"][goes_on]

    def _sampled(self, roots: Ints, samples: Ints) -> Replayed:
        recordings = self._recordings
        views, offsets, actions, codes = self._observe(roots)
        leaves = Leaves(self._game.layout, self._states.encode(roots), offsets, actions)
        self._raise_failures()
        policy, strays = np.zeros(len(actions), FLOAT), np.full(len(roots), ALL_PLACED, INT)
        places = np.zeros(len(self._referee.move_names) + 1, INT)
        targets = recordings.target_offsets, recordings.targets, recordings.weights
        _place_targets((offsets, codes), samples, targets, self._codes, places, policy, strays)
        for row in np.flatnonzero(strays != ALL_PLACED).tolist():
            self._require_legal(samples[row], recordings.names[strays[row]])
        return Replayed(
            samples, leaves, policy, views["mover"].astype(INT), views["progress"].copy()
        )

    def _legal_moves(self, roots: Ints, games: Ints, plies: Ints) -> Ints:
        """Return the code of each game's next move, which the referee can be given."""
        recordings = self._recordings
        moves: Ints = self._codes[recordings.moves[recordings.move_offsets[games] + plies]]
        if not isinstance(self._referee, PositionReferee):
            _, offsets, _, codes = self._observe(roots)
            found = np.flatnonzero(codes == moves.repeat(np.diff(offsets)))
            for row in np.flatnonzero(np.diff(found.searchsorted(offsets)) == 0).tolist():
                played = self._opening(games[row], plies[row] + 1).moves  # This names the cause.
                raise InvalidInputError(f"moves[{plies[row]}]: {quoted(played[-1])} is not legal")
        return moves

    def _observe(self, roots: Ints) -> tuple[np.ndarray, Ints, Ints, Ints]:
        """Return the roots' views, and the offsets, logits and codes of their legal actions."""
        views, actions, _ = self._states.step(staying(roots))
        offsets = np.zeros(len(roots) + 1, INT)
        np.cumsum(views["action_count"], out=offsets[1:])
        actions = actions[: offsets[-1]].copy()
        codes = self._referee.move_codes(roots.repeat(views["action_count"]), actions)
        return views, offsets, actions, codes

    def _require_legal(self, sample: int, name: str) -> None:
        """Shogi's declaration is legal but has no logit, so it teaches the value alone."""
        game = self._recordings.sample_offsets.searchsorted(sample, "right") - 1
        ply = self._recordings.plies[sample]
        position: Position = self._opening(int(game), ply).position
        if name not in self._game.legal_actions(position):
            raise InvalidInputError(f"the target {quoted(name)} at ply {ply} is not legal")

    def _first_ply(self, game: int) -> int:
        return int(self._recordings.plies[self._recordings.sample_offsets[game]])

    def _opening(self, game: int, plies: int) -> Opening:
        start, moves = self._recordings.starts[game], self._recordings.moves_of(game, plies)
        return Opening(start, moves, self._game.position(start, moves))

    def _code_of(self, name: str) -> int:
        try:
            return self._referee.code_of(name)
        except KeyError:
            return len(self._referee.move_names)  # No legal move has this code.

    def _raise_failures(self) -> None:
        if self._states.failures:
            raise next(iter(self._states.failures.values()))


@entry_point
def _place_targets(
    legal: tuple[Ints, Ints],
    samples: Ints,
    targets: tuple[Ints, Ints, Floats],
    code_of_name: Ints,
    places: Ints,
    policy: Floats,
    strays: Ints,
) -> None:
    """Give each legal action its share of the weights, and name a row's target that has none."""
    (offsets, codes), (target_offsets, names, weights) = legal, targets
    for row, sample in enumerate(samples):
        for place in range(offsets[row], offsets[row + 1]):
            places[codes[place]] = place + 1  # What earlier rows wrote is at most `offsets[row]`.
        its_targets = range(target_offsets[sample], target_offsets[sample + 1])
        total = 0.0
        for target in its_targets:
            total += weights[target]
        for target in its_targets:
            place = places[code_of_name[names[target]]] - 1
            if place < offsets[row]:
                strays[row] = names[target]
            elif total > 0:
                policy[place] += weights[target] / total
