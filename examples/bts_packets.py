"""Labelled packets for classifier.py, from the light curves of ZTF's Bright Transient Survey.

    python examples/bts_packets.py DATA FOLDER [--set ztf_supernovae]

DATA is the folder of public data. FOLDER gets labels.csv; train.parquet, of the training objects
at several ages; and complete.parquet and rising.parquet, of the objects that neither the forest
nor the fit's prior has seen. For alerts of your own, `rainbow-broker enrich` makes the packets.
"""

from pathlib import Path

import click
import numpy as np

from broker_module.alerts.batch import HEAD, ROW, Alerts, exposure_at, offsets_of
from broker_module.packets.files import packet_writer
from broker_module.photometry import unknown_context
from broker_module.pipeline import Pipeline
from broker_module.schema.classes import CLASS_TABLE
from broker_module.training.datasets import load
from broker_module.training.peaks import true_peaks

LABELS = [entry.short_label for entry in CLASS_TABLE if entry.is_transient]
GALACTIC_POLE = {"ra": 192.86, "dec": 27.13}
TRAINING_PHASES = (-5, 0, 15, np.inf)  # days after the peak


def alerts_at(sample, dates):
    """For each object with a detection by its date, the last alert with all the points so far."""
    curves = [sample.curve(i) for i in range(len(dates))]
    curves = [curve[curve["mjd"] <= date] for curve, date in zip(curves, dates)]
    counts = np.array([len(curve) for curve in curves])
    points = np.concatenate(curves)
    objects = sample.objects[counts > 0]
    offsets = offsets_of(counts[counts > 0])

    rows = np.zeros(len(points), ROW)
    heads = np.zeros(len(objects), HEAD)
    for name in ("mjd", "flux", "flux_err", "band", "kind"):
        rows[name] = points[name]
    rows["exposure"] = list(map(exposure_at, points["mjd"], points["band"]))
    heads["object_id"] = objects["object_id"]
    for name, degrees in GALACTIC_POLE.items():  # a packet needs a position; this one has no dust
        heads[name] = np.nan_to_num(objects[name], nan=degrees)
    for name in ("mjd", "band", "exposure"):
        heads[name] = rows[name][offsets[1:] - 1]
    heads["alert_id"] = offsets[1:]
    return Alerts(heads, unknown_context(len(heads)), rows, offsets)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--set", "name", default="bts", help="Another set of labelled ZTF curves.")
def main(data, folder, name):
    sample = load(data, name)
    sample = sample.select(np.isin(sample.objects["group"], LABELS))
    held_out = sample.objects["split"] == "test"
    # Where the points are too sparse to date the maximum, the catalogue's brightest point does.
    peaks = true_peaks(sample)["mjd"]
    peaks = np.where(np.isnan(peaks), sample.objects["catalog_peak_mjd"], peaks)

    folder.mkdir(parents=True, exist_ok=True)
    labels = (f"{known['object_id']},{known['group']}\n" for known in sample.objects)
    (folder / "labels.csv").write_text("object_id,label\n" + "".join(labels))
    for part, chosen, phases in (
        ("train", ~held_out, TRAINING_PHASES),
        ("complete", held_out, [np.inf]),
        ("rising", held_out, [0]),
    ):
        with packet_writer(folder / f"{part}.parquet") as write:
            for phase in phases:
                alerts = alerts_at(sample.select(chosen), peaks[chosen] + phase)
                write(Pipeline(None).process(alerts))


if __name__ == "__main__":
    main()
