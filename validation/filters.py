"""Purity and completeness of the built-in filters on real data, for docs/filters.md.

    python validation/filters.py DATA [--split train]

The thresholds were chosen on the train and tune splits; the docs quote the test split.
"""

from __future__ import annotations

import re
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from broker_module import filters
from broker_module.alerts.files import read_batches
from broker_module.compiled.arrow import numbers
from broker_module.history.store import open_store
from broker_module.photometry import unknown_context
from broker_module.pipeline import Pipeline
from broker_module.results.columns import fit_columns
from broker_module.results.stages import fit_curves
from broker_module.training.datasets import load
from broker_module.training.peaks import true_peaks
from broker_module.training.sample import Sample, join

SETS = ("bts", "yse", "slsn")
EARLY_DAYS = 7  # before the true peak: what `young` should find

# Fink's exports with SIMBAD's class of each alert, and the classes that can be transients.
LABELLED = ("regular_part2", "regular_part3", "superluminous_test_alerts", "few_SLSN_alerts")
MAY_BE_TRANSIENT = re.compile(
    "Unknown|Inexistent|Supernova|SN$|Nova|Galaxy|Gin|Lensed|IR$|NIR|NearIR|Radio|EmObj|[Bb]lue$"
)


def replay(sample: Sample) -> tuple[pa.RecordBatch, pd.DataFrame]:
    """A fit at every detection, on the points up to it, and the truth about each.

    These catalogues say nothing of hosts, so every source is put on a galaxy's nucleus. That is
    the worst case for the purity of `tde-like`.
    """
    peaks = true_peaks(sample)["mjd"]
    owners, cuts = [], []
    for index in range(len(sample.objects)):
        points = sample.curve(index)
        for last in np.flatnonzero(points["detected"] & (points["flux"] > 0)):
            owners.append(index)
            cuts.append(points[: last + 1])
    context = unknown_context(len(cuts))
    context["nearest_source_arcsec"] = context["star_score"] = 0
    mjd = np.array([cut["mjd"][-1] for cut in cuts])
    columns = {"mjd": numbers(mjd), **fit_columns(fit_curves(join(cuts), context))}
    known = sample.objects[owners]
    truth = {"name": known["name"], "group": known["group"], "to_peak": peaks[owners] - mjd}
    return pa.RecordBatch.from_pydict(columns), pd.DataFrame(truth)


def share(part: int, whole: int) -> str:
    return f"{part / whole:.0%} of {whole:,}" if whole else "-"


def scores(truth: pd.DataFrame, passed: np.ndarray, wanted: pd.Series) -> list[str]:
    """Purity and completeness by alert; then the objects found at least once while wanted."""
    hits = truth[passed & wanted]
    return [
        share(len(hits), passed.sum()),
        share(len(hits), wanted.sum()),
        share(hits["name"].nunique(), truth[wanted]["name"].nunique()),
    ]


def table(heading: list[str], rows: list[list[object]]) -> None:
    for row in (heading, ["---"] * len(heading), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print()


def on_light_curves(data: Path, split: str) -> None:
    timing, tdes = [], []
    for name in SETS:
        sample = load(data, name)
        packets, truth = replay(sample.select(sample.objects["split"] == split))
        dated = truth["to_peak"].notna().to_numpy()
        to_peak = truth["to_peak"][dated]
        goals = {
            "rising": (to_peak > 0) & (to_peak <= filters.RISING_DAYS),
            "young": to_peak >= EARLY_DAYS,
        }
        for spec, wanted in goals.items():
            passed = filters.load(spec)(packets)[0][dated]
            timing.append([f"`{spec}`", name.upper(), *scores(truth[dated], passed, wanted)])
        tdes.append(truth.assign(passed=filters.tde_like(packets)))
    table(["Filter", "Set", "Purity", "Completeness", "Objects caught"], sorted(timing))

    objects = pd.concat(tdes).query("group != 'unknown'").groupby("name")
    groups = objects.agg({"group": "first", "passed": "any"}).groupby("group")["passed"]
    rows = [[group, passed.sum(), len(passed)] for group, passed in groups]
    table(["Class", "Pass `tde-like` at some alert", "Objects"], rows)


def on_alerts(data: Path) -> None:
    """Real alerts, with their hosts and scores. Few of them are classified."""
    classes = {}
    for name in LABELLED:
        path = data / "ztf_alerts" / "fink_parquet" / f"{name}.parquet"
        labels = pq.read_table(path, columns=["objectId", "cdsxmatch"]).to_pydict()
        classes.update(zip(labels["objectId"], labels["cdsxmatch"]))
    variables = {name for name, label in classes.items() if not MAY_BE_TRANSIENT.match(label)}

    with open_store() as store:
        batches = read_batches([data / "ztf_alerts", data / "rubin_alerts"])
        packets = [Pipeline(store).process(decoded.alerts) for decoded in batches]
    frame = pa.Table.from_batches(packets).select(["survey", "object_id"]).to_pandas()

    def counts(chosen: pd.DataFrame) -> list[int]:
        objects = chosen.drop_duplicates()
        by_survey = [(objects["survey"] == survey).sum() for survey in ("ztf", "lsst")]
        tde = (chosen["object_id"] == "ZTF20abfcszi").sum()
        return [by_survey[0], objects["object_id"].isin(variables).sum(), by_survey[1], tde]

    rows = [["No filter", *counts(frame)]]
    for spec, select in filters.BUILT_IN.items():
        rows.append([f"`{spec}`", *counts(frame[np.concatenate(list(map(select, packets)))])])
    heading = ["ZTF objects", "Known stars and AGN", "Rubin objects", "Alerts of ZTF20abfcszi"]
    table(["Filter", *heading], rows)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--split", type=click.Choice(["train", "tune", "test"]), default="test")
def main(data: Path, split: str) -> None:
    on_light_curves(data, split)
    on_alerts(data)


if __name__ == "__main__":
    main()
