"""Score the forecast on held-out objects: `python -m validation.forecast DATA`.

It rewrites the tables and the figure of docs/accuracy.md. A missing answer counts as a miss.
"""

from pathlib import Path

import click
import numpy as np

from broker_module.forecast.weights import forecast_of
from broker_module.model.rainbow import DEFAULT_MODEL, Model
from broker_module.photometry import BANDS, DETECTION, flux_of
from broker_module.training.datasets import load
from broker_module.training.datasets.sample import join, records
from broker_module.training.peaks import PEAK, true_peaks
from broker_module.training.scores import forecast_alerts, joined
from broker_module.training.teachers import GROUPS
from validation import forecast_tables as tables
from validation.forecast_figure import draw

ZTF_SETS = ("ztf_supernovae", "tde_forced", "tde_alerts", "ztf_agn", "ztf_non_ia", "ztf_windows")
OTHER_SETS = ("yse", "deep_snia", "plasticc")


def each_source_once(samples):
    """The samples without the sources that an earlier one has. ZTF's supernovae are of one set."""
    seen, kept = set(), []
    for sample in samples:
        wanted = [name not in seen for name in sample.objects["name"]]
        if sample.name != "ztf_supernovae":
            wanted &= np.isin(sample.objects["group"], ("TDE", "AGN", "star"))
        kept.append(sample.select(np.array(wanted)))
        seen.update(kept[-1].objects["name"])
    return kept


def _only_detections(points):
    points = points[points["detected"]] if points["detected"].any() else points[:1].copy()
    points["kind"] = DETECTION
    return points


def _at_rubins_depth(points):
    points = points.copy()
    points["band"] += BANDS.index("lsst_g") - BANDS.index("ztf_g")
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
            parts.append(forecast_alerts(changed, no_peaks, split, model, located, only_last=True))
        found[title] = joined(parts).alerts
    return found


def observing(samples, split, model):
    rows = []
    for title, last in observed_otherwise(samples, split, model).items():
        shares = (tables.right_share(last[last["group"] == group]) for group in GROUPS)
        rows.append([title, *(tables.shown(share, ".0%") for share in shares)])
    header = [f"{group} ({np.sum(last['group'] == group):,})" for group in GROUPS]
    return tables.table(["Called right (sources)", *header], rows)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--forecast", type=Path, help="Score this file instead, and only print.")
@click.option("--tune", is_flag=True, help="Score the tuning objects instead, and only print.")
def main(data, forecast, tune):
    split, model = "tune" if tune else "test", Model(calibration=forecast)
    samples = [load(data, name) for name in (*ZTF_SETS, *OTHER_SETS)]
    samples = [sample.select(sample.objects["split"] == split) for sample in samples]
    ztf = each_source_once(samples[: len(ZTF_SETS)])
    scored = {
        sample.name: forecast_alerts(sample, true_peaks(sample), split, model)
        for sample in (*ztf, *samples[len(ZTF_SETS) :])
    }
    scored["ztf"] = joined([scored[name] for name in ZTF_SETS])

    sections = (tables.magnitudes, tables.classes, tables.calibration, tables.peaks)
    texts = {section.__name__: section(scored) for section in sections}
    texts["observing"] = observing(ztf, split, model)
    texts["version"] = f"These figures are of forecast `{forecast_of(model).version()}`."
    click.echo("\n\n".join(texts.values()))
    if not (tune or forecast):
        tables.publish(texts)
        draw(scored, tables.PAGE.parent / "images" / "forecast.png")


if __name__ == "__main__":
    main()
