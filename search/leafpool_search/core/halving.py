"""The schedule of Sequential Halving.

The budget is split evenly over ceil(log2(considered)) rounds. A round is a number of sweeps, and
a sweep visits each surviving action once. Then the better half survives, but never fewer than
two, and rounds go on until the budget is spent.
"""

from leafpool_search.compiled import kernel


@kernel
def sweeps_in_round(budget: int, considered: int, survivors: int) -> int:
    if considered == 1:
        return budget
    rounds = 1
    while 1 << rounds < considered:
        rounds += 1
    return max(1, budget // (rounds * survivors))


@kernel
def survivors_after(survivors: int) -> int:
    return min(survivors, max(2, survivors // 2))


@kernel
def next_round(budget: int, considered: int, survivors: int, spent: int) -> tuple[int, int]:
    """Return how many actions take part in the next round, and their total simulations.

    The rounds between the last two actions count as one, which takes all that is left.
    """
    left = budget - spent
    survivors = min(survivors, left)
    if survivors_after(survivors) == survivors:
        return survivors, left
    return survivors, min(left, survivors * sweeps_in_round(budget, considered, survivors))


@kernel
def sweep_at(budget: int, considered: int, simulation: int) -> tuple[int, int]:
    """Return the sweep that `simulation` is in, and how many simulations are left in it.

    An action takes part in sweep k only if it has exactly k visits, so a search needs no other
    record of which actions survive.
    """
    survivors = considered
    sweeps_before = 0
    while True:
        sweeps = sweeps_in_round(budget, considered, survivors)
        if simulation < sweeps * survivors:
            return sweeps_before + simulation // survivors, survivors - simulation % survivors
        simulation -= sweeps * survivors
        sweeps_before += sweeps
        survivors = survivors_after(survivors)
