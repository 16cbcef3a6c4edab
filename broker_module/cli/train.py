"""`rainbow-broker train`: learn the prior and the forecast from complete light curves."""

from __future__ import annotations

import dataclasses
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from broker_module.cli.report import printable, progress
from broker_module.output import replacing
from broker_module.schema.classes import CLASSES

if TYPE_CHECKING:
    from broker_module.forecast.weights import TrainedForecast
    from broker_module.scoring.outcomes import Outcomes
    from broker_module.scoring.score import Score

_ROW = "{:16}{:>7}{:>15}{:>12}{:>15}{:>13}"


@click.command()
@click.argument(
    "folders",
    metavar="DATA...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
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
def train(
    folders: tuple[Path, ...], output: Path, name: str, seed: int, views: int | None, **given: Any
) -> None:
    """Retrain the forecast of class, peak and magnitudes, and score it on the objects held out.

    Each DATA folder holds the public sets, or your own survey: lightcurves.csv (or
    .parquet; object_id, mjd, band, and mag or flux with its error) and, if you know them,
    objects.csv (object_id, class, redshift, peak_mjd). Use the result with --model forecast=FILE.
    Needs the `train` extra.
    """
    from broker_module.model.rainbow import Model
    from broker_module.tables.conventions import Conventions
    from broker_module.training.datasets.surveys import load_folders, public_folder
    from broker_module.training.datasets.templates import read_templates
    from broker_module.training.hindcasts import hindcast
    from broker_module.training.peaks import true_peaks
    from broker_module.training.trainer import train_forecast

    if output.suffix != ".npz":
        raise click.BadParameter("name a .npz file", param_hint="--output")
    model = Model.named(name)
    with replacing(output) as partial:
        sets = [
            (sample, true_peaks(sample)) for sample in load_folders(folders, Conventions(**given))
        ]
        templates = read_templates(public_folder(folders))
        forecast = train_forecast(sets, model, seed, views, progress, templates)
        forecast.save(partial)

    trained = dataclasses.replace(model, calibration=output)
    click.echo(
        _ROW.format("test objects", "alerts", "date, rising", "covered", "mag ahead", "class right")
    )
    for sample, peaks in sets:
        outcomes = hindcast(sample, peaks, "test", trained)
        click.echo(_ROW.format(printable(sample.name), *_figures(outcomes)))
    if unlearned := _unlearned_classes(forecast):
        click.echo(f"Not learned, and so null: {', '.join(unlearned)}", err=True)
    option = f"forecast={output}" if name == "default" else f"{name}+forecast={output}"
    click.echo(f"Wrote forecast {forecast.version()}. Use it with --model {option}", err=True)


def _unlearned_classes(forecast: TrainedForecast) -> list[str]:
    outputs = forecast.curve_network.outputs
    return [f"p_{name}" for name in CLASSES if f"class_odds.{name}" not in outputs]


def _figures(outcomes: Outcomes) -> list[str]:
    """The number of alerts; median errors of date and magnitude; and shares that are right."""
    from broker_module.scoring import classes, magnitudes, peaks
    from broker_module.scoring.outcomes import latest, rising

    alerts, later = outcomes
    last = latest(alerts)
    has_classes = (classes.called(last) != classes.NO_CALL).any()
    return [
        f"{len(alerts):,}",
        _shown(peaks.date_error(rising(alerts)), ".1f", " d"),
        _shown(peaks.date_coverage(alerts), ".0%"),
        _shown(magnitudes.mag_error(later), ".3f"),
        _shown(classes.accuracy(last), ".0%") if has_classes else "-",
    ]


def _shown(score: Score, form: str, unit: str = "") -> str:
    """The value, and its error if it has one."""
    if not math.isfinite(score.value):
        return "-"
    error = "" if math.isnan(score.error) else f" ± {score.error:{form}}"
    return f"{score.value:{form}}{error}{unit}"
