"""The versions of a network that a training run has left in its folder."""

import re
from pathlib import Path

import typer

DEFAULT_VERSIONS = 8
CANDIDATE = re.compile(r"candidate(-\d+)?")  # Versions wait here for their promotion match.


def run_versions(run: Path, game: str, count: int) -> dict[str, Path]:
    """Return up to `count` evenly spaced versions of each model, oldest first, by a short name.

    `run` is a run's folder, or a model folder. A `count` of 0 takes all the versions.
    """
    from leafpool_server.catalog.folder import scan

    game = _own_name(game)
    found = scan(run / "models", game) or scan(run, game)
    models = {name: each for name, each in found.items() if not CANDIDATE.fullmatch(name)}
    if not models:
        raise ValueError(f"there is no version of a network for {game} in {run / 'models'}")
    chosen: dict[str, Path] = {}
    for name, versions in models.items():
        if errors := [version.error for version in versions if version.error]:
            raise ValueError(errors[0])
        paths = [version.path for version in reversed(versions)]
        if 0 < count < len(paths):
            typer.echo(f"{run}: playing {count} of {len(paths)} versions; see --versions", err=True)
            paths = [paths[round(i * (len(paths) - 1) / (count - 1))] for i in range(count)]
        prefix = f"{name}/" if len(models) > 1 else ""
        chosen |= {prefix + path.stem: path for path in paths}
    return chosen


def _own_name(game: str) -> str:
    """Return the name that the folders of a game have, which `module:Name` does not tell."""
    from leafpool_search import LeafpoolError, load_game
    from leafpool_search.games import is_class_name
    from leafpool_search.plugin import WorkerGame

    if not is_class_name(game):
        return game
    try:
        loaded = load_game(game)
    except LeafpoolError as error:
        raise ValueError(str(error)) from None
    if isinstance(loaded, WorkerGame):
        loaded.close()
    return loaded.name
