"""The records of all information set trees of one game.

A node is an information set, and holds no game state. States exist only on the paths of the
simulations in flight, which are chains of plies. A ply's number is also a slot of the game's.

Kernels write `field + 0` to widen a narrow field to 64 bits, which Numba's `int` does not do, so
that what they pass it to is compiled for one type only.
"""

from typing import NamedTuple

import numpy as np

from leafpool_search.compiled import Ints, Records, record
from leafpool_search.core.diagnostics import STOPS, TALLY, TRACE, Round
from leafpool_search.core.life_cycle import SEARCH_FIELDS

MAX_CANDIDATES = 4096
MAX_REFUSALS = 3  # The search gives up a root action that fails this often before it is played.
NO_CAP = 2**31 - 1
PAGE_SIZE = 16  # edges are taken by the page, so that those of a node lie together

OPTION = record(key=np.uint64, action=np.int32, category=np.int32)  # a legal action with its label
NODE = record(
    key=np.uint64,
    progress=np.float32,  # the mean over the simulations that came here; NaN if none had any
    progress_count=np.int32,
    row=np.int32,
    next_in_bucket=np.int32,
    value=np.float32,  # the network's, for the mover
    auxiliary=np.float32,  # NaN if the network has no such head
    first_edge=np.int32,
    last_edge=np.int32,
)
EDGE = record(
    key=np.uint64,
    value_sum=np.float64,  # for the node's mover
    weight_sum=np.float64,  # of the visits; see `PLY`
    logit=np.float64,  # NaN until evaluated; covers all the actions merged into this edge
    rank=np.float64,  # the logit with any noise
    prior=np.float64,  # exp(rank), which PUCT normalizes over the candidates of each world
    visits=np.int32,
    in_flight=np.int32,  # simulations through here that have not been backed up
    offers=np.int32,  # how often it was a candidate
    next=np.int32,  # the next edge of the same node
    node=np.int32,
    mark=np.int32,  # the search's `mark` when it last came across this edge
    # The root has an edge for every legal action, to report them all. Only those use these fields.
    action=np.int32,
    category=np.int32,
    merged_into=np.int32,  # the first edge with this key, which stands for the others
    copies=np.int32,  # how many actions this edge stands for
    last_round=np.int16,  # the last round of this stage, from 1, in which it was a candidate
    refusals=np.int16,  # how often a world lacked it or refused it, up to MAX_REFUSALS
    next_candidate=np.int32,
)
PLY = record(
    seed=np.uint64,
    key=np.uint64,  # the key of its node
    weight=np.float64,  # what this simulation counts for: 1, or the likelihood of its world
    progress=np.float32,  # for `mover`
    first_progress=np.float32,  # the progress of this world at the root, for the root's mover
    row=np.int32,
    slot=np.int32,  # its own number, unless the state is a root or a reused world
    above=np.int32,
    depth=np.int32,  # below 0 for a decision that came before the root
    node=np.int32,
    edge=np.int32,  # the one taken from here; at the root, halving sets it in advance
    world=np.int32,  # for a reused world, its index in the pool of worlds
    taken=np.int32,  # before the root, the action that was taken here
    mover=np.int8,
    weighed=np.bool_,  # at the root, whether `weight` is final
    waiting=np.bool_,  # whether it waits for the evaluation of its node
)
# A choice is an action that a simulation may take.
CHOICE = record(
    score=np.float64, edge=np.int32, action=np.int32, category=np.int32, category_kept=np.bool_
)
# A probe is one action of a line that the check for a win follows, or the line's world.
PROBE = record(
    key=np.uint64,
    seed=np.uint64,
    row=np.int32,
    slot=np.int32,
    above=np.int32,
    depth=np.int32,
    action=np.int32,
    first_child=np.int32,
    child_count=np.int32,
    replays=np.int32,  # the last probe of the line that this one tries again, or NONE
    wins=np.int32,  # how many worlds the line that ends here was tried in; 0 unless it won in all
)

CONFIG = record(
    c_puct=np.float64,
    virtual_loss=np.float64,
    q_temperature=np.float64,
    dirichlet_fraction=np.float64,
    dirichlet_alpha=np.float64,
    gumbel_scale=np.float64,
    tree_noise=np.float64,  # the scale of the Gumbel noise below the root
    c_visit=np.float64,
    c_scale=np.float64,
    gumbel_min_q_range=np.float64,
    step_size=np.float64,
    magnet_temperature=np.float64,
    value_weight=np.float64,
    progress_weight=np.float64,
    auxiliary_weight=np.float64,
    budget=np.int32,
    determinizations=np.int32,
    width=np.int32,
    max_root_candidates=np.int32,
    max_candidates=np.int32,
    max_depth=np.int32,
    selection=np.int8,
    target=np.int8,
    fallback_policy=np.int8,
    rescale_values=np.bool_,
    fixed_hidden=np.bool_,
    reuse_root_states=np.bool_,
    random_symmetry=np.bool_,
)
ROUND_CANDIDATES, ROUND_SIMULATIONS, ROUND_SURVIVORS, ROUND_DEPTH = range(len(Round._fields))
NO_FAILURE, ROOT_ACTION_MISSING, ROOT_STEP_REFUSED = range(3)  # 1 + the index in FALLBACK_REASONS
SEARCH = record(
    **SEARCH_FIELDS,
    config=CONFIG,
    root_node=np.int32,  # NONE until the root has been observed
    node_chain=np.int32,
    page_chain=np.int32,
    next_edge=np.int32,  # in the newest page, unless that is full
    batch_chain=np.int32,  # the plies of the simulations in flight
    kept_chain=np.int32,  # the plies of the reused worlds, then the root's
    mark=np.int32,
    # Without halving, the whole budget is one round in which all simulations take the next world.
    round=np.int32,  # from 1
    round_end=np.int32,  # in simulations
    turns=np.int32,  # that candidates have had in this round, or have been skipped in
    sweep_length=np.int32,  # turns in a row that share a world
    first_world=np.int32,  # the world that this round starts with
    next_candidate=np.int32,
    winner=np.int32,  # the root's edge that wins in every world, or NONE
    nodes_before_stage=np.int32,
    opening=np.int8,  # how a simulation gets its world: STAY, DETERMINIZE or REVEAL
    root_mover=np.int8,
    fallback=np.int8,  # why halving first could not try a candidate, or NO_FAILURE
    has_history=np.bool_,  # whether its worlds can be weighed by the opponent's earlier actions
    plays_out=np.bool_,  # whether random playouts stand in for its network
    follows_policy=np.bool_,  # whether both players follow the network's policy below the root
    pauses=STOPS,  # how often simulations have paused, for the reasons that would stop others
    stops=STOPS,
    tally=TALLY,
    trace=TRACE,
    first_config=CONFIG,
)

NODES, PAGES, PLIES = range(3)  # These are the pools, in the order of a search's `units`.


class Arena(NamedTuple):
    nodes: Records
    edges: Records
    plies: Records
    buckets: Ints
    node_pool: Ints
    page_pool: Ints
    ply_pool: Ints
    arms: Records  # scratch, for twice the legal actions
    choices: Records  # scratch, for the legal actions and one more
    options: Records  # scratch, for the legal actions


class Walk(NamedTuple):
    """The steps that the game is asked to take, and the ply that each leads to."""

    steps: Records
    plies: Ints


class Waiting(NamedTuple):
    """The leaves of a wave, as they are found."""

    found: Ints  # [1]: how many
    rows: Ints
    slots: Ints
    offsets: Ints
    actions: Ints
    edges: Ints  # parallel to `actions`
