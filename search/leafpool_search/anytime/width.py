"""How many simulations of an open-ended search share a model call.

A wider wave spreads the fixed cost of a call over more leaves. But its simulations cannot see each
other's results, which wastes a share of them that grows with the wave's share of the stage.
"""

import math
from typing import NamedTuple

from leafpool_search.leaves import BatchCost

MIN_WAVES_PER_STAGE = 16
MIN_WIDE_WAVE = 8  # under this, exact sweeps do as well
# A wave that is 1% of its stage wastes about this many percent of it. In matches at equal time,
# values from 0.5 to 2 play level, and 4 is weaker.
STALENESS = 1
# What the search itself takes for each wave and each leaf.
SEARCH_COST = BatchCost(fixed=150e-6, per_row=3e-6)


class Waves(NamedTuple):
    width: int | None = None  # None leaves it to the config
    overlap: bool = False  # the next wave is gathered while the model runs the last


def waves_by_size(stage: int, max_width: int) -> Waves:
    """Choose by the stage alone, so that the same nodes give the same result on every run."""
    width = stage // MIN_WAVES_PER_STAGE
    return Waves(min(width, max_width)) if width >= MIN_WIDE_WAVE else Waves()


def waves_by_cost(stage: int, max_width: int, model: BatchCost) -> Waves:
    """Choose the width `w` that gets the most useful simulations out of a second.

    With a call's fixed cost worth `k` leaves, the rate goes as `w / (w + k)`, and the useful share
    as `exp(-STALENESS * w / stage)`. Their product peaks at `w * (w + k) = k * stage / STALENESS`.
    """
    k = (model.fixed + SEARCH_COST.fixed) / (model.per_row + SEARCH_COST.per_row)
    width = round((math.sqrt(k * k + 4 * k * stage / STALENESS) - k) / 2)
    if width < MIN_WIDE_WAVE:
        return Waves()
    # Two waves under way are as stale as one of twice the width, and pay on a fast device only.
    if width >= 2 * MIN_WIDE_WAVE and model.per_row < 4 * SEARCH_COST.per_row:
        return Waves(min(width // 2, max_width), overlap=True)
    return Waves(min(width, max_width))
