"""Score the forecast on held-out objects: `python -m validation.forecast DATA`.

It rewrites the tables and the figure of docs/accuracy.md. A missing answer counts as a miss.
"""

from pathlib import Path

import click
import numpy as np

from broker_module.forecast.weights import forecast_of
from broker_module.model.rainbow import DEFAULT_MODEL, Model
from broker_module.photometry import DETECTION, flux_of
from broker_module.schema.classes import CLASSES
from broker_module.scoring.classes import NATURAL_MIX, called_right
from broker_module.scoring.outcomes import joined, of_classes
from broker_module.training.augmentation.views import TO_RUBIN
from broker_module.training.datasets import load
from broker_module.training.datasets.sample import join, records
from broker_module.training.groups import class_of
from broker_module.training.hindcasts import hindcast
from broker_module.training.peaks import PEAK, true_peaks
from validation import forecast_tables as tables
from validation.forecast_figure import draw
from validation.markdown import DOCS, publish, table

ZTF_SETS = ("ztf_supernovae", "tde_forced", "tde_alerts", "ztf_agn", "ztf_non_ia", "ztf_windows")


def load_split(data, name, split):
    sample = load(data, name)
    return sample.select(sample.objects["split"] == split)


def each_source_once(samples):
    """The samples without the sources that an earlier one has. ZTF's supernovae are of one set."""
    seen = set()
    kept = []
    not_supernovae = [name for name in CLASSES if name not in NATURAL_MIX]
    for sample in samples:
        wanted = [name not in seen for name in sample.objects["name"]]
        if sample.name != "ztf_supernovae":
            wanted &= np.isin(list(map(class_of, sample.objects["group"])), not_supernovae)
        kept.append(sample.select(np.array(wanted)))
        seen.update(kept[-1].objects["name"])
    return kept


def _only_detections(points):
    points = points[points["detected"]] if points["detected"].any() else points[:1].copy()
    points["kind"] = DETECTION
    return points


def _at_rubins_depth(points):
    points = points.copy()
    points["band"] = TO_RUBIN[1.0][points["band"]]
    for column in ("flux", "flux_err"):
        points[column] *= flux_of(4) / flux_of(0)
    return points


def observed_otherwise(samples, split="test", model=DEFAULT_MODEL):
    """Each source's last alert, as it was observed and in other ways."""
    ways = {
        "As observed": (np.copy, False),
        "With its position too": (np.copy, True),
        "Without limits or forced non-detections": (_only_detections, False),
        "In Rubin's bands, 4 mag fainter": (_at_rubins_depth, False),
    }
    found = {}
    for title, (change, located) in ways.items():
        parts = []
        for sample in samples:
            curves = join([change(sample.curve(i)) for i in range(len(sample.objects))])
            no_peaks = records(PEAK, fitted=np.zeros(len(sample.objects)))
            changed = sample._replace(curves=curves)
            parts.append(hindcast(changed, no_peaks, split, model, located, only_last=True))
        found[title] = joined(parts).alerts
    return found


def observing(samples, split, model):
    rows = []
    for title, last in observed_otherwise(samples, split, model).items():
        shares = [called_right(of_classes(last, name)) for name in CLASSES]
        rows.append([title, *(tables.shown(share, ".0%") for share in shares)])
    header = [f"{tables.label(name)} ({share.count:,})" for name, share in zip(CLASSES, shares)]
    return table(["Called right (sources)", *header], rows)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--forecast", type=Path, help="Score this file instead, and only print.")
@click.option("--tune", is_flag=True, help="Score the tuning objects instead, and only print.")
def main(data, forecast, tune):
    split = "tune" if tune else "test"
    model = Model(calibration=forecast)
    ztf = each_source_once(load_split(data, name, split) for name in ZTF_SETS)
    others = [load_split(data, name, split) for name in tables.OTHER_SURVEYS.values()]
    scored = {
        sample.name: hindcast(sample, true_peaks(sample), split, model)
        for sample in (*ztf, *others)
    }
    scored["ztf"] = joined([scored[name] for name in ZTF_SETS])

    sections = (tables.magnitudes, tables.classes, tables.calibration, tables.peaks)
    texts = {section.__name__: section(scored) for section in sections}
    texts["observing"] = observing(ztf, split, model)
    texts["version"] = f"These figures are of forecast `{forecast_of(model).version()}`."
    click.echo("\n\n".join(texts.values()))
    if not (tune or forecast):
        publish(tables.PAGE, texts)
        draw(scored, DOCS / "images" / "forecast.png")


if __name__ == "__main__":
    main()
