"""A toy card game behind the C interface of the CABT engine, with that engine's traps.

A turn: attach Energy, play Trainers that make one discard two cards, then attack for a prize or
end. As in the real engine, a search shows the prizes, options follow the order of the hand, ids
start again after `SearchEnd`, and a damaged blob or an unknown card in an array is a crash.
A blob may also name a `damage`, which shows only after a step.

As a script, this file runs the engine's program that its argument names. It has to start quickly.
"""

import base64
import ctypes
import itertools
import json
import sys
import time
import types
import zlib

DECK_SIZE = 60
ENERGY, TRAINER, FOSSIL, *BASICS = range(1, 7)
CARDS = [
    {"cardId": card, "cardType": 0 if card in BASICS else 1, "basic": card >= FOSSIL}
    | {"name": str(card), "hp": 60, "evolvesFrom": None}
    for card in (ENERGY, TRAINER, FOSSIL, *BASICS)
]
DECK = [ENERGY] * 24 + [TRAINER] * 20 + [FOSSIL] * 4 + BASICS * 4
PRIZES = 3
HAND, ACTIVE, PRIZE = 2, 4, 6
CHOOSE, PLAY, ATTACH, ATTACK, END = 3, 7, 8, 13, 14
MAIN, DISCARDING, TAKING_PRIZE = range(3)
UNUSED_FIELDS = ("supporterPlayed", "stadiumPlayed", "retreated")
CONDITIONS = ("poisoned", "burned", "asleep", "paralyzed", "confused")


def _options(state):
    me = state["mover"]
    player = state["players"][me]
    if state["context"] != MAIN:
        area, pile = (HAND, "hand") if state["context"] == DISCARDING else (PRIZE, "prize")
        cards = range(len(player[pile]))
        return [{"type": CHOOSE, "area": area, "index": i, "playerIndex": me} for i in cards]
    options = []
    for index, card in enumerate(player["hand"]):
        if card["id"] == ENERGY and not state["attached"]:
            target = {"inPlayArea": ACTIVE, "inPlayIndex": 0}
            options.append({"type": ATTACH, "area": HAND, "index": index, **target})
        if card["id"] == TRAINER and len(player["hand"]) > 2:
            options.append({"type": PLAY, "index": index})
    attack = [{"type": ATTACK, "attackId": 1}] if player["energy"] else []
    return [*options, *attack, {"type": END}]


def _count(state):
    return 2 if state["context"] == DISCARDING else 1


def apply(state, indices):
    """Returns the engine's error code."""
    options, player = _options(state), state["players"][state["mover"]]
    if state["result"] >= 0:
        return 3
    if len(indices) != _count(state):
        return 4
    if len(set(indices) & set(range(len(options)))) != len(indices):
        return 5
    option, context = options[indices[0]], state["context"]
    state["context"], state["actions"] = MAIN, state["actions"] + 1
    if context == DISCARDING:
        player["discard"] += [player["hand"].pop(i) for i in sorted(indices, reverse=True)]
        player["hand"] += [player["deck"].pop() for _ in player["deck"][:2]]
    elif option["type"] == ATTACH:
        player["energy"].append(player["hand"].pop(option["index"]))
        state["attached"] = True
    elif option["type"] == PLAY:
        player["discard"].append(player["hand"].pop(option["index"]))
        state["context"] = DISCARDING
    elif option["type"] == ATTACK:
        player["discard"].append(player["energy"].pop())
        state["context"] = TAKING_PRIZE
    else:
        if context == TAKING_PRIZE:
            player["hand"].append(player["prize"].pop(option["index"]))
        opponent = state["players"][1 - state["mover"]]
        if not (player["prize"] and opponent["deck"]):
            state["result"] = state["mover"]
        else:
            opponent["hand"].append(opponent["deck"].pop())
            state.update(mover=1 - state["mover"], turn=state["turn"] + 1, attached=False)
    return 0


def observe(state, show_prizes):
    def side(number, player):
        pokemon = {**player["active"], "hp": 60, "maxHp": 60, "appearThisTurn": False}
        pokemon |= {"energyCards": player["energy"], "tools": [], "preEvolution": []}
        return dict.fromkeys(CONDITIONS, False) | {
            "active": [pokemon],
            "bench": [],
            "benchMax": 5,
            "deckCount": len(player["deck"]),
            "discard": player["discard"],
            "prize": [card if show_prizes else None for card in player["prize"]],
            "handCount": len(player["hand"]),
            "hand": player["hand"] if number == state["mover"] else None,
        }

    select = dict.fromkeys(("deck", "contextCard", "effect"))
    select |= dict.fromkeys(("type", "remainDamageCounter", "remainEnergyCost"), 0)
    select |= dict.fromkeys(("minCount", "maxCount"), _count(state))
    select |= {"context": state["context"], "option": _options(state)}
    current = {
        "turn": state["turn"],
        **dict.fromkeys(UNUSED_FIELDS, False),
        "turnActionCount": state["actions"],
        "yourIndex": state["mover"],
        "firstPlayer": 0,
        "energyAttached": state["attached"],
        "result": state["result"],
        "stadium": [],
        "looking": None,
        "players": list(itertools.starmap(side, enumerate(state["players"]))),
    }
    return {"select": select, "logs": [], "current": current}


class Simulator:
    """Its methods are the C functions."""

    def __init__(self):
        self.agents = {}  # the states of each, by id; a released one is None
        self._reply, self._hoard, self._corrupt = None, [], False

    def library(self, signatures):
        """Function pointers, so that every argument goes through ctypes as in a real call."""
        functions = {}
        for name, (result, *arguments) in signatures.items():
            kind = ctypes.CFUNCTYPE(result and ctypes.c_void_p, *arguments)
            functions[name] = kind(getattr(self, name))
        return types.SimpleNamespace(**functions)

    def GameInitialize(self):  # noqa: N802
        pass

    def AllCard(self):  # noqa: N802
        return self._text(CARDS)

    def AgentStart(self):  # noqa: N802
        self.agents[agent := len(self.agents) + 1] = []
        return agent

    def SearchBegin(self, agent, blob, length, *arrays):  # noqa: N802
        try:
            state = json.loads(zlib.decompress(base64.b64decode(blob[:length])))
        except (ValueError, zlib.error):
            ctypes.string_at(0)
        me = state["mover"]
        piles = [(me, "deck"), (me, "prize"), *((1 - me, p) for p in ("deck", "prize", "hand"))]
        for (number, pile), ids in zip(piles, arrays, strict=False):
            if not all(ENERGY <= card <= BASICS[-1] for card in ids[:DECK_SIZE]):
                ctypes.string_at(0)
            for card, card_id in zip(state["players"][number][pile], ids[:DECK_SIZE], strict=False):
                card["id"] = card_id
        return self._hold(agent, state)

    def SearchStep(self, agent, search_id, indices, count):  # noqa: N802
        state = json.loads(json.dumps(self.agents[agent][search_id]))
        error = apply(state, indices[:count]) if state else 2
        if not error and state["actions"] > 1:
            self._suffer(state.get("damage"))
        if not error and self._corrupt:
            state["result"] = 1
        return self._text({"state": None, "error": error}) if error else self._hold(agent, state)

    def SearchRelease(self, agent, search_id):  # noqa: N802
        self.agents[agent][search_id] = None

    def SearchEnd(self, agent):  # noqa: N802
        self.agents[agent].clear()

    def _suffer(self, damage):
        self._corrupt |= damage == "corrupt"  # Then every game in this process is lost at once.
        if damage == "crash":
            ctypes.string_at(0)
        if damage == "sleep":
            time.sleep(600)
        if damage == "hoard":
            self._hoard.append(b"x" * 2**23)
        while damage == "spin":
            pass

    def _hold(self, agent, state):
        self.agents[agent].append(state)
        held = {"observation": observe(state, True), "searchId": len(self.agents[agent]) - 1}
        return self._text({"state": held, "error": 0})

    def _text(self, value):
        self._reply = ctypes.create_string_buffer(json.dumps(value, separators=",:").encode())
        return ctypes.addressof(self._reply)


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as source:
        exec(source.read(), program := {"__name__": "native"})
    library = Simulator().library(program["SIGNATURES"])
    ctypes.CDLL = lambda path: library
    program["serve"]("stand-in")
