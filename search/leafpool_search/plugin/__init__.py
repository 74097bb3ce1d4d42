"""Games written in plain Python. Implement `Rules`; `WorkerGame` or `PluginGame` runs them."""

from leafpool_search.core.game import CHANCE
from leafpool_search.plugin.game import PluginGame
from leafpool_search.plugin.live import LiveGame
from leafpool_search.plugin.notated_game import NotatedGame
from leafpool_search.plugin.process import RulesSpec, WorkerLimits
from leafpool_search.plugin.rules import Action, Key, Rules, StepRefusedError
from leafpool_search.plugin.worker_game import WorkerGame

__all__ = [
    "CHANCE",
    "Action",
    "Key",
    "LiveGame",
    "NotatedGame",
    "PluginGame",
    "Rules",
    "RulesSpec",
    "StepRefusedError",
    "WorkerGame",
    "WorkerLimits",
]
