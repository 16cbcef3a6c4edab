"""Retrain, and score on other sources: `python -m validation.forecast_folds DATA`.

The test objects hold few of the rare classes, and are of the same years as the training ones. So
this trains a small forecast for each quarter of the sources, and one on the years up to 2022. It
rewrites two tables of docs/accuracy.md.
"""

import tempfile
from pathlib import Path

import click
import numpy as np

from broker_module.model.rainbow import DEFAULT_MODEL, Model
from broker_module.scoring.classes import NATURAL_MIX, called_right
from broker_module.scoring.magnitudes import by_horizon, mag_error
from broker_module.scoring.outcomes import count_sources, joined, latest, of_classes, rising
from broker_module.scoring.peaks import date_coverage, date_error
from broker_module.training.cuts import pivot_of
from broker_module.training.datasets import SIMULATED, present
from broker_module.training.datasets.split import TEST_SHARE, split_of
from broker_module.training.datasets.templates import read_templates
from broker_module.training.hindcasts import hindcast
from broker_module.training.trainer import train_forecast
from validation.forecast_cases import ZTF_SETS, held_out, load_sets
from validation.forecast_tables import (
    PAGE,
    ZTF_CLASSES,
    epochs,
    label,
    macro_f1s,
    shown,
    with_error,
)
from validation.markdown import publish, table

START_OF_2023 = 59945.0  # MJD


def by_fold(fold):
    return lambda names: split_of(names, fold=fold)


def by_year(sets):
    """Whatever peaked after 2022, in any real set, is for testing. The rest is not."""
    late = [
        name
        for sample, peaks in sets.values()
        for i, name in enumerate(sample.objects["name"])
        if sample.name not in SIMULATED
        and pivot_of(sample.curve(i), peaks["mjd"][i]) >= START_OF_2023
    ]

    def splits(names):
        earlier = np.where(split_of(names) == "tune", "tune", "train")
        return np.where(np.isin(names, late), "test", earlier)

    return splits


def retrained(sets, splits, templates, views, path):
    """The outcomes of ZTF's test sources, under a forecast that saw none of them."""
    for sample, _ in sets.values():
        sample.objects["split"] = splits(sample.objects["name"])
    train_forecast(list(sets.values()), DEFAULT_MODEL, 0, views, templates=templates).save(path)
    model = Model(calibration=path)
    tested = held_out(sets)
    return joined([hindcast(*tested[name], "test", model) for name in ZTF_SETS])


def rare_classes(alerts):
    rows = []
    for name in ZTF_CLASSES:
        own = of_classes(alerts, name)
        early = rising(own)
        right = with_error(called_right(latest(own)), ".0%")
        inside = with_error(date_coverage(early, own_class=True), ".0%")
        dates = [count_sources(early) or "-", shown(date_error(early), ".1f"), inside]
        rows.append([label(name), f"{count_sources(own):,}", right, *dates])
    dates = ["Seen rising", "`peak_mjd` then (d)", "Inside its class's interval"]
    return table(["By cross-validation", "Sources", "Called right", *dates], rows)


def supernovae(cases):
    rows = []
    for title, (alerts, later) in cases.items():
        later = later[np.isin(alerts["true_class"], list(NATURAL_MIX))[later["alert"]]]
        mag = with_error(mag_error(by_horizon(later)["3-5"]), ".3f")
        alerts = of_classes(alerts, *NATURAL_MIX)
        date = with_error(date_error(rising(of_classes(alerts, "ia"))))
        rows.append([title, f"{count_sources(alerts):,}", *macro_f1s(alerts), mag, date])
    f1s = [f"F1: {name.lower()}" for name in epochs(alerts)]
    header = ["Sources", *f1s, "Magnitude, 3-5 days", "Rising Ia's date (d)"]
    return table(["ZTF's supernovae", *header], rows)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--views", default=30_000, help="To train each forecast on.")
def main(data, views):
    sets = load_sets(data, [name for name in present(data) if name != "plasticc_test"])
    templates = read_templates(data)
    ways = [*map(by_fold, range(round(1 / TEST_SHARE))), by_year(sets)]
    with tempfile.TemporaryDirectory() as folder:
        *folds, of_2023 = (
            retrained(sets, splits, templates, views, Path(folder, f"{k}.npz"))
            for k, splits in enumerate(ways)
        )
    crossed = joined(folds)
    cases = {"By cross-validation": crossed, "Of 2023, trained up to 2022": of_2023}
    texts = {"years": supernovae(cases), "folds": rare_classes(crossed.alerts)}
    click.echo("\n\n".join(texts.values()))
    publish(PAGE, texts)


if __name__ == "__main__":
    main()
