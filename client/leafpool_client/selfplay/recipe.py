"""What to play, from a YAML file or from flags. Both give each setting as text."""

import contextlib
import difflib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import yaml

from leafpool_client.messages import position
from leafpool_client.options import ConfigOptions, parse_number, parse_options, search_config
from leafpool_client.played_settings import played_settings
from leafpool_client.selfplay.errors import SelfPlayError
from leafpool_client.selfplay.folder import MAX_GAMES, RunFolder
from leafpool_client.selfplay.shards import experiment_of, read_shard
from leafpool_client.selfplay.starts import StartsFile
from leafpool_client.v1 import leafpool_pb2 as pb

DEFAULT_GAMES = 1000

_TEXTS = ("game", "start", "moves", "starts", "model")
_COUNTS = {
    "games": range(1, MAX_GAMES + 1),
    "first_seed": range(2**63),
    "max_moves": range(1, 2**31),
    "parallel_games": range(1, 2**31),
}
# These would cut a search short, or tie it to another.
_NOT_FOR_SELF_PLAY = {
    "seed",
    "prove",
    "tree_key",
    "lines",
    "tree_nodes",
    *pb.Limits.DESCRIPTOR.fields_by_name,
}
_SEARCH_OPTIONS = ConfigOptions.__annotations__.keys() - _NOT_FOR_SELF_PLAY
_PLAY = dict(pb.PlayConfig.DESCRIPTOR.fields_by_name)
_SECTIONS = ("train", "match")
_LIST_SEPARATORS = {"moves": " ", "deck": "\n"}
_NAMES = (*_TEXTS, "deck", *_COUNTS, *_PLAY, *sorted(_SEARCH_OPTIONS))
_NO_EFFECT_ON_A_GAME = ("games", "first_seed", "parallel_games", "priority")


class Source(Protocol):
    """The files that say where games begin."""

    def naming_lines(self) -> contextlib.AbstractContextManager[None]: ...


class Recipe(NamedTuple):
    request: pb.SelfPlayRequest  # without seeds
    seeds: range  # These begin at 0 if no `first_seed` was given.
    experiment: dict[str, Any]  # the settings given that decide how a seed's game goes
    has_first_seed: bool = True
    source: Source | None = None

    def seeds_in(self, run: RunFolder) -> range:
        """Return the seeds that were asked for, or else as many of the folder's own."""
        first = self.seeds.start if self.has_first_seed else run.own_first_seed()
        return range(first, first + len(self.seeds))

    def naming_lines(self) -> contextlib.AbstractContextManager[None]:
        """Have the block's error about one of the request's starts name its place in the files."""
        return self.source.naming_lines() if self.source else contextlib.nullcontext()

    def request_after(self, shards: Sequence[Path]) -> pb.SelfPlayRequest:
        """Return the request that continues the run which wrote `shards`.

        If that run was asked for the same, the request spells out all the settings of its games,
        so that no change of a default alters it.
        """
        request = pb.SelfPlayRequest()
        request.CopyFrom(self.request)
        if not shards:
            return request
        shard = read_shard(shards[-1], ["settings"])
        played = played_settings(shard["settings"][0].as_py())
        if experiment_of(shard) == self.experiment:
            try:
                request.max_moves = played.pop("max_moves")
                play = {name: played.pop(name) for name in _PLAY if name in played}
                request.play.CopyFrom(pb.PlayConfig(**play))
                request.config.CopyFrom(search_config(**played))
            except ValueError as error:
                raise SelfPlayError(f"{shards[-1]} is of a newer Leafpool: {error}") from None
            request.config.priority = self.request.config.priority
        elif request.config.HasField(played["algorithm"]):
            request.config.auto_algorithm = False  # In 0.1.0, any setting of ISMCTS selected it.
        return request


class Experiment(NamedTuple):
    """What a YAML file says. Names give the values their types, not YAML's guesses."""

    settings: dict[str, str]  # These are self-play's.
    sections: dict[str, dict[str, list[str]]]  # Each has a command's flags, with their values.


def read_settings(path: Path) -> dict[str, str]:
    """The self-play settings in a YAML file."""
    return read_experiment(path).settings


def read_experiment(path: Path) -> Experiment:
    try:
        with path.open("rb") as file:
            document = yaml.compose(file, yaml.SafeLoader)
    except OSError as error:
        raise SelfPlayError(f"cannot read {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise SelfPlayError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(document, yaml.MappingNode):
        raise SelfPlayError(f"{path} must hold settings such as 'game: shogi'")
    settings, sections = experiment = Experiment({}, {})
    for key, node in document.value:
        try:
            name = key.value if key.value in _SECTIONS else setting_name(str(key.value))
            if name in settings or name in sections:
                raise SelfPlayError(f"{name} is given twice")
            if name in _SECTIONS:
                sections[name] = _flags(name, node)
            else:
                settings[name] = _text(name, node)
        except SelfPlayError as error:
            raise SelfPlayError(f"{path}, line {key.start_mark.line + 1}: {error}") from None
    return experiment


def setting_name(spelling: str) -> str:
    """The name of a setting, which may be spelled with hyphens as a flag is."""
    name = spelling.strip().replace("-", "_")
    if name not in _NAMES:
        close = difflib.get_close_matches(name.lower(), _NAMES, n=1, cutoff=0.55)
        hint = f"; did you mean {close[0]}?" if close else ""
        raise SelfPlayError(f"{spelling!r} is no self-play setting{hint}")
    return name


def make_recipe(settings: Mapping[str, str]) -> Recipe:
    """An empty value is the default. The server checks the ranges of the search's settings."""
    given = {name: text for name, text in settings.items() if text}
    if "game" not in given:
        raise SelfPlayError("name a game, such as shogi or connect_four")
    if "deck" in given:
        raise SelfPlayError("deck: only the leafpool command reads deck files; give them in start")
    game, start, moves, starts_path, model = (given.get(name, "") for name in _TEXTS)
    if starts_path and (start or moves):
        raise SelfPlayError("starts goes with neither start nor moves")
    starts = StartsFile(game, Path(starts_path)) if starts_path else None
    counts = {name: _count(name, text) for name, text in given.items() if name in _COUNTS}
    try:
        options: Any = parse_options({n: text for n, text in given.items() if n in _SEARCH_OPTIONS})
        play: Any = {
            name: parse_number(name, given[name], whole=field.type != field.TYPE_DOUBLE)
            for name, field in _PLAY.items()
            if name in given
        }
        request = pb.SelfPlayRequest(
            play=pb.PlayConfig(**play) if play else None,
            position=position(game, start, moves),
            starts=starts.positions if starts else None,
            config=search_config(**options),
            model=model,
            max_moves=counts.get("max_moves"),
            parallel_games=counts.get("parallel_games"),
        )
    except ValueError as error:
        raise SelfPlayError(str(error)) from None
    first_seed = counts.get("first_seed", 0)
    values = given | counts | options | play | ({"starts": starts.summary} if starts else {})
    return Recipe(
        request,
        range(first_seed, first_seed + counts.get("games", DEFAULT_GAMES)),
        {name: value for name, value in values.items() if name not in _NO_EFFECT_ON_A_GAME},
        "first_seed" in counts,
        starts,
    )


def _text(name: str, node: Any) -> str:
    if node.tag.endswith(":null"):
        return ""
    if node.tag.endswith(":bool"):
        return str(yaml.safe_load(node.value)).lower()
    if isinstance(node, yaml.ScalarNode):
        return str(node.value).strip()
    if name in _LIST_SEPARATORS and all(isinstance(item, yaml.ScalarNode) for item in node.value):
        return _LIST_SEPARATORS[name].join(item.value for item in node.value)
    raise SelfPlayError(f"{name} takes one value, not a {node.id}")


def _flags(section: str, node: Any) -> dict[str, list[str]]:
    if not isinstance(node, yaml.MappingNode):
        raise SelfPlayError(f"{section} must hold that command's flags, such as 'seed: 1'")
    flags = {}
    for key, value in node.value:
        if (name := str(key.value).replace("-", "_")) in flags:
            raise SelfPlayError(f"{name} is given twice in {section}")
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        flags[name] = [_text(name, item) for item in items]
    return flags


def _count(name: str, text: str) -> int:
    allowed = _COUNTS[name]
    with contextlib.suppress(ValueError):
        if int(text) in allowed:
            return int(text)
    raise SelfPlayError(f"{name}: {text!r} is not a whole number in {allowed[0]}..{allowed[-1]}")
