"""A Gumbel tree that keeps growing: each stage halves anew over all that the tree has learned."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from leafpool_search.compiled import Ints, Record
from leafpool_search.errors import EvaluationError
from leafpool_search.forest import DONE, NO_CEILING, READY, WAITING, Job, Wave, begin
from leafpool_search.gumbel.forest import GumbelForest
from leafpool_search.gumbel.proof import verdict_of_move
from leafpool_search.gumbel.ranking import Ranking, policy_and_value, rank_actions
from leafpool_search.gumbel.report import best_reply
from leafpool_search.gumbel.selection import choose_candidates
from leafpool_search.gumbel.tree import EDGE, NODE_BYTES, OPEN
from leafpool_search.leaves import Evaluations
from leafpool_search.pool import NONE
from leafpool_search.priors import NOT_FINITE
from leafpool_search.result import Line, SearchResult
from leafpool_search.stages import Stages

# Growing an arena copies it. Past this size it takes its whole budget at once instead, which
# costs no memory until it is written.
MAX_COPIED_BYTES = 16 * 2**20
# A stage of this size that adds no node has only finished games left to visit.
MIN_EXHAUSTING_STAGE = 4096
_ROW = np.zeros(1, np.int32)


class GumbelStages(GumbelForest, Stages):
    """A forest of one tree, which is freed with the object."""

    reusable = True

    def __init__(self, job: Job, *, prove: bool, max_bytes: int) -> None:
        super().__init__(job.position.game)
        self._max_bytes = max_bytes
        self._page_bytes = self._arena.page_size * EDGE.itemsize
        self._assign_rows([job])
        self._plant(_ROW, np.array([job.seed], np.uint64), [job])
        self._search: Record = self._searches[0]
        self._config = self._search["config"]
        self._config["prove"] = prove
        self._least_considered = int(self._config["max_considered"])
        self._loaded_root = int(self._search["root"])
        self._search["phase"] = DONE
        self._earlier_simulations = self._earlier_nodes = 0

    def begin(self, simulations: int, width: int | None) -> None:
        search, config = self._search, self._config
        self._earlier_simulations = self._simulations
        self._earlier_nodes = int(search["node_count"])
        search["simulations"], search["phase"], config["budget"] = 0, READY, simulations
        # Ever more actions are considered, so that the policy can hide none for good.
        more = math.isqrt(simulations) // 2 if self._earlier_simulations else 0
        config["max_considered"] = max(self._least_considered, more)
        if width is not None:
            config["width"] = width
        if self.has_answer:
            self._choose_candidates()
            search["phase"] = READY if simulations else DONE

    def gather(self, limit: int = 1, ceiling: int = NO_CEILING) -> Wave:
        self._reserve_nodes(self._nodes_after_wave)
        if self.can_overlap:
            self._search["phase"] = READY  # virtual losses steer it away from the waiting leaves
        wave = super().gather(limit, ceiling)
        self._raise_failure()
        return wave

    def deliver(self, wave: Wave, evaluations: Evaluations) -> None:
        super().deliver(wave, evaluations)
        self._raise_failure()

    def follow(self, moves: Sequence[str], job: Job) -> int:
        number = int(self._search["root"])
        for move in moves:
            children = list(self._children(number))
            by_name = dict(zip(self._names(children), children, strict=True))
            if (number := by_name.get(move, NONE)) == NONE:
                return 0
        root = self._arena.nodes[number]
        if root["status"] != OPEN:
            return 0
        root["parent"], self._search["root"] = NONE, number
        self._search["kept_depth"] = max(self._search["kept_depth"], self.depth)
        begin(self._search, np.uint64(job.seed))
        self._search["phase"] = DONE
        self._config["width"] = np.frombuffer(job.config.packed, self._config.dtype)["width"][0]
        self._earlier_simulations = 0
        return sum(int(self._arena.nodes["visits"][child]) for child in self._children(number))

    def report(self, line_count: int, *, final: bool) -> tuple[SearchResult, list[Line]]:
        ranked, contenders = self._ranking()
        if final and not self.proven and self._arena.nodes["verdict"][ranked[0]]:
            self._choose_candidates()  # every action tried loses, so any other is better
            ranked, contenders = self._ranking()
        (result,) = self._report(_ROW)
        if self.proven or (not self.between_stages and result.visits.any()):
            # Else a lucky guess, or a move that a proof rules out, could have the whole policy.
            policy, value = policy_and_value(self._arena, self._root, contenders)
            result = result._replace(policy=policy, root_value=value)
        q_values = dict(zip(result.actions, result.q_values.tolist(), strict=True))
        lines = [self._line(child, q_values) for child in ranked[:line_count]]
        result = result._replace(
            action=lines[0].pv[0],
            pv=lines[0].pv,
            root_value=float(self._root["verdict"] or result.root_value),
            stats=result.stats._replace(simulations=self._simulations),
        )
        return result, lines

    def close(self) -> None:
        self._states.release([self._loaded_root])

    @property
    def has_answer(self) -> bool:
        return bool(self._root["status"] == OPEN)

    @property
    def between_stages(self) -> bool:
        return bool(self._search["phase"] == DONE)

    @property
    def _simulations(self) -> int:
        return self._earlier_simulations + int(self._search["simulations"])

    @property
    def depth(self) -> int:
        return int(self._search["max_depth"])

    @property
    def nbytes(self) -> int:
        pages = self._pages_taken + self._wave_width
        return self._nodes_after_wave * NODE_BYTES + pages * self._page_bytes

    @property
    def exhausted(self) -> bool:
        grew = self._search["node_count"] > self._earlier_nodes
        return not grew and bool(self._search["simulations"] >= MIN_EXHAUSTING_STAGE)

    @property
    def can_overlap(self) -> bool:
        search = self._search
        waits = search["phase"] == WAITING and self.has_answer
        return bool(waits and search["simulations"] < self._config["budget"])

    @property
    def proven(self) -> bool:
        return bool(self._root["verdict"])

    @property
    def _root(self) -> Record:
        return self._arena.nodes[self._search["root"]]

    @property
    def _wave_width(self) -> int:
        considered = min(int(self._config["max_considered"]), self.game.max_legal_actions)
        return min(int(self._config["width"]) or considered, int(self._config["budget"]))

    @property
    def _nodes_after_wave(self) -> int:
        """At most: a wave's leaves, or else the root's candidates."""
        return int(self._search["node_count"]) + self._wave_width + self.game.max_legal_actions

    def _choose_candidates(self) -> None:
        self._reserve_nodes(self._nodes_after_wave)
        choose_candidates(self._arena, self._search)

    def _ranking(self) -> Ranking:
        return rank_actions(self._arena, self._search, halved=self.between_stages)

    def _line(self, number: int, q_values: dict[str, float]) -> Line:
        path = [number]
        while (reply := best_reply(self._arena.nodes, path[-1])) != NONE:
            path.append(reply)
        pv, child = self._names(path), self._arena.nodes[number]
        self._cancel_failures()  # a game that has failed names no move
        mate_in = verdict_of_move(self._root, child) * (int(child["plies"]) + 1)
        return Line(pv, q_values[pv[0]], int(child["visits"]), mate_in or None)

    def _children(self, number: int) -> Iterator[int]:
        number = int(self._arena.nodes["newest_child"][number])
        while number != NONE:
            yield number
            number = int(self._arena.nodes["older_sibling"][number])

    def _names(self, numbers: Sequence[int]) -> list[str]:
        """Of the moves that lead to these nodes."""
        nodes = self._arena.nodes[np.array(numbers, np.intp)]
        actions: Ints = self._arena.edges["action"][nodes["edge"]]
        return self._states.action_names(nodes["parent"].copy(), actions)

    def _cancel_failures(self) -> None:
        for error in self._states.failures.values():
            raise error

    def _raise_failure(self) -> None:
        if self._search["failed"]:
            raise EvaluationError(NOT_FINITE)

    def _reserve_nodes(self, count: int) -> None:
        super()._reserve_nodes(self._room_for(count, NODE_BYTES))

    def _reserve_pages(self, count: int) -> None:
        super()._reserve_pages(self._room_for(count, self._page_bytes))

    def _room_for(self, count: int, size: int) -> int:
        return count if count * size < MAX_COPIED_BYTES else max(count, self._max_bytes // size)
