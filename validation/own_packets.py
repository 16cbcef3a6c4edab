"""Whether packets teach a forecast a new survey: `python -m validation.own_packets DATA`.

A small forecast is trained without YSE. YSE's training objects are then given to it as packets with
no labels, and both forecasts are scored on YSE's and ZTF's test objects. It rewrites the table of
docs/own-stream.md.
"""

import tempfile
from pathlib import Path

import click
import numpy as np

from broker_module.cli.report import progress
from broker_module.forecast.weights import read_forecast
from broker_module.model.rainbow import DEFAULT_MODEL, Model
from broker_module.scoring.classes import NATURAL_MIX, macro_f1
from broker_module.scoring.magnitudes import by_horizon, mag_coverage, mag_error, within_horizons
from broker_module.scoring.outcomes import rising, when_complete
from broker_module.scoring.peaks import date_coverage, date_error
from broker_module.training.datasets import load
from broker_module.training.hindcasts import hindcast
from broker_module.training.peaks import true_peaks
from broker_module.training.stream.archive import Archive
from broker_module.training.stream.refining import refine
from broker_module.training.trainer import train_forecast
from validation.as_packets import packets_of
from validation.markdown import DOCS, publish, table

SETS = ("ztf_supernovae", "deep_snia", "tde_forced", "ztf_agn")
VIEWS = 20_000


def trained_without(data, left_out):
    """Other sets hold some of the same sources, and those go too."""
    samples = [load(data, name) for name in SETS]
    samples = [s.select(~np.isin(s.objects["name"], left_out.objects["name"])) for s in samples]
    sets = [(sample, true_peaks(sample)) for sample in samples]
    return train_forecast(sets, DEFAULT_MODEL, 0, VIEWS, progress)


def taught_by(sample, start):
    with Archive(keeps_inputs=True) as archive:
        for packets in packets_of(sample):
            archive.add(packets)
        return refine(start, archive, DEFAULT_MODEL, progress=progress)


def figures(yse, ztf):
    """By their titles, from the outcomes of one forecast."""
    later = within_horizons(yse.later)
    ahead = (f"{mag_error(part).value:.3f}" for part in by_horizon(yse.later).values())
    on_ztf = within_horizons(ztf.later)
    return {
        "YSE: magnitudes inside the interval": f"{mag_coverage(later).value:.0%}",
        "YSE: error 1-2, 3-5, 6-9 and 10-14 days ahead": ", ".join(ahead),
        "YSE: error of the peak date while rising": f"{date_error(rising(yse.alerts)).value:.2f} d",
        "YSE: peak dates inside the interval": f"{date_coverage(rising(yse.alerts)).value:.0%}",
        "ZTF: macro F1, complete": f"{macro_f1(when_complete(ztf.alerts), NATURAL_MIX).value:.3f}",
        "ZTF: error to 14 days ahead": f"{mag_error(on_ztf).value:.3f}",
        "ZTF: magnitudes inside the interval": f"{mag_coverage(on_ztf).value:.0%}",
    }


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--start", type=Path, help="A forecast that was trained without YSE.")
def main(data, start):
    yse = load(data, "yse")
    old = read_forecast(start) if start else trained_without(data, yse)
    refined = taught_by(yse.select(yse.objects["split"] != "test"), old)
    click.echo(f"{refined.n_packets:,} packets of {refined.n_sources:,} sources taught it.")

    tests = [s.select(s.objects["split"] == "test") for s in (yse, load(data, "ztf_supernovae"))]
    peaks = list(map(true_peaks, tests))
    columns = []
    with tempfile.TemporaryDirectory() as folder:
        for name, forecast in {"old": old, "new": refined.forecast}.items():
            forecast.save(path := Path(folder, f"{name}.npz"))
            model = Model(calibration=path)
            columns.append(figures(*(hindcast(*test, "test", model) for test in zip(tests, peaks))))
    rows = [[title, *(column[title] for column in columns)] for title in columns[0]]
    text = table(["On test objects", "Without YSE", "After its packets"], rows)
    click.echo(text)
    publish(DOCS / "own-stream.md", {"yse": text})


if __name__ == "__main__":
    main()
