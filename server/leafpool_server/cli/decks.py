"""The decks of a CABT command, from their files to the `start` of its games."""

import contextlib
import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from leafpool_client import ServiceError
from leafpool_server.cli.errors import CommandError

if TYPE_CHECKING:
    from leafpool_client.selfplay import Recipe

CABT = "cabt"


class DeckPool:
    """`start` is the given one, which may hold further fields, with the decks in it."""

    def __init__(self, paths: Sequence[str | Path], start: str) -> None:
        from leafpool_search import InvalidInputError  # This is slow to import.
        from leafpool_search.games.cabt.decks import deck_files, read_deck

        try:
            files = deck_files(paths)
            # A run resumes with the same cards, whatever their order and the files' names.
            pool = sorted((sorted(read_deck(file)), file) for file in files)
        except (InvalidInputError, OSError) as error:
            raise CommandError(str(error)) from None
        decks, self._files = zip(*pool, strict=True)
        self.start = json.dumps({**_fields(start), "decks": decks}, separators=(",", ":"))
        digest = hashlib.sha256(repr(decks).encode()).hexdigest()
        self.summary = f"{len(decks)} with the digest {digest[:12]}"

    @contextlib.contextmanager
    def naming_lines(self) -> Iterator[None]:
        """Replace `decks[N]` in the block's error, as a server writes it, by that deck's file."""
        try:
            yield
        except ServiceError as error:
            found = re.search(r"decks\[(\d+)\]:? ?(.*)", str(error), re.DOTALL)
            if not found or int(found[1]) >= len(self._files):
                raise
            raise CommandError(f"{self._files[int(found[1])]}: {found[2]}") from None


def deck_setting(paths: Sequence[Path] | None) -> dict[str, str]:
    """Return the flags `--deck` as a setting, if there are any."""
    return {"deck": "\n".join(map(str, paths))} if paths else {}


def deck_pool(settings: Mapping[str, str], needed: bool = True) -> DeckPool | None:
    """Return the decks that `settings` name. If games are to be played, CABT's are `needed`."""
    game, start, paths = (settings.get(name, "") for name in ("game", "start", "deck"))
    if not paths:
        if needed and game == CABT and "decks" not in start and not settings.get("starts"):
            raise CommandError("cabt needs a deck: give --deck FILE, or a folder of such files")
        return None
    if game != CABT:
        raise CommandError("--deck is for cabt alone")
    if settings.get("starts"):
        raise CommandError("deck does not go with starts")
    return DeckPool(paths.splitlines(), start)


def recipe_with_decks(settings: Mapping[str, str], needed: bool = True) -> "Recipe":
    from leafpool_client.selfplay import make_recipe

    recipe = make_recipe({**settings, "deck": ""})
    if not (pool := deck_pool(settings, needed)):
        return recipe
    recipe.request.position.start, recipe.experiment["deck"] = pool.start, pool.summary
    return recipe._replace(source=pool)


def _fields(start: str) -> dict[str, object]:
    with contextlib.suppress(ValueError):
        if isinstance(fields := json.loads(start or "{}"), dict) and "decks" not in fields:
            return fields
    raise CommandError("start: beside a deck file, it must be a JSON object without decks")
