"""Cross-validate the rare classes by source: `python -m validation.forecast_folds DATA`.

The test objects hold too few of them. This trains one forecast for each quarter of the sources,
scores it on that quarter, and rewrites one table of docs/accuracy.md.
"""

import tempfile
from pathlib import Path

import click
import numpy as np

from broker_module.model.rainbow import DEFAULT_MODEL, Model
from broker_module.schema.classes import CLASSES
from broker_module.scoring.classes import called_right
from broker_module.scoring.outcomes import count_sources, joined, latest, of_classes, rising
from broker_module.scoring.peaks import date_coverage, date_error
from broker_module.training.datasets import load, present
from broker_module.training.datasets.split import TEST_SHARE, split_of
from broker_module.training.groups import class_of
from broker_module.training.hindcasts import hindcast
from broker_module.training.peaks import true_peaks
from broker_module.training.trainer import train_forecast
from validation.forecast import ZTF_SETS, each_source_once
from validation.forecast_tables import PAGE, label, shown
from validation.markdown import publish, table

RARE = tuple(name for name in CLASSES if name not in ("ia", "ii"))


def fold_outcomes(sets, fold, views, path):
    """The rare ZTF sources of one fold, under a forecast that saw none of them."""
    for sample, _ in sets.values():
        sample.objects["split"] = split_of(sample.objects["name"], fold=fold)
    train_forecast(list(sets.values()), DEFAULT_MODEL, fold, views).save(path)
    model = Model(calibration=path)
    parts = []
    for sample in each_source_once([sets[name][0] for name in ZTF_SETS]):
        sample = sample.select(np.isin(list(map(class_of, sample.objects["group"])), RARE))
        parts.append(hindcast(sample, true_peaks(sample), "test", model))
    return joined(parts)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--views", default=50_000, help="To train each forecast on.")
def main(data, views):
    samples = (load(data, name) for name in present(data) if name != "plasticc_test")
    sets = {sample.name: (sample, true_peaks(sample)) for sample in samples}
    with tempfile.TemporaryDirectory() as folder:
        folds = range(round(1 / TEST_SHARE))
        parts = [fold_outcomes(sets, k, views, Path(folder, f"{k}.npz")) for k in folds]
    alerts = joined(parts).alerts
    rows = []
    for name in RARE:
        own = of_classes(alerts, name)
        early = rising(own)
        rows.append(
            [
                label(name),
                count_sources(own),
                shown(called_right(latest(own)), ".0%"),
                count_sources(early) or "-",
                shown(date_error(early), ".1f"),
                shown(date_coverage(early, own_class=True), ".0%"),
            ]
        )
    header = [
        "",
        "Sources",
        "Called right",
        "Seen rising",
        "`peak_mjd` then (d)",
        "Inside its class's interval",
    ]
    click.echo(text := table(header, rows))
    publish(PAGE, {"folds": text})


if __name__ == "__main__":
    main()
