"""Labelled packets for classifier.py, from the light curves of ZTF's Bright Transient Survey.

    python examples/bts_packets.py DATA FOLDER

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
from broker_module.training.datasets import load
from broker_module.training.peaks import true_peaks

CLASSES = ("Ia", "II", "Ibc", "SLSN", "TDE")
TRAINING_PHASES = (-5, 0, 15, np.inf)  # days after the peak


def alerts_at(sample, dates):
    """For each object with a detection by its date, the last alert with all the points so far."""
    curves = [sample.curve(i) for i in range(len(dates))]
    curves = [curve[curve["mjd"] <= date] for curve, date in zip(curves, dates)]
    counts = np.array([len(curve) for curve in curves])
    points, objects = np.concatenate(curves), sample.objects[counts > 0]
    offsets = offsets_of(counts[counts > 0])

    rows, heads = np.zeros(len(points), ROW), np.zeros(len(objects), HEAD)
    for name in ("mjd", "flux", "flux_err", "band", "kind"):
        rows[name] = points[name]
    rows["exposure"] = list(map(exposure_at, points["mjd"], points["band"]))
    for name in ("object_id", "ra", "dec"):
        heads[name] = objects[name]
    for name in ("mjd", "band", "exposure"):
        heads[name] = rows[name][offsets[1:] - 1]
    heads["alert_id"] = offsets[1:]
    return Alerts(heads, unknown_context(len(heads)), rows, offsets)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def main(data, folder):
    sample = load(data, "bts")
    sample = sample.select(np.isin(sample.objects["group"], CLASSES))
    held_out = sample.objects["split"] == "test"
    # Where the points are too sparse to date the maximum, the catalogue's brightest point does.
    peaks = true_peaks(sample)["mjd"]
    peaks = np.where(np.isnan(peaks), sample.objects["catalog_peak_mjd"], peaks)

    folder.mkdir(parents=True, exist_ok=True)
    labels = (f"{known['object_id']},{known['group']}\n" for known in sample.objects)
    (folder / "labels.csv").write_text("object_id,label\n" + "".join(labels))
    for name, chosen, phases in (
        ("train", ~held_out, TRAINING_PHASES),
        ("complete", held_out, [np.inf]),
        ("rising", held_out, [0]),
    ):
        with packet_writer(folder / f"{name}.parquet") as write:
            for phase in phases:
                alerts = alerts_at(sample.select(chosen), peaks[chosen] + phase)
                write(Pipeline(None).process(alerts))


if __name__ == "__main__":
    main()
