"""What an algorithm needs in order to search for as long as it is allowed."""

import abc
from collections.abc import Sequence

from leafpool_search.forest import Job, Wave
from leafpool_search.leaves import Evaluations
from leafpool_search.result import Line, SearchResult


class Stages(abc.ABC):
    """One search as a series of stages, each a whole Sequential Halving with a known budget.

    Only `deliver` may follow a `gather` that returned leaves, unless the search `can_overlap`.
    A fault raises a `LeafpoolError`.
    """

    reusable = False  # whether to keep it once it has ended, for a search that may `follow`

    @abc.abstractmethod
    def begin(self, simulations: int, width: int | None) -> None:
        """Start a stage. With `width`, that many simulations share a model call."""

    @abc.abstractmethod
    def gather(self) -> Wave: ...

    @abc.abstractmethod
    def deliver(self, wave: Wave, evaluations: Evaluations) -> None: ...

    @abc.abstractmethod
    def report(self, line_count: int, *, final: bool) -> tuple[SearchResult, list[Line]]:
        """The result so far and its best lines, once `has_answer`."""

    @abc.abstractmethod
    def close(self) -> None:
        """Release the game's states."""

    def follow(self, moves: Sequence[str], job: Job) -> int:
        """Go on as `job`, after `moves`. Returns the visits kept: with none, start afresh."""
        return 0

    @property
    @abc.abstractmethod
    def has_answer(self) -> bool: ...

    @property
    @abc.abstractmethod
    def between_stages(self) -> bool: ...

    @property
    @abc.abstractmethod
    def depth(self) -> int: ...

    @property
    @abc.abstractmethod
    def nbytes(self) -> int:
        """The most memory that the search can hold after its next wave."""

    @property
    @abc.abstractmethod
    def exhausted(self) -> bool:
        """Between stages: whether another could learn nothing."""

    @property
    def can_overlap(self) -> bool:
        """Whether the stage has another wave to give before the last one is delivered."""
        return False

    @property
    def proven(self) -> bool:
        """Whether the root is known to be won or lost."""
        return False
