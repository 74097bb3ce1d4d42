"""`leafpool train`."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from leafpool_server.cli import options
from leafpool_server.cli.connect import describe_int8, embedded_client, remote_client
from leafpool_server.cli.errors import CommandError
from leafpool_server.cli.hardware_flags import HardwareFlags
from leafpool_server.cli.selfplay import assigned_settings
from leafpool_server.cli.stops import resumable
from leafpool_server.settings import AUTO_DEVICE, Settings
from leafpool_server.training.settings import PolicyTarget, TrainingConfig

if TYPE_CHECKING:
    import torch

    from leafpool_search import Game
    from leafpool_server.models.hardware import Hardware
    from leafpool_server.models.trainable import Trainable
    from leafpool_server.training.examples import Examples
    from leafpool_server.training.run import Run

DEFAULT_GAMES = 256
DEFAULT_WINDOW = 8
DEFAULT_NAME = "training"
POLL_SECONDS = 0.1


def train(
    game: options.Game,
    out: Annotated[Path, Option(metavar="DIR", help="The run's folder. A run there is resumed.")],
    data: Annotated[
        list[Path] | None,
        Argument(
            metavar="[DATA]...",
            help="Files or folders of shards, match records, hcpe or hcpe3. None: use self-play.",
            show_default=False,
        ),
    ] = None,
    init: Annotated[
        Path | None, Option(metavar="FILE", help="Begin with this checkpoint's network.")
    ] = None,
    architecture: Annotated[
        str | None, Option(help="Default: resnet where the inputs are planes, else mlp.")
    ] = None,
    channels: Annotated[int | None, Option(help="The network's width.")] = None,
    blocks: Annotated[int | None, Option(help="The network's depth.")] = None,
    rounds: Annotated[
        int, Option(min=1, help="Each ends with a save and a point on the curves.")
    ] = TrainingConfig.rounds,
    steps: Annotated[int, Option(min=1, help="In each round.")] = TrainingConfig.steps,
    batch_size: Annotated[
        int, Option(min=2, help="Positions in each step.")
    ] = TrainingConfig.batch_size,
    learning_rate: Annotated[
        float, Option(min=0, help="At its peak.")
    ] = TrainingConfig.learning_rate,
    weight_decay: Annotated[
        float, Option(min=0, help="Per step and unit of learning rate.")
    ] = TrainingConfig.weight_decay,
    value_weight: Annotated[
        float, Option(min=0, help="Of the value loss; the policy loss has 1.")
    ] = TrainingConfig.value_weight,
    outcome_weight: Annotated[
        float, Option(min=0, max=1, help="The outcome's share of the value target.")
    ] = TrainingConfig.outcome_weight,
    policy_target: Annotated[
        PolicyTarget, Option(help="The search's policy target, or its visit counts.")
    ] = TrainingConfig.policy_target,
    seed: Annotated[
        int, Option(min=0, max=2**30, help="Of the first weights, the batches and the games.")
    ] = TrainingConfig.seed,
    device: options.Device = AUTO_DEVICE,
    precision: options.Precision = Settings.precision,
    calibration: options.Calibration = None,
    threads: Annotated[
        int | None, Option(min=1, help="CPU threads. Default: to suit the machine.")
    ] = None,
    games: Annotated[
        int | None, Option(min=1, help=f"Self-play: in each round. Default: {DEFAULT_GAMES}.")
    ] = None,
    window: Annotated[
        int | None,
        Option(min=1, help=f"Self-play: learn from so many rounds. Default: {DEFAULT_WINDOW}."),
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Self-play: as for selfplay. Repeatable."),
    ] = None,
    server: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Self-play: there. Needs --models.")
    ] = None,
    models: Annotated[
        Path | None,
        Option(metavar="DIR", help="Self-play: publish each version here. Default: OUT/models."),
    ] = None,
) -> None:
    """Train a network from files, or in a loop of self-play, training and swap."""
    if data and (games or window or assignments or server or models):
        raise CommandError("--games, --window, --set, --server and --models take no DATA")
    if server and not models:
        raise CommandError("--server needs --models, the folder which that server watches")
    # The device is left out of this, because training itself runs on it.
    inference = HardwareFlags(precision=precision, calibration=calibration)
    if data and inference != HardwareFlags():
        raise CommandError("--precision and --calibration are for self-play, so they take no DATA")
    if server:
        inference.refuse_with_server()
    config = TrainingConfig(
        rounds=rounds,
        steps=steps,
        batch_size=batch_size,
        learning_rate=learning_rate,
        weight_decay=weight_decay,
        value_weight=value_weight,
        outcome_weight=outcome_weight,
        policy_target=policy_target,
        seed=seed,
    )
    shape = {"name": architecture, "channels": channels, "blocks": blocks}

    import torch

    from leafpool_client.selfplay import SelfPlayError
    from leafpool_search import LeafpoolError, load_game
    from leafpool_server.models import ModelError
    from leafpool_server.models.hardware import Hardware
    from leafpool_server.training.run import MODEL, PLOT, Run
    from leafpool_server.training.sources import read_examples

    try:
        rules, hardware = load_game(game), Hardware(device, threads=threads)
        torch.set_num_threads(hardware.thread_count)
        network = _first_network(rules, init, shape, seed)
        run = Run(out, rules, network, config, _training_device(hardware))
        if run.rounds_done:
            typer.echo(f"{run.rounds_done} rounds are done already")
        with resumable(lambda: _saved(run, has_games=not data)):
            if data and run.rounds_done < rounds:
                examples = read_examples(rules, data, config)
                _train(run, itertools.repeat(examples, rounds - run.rounds_done))
            elif not data:
                own = inference._replace(device=device).settings()
                # The server needs the game as it was typed, since that may be `module:Name`.
                own = dataclasses.replace(own, games=(game,), threads=threads, model_folder=models)
                settings = assigned_settings(assignments or ())
                if games:
                    settings["games"] = str(games)
                with _self_play(run, settings, window, server, own) as each_round:
                    _train(run, each_round)
    except (LeafpoolError, ModelError, OSError, SelfPlayError) as error:
        raise CommandError(str(error)) from None
    typer.echo(f"the network is {out / MODEL}, and its curves are {out / PLOT}")


def _saved(run: "Run", has_games: bool) -> str:
    games = ", and every game that has come" if has_games else ""
    return f"{run.folder} holds {run.rounds_done} of {run.config.rounds} rounds{games}."


def _training_device(hardware: "Hardware") -> "torch.device":
    """Return the device to train on. A GPU that was not named and does not work is a warning."""
    from leafpool_server.models import devices

    try:
        return devices.choose_device(hardware)
    except devices.UnusableGpuError as error:
        typer.echo(f"warning: training is {devices.fall_back_to_cpu(hardware, error)}", err=True)
        return devices.CPU


def _first_network(
    game: "Game", init: Path | None, shape: Mapping[str, Any], seed: int
) -> "Trainable":
    from leafpool_server.models import ModelError, trainable
    from leafpool_server.models.architecture import default_architecture
    from leafpool_server.models.checkpoint import load_checkpoint

    given = {field: value for field, value in shape.items() if value is not None}
    if init is None:
        architecture = dataclasses.replace(default_architecture(game), **given)
        return trainable.seeded(game, seed, architecture)
    if given:
        raise CommandError("--init brings its own architecture, channels and blocks")
    try:
        return load_checkpoint(init, game)
    except (ModelError, OSError) as error:
        raise CommandError(f"{init}: {error}") from None


@contextlib.contextmanager
def _self_play(
    run: "Run",
    settings: Mapping[str, str],
    window: int | None,
    server: str | None,
    own: Settings,
) -> Iterator[Iterator["Examples"]]:
    """The examples of each round, played on `server`, or else on one with the settings `own`."""
    from leafpool_client.selfplay import make_recipe
    from leafpool_server.training.loop import SelfPlayLoop

    defaults = {"model": DEFAULT_NAME, "games": DEFAULT_GAMES, "first_seed": run.config.seed << 32}
    given = {**defaults, **settings, "game": run.game.name}
    recipe = make_recipe({name: str(value) for name, value in given.items()})
    models = own.model_folder or run.folder / "models"
    models.mkdir(parents=True, exist_ok=True)
    own = dataclasses.replace(own, model_folder=models, poll_seconds=POLL_SECONDS)
    with remote_client(server) if server else embedded_client(own, describe=False) as client:
        yield SelfPlayLoop(run, recipe, window or DEFAULT_WINDOW, client, models).rounds()
        # This waits for the last version, because the first is usually untrained.
        describe_int8(own, (m for m in client.list_models() if m.name == recipe.request.model))


def _train(run: "Run", rounds: Iterable["Examples"]) -> None:
    for examples in rounds:
        run.train_round(examples)
        step, training, held_out = run.points[-1]
        scores = (
            f"{name.replace('_', ' ')} {ours:.3f} ({theirs:.3f})"
            for name, ours, theirs in zip(training._fields, training, held_out, strict=True)
        )
        typer.echo(
            f"round {run.rounds_done}/{run.config.rounds}, step {step}, "
            f"{len(examples):,} positions: {', '.join(scores)}"
        )
