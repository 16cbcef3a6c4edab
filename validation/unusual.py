"""Sources that the model cannot follow: `python -m validation.unusual DATA`.

These sets are small, and were looked at while the rules were written.
"""

from pathlib import Path

import click
import numpy as np

from broker_module.desk.result import Result
from broker_module.photometry import BANDS, unknown_context
from broker_module.results.stages import fit_curves
from broker_module.training.datasets.labelled import points_of
from broker_module.training.datasets.sample import join
from broker_module.training.datasets.tables import read_set

FIRST_PEAK_DAYS = 3.0
FEWEST_POINTS = 5  # in ZTF's bands, and in others, for two temperatures to be compared


def fitted(points, ebv=np.nan):
    context = unknown_context(1)
    context["ebv"] = ebv
    return Result(fit_curves(join([points]), context), points)


def curves_in(folder):
    """Each source's points, in every band that we know."""
    meta, rows = read_set(folder)
    names = [f"{survey}_{band}".lower() for survey, band in zip(rows["survey"], rows["band"])]
    bands = np.array([BANDS.index(name) if name in BANDS else len(BANDS) for name in names])
    order = np.argsort(rows["mjd"], kind="stable")
    order = order[bands[order] < len(BANDS)]
    points = points_of(rows, bands)[order]
    return {str(name): points[rows["object_id"][order] == name] for name in meta["object_id"]}


def keeps_first_peak(points):
    """Whether every detection of the first days is fitted."""
    first = points["mjd"][points["detected"]][0]
    return fitted(points).used[points["detected"] & (points["mjd"] < first + FIRST_PEAK_DAYS)].all()


def first_peaks(data):
    return [keeps_first_peak(c) for c in curves_in(data / "rare/iib_double_peaked").values()]


def tde_temperatures(data):
    """For each TDE, its fit from ZTF alone and its fit with the ultraviolet too."""
    folder = data / "labelled/tde_forced"
    pairs = {}
    for (name, points), ebv in zip(curves_in(folder).items(), read_set(folder)[0]["mwebv"]):
        is_ztf = np.char.startswith(np.array(BANDS)[points["band"]], "ztf")
        if min(is_ztf.sum(), (~is_ztf).sum()) >= FEWEST_POINTS:
            pair = fitted(points[is_ztf], ebv), fitted(points, ebv)
            if all(result.peak_temperature for result in pair):
                pairs[name] = pair
    return pairs


def sigmas_off(pairs):
    """How many of its errors each temperature from ZTF lies from that with the ultraviolet."""
    return np.array(
        [
            abs(ztf.peak_temperature - whole.peak_temperature) / ztf.peak_temperature_err
            for ztf, whole in pairs.values()
        ]
    )


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
def main(data):
    kept = first_peaks(data)
    print(f"double-peaked supernovae that keep their first peak: {sum(kept)} of {len(kept)}")
    pairs = tde_temperatures(data)
    off = sigmas_off(pairs)
    print(f"{len(off)} TDEs from ZTF: {np.mean(off < 1):.0%} within one error,", end=" ")
    print(f"{np.mean(off < 2):.0%} within two")
    for result in pairs["AT2019dsg"]:
        print(f"AT2019dsg: {result.peak_temperature:.0f} ± {result.peak_temperature_err:.0f} K")


if __name__ == "__main__":
    main()
