"""Years of forced photometry, and flat sources: `python -m validation.long_histories DATA`.

The cleaning rules were developed on these sets, so the figures describe them and promise less for
other sources.
"""

from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from broker_module.filters import RISING_DAYS
from broker_module.model.dust import coarse_ebv
from broker_module.photometry import BANDS, DETECTION_SNR, FORCED, POINT, unknown_context
from broker_module.results.stages import fit_curves
from broker_module.schema import record
from broker_module.training.datasets import load
from broker_module.training.datasets.sample import join, records
from broker_module.training.datasets.tables import band_codes, read_set

RIGHT_EPISODE_DAYS = 50.0  # the catalogues' dates are rough
ZTF_START_MJD = 58_200
FEWEST_ZTF_POINTS = 100  # TDEs with fewer have only published magnitudes, and no quiet years


class History(NamedTuple):
    """One source's forced photometry, with the date of the peak that should be fitted."""

    name: str
    points: np.ndarray
    peak_mjd: float
    ebv: float


def _redetected(points):
    points["detected"] = np.abs(points["flux"]) >= DETECTION_SNR * points["flux_err"]
    return points


def forced_set(data, name, survey):
    """The sources of a set under `labelled`, with one survey's photometry."""
    meta, rows = read_set(data / "labelled" / name)
    bands = {band[-1]: band for band in BANDS if band.startswith(f"{survey.lower()}_")}
    points = records(
        POINT,
        **{column: rows[column] for column in ("mjd", "flux", "flux_err")},
        band=band_codes(rows["band"], bands),
        kind=FORCED,
    )
    peaks = meta.get("rough_peak_mjd", meta.get("peak_mjd"))
    histories = []
    for source, peak, ebv in zip(meta["object_id"], peaks, coarse_ebv(meta["ra"], meta["dec"])):
        own = points[(rows["object_id"] == source) & (rows["survey"] == survey)]
        own = _redetected(own[np.argsort(own["mjd"], kind="stable")])
        histories.append(History(str(source), own, peak, ebv))
    return histories


def atlas_supernovae(data):
    return forced_set(data, "atlas_bright", "ATLAS")


def ztf_tdes(data):
    histories = forced_set(data, "tde_forced", "ZTF")
    return [
        h for h in histories if len(h.points) >= FEWEST_ZTF_POINTS and h.peak_mjd > ZTF_START_MJD
    ]


def fitted(histories):
    context = unknown_context(len(histories))
    context["ebv"] = [history.ebv for history in histories]
    return fit_curves(join([history.points for history in histories]), context).records


def on_right_episode(histories):
    """For each source, whether it is ok with its peak near the catalogue's."""
    peaks = [history.peak_mjd for history in histories]
    return np.abs(fitted(histories)["peak_mjd"] - peaks) < RIGHT_EPISODE_DAYS


def _height(history):
    near = np.abs(history.points["mjd"] - history.peak_mjd) < 2 * RIGHT_EPISODE_DAYS
    return np.percentile(history.points["flux"][near], 95)


def cut_short(history, rng):
    """The history as it stood one month to four years after the peak."""
    end = history.peak_mjd + np.exp(rng.uniform(np.log(30), np.log(1460)))
    end = max(end, history.points["mjd"][history.points["mjd"] > history.peak_mjd][:10].max())
    return history._replace(points=history.points[history.points["mjd"] <= end])


def with_new_template(history, rng):
    """Before or after a later date, the template holds 5 to 50% of the peak's light."""
    points = history.points.copy()
    change = history.peak_mjd + rng.uniform(100, 900)
    shifted = (points["mjd"] < change) == (rng.random() < 0.5)
    points["flux"] -= shifted * rng.uniform(0.05, 0.5) * _height(history)
    return history._replace(points=_redetected(points))


def with_young_episode(history, rng):
    """A new supernova, fainter than the old one unless noise demands more, ends the history."""
    dates = np.unique(history.points["mjd"].round())
    end = dates[5:][dates[5:] - dates[:-5] < 25][-1]  # the last of six nights close together
    points = history.points[history.points["mjd"] < end + 0.5]
    onset = rng.uniform(end - 30, dates[dates <= end][-4])
    days = np.clip(points["mjd"] - onset, -99, 99)
    noise = np.median(np.abs(np.diff(points["flux"][-100:])))
    height = max(rng.uniform(0.2, 0.6) * _height(history), 15 * noise)
    points["flux"] += 2 * height * np.exp(-days / 25) / (1 + np.exp(-days / 3))
    return history._replace(points=_redetected(points), peak_mjd=onset + 6)


def changed(histories, change, seed=0, copies=5):
    """The share on the right episode, among changed copies of the sources that were on it."""
    rng = np.random.default_rng(seed)
    good = [history for history, is_good in zip(histories, on_right_episode(histories)) if is_good]
    return on_right_episode([change(history, rng) for history in good * copies]).mean()


def flat_sources(data, seed=0):
    """Constant sources with the dates, errors and median fluxes of ZTF's supernovae.

    Each is seen for 25 to 60 days, with ten detections or more.
    """
    rng = np.random.default_rng(seed)
    sample = load(data, "ztf_supernovae")
    curves = []
    for i in range(len(sample.objects)):
        curve = sample.curve(i)[sample.curve(i)["detected"]]
        curve = curve[curve["mjd"] < curve["mjd"][:1].sum() + rng.uniform(25, 60)]
        if len(curve) >= 10 and np.ptp(curve["mjd"]) >= 25:
            for band in np.unique(curve["band"]):
                own = curve["band"] == band
                curve["flux"][own] = rng.normal(
                    np.median(curve["flux"][own]), curve["flux_err"][own]
                )
            curves.append(curve)
    return curves


def flat_outcomes(curves):
    """The shares that get no peak date, and whose peak is as near as the `rising` filter asks."""
    results = fit_curves(join(curves)).records
    ahead = results["peak_mjd"] - results["latest_mjd"]
    return np.isnan(ahead).mean(), np.mean((ahead > 0) & (ahead <= RISING_DAYS))


def slow_transients(data):
    """The statuses of every real TDE and superluminous supernova."""
    statuses = []
    for name in ("tde_forced", "tde_alerts", "ztf_supernovae", "ztf_non_ia", "ztf_windows"):
        sample = load(data, name)
        slow = sample.select(np.isin(sample.objects["group"], ["TDE", "SLSN"]))
        statuses.append(fit_curves(slow.curves).records["status"])
    return np.concatenate(statuses)


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
def main(data):
    for title, histories in (("ATLAS", atlas_supernovae(data)), ("TDEs", ztf_tdes(data))):
        right = on_right_episode(histories)
        others = [history.name for history, is_right in zip(histories, right) if not is_right]
        print(
            f"{title}: {right.sum()} of {len(histories)} on the right episode; the others: {others}"
        )
        for change in (cut_short, with_new_template, with_young_episode):
            print(f"  {change.__name__}: {changed(histories, change):.1%}")
    kelvin = fitted(ztf_tdes(data))["peak_temperature"]
    print(f"TDEs over 9,000 K at peak: {np.sum(kelvin > 9000)}; unknown: {np.isnan(kelvin).sum()}")
    flat = flat_sources(data)
    print(
        f"{len(flat)} flat sources: " + "no peak {:.1%}, rising {:.2%}".format(*flat_outcomes(flat))
    )
    statuses = slow_transients(data)
    print(
        f"TDEs and superluminous supernovae: {np.sum(statuses == record.OK)} of {len(statuses)} ok"
    )


if __name__ == "__main__":
    main()
