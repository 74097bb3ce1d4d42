"""The worlds of one position, stepped with as few calls of the engine as possible.

A search plays the same moves in the same world again and again, so a state keeps those that follow
it. All that is missing for a wave is asked for together, since each call wakes another process.
"""

import functools
from collections.abc import Iterable, Sequence

from leafpool_search.errors import InvalidInputError
from leafpool_search.games.cabt import options, tokens
from leafpool_search.games.cabt.engine import Engine, Handle, Hidden, Stepped
from leafpool_search.games.cabt.hosts import Hosts
from leafpool_search.games.cabt.observation import Json, Observation
from leafpool_search.games.cabt.progress import Progress, board_lead, prize_lead
from leafpool_search.games.cabt.start import Knowledge, refusing
from leafpool_search.plugin import Action, StepRefusedError

KEPT_VIEWS = KEPT_STATES = 256
MAX_FORCED_STEPS = 16


class View:
    """An observation, and what is worked out from it. The states that look alike share one."""

    __slots__ = "_tokens", "actions", "is_forced", "observation", "payoff", "progress"

    def __init__(self, observation: Observation) -> None:
        self.observation, self.payoff = observation, observation.payoff
        self.actions = () if self.payoff is not None else options.actions(observation)
        self.is_forced = bool(self.actions) and options.is_forced(self.actions)
        self.progress = self.payoff  # `Worlds.judge` sets it for a game that goes on.
        self._tokens = b""

    @property
    def tokens(self) -> bytes:
        self._tokens = self._tokens or tokens.state_tokens(self.observation)
        return self._tokens


class State:
    """A request's own state, which is a mere observation, or with a `handle` one in a world."""

    __slots__ = "following", "handle", "is_drawn", "users", "view", "worlds"

    def __init__(
        self,
        view: View,
        worlds: "Worlds | None",
        handle: Handle | None = None,
        is_drawn: bool = False,
    ) -> None:
        self.view, self.worlds, self.handle = view, worlds, handle
        self.is_drawn = is_drawn  # Chance had a part in the step to it, so it is used only once.
        self.following: dict[int, State | None] = {}  # These are by logit, and None if refused.
        self.users = 1  # The state before it is one of them, while it is kept there.


class Worlds:
    """The worlds of one request, whose `start` has `fields`. The first one starts the engine."""

    def __init__(
        self, fields: Json, knowledge: Knowledge, progress: Progress, hosts: Hosts, filler: int
    ) -> None:
        self.fields, self.knowledge, self._progress = fields, knowledge, progress
        blob = fields["observation"]["search_begin_input"].encode("ascii")
        self.engine = Engine(hosts, filler, blob)
        self._view = functools.lru_cache(KEPT_VIEWS)(View)
        self._is_checked = False

    def begin(self, root: State, hidden: Hidden) -> State:
        """Return the world of the request's state that has these hidden cards."""
        with refusing("search_begin_input"):
            world = self._state(self.engine.begin(hidden))
        if not self._is_checked and _choice(world) != _choice(root):
            self.release(world)
            raise InvalidInputError("start: search_begin_input is not this observation's")
        self._is_checked = True
        return world

    def prepare(self, moves: Iterable[tuple[State, Action]]) -> None:
        """Play those of `moves` that are new, and then the selections that leave no choice."""
        wanted = {
            (state, action.logit): (state.handle, action.data)
            for state, action in moves
            if state.handle and action.logit not in state.following
        }
        places, steps = list(wanted), list(wanted.values())
        for _ in range(1 + MAX_FORCED_STEPS):
            forced, forced_steps = [], []
            for (state, logit), stepped in zip(places, self.engine.step(steps), strict=True):
                passed = state.following.get(logit)
                after = state.following[logit] = self._state(stepped) if stepped else None
                if after and passed:
                    after.is_drawn |= passed.is_drawn
                if passed:
                    self.release(passed)
                if after and after.handle and after.view.is_forced:
                    forced.append((state, logit))
                    forced_steps.append((after.handle, after.view.actions[0].data))
            if not forced:
                break
            places, steps = forced, forced_steps
        self.judge([after for state, logit in wanted if (after := state.following[logit])])

    def play(self, state: State, action: Action) -> State:
        if action.logit not in state.following:
            self.prepare([(state, action)])
        after = state.following[action.logit]
        if after and not after.is_drawn and self.engine.held <= KEPT_STATES:
            after.users += 1
            return after
        del state.following[action.logit]
        if after is None:
            raise StepRefusedError
        return after

    def judge(self, states: Sequence[State]) -> None:
        """Give the views of these states their progress, unless they have it."""
        handles = {state.view: state.handle for state in states if state.view.progress is None}
        judged = {view: view.observation for view in handles}
        if self._progress is Progress.TURN:
            turns = {view: (handle, view.observation) for view, handle in handles.items() if handle}
            judged.update(zip(turns, self.engine.play_out(list(turns.values())), strict=True))
        for view, observation in judged.items():
            by_prizes, growth = self._progress is Progress.PRIZES, self.knowledge.growth
            view.progress = (
                prize_lead(observation) if by_prizes else board_lead(observation, growth)
            )

    def release(self, state: State) -> None:
        if state.handle is None:
            self.engine.retire()
        unused = [state]
        for each in unused:
            each.users -= 1
            if each.handle and not each.users:
                unused.extend(filter(None, each.following.values()))
                self.engine.release(each.handle)

    def _state(self, stepped: Stepped) -> State:
        return State(self._view(stepped.observation), self, stepped.handle, stepped.is_drawn)


def _choice(state: State) -> tuple[int, list[object]]:
    return state.view.observation.current.your_index, [each.key for each in state.view.actions]
