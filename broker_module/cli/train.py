"""`rainbow-broker train`: learn the prior and the forecast from light curves, or from packets."""

from __future__ import annotations

import dataclasses
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from broker_module.cli.list_options import catalogue_in
from broker_module.cli.past_packets import archived, packet_files_in, packet_options
from broker_module.cli.report import printable, progress
from broker_module.errors import InputError
from broker_module.output import replacing
from broker_module.schema.classes import CLASSES

if TYPE_CHECKING:
    from broker_module.forecast.weights import TrainedForecast
    from broker_module.model.rainbow import Model
    from broker_module.scoring.outcomes import Outcomes

_ROW = "{:16}{:>7}{:>15}{:>12}{:>15}{:>13}"
_FOR_CURVES = ("views", "survey", "zp", "flux_unit")
_FOR_PACKETS = ("start", "filters", "catalogue", "catalogue_class", "private")


@click.command()
@click.argument(
    "paths", metavar="[DATA]...", nargs=-1, type=click.Path(exists=True, path_type=Path)
)
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The .npz file to write.",
)
@click.option("--model", "name", default="default", metavar="NAME", help="The model to train for.")
@click.option(
    "--seed", default=0, type=click.IntRange(0), help="Of every random choice (default 0)."
)
@click.option(
    "--views",
    type=click.IntRange(500, 2_000_000),
    help="How many re-observed curves to learn from (default: 25 an object).",
)
@click.option("--survey", multiple=True, metavar="NAME", help="Whose bands labels such as g are.")
@click.option("--zp", type=float, help="AB zero point of the fluxes; FLUXCAL has 27.5.")
@click.option("--flux-unit", metavar="UNIT", help="Or their unit: nJy, uJy, mJy or Jy.")
@click.option(
    "--start",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The forecast that packets are to improve.  [default: the shipped one]",
)
@packet_options
def train(paths: tuple[Path, ...], output: Path, name: str, seed: int, **options: Any) -> None:
    """Train the forecast of class, peak and magnitudes, and score it on sources kept apart.

    Packets improve the shipped forecast, and need no labels. DATA is then files of them, or folders
    of such files; or name a topic.

    Light curves make a new forecast from nothing. A DATA folder then holds the public sets, or your
    own survey: lightcurves.csv (or .parquet; object_id, mjd, band, and mag or flux with its error)
    and, if you know them, objects.csv (object_id, class, redshift, peak_mjd). Given both, the light
    curves come first.

    Use the result with --model forecast=FILE. Needs the `train` extra.
    """
    from broker_module.model.rainbow import Model
    from broker_module.training.datasets.surveys import has_light_curves

    if output.suffix != ".npz":
        raise click.BadParameter("name a .npz file", param_hint="--output")
    model = Model.named(name)
    of_packets = [path for path in paths if not has_light_curves(path) and packet_files_in(path)]
    folders = [path for path in paths if path not in of_packets]
    takes_packets = bool(of_packets or not folders or options["servers"] or options["topic"])
    _refuse_idle(options, bool(folders), takes_packets)

    with ExitStack() as stack:
        inputs = [options["start"]] if options["start"] else []
        partial = stack.enter_context(replacing(output, inputs))
        if takes_packets:  # a mistake in them should not wait for the light curves
            from broker_module.cli.train_packets import learned_from_packets
            from broker_module.training.stream.refining import check_size

            forecast = None if folders else _starting_forecast(model, options["start"])
            catalogue = catalogue_in(options["catalogue"], options["catalogue_class"])
            archive = stack.enter_context(archived(of_packets, options, keeps_inputs=True))
            check_size(archive)
            forecast = forecast or _from_curves(folders, model, seed, options, partial)
            forecast = learned_from_packets(forecast, archive, model, catalogue, seed)
            forecast.save(partial)
        else:
            forecast = _from_curves(folders, model, seed, options, partial)

    if unlearned := _unlearned_classes(forecast):
        click.echo(f"Not learned, and so null: {', '.join(unlearned)}", err=True)
    option = f"forecast={output}" if model.is_default else f"{model.name}+forecast={output}"
    click.echo(f"Wrote forecast {forecast.version()}. Use it with --model {option}", err=True)


def _refuse_idle(options: dict[str, Any], has_curves: bool, has_packets: bool) -> None:
    """An option that would do nothing is a mistake."""
    flags = {option.name: option.opts[-1] for option in train.params}
    given = [
        name for name, value in options.items() if value not in (None, ()) and value is not False
    ]
    for name in given:
        if name in _FOR_CURVES and not has_curves:
            raise click.UsageError(f"{flags[name]} is for light curves, and not for packets")
        if name in _FOR_PACKETS and not has_packets:
            raise click.UsageError(f"{flags[name]} is for packets, and none were given")
    if "start" in given and has_curves:
        raise click.UsageError("light curves start from nothing: give --start with packets alone")


def _starting_forecast(model: Model, path: Path | None) -> TrainedForecast:
    from broker_module.forecast.weights import forecast_of
    from broker_module.training.stream.refining import check_start

    start = forecast_of(dataclasses.replace(model, calibration=path) if path else model)
    if start is None:
        raise InputError(f"no forecast is shipped for {model.name}: give --start, or light curves")
    check_start(start)
    return start


def _from_curves(
    folders: list[Path], model: Model, seed: int, options: dict[str, Any], file: Path
) -> TrainedForecast:
    """Train from nothing, write the `file`, and print the scores on each set's test objects."""
    from broker_module.tables.conventions import Conventions
    from broker_module.training.datasets.surveys import load_folders, public_folder
    from broker_module.training.datasets.templates import read_templates
    from broker_module.training.hindcasts import hindcast
    from broker_module.training.peaks import true_peaks
    from broker_module.training.trainer import train_forecast

    given = Conventions(**{name: options[name] for name in ("survey", "zp", "flux_unit")})
    sets = [(sample, true_peaks(sample)) for sample in load_folders(folders, given)]
    templates = read_templates(public_folder(folders))
    forecast = train_forecast(sets, model, seed, options["views"], progress, templates)
    forecast.save(file)

    trained = dataclasses.replace(model, calibration=file)
    click.echo(
        _ROW.format("test objects", "alerts", "date, rising", "covered", "mag ahead", "class right")
    )
    for sample, peaks in sets:
        outcomes = hindcast(sample, peaks, "test", trained)
        click.echo(_ROW.format(printable(sample.name), *_figures(outcomes)))
    return forecast


def _unlearned_classes(forecast: TrainedForecast) -> list[str]:
    outputs = forecast.curve_network.outputs
    return [f"p_{name}" for name in CLASSES if f"class_odds.{name}" not in outputs]


def _figures(outcomes: Outcomes) -> list[str]:
    """The number of alerts; median errors of date and magnitude; and shares that are right."""
    from broker_module.cli.score_table import shown
    from broker_module.scoring import classes, magnitudes, peaks
    from broker_module.scoring.outcomes import latest, rising
    from broker_module.scoring.report import DAYS, MAG, SHARE

    alerts, later = outcomes
    last = latest(alerts)
    has_classes = (classes.called(last) != classes.NO_CALL).any()
    return [
        f"{len(alerts):,}",
        shown(peaks.date_error(rising(alerts)), DAYS),
        shown(peaks.date_coverage(alerts), SHARE),
        shown(magnitudes.mag_error(later), MAG),
        shown(classes.accuracy(last), SHARE) if has_classes else "-",
    ]
