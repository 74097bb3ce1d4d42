"""The arrays through which searches step a game.

Gumbel search gets observations. ISMCTS gets views, which add what hidden information and chance
need: the keys of information sets and of actions.
"""

from typing import NamedTuple

import numpy as np

from leafpool_search.compiled import Ints, Records, entry_point, record

# These stand in for an action. Only a game with hidden information is given the last two.
STAY = -1  # observe the parent, which is also the child, as it is
DETERMINIZE = -2  # the child is a world drawn from what the mover of the parent, a root, can see
REVEAL = -3  # the child is the true world of the parent, a root

BY_PATH = 0  # in place of a view's key: the moves from the root identify the state

STEP = record(
    seed=np.uint64,  # decides the determinization, or all that chance does after the action
    parent=np.int32,
    action=np.int32,  # the `action` of one of the parent's own options
    child=np.int32,
)
OBSERVATION = record(
    first_action=np.int32,  # where this state's legal actions start among those of all steps
    action_count=np.int32,  # 0 when the game is over
    value=np.float32,  # of a finished game, for `mover`
    mover=np.int8,  # 0 or 1
)
VIEW = record(
    key=np.uint64,  # equal for states that the mover cannot tell apart; the search adds the mover
    first_option=np.int32,  # where this state's options start in `Views.options`
    option_count=np.int32,  # 0 when the game is over, or the step was refused
    value=np.float32,  # of a finished game, for `mover`
    progress=np.float32,  # how far `mover` is ahead, from -1 to 1; NaN if the game does not say
    mover=np.int8,  # 0 or 1, since chance has had its turn
    refused=np.bool_,  # the simulator could not play the action, which ends this simulation only
)
OPTION = record(
    key=np.uint64,  # what the action does, in any world; equal keys in one state are merged
    action=np.int32,  # the index of its logit in this state
    category=np.int32,  # a cap on candidates keeps the best of each category first
)


class Views(NamedTuple):
    """What each mover saw. The rows' options follow one another with no gap."""

    rows: Records
    options: Records


def staying(roots: Ints) -> Records:
    """Return the steps that observe `roots` as they are."""
    steps = np.zeros(len(roots), STEP)
    steps["parent"], steps["action"], steps["child"] = roots, STAY, roots
    return steps


@entry_point
def view_observations(observations: Records, actions: Ints, out: Views) -> None:
    """Write the views of a game in which nothing is hidden and an action is its own key."""
    for i, seen in enumerate(observations):
        view = out.rows[i]
        view.key, view.progress, view.refused = BY_PATH, np.nan, False
        view.first_option, view.option_count = seen.first_action, seen.action_count
        view.value, view.mover = seen.value, seen.mover
        for index in range(seen.first_action, seen.first_action + seen.action_count):
            option = out.options[index]
            option.key, option.action, option.category = actions[index], actions[index], 0
