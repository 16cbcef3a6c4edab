"""Purity and completeness of the built-in filters, for docs/filters.md.

python -m validation.filters DATA [--split tune]

On the test objects it rewrites that page's tables.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from broker_module import filters
from broker_module.alerts.files import read_batches
from broker_module.compiled.arrow import as_numpy, numbers
from broker_module.history.store import open_store
from broker_module.pipeline import Pipeline
from broker_module.results.columns import fit_columns
from broker_module.results.stages import fit_curves
from broker_module.schema.classes import CLASS_NAMED
from broker_module.scoring.score import Score, share
from broker_module.scoring.selections import selection_scores
from broker_module.training.cuts import detections_of, pivot_of
from broker_module.training.datasets import load
from broker_module.training.datasets.sample import Sample, contexts_of, join
from broker_module.training.groups import class_of, is_variable
from broker_module.training.peaks import true_peaks
from validation.forecast_cases import ZTF_SETS, each_source_once, load_split
from validation.forecast_tables import ZTF_CLASSES, label
from validation.markdown import DOCS, publish, table

EARLY_DAYS = 7  # before the true peak: what `young` should find
THRESHOLDS = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5)

# Fink's exports with SIMBAD's class of each alert, and the classes that can be transients.
LABELLED = ("regular_part2", "regular_part3", "superluminous_test_alerts", "few_SLSN_alerts")
MAY_BE_TRANSIENT = re.compile(
    "Unknown|Inexistent|Supernova|SN$|Nova|Galaxy|Gin|Lensed|IR$|NIR|NearIR|Radio|EmObj|[Bb]lue$"
)


def packets_of(cuts: list[np.ndarray], contexts: np.ndarray | None = None) -> pa.RecordBatch:
    """As much of a packet as the filters read, for each cut curve."""
    mjd = np.array([cut["mjd"][-1] for cut in cuts])
    columns = fit_columns(fit_curves(join(cuts), contexts))
    return pa.RecordBatch.from_pydict({"mjd": numbers(mjd), **columns})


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
    packets = packets_of(cuts)
    known = sample.objects[owners]
    truth = {
        "name": known["name"],
        "class": list(map(class_of, known["group"])),
        "to_peak": peaks[owners] - packets["mjd"].to_numpy(),
    }
    return packets, pd.DataFrame(truth)


def shown(share: Score) -> str:
    return f"{share.value:.0%} of {share.count:,}" if share.count else "-"


def on_light_curves(data: Path, split: str) -> dict[str, str]:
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
        f"young:{filters.YOUNG_DAYS:g}": to_peak >= EARLY_DAYS,
    }
    rows = [
        [f"`{spec}`", *map(shown, selection_scores(passing(spec)[dated], wanted, sources))]
        for spec, wanted in goals.items()
    ]
    return {
        "phases": table(["Filter", "Purity", "Completeness", "Sources caught"], rows),
        "classes": _by_class(truth, passing),
    }


def _by_class(truth: pd.DataFrame, passing: Callable[[str], np.ndarray]) -> str:
    """Each source counts alike, within the share that its class has of the sky."""
    classes = truth["class"].to_numpy(str)
    sources = truth["name"].to_numpy(str)
    per_alert = 1 / truth.groupby("name")["name"].transform("size").to_numpy()
    weights = np.zeros(len(truth))
    for name in ZTF_CLASSES:
        own = classes == name
        weights[own] = CLASS_NAMED[name].share * per_alert[own] / per_alert[own].sum()

    def f1(passed: np.ndarray, own: np.ndarray) -> float:
        return 2 * (weights @ (passed & own)) / (weights @ passed + weights @ own)

    rows = []
    for spec, name in (*((f"class:{name}", name) for name in ZTF_CLASSES), ("tde-like", "tde")):
        own = classes == name
        passed = passing(spec)
        best = THRESHOLDS[np.argmax([f1(passing(f"class:{name}:{p}"), own) for p in THRESHOLDS])]
        click.echo(f"The F1 of {label(name)} is greatest at a threshold of {best}.", err=True)
        purity = share(own[passed], sources[passed], weights[passed])
        completeness = share(passed[own], sources[own], weights[own])
        caught = selection_scores(passed, own, sources).sources_caught
        least = filters.TDE_LIKE if spec == "tde-like" else CLASS_NAMED[name].threshold
        figures = [f"{score.value:.0%}" for score in (purity, completeness)]
        rows.append([f"`{spec}`", least, *figures, shown(caught)])
    return table(["Filter", "Threshold", "Purity", "Completeness", "Sources caught"], rows)


def first_detections(sample: Sample, has_past: bool) -> pa.RecordBatch:
    """Each source's first alert, with its position and such surroundings as are known.

    Unless it `has_past`, it is made a source that the survey has never seen before.
    """
    contexts = contexts_of(sample.objects, position=True, surroundings=True)
    cuts = []
    for index, context in enumerate(contexts):
        points = sample.curve(index)
        found = detections_of(points, pivot_of(points, np.nan))
        first = found[0] if len(found) else 0
        cuts.append(points[: first + 1])
        context["n_earlier"] -= points["detected"][first + 1 :].sum()
        if not has_past:
            context["earliest_mjd"] = points["mjd"][first]
            context["n_earlier"] = 1
    return packets_of(cuts, contexts)


def outbursts(data: Path, split: str) -> str:
    """How many of the first detections that rose quickly pass `young`."""
    windows = load(data, "ztf_windows")
    stars = windows.select(windows.objects["group"] == "star")
    groups = {
        "Stars that were held out": stars.select(stars.objects["split"] == split),
        "All stars, those trained on too": stars,
        "Supernovae that were held out": load_split(data, "ztf_supernovae", split),
    }
    rows = []
    for title, sample in groups.items():
        counts = []
        for has_past in (True, False):
            packets = first_detections(sample, has_past)
            rose = as_numpy(packets["rise_rate"]) > filters.YOUNG_RISE_RATE
            counts.append(f"{filters.young(packets)[rose].sum():,} of {rose.sum():,}")
        rows.append([title, *counts])
    return table(["Pass `young` at the first detection", "As they came", "As if new"], rows)


def on_alerts(data: Path, split: str) -> str:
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
    columns = ["survey", "object_id"]
    frame = pa.Table.from_batches(packets).select(columns).to_pandas()

    def counts(chosen: pd.DataFrame) -> list[int]:
        objects = chosen.drop_duplicates("object_id")
        ztf, rubin = ((objects["survey"] == survey).sum() for survey in ("ztf", "lsst"))
        return [ztf, objects["object_id"].isin(variables).sum(), rubin]

    rows = [["No filter", *counts(frame)]]
    for spec, select in filters.BUILT_IN.items():
        rows.append([f"`{spec}`", *counts(frame[np.concatenate(list(map(select, packets)))])])
    return table(["Sources with a passing alert", "ZTF", "… known stars and AGN", "Rubin"], rows)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--split", type=click.Choice(["train", "tune", "test"]), default="test")
def main(data: Path, split: str) -> None:
    texts = on_light_curves(data, split)
    texts.update(outbursts=outbursts(data, split), alerts=on_alerts(data, split))
    click.echo("\n\n".join(texts.values()))
    if split == "test":
        publish(DOCS / "filters.md", texts)


if __name__ == "__main__":
    main()
