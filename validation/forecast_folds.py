"""Cross-validate the rare classes by source: `python -m validation.forecast_folds DATA`.

The test objects hold too few of them. This trains one forecast for each quarter of the sources,
scores it on that quarter, and rewrites one table of docs/accuracy.md.
"""

import tempfile
from pathlib import Path

import click
import numpy as np

from broker_module.model.rainbow import DEFAULT_MODEL, Model
from broker_module.training.datasets import load, present
from broker_module.training.datasets.split import TEST_SHARE, split_of
from broker_module.training.peaks import true_peaks
from broker_module.training.scores import coverage, forecast_alerts, joined, latest
from broker_module.training.teachers import GROUPS
from broker_module.training.trainer import train_forecast
from validation import forecast_tables as tables
from validation.forecast import ZTF_SETS, each_source_once

RARE = GROUPS[2:]


def fold_alerts(sets, fold, views, path):
    """The rare ZTF sources of one fold, under a forecast that saw none of them."""
    for sample, _ in sets.values():
        sample.objects["split"] = split_of(sample.objects["name"], fold=fold)
    train_forecast(list(sets.values()), DEFAULT_MODEL, fold, views).save(path)
    model, parts = Model(calibration=path), []
    for sample in each_source_once([sets[name][0] for name in ZTF_SETS]):
        sample = sample.select(np.isin(sample.objects["group"], RARE))
        parts.append(forecast_alerts(sample, true_peaks(sample), "test", model))
    return joined(parts).alerts


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--views", default=50_000, help="To train each forecast on.")
def main(data, views):
    samples = (load(data, name) for name in present(data) if name != "plasticc_test")
    sets = {sample.name: (sample, true_peaks(sample)) for sample in samples}
    with tempfile.TemporaryDirectory() as folder:
        folds = range(round(1 / TEST_SHARE))
        alerts = np.concatenate(
            [fold_alerts(sets, k, views, Path(folder, f"{k}.npz")) for k in folds]
        )
    rows = []
    for group in RARE:
        own = alerts[alerts["group"] == group]
        rising, right = own[own["phase"] < 0], tables.right_share(latest(own))
        dates = (
            tables.shown(tables.date_error(rising), ".1f"),
            tables.shown(coverage(rising, True), ".0%"),
        )
        rows.append([group, tables.count(own), f"{right:.0%}", tables.count(rising) or "-", *dates])
    header = [
        "",
        "Sources",
        "Called right",
        "Seen rising",
        "`peak_mjd` then (d)",
        "Inside its class's interval",
    ]
    click.echo(text := tables.table(header, rows))
    tables.publish({"folds": text})


if __name__ == "__main__":
    main()
