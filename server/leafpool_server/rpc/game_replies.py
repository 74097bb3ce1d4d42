"""Finished games as `SelfPlayResponse` messages, one for each."""

import math
from collections.abc import Iterator

import numpy as np

from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search.core.referee import DRAW
from leafpool_search.selfplay import Games
from leafpool_search.selfplay.games import NO_PLAYER
from leafpool_server.rpc.results import response_fields

_NOTHING = np.zeros(0, np.float32)


def game_replies(games: Games, common: pb.SelfPlayResponse) -> Iterator[pb.SelfPlayResponse]:
    """Yield a copy of `common` with each game in it."""
    moves = iter(games.names(games.moves))
    about = games.decisions[["ply", "mover", "version"]].tolist()
    results = games.report.results(lambda _, codes: games.names(codes))
    decisions = zip(about, results, strict=True)
    endings = games.endings[["winner", "value", "rule"]].tolist()
    counts = games.move_counts.tolist(), games.decision_counts.tolist()
    observations = iter(games.observations or ())
    leads = iter(() if games.leads is None else games.leads.tolist())
    for seed, opening, resigner, ending, move_count, decision_count in zip(
        games.seeds.tolist(),
        games.openings,
        games.would_resign.tolist(),
        endings,
        *counts,
        strict=True,
    ):
        winner, value, rule = ending
        outcome = pb.Outcome(
            winner=None if winner == DRAW else winner, value=value, rule=games.rule_names[rule]
        )
        reply = pb.SelfPlayResponse(
            seed=seed, outcome=outcome, would_resign=None if resigner == NO_PLAYER else resigner
        )
        reply.MergeFrom(common)
        if not math.isnan(lead := next(leads, math.nan)):
            reply.lead = lead
        reply.position.start, reply.position.moves[:] = opening.start, opening.moves
        reply.position.moves.extend([next(moves) for _ in range(move_count)])
        for _ in range(decision_count):
            (ply, mover, version), result = next(decisions)
            if result.stop_reason.is_shortcut:
                result = result._replace(
                    priors=_NOTHING, q_values=_NOTHING, root_v_hat=None, diagnostics=None
                )
            search = response_fields(result, games.versions[version])
            reply.decisions.add(
                ply=ply, mover=mover, search=search, observation=next(observations, None)
            )
        yield reply
