"""Purity and completeness of the built-in filters, for docs/filters.md.

python -m validation.filters DATA [--split tune]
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
from broker_module.pipeline import Pipeline
from broker_module.results.columns import fit_columns
from broker_module.results.stages import fit_curves
from broker_module.schema.classes import CLASSES, VARIABLES
from broker_module.scoring.score import Score
from broker_module.scoring.selections import selection_scores
from broker_module.training.datasets import load
from broker_module.training.datasets.sample import Sample, join
from broker_module.training.groups import class_of, is_variable
from broker_module.training.peaks import true_peaks
from validation.forecast import ZTF_SETS, each_source_once, load_split
from validation.forecast_tables import label
from validation.markdown import table

EARLY_DAYS = 7  # before the true peak: what `young` should find

# Fink's exports with SIMBAD's class of each alert, and the classes that can be transients.
LABELLED = ("regular_part2", "regular_part3", "superluminous_test_alerts", "few_SLSN_alerts")
MAY_BE_TRANSIENT = re.compile(
    "Unknown|Inexistent|Supernova|SN$|Nova|Galaxy|Gin|Lensed|IR$|NIR|NearIR|Radio|EmObj|[Bb]lue$"
)


def replay(sample: Sample) -> tuple[pa.RecordBatch, pd.DataFrame]:
    """A fit at every detection, on the points up to it, and the truth about each."""
    peaks = true_peaks(sample)["mjd"]
    owners = []
    cuts = []
    for index in range(len(sample.objects)):
        points = sample.curve(index)
        for last in np.flatnonzero(points["detected"] & (points["flux"] > 0)):
            owners.append(index)
            cuts.append(points[: last + 1])
    mjd = np.array([cut["mjd"][-1] for cut in cuts])
    columns = {"mjd": numbers(mjd), **fit_columns(fit_curves(join(cuts)))}
    known = sample.objects[owners]
    truth = {
        "name": known["name"],
        "class": list(map(class_of, known["group"])),
        "to_peak": peaks[owners] - mjd,
    }
    return pa.RecordBatch.from_pydict(columns), pd.DataFrame(truth)


def shown(share: Score) -> str:
    return f"{share.value:.0%} of {share.count:,}" if share.count else "-"


def sources_by_class(truth: pd.DataFrame) -> list[int]:
    return [truth["name"][truth["class"] == name].nunique() for name in CLASSES]


def on_light_curves(data: Path, split: str) -> None:
    samples = each_source_once(load_split(data, name, split) for name in ZTF_SETS)
    batches, truths = zip(*map(replay, samples))
    truth = pd.concat(truths, ignore_index=True)

    def passing(spec: str) -> np.ndarray:
        return np.concatenate([filters.load(spec)(batch)[0] for batch in batches])

    dated = truth["to_peak"].notna().to_numpy()
    to_peak = truth["to_peak"].to_numpy()[dated]
    sources = truth["name"].to_numpy(str)[dated]
    goals = {
        "rising": (to_peak > 0) & (to_peak <= filters.RISING_DAYS),
        "young": to_peak >= EARLY_DAYS,
    }
    rows = [
        [f"`{spec}`", *map(shown, selection_scores(passing(spec)[dated], wanted, sources))]
        for spec, wanted in goals.items()
    ]
    print(table(["Filter", "Purity", "Completeness", "Sources caught"], rows), end="\n\n")

    rows = [["No filter", *sources_by_class(truth)]]
    for spec in ("tde-like", "class:tde", "class:slsn"):
        rows.append([f"`{spec}`", *sources_by_class(truth[passing(spec)])])
    print(table(["Sources with a passing alert", *map(label, CLASSES)], rows), end="\n\n")


def on_alerts(data: Path, split: str) -> None:
    """Real alerts, with their hosts and scores. Few of them are classified."""
    classes = {}
    for name in LABELLED:
        path = data / "ztf_alerts" / "fink_parquet" / f"{name}.parquet"
        labels = pq.read_table(path, columns=["objectId", "cdsxmatch"]).to_pydict()
        classes.update(zip(labels["objectId"], labels["cdsxmatch"]))
    variables = {name for name, kind in classes.items() if not MAY_BE_TRANSIENT.match(kind)}
    for name in ZTF_SETS:
        known = load(data, name).objects
        variables |= set(known["object_id"][list(map(is_variable, known["group"]))])
        variables -= set(known["object_id"][known["split"] != split])

    with open_store() as store:
        batches = read_batches([data / "ztf_alerts", data / "rubin_alerts"])
        packets = [Pipeline(store).process(decoded.alerts) for decoded in batches]
    p_variable = [f"p_{name}" for name in VARIABLES]
    columns = ["survey", "object_id", "mjd", *p_variable]
    frame = pa.Table.from_batches(packets).select(columns).to_pandas()

    def counts(chosen: pd.DataFrame) -> list[int]:
        objects = chosen.drop_duplicates("object_id")
        ztf, rubin = ((objects["survey"] == survey).sum() for survey in ("ztf", "lsst"))
        return [ztf, objects["object_id"].isin(variables).sum(), rubin]

    rows = [["No filter", *counts(frame)]]
    for spec, select in filters.BUILT_IN.items():
        rows.append([f"`{spec}`", *counts(frame[np.concatenate(list(map(select, packets)))])])
    print(table(["Sources with a passing alert", "ZTF", "… known stars and AGN", "Rubin"], rows))
    last = frame[frame["object_id"].isin(variables)].sort_values("mjd").groupby("object_id").tail(1)
    steady = last[p_variable].sum(axis=1, min_count=1)
    print(f"\nOf those stars and AGN, {steady.isna().sum()} get no fit at their last alert,")
    print(f"and {(steady > filters.LIKELY).sum()} have {' + '.join(p_variable)} over a half.")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--split", type=click.Choice(["train", "tune", "test"]), default="test")
def main(data: Path, split: str) -> None:
    on_light_curves(data, split)
    on_alerts(data, split)


if __name__ == "__main__":
    main()
