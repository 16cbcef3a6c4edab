"""How the default fit copes with dirty photometry: `python -m validation.dirty DATA`.

Real and PLAsTiCC objects come from the test split, which nothing was trained or tuned on.
"""

from pathlib import Path

import click
import numpy as np

from broker_module.fitting.solutions import ERRORS, VALUES
from broker_module.forecast.weights import prior
from broker_module.model.rainbow import DEFAULT_MODEL
from broker_module.photometry import DETECTION, DETECTION_SNR, FORCED, LIMIT, POINT, flux_of
from broker_module.results.stages import fit_curves
from broker_module.schema import record
from broker_module.schema.classes import CLASS_NAMED, VARIABLES
from broker_module.training.datasets import load
from broker_module.training.datasets.sample import join

VARIABLE = record.MIXED_SIGN | record.PREVIOUSLY_ACTIVE | record.STELLAR
VARIABLE_GROUPS = [CLASS_NAMED[name].short_label for name in VARIABLES]
ZTF_BANDS = ("ztf_g", "ztf_r", "ztf_i")
RUBIN_BANDS = ("lsst_g", "lsst_r", "lsst_i", "lsst_z")


def as_curves(curves):
    return join([curve[np.argsort(curve["mjd"], kind="stable")] for curve in curves])


def _wild_factors(count, rng):
    return rng.uniform(2, 10, count) ** rng.choice([-1, 1], count)


def with_added_outliers(curve, rng):
    """5% more points, at least one, each 2 to 10 times too bright or too faint for its date."""
    count = max(1, round(0.05 * len(curve)))
    added = curve[rng.choice(len(curve), count)]
    added["mjd"] += rng.uniform(-1.5, 1.5, count)
    added["flux"] *= _wild_factors(count, rng)
    return np.concatenate([curve, added], dtype=POINT)


def with_points_made_wild(curve, rng):
    """Each point has one chance in twenty to be spoiled so: its true value is lost as well."""
    curve = curve.copy()
    wild = rng.random(len(curve)) < 0.05
    curve["flux"][wild] *= _wild_factors(wild.sum(), rng)
    return curve


def with_false_limits(curve, rng):
    """Limits of 20.5 mag on three nights in a row, starting anywhere among the detections."""
    limits = np.zeros(3, POINT)
    limits["mjd"] = rng.choice(curve["mjd"]) + 0.6 + np.arange(3)
    limits["band"] = rng.choice(curve["band"], 3)
    limits["kind"] = LIMIT
    limits["flux"], limits["flux_err"] = flux_of(20.5), flux_of(20.5) / 5
    return np.concatenate([curve, limits], dtype=POINT)


def with_stray(curve, rng):
    """A detection of 17 to 20 mag, a year before the first."""
    flux = flux_of(rng.uniform(17, 20))
    stray = np.zeros(1, POINT)
    stray["mjd"] = curve["mjd"][0] - 365
    stray["flux"], stray["flux_err"] = flux, 0.1 * flux
    stray["band"] = rng.choice(curve["band"])
    stray["kind"] = DETECTION
    stray["detected"] = True
    return np.concatenate([stray, curve], dtype=POINT)


def with_wild_points_and_stray(curve, rng):
    """Forced photometry made wild, whose detections are then decided anew, and an old stray."""
    curve = with_points_made_wild(curve, rng)
    curve["detected"] = np.abs(curve["flux"]) > DETECTION_SNR * curve["flux_err"]
    return with_stray(curve, rng)


def with_light_in_template(curve):
    """The detections, of either sign, if the template held 30% of each band's peak."""
    curve = curve[curve["detected"]]
    for band in np.unique(curve["band"]):
        own = curve["band"] == band
        curve["flux"][own] -= 0.3 * curve["flux"][own].max()
    return curve[np.abs(curve["flux"]) > DETECTION_SNR * curve["flux_err"]]


def without_some_points(curve, rng):
    """One point in twenty is lost: the best that cleaning could make of wild ones."""
    return curve[rng.random(len(curve)) >= 0.05]


def as_forced(sample):
    """Well-observed ZTF supernovae as forced photometry: limits away from them become noise."""
    rng = np.random.default_rng(0)
    curves, chosen = [], []
    for i in range(len(sample.objects)):
        curve = sample.curve(i).copy()
        dates = curve["mjd"][curve["detected"]]
        if len(dates) >= 10 and np.ptp(dates) < 200:
            is_limit = curve["kind"] == LIMIT
            is_quiet = (curve["mjd"] < dates[0] - 2) | (curve["mjd"] > dates[-1] + 10)
            curve["flux"][is_limit] = rng.normal(0, curve["flux_err"][is_limit])
            curve["kind"] = FORCED
            curves.append(curve[is_quiet | ~is_limit])
            chosen.append(i)
    return sample.select(chosen)._replace(curves=join(curves))


def sunken_tails(supernovae):
    """Of SNe Ia given two negative detections by their template: the count, ok, and called Ia."""
    curves = [with_light_in_template(supernovae.curve(i)) for i in range(len(supernovae.objects))]
    records = fit_curves(join([c for c in curves if np.sum(c["flux"] < 0) >= 2])).records
    return len(records), np.mean(records["status"] == record.OK), np.mean(records["p_ia"] > 0.5)


def steadiness(bts, spoil, seed=0):
    """The share of fitted curves whose forecast peak moves by under a day when spoiled."""
    rng = np.random.default_rng(seed)
    before = fit_curves(bts.curves).records
    spoiled = as_curves([spoil(bts.curve(i), rng) for i in range(len(bts.objects))])
    moved = fit_curves(spoiled).records["peak_mjd"] - before["peak_mjd"]
    return np.mean(np.abs(moved[before["status"] == record.OK]) < 1)


def complete_curves(bts):
    """The share that is ok, and of the fitted SNe Ia seen across maximum, the share 10 days off."""
    records = fit_curves(bts.curves).records
    peak = bts.objects["catalog_peak_mjd"]
    points, offsets = bts.curves
    across = (points["mjd"][offsets[:-1]] < peak - 0.5) & (
        points["mjd"][offsets[1:] - 1] > peak + 0.5
    )
    ok = records["status"] == record.OK
    chosen = ok & across & (bts.objects["group"] == "Ia")
    return ok.mean(), np.mean(np.abs(records["peak_mjd"] - peak)[chosen] > 10)


def called_variable(plasticc):
    """The shares of variable sources and of supernovae, with ten detections, marked as variable."""
    records = fit_curves(plasticc.curves).records
    group = plasticc.objects["group"]
    marked = (records["status"] == record.NOT_TRANSIENT) | (records["flags"] & VARIABLE > 0)
    enough = records["n_detections"] >= 10
    return tuple(
        marked[enough & np.isin(group, groups)].mean()
        for groups in (VARIABLE_GROUPS, ["Ia", "II", "Ibc", "SLSN"])
    )


def simulated_from_the_model(count, rng):
    """Curves drawn from the prior, in ZTF's or Rubin's bands at a peak S/N of 10 to 100."""
    mean, covariance = prior(DEFAULT_MODEL)
    curves, truths = [], []
    for x in rng.multivariate_normal(mean, covariance, count):
        x = np.r_[0, 60_000, x[1:]]
        names = ZTF_BANDS if rng.random() < 0.5 else RUBIN_BANDS
        rise, fall, late, early, k_sig = np.exp(x[2:])
        curve = np.zeros(rng.integers(25, 80), POINT)
        curve["mjd"] = x[1] + rng.uniform(-6 * rise - 5, 2 * fall + 3 * rise + 20, len(curve))
        bands = rng.choice(names, len(curve))
        flux = DEFAULT_MODEL.evaluate(x, curve["mjd"], bands).flux
        scale = 1e5 / flux.max()
        curve["flux_err"] = 1e5 / 10 ** rng.uniform(1, 2)
        curve["flux"] = rng.normal(scale * flux, curve["flux_err"])
        curve["band"] = DEFAULT_MODEL.band_numbers(bands)
        curve["kind"] = FORCED
        curve["detected"] = curve["flux"] > 5 * curve["flux_err"]
        curves.append(curve)
        truths.append([scale, x[1], 1 / (1 / rise + 1 / fall), fall, late, early - late, k_sig])
    return as_curves(curves), np.array(truths)


def error_coverage(count=2000, seed=0):
    """For each parameter, how often the truth lies within one stated error."""
    curves, truths = simulated_from_the_model(count, np.random.default_rng(seed))
    fits = fit_curves(curves)
    truths[:, 0] /= fits.records["flux_norm"]
    inside = np.abs(fits.solutions[:, VALUES] - truths) < fits.solutions[:, ERRORS]
    return dict(
        zip(DEFAULT_MODEL.parameter_names, inside[fits.records["status"] == record.OK].mean(0))
    )


def side(data, name, split="test"):
    sample = load(data, name)
    return sample.select(sample.objects["split"] == split)


def type_ia(sample):
    return sample.select(sample.objects["group"] == "Ia")


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--split", default="test", type=click.Choice(["train", "tune", "test"]))
def main(data, split):
    bts = side(data, "bts", split)
    print(f"{len(bts.objects)} BTS objects")
    for spoil in (with_added_outliers, with_points_made_wild, with_false_limits, with_stray):
        print(f"peak moves under a day {spoil.__name__}: {steadiness(bts, spoil):.1%}")
    print(
        "complete curves ok: {:.1%}; SNe Ia over 10 days off: {:.1%}".format(*complete_curves(bts))
    )
    ztf = type_ia(side(data, "ztf_supernovae", split))
    for forced in (as_forced(ztf), side(data, "deep_snia", split)):
        for spoil in (with_wild_points_and_stray, without_some_points):
            share = np.mean([steadiness(forced, spoil, seed) for seed in range(5)])
            print(f"{len(forced.objects)} forced {forced.name} {spoil.__name__}: {share:.1%}")
    print("{} SNe Ia in their template: ok {:.1%}, called Ia {:.1%}".format(*sunken_tails(ztf)))
    marked = called_variable(side(data, "plasticc", split))
    print("PLAsTiCC marked variable: AGN and stars {:.1%}, supernovae {:.1%}".format(*marked))
    print("within one error:", ", ".join(f"{k} {v:.1%}" for k, v in error_coverage().items()))


if __name__ == "__main__":
    main()
