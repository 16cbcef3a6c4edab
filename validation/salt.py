"""The forecast against SALT3's dates, for held-out SNe Ia: `python -m validation.salt DATA`.

A template fitted to all of a curve's points dates its maximum more sharply than the smoother does.
This rewrites one table of docs/accuracy.md. It needs sncosmo, which nothing else here does.
"""

import warnings
from pathlib import Path

import click
import numpy as np
import sncosmo

from broker_module.model.passbands import built_in
from broker_module.photometry import AB_ZERO_POINT, BANDS
from broker_module.training.datasets import load
from broker_module.training.peaks import true_peaks
from broker_module.training.scores import coverage, forecast_alerts
from validation.forecast_tables import count, date_error, publish, table

PHASES = (-15, 40)  # rest-frame days that the template describes well
ERROR_FLOOR = 0.03
WORST_REDUCED_CHI2 = 4.0


def _bandpass(name):
    band = built_in()[name]
    inside = np.flatnonzero(band.transmission > 0.01 * band.transmission.max())
    span = slice(inside[0], inside[-1] + 1)
    return sncosmo.Bandpass(band.wavelength[span], band.transmission[span], name=name)


def salt_date(source, bandpasses, curve, redshift, guess):
    """The B maximum that SALT3 fits within 8 days of `guess`, or NaN if it fits badly."""
    phase = (curve["mjd"] - guess) / (1 + redshift)
    curve = curve[curve["detected"] & (phase > PHASES[0]) & (phase < PHASES[1])]
    if len(curve) < 6:
        return np.nan
    points = {
        "time": curve["mjd"],
        "band": bandpasses[curve["band"]],
        "flux": curve["flux"],
        "fluxerr": np.hypot(curve["flux_err"], ERROR_FLOOR * curve["flux"]),
        "zp": np.full(len(curve), AB_ZERO_POINT),
        "zpsys": np.full(len(curve), "ab"),
    }
    model = sncosmo.Model(source)
    model.set(z=redshift)
    bounds = {"t0": (guess - 8, guess + 8), "x1": (-4, 4), "c": (-0.4, 1.5)}
    try:
        fit, model = sncosmo.fit_lc(points, model, ["x0", *bounds], bounds=bounds, warn=False)
    except (sncosmo.fitting.DataQualityError, RuntimeError):
        return np.nan
    return model["t0"] if fit.chisq < WORST_REDUCED_CHI2 * fit.ndof else np.nan


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--salt3", type=Path, help="SALT3's folder.  [default: sncosmo downloads it]")
def main(data, salt3):
    warnings.simplefilter("ignore")
    source = sncosmo.SALT3Source(modeldir=str(salt3)) if salt3 else sncosmo.get_source("salt3")
    bandpasses = np.array([_bandpass(name) for name in BANDS if name.startswith("ztf")])
    sample = load(data, "ztf_supernovae")
    known = sample.objects
    sample = sample.select(
        (known["split"] == "test") & (known["group"] == "Ia") & (known["redshift"] > 0)
    )
    peaks = true_peaks(sample)
    guesses = zip(sample.objects["redshift"], peaks["mjd"])
    peaks["mjd"] = [
        salt_date(source, bandpasses, sample.curve(i), *g) for i, g in enumerate(guesses)
    ]
    alerts = forecast_alerts(sample, peaks).alerts
    phase = alerts["phase"]
    cases = {
        "Over 10 days before": phase < -10,
        "While rising": phase < 0,
        "From 15 days after": phase >= 15,
    }
    rows = [
        [
            title,
            count(alerts[own]),
            f"{date_error(alerts[own]):.2f}",
            f"{coverage(alerts[own], True):.0%}",
        ]
        for title, own in cases.items()
    ]
    header = ["ZTF's SNe Ia against SALT3", "Sources", "`peak_mjd` (d)", "Inside the Ia interval"]
    click.echo(text := table(header, rows))
    publish({"salt": text})


if __name__ == "__main__":
    main()
