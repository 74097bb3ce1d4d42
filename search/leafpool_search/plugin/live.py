"""The class to implement for a game that cannot be replayed from its moves."""

import abc


class LiveGame(abc.ABC):
    """One real game in progress, from `Rules.new_game`. Self-play and matches play in it.

    It plays what chance decides, so that a player is to move whenever the game goes on. A worker
    holds many at once, and calls them all from one thread.
    """

    @abc.abstractmethod
    def observation(self, reveal: bool) -> str:
        """Return a `start` for `Rules.initial_state` that holds only what the mover knows.

        With `reveal` it also holds the hidden truth, for the fixed-hidden search. Once the game is
        over it is a `start` whose `payoff` is set.
        """

    @abc.abstractmethod
    def play(self, move: str) -> None:
        """Play the mover's action of this name, or raise `InvalidInputError` if it is illegal."""

    def lead(self) -> float | None:
        """Return the first player's lead, from -1 to 1.

        Its value at the end of the game is the target of the network's auxiliary head.
        """
        return None

    def close(self) -> None:  # noqa: B027 (it is optional)
        """Free what the game holds. It is called once, whether or not the game is over."""
