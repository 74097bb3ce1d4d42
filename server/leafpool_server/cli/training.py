"""The steps of `leafpool train`, with what each prints."""

import contextlib
import dataclasses
import itertools
import math
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
import typer
from torch import nn

from leafpool_client import selfplay
from leafpool_client.match import MatchError
from leafpool_client.selfplay.files import locked
from leafpool_search import Game, LeafpoolError, load_game
from leafpool_server.cli.connect import describe_int8, embedded_client, remote_client
from leafpool_server.cli.decks import recipe_with_decks
from leafpool_server.cli.errors import CommandError
from leafpool_server.cli.selfplay import report_resignations
from leafpool_server.cli.stops import resumable
from leafpool_server.models import ModelError, devices, trainable
from leafpool_server.models.architecture import default_architecture
from leafpool_server.models.checkpoint import load_checkpoint
from leafpool_server.models.hardware import Hardware
from leafpool_server.models.resnet import ResNet
from leafpool_server.settings import Settings
from leafpool_server.training.curves import Board, Point
from leafpool_server.training.networks import make_network
from leafpool_server.training.publishing import DEFAULT_NAME
from leafpool_server.training.run import BOARD, PLOT, Round, Run
from leafpool_server.training.settings import Promotion, TrainingConfig
from leafpool_server.training.versions import Versions

POLL_SECONDS = 0.1


@contextlib.contextmanager
def opened_run(
    out: Path,
    own: Settings,
    config: TrainingConfig,
    mixed_precision: bool | None,
    network: str | None,
    init: Path | None,
    shape: Mapping[str, Any],
) -> Iterator[Run]:
    """Yield the run in `out`, on the game and the device of `own`, and keep other runs out."""
    assert own.games is not None
    try:
        game, hardware = load_game(own.games[0]), Hardware(own.devices[0], threads=own.threads)
        torch.set_num_threads(hardware.thread_count)
        device = _training_device(hardware)
        mixed = device.type == "cuda" if mixed_precision is None else mixed_precision
        config = dataclasses.replace(config, mixed_precision=mixed)
        first = _first_network(game, network, init, shape, config.seed)
        with locked(out):
            run = Run(out, game, first, config, device)
            if run.rounds_done:
                done = "1 round is" if run.rounds_done == 1 else f"{run.rounds_done} rounds are"
                typer.echo(f"{done} done already" + (", so --init has no effect" if init else ""))
            with resumable(lambda: _saved(run)):
                yield run
    except (LeafpoolError, MatchError, ModelError, OSError, selfplay.SelfPlayError) as error:
        raise CommandError(str(error)) from None
    typer.echo(f"the network is {run.model}, and its curves are {out / PLOT}")


def recipe_of(
    run: Run, settings: Mapping[str, str], has_seed: bool, plays: bool
) -> selfplay.Recipe:
    """Return the first round's self-play. A new run with no seed draws one, and keeps it."""
    if has_seed or (run.rounds_done and "first_seed" not in run.bookmark):
        run.bookmark["first_seed"] = run.config.seed << 32
    first_seed = run.bookmark.setdefault("first_seed", secrets.randbits(30) << 32)
    defaults = {"model": DEFAULT_NAME, "first_seed": str(first_seed)}
    given = {name: text for name, text in settings.items() if text}
    return recipe_with_decks({**defaults, **given, "game": run.game.name}, needed=plays)


@contextlib.contextmanager
def publishing(
    run: Run,
    recipe: selfplay.Recipe,
    promotion: Promotion,
    models: Path | None,
    server: str | None,
    own: Settings | None,
) -> Iterator[Versions]:
    """Yield the run's versions, which play on `server`, or else on one with the settings `own`."""
    models = models or run.models
    models.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        client = None
        if server:
            client = stack.enter_context(remote_client(server))
        elif own:
            # On a CPU, a convolutional network learns more from thrice the games than int8 costs.
            int8 = isinstance(run.learner.network, ResNet)
            own = dataclasses.replace(
                own, model_folder=models, poll_seconds=POLL_SECONDS, prefers_int8=int8
            )
            client = stack.enter_context(embedded_client(own, describe=False))
        versions = stack.enter_context(Versions(run, recipe, promotion, models, client))
        if versions.name != recipe.request.model:
            typer.echo(f"another run has {recipe.request.model}, so this one is {versions.name}")
        yield versions
        if own and client:  # This waits for the last version, because the first is untrained.
            describe_int8(own, (m for m in client.list_models() if m.name == versions.name))
        if promotion.games:
            typer.echo(f"the last version that was promoted is {versions.best}")


def take_rounds(run: Run, source: Iterator[Round], versions: Versions) -> None:
    """Train the rounds that are left, and offer each one's network."""
    _offer(versions)  # A run that was stopped may still owe the last round its match.
    with Board(run.folder / BOARD, run.learner.steps_done) as board:
        for each in itertools.islice(source, max(0, run.config.rounds - run.rounds_done)):
            run.train_round(each)
            typer.echo(
                f"round {run.rounds_done}/{run.config.rounds}, step {run.learner.steps_done}, "
                f"{each.positions:,} positions: {_scores(run.points[-1])}"
            )
            if each.played:
                report_resignations(each.played)
            others = {"positions": each.positions, "promotion_score": _offer(versions)}
            board.add(run.points[-1], others)


def _offer(versions: Versions) -> float:
    """Offer the newest network, and return its score in the promotion match, or NaN for none."""
    if not (match := versions.update()):
        return math.nan
    verdict = "promoted" if versions.promotion.passes(match.score.value) else "not promoted"
    typer.echo(f"{verdict}, with {match.score.value:.1%} of {match.games} games")
    return match.score.value


def show_wait(positions: int) -> None:
    typer.echo(f"waiting for {positions:,} more positions", err=True)


def _scores(point: Point) -> str:
    """Return each score, with that of the held-out games in brackets if there are any."""
    scores = zip(point.training._fields, point.training, point.held_out, strict=True)
    return ", ".join(
        f"{name.replace('_', ' ')} {ours:.3f}" + ("" if math.isnan(theirs) else f" ({theirs:.3f})")
        for name, ours, theirs in scores
        if not math.isnan(ours)
    )


def _saved(run: Run) -> str:
    games = ", and every game that has come" if run.games.exists() else ""
    return f"{run.folder} holds {run.rounds_done} of {run.config.rounds} rounds{games}."


def _training_device(hardware: Hardware) -> torch.device:
    """Return the device to train on. A GPU that was not named and does not work is a warning."""
    try:
        return devices.choose_device(hardware)
    except devices.UnusableGpuError as error:
        typer.echo(f"warning: training is {devices.fall_back_to_cpu(hardware, error)}", err=True)
        return devices.CPU


def _first_network(
    game: Game, name: str | None, init: Path | None, shape: Mapping[str, Any], seed: int
) -> nn.Module:
    if name:
        return make_network(name, game, seed, init)
    if init is None:
        return trainable.seeded(
            game, seed, dataclasses.replace(default_architecture(game), **shape)
        )
    try:
        return load_checkpoint(init, game)
    except (ModelError, OSError) as error:
        raise CommandError(f"{init}: {error}") from None
