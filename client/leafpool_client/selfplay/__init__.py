"""Self-play games on disk, and the fleet that plays them. Needs the `selfplay` extra."""

from leafpool_client.selfplay.batches import GameBatch, read_batch
from leafpool_client.selfplay.errors import NoServerError, SelfPlayError
from leafpool_client.selfplay.fleet import TICK_SECONDS, Ticks, play, play_in_ticks
from leafpool_client.selfplay.folder import HCPE3_FILE, RunFolder, open_run
from leafpool_client.selfplay.hcpe3 import require_exportable, write_hcpe3
from leafpool_client.selfplay.recipe import (
    Recipe,
    make_recipe,
    read_experiment,
    read_settings,
    setting_name,
)
from leafpool_client.selfplay.recording import record
from leafpool_client.selfplay.resignations import (
    RESIGNATION_COLUMNS,
    Resignations,
    count_resignations,
)
from leafpool_client.selfplay.shards import (
    Decision,
    Game,
    read_games,
    read_shard,
    shard_paths,
    write_shard,
)
from leafpool_client.selfplay.table import games_table

__all__ = [
    "HCPE3_FILE",
    "RESIGNATION_COLUMNS",
    "TICK_SECONDS",
    "Decision",
    "Game",
    "GameBatch",
    "NoServerError",
    "Recipe",
    "Resignations",
    "RunFolder",
    "SelfPlayError",
    "Ticks",
    "count_resignations",
    "games_table",
    "make_recipe",
    "open_run",
    "play",
    "play_in_ticks",
    "read_batch",
    "read_experiment",
    "read_games",
    "read_settings",
    "read_shard",
    "record",
    "require_exportable",
    "setting_name",
    "shard_paths",
    "write_hcpe3",
    "write_shard",
]
