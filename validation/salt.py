"""The forecast against SALT3's dates, for held-out SNe Ia: `python -m validation.salt DATA`.

The published dates of docs/forecast.md are themselves uncertain by about a day. This fits a
template to all of each curve's points instead. It needs sncosmo, which nothing else here does.
"""

import warnings
from pathlib import Path

import click
import numpy as np
import sncosmo

from broker_module.model.passbands import built_in
from broker_module.photometry import AB_ZERO_POINT, BANDS
from broker_module.training.peaks import true_peaks
from broker_module.training.scores import coverage, forecast_alerts, median_error
from validation.dirty import side
from validation.forecast import table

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
    curve = curve[(phase > PHASES[0]) & (phase < PHASES[1])]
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
    bandpasses, rows = np.array([_bandpass(name) for name in BANDS]), []
    for name in ("bts", "yse"):
        sample = side(data, name)
        sample = sample.select((sample.objects["group"] == "Ia") & (sample.objects["redshift"] > 0))
        peaks = true_peaks(sample)
        dates = np.array(
            [
                salt_date(source, bandpasses, sample.curve(i), redshift, peaks["mjd"][i])
                for i, redshift in enumerate(sample.objects["redshift"])
            ]
        )
        published = np.nanmedian(np.abs(dates - sample.objects["fitted_peak_mjd"]))
        peaks["mjd"] = dates
        alerts = forecast_alerts(sample, peaks)
        parts = alerts[alerts["phase"] < 0], alerts[alerts["phase"] >= 15]
        errors = [f"{median_error(part['peak_mjd'], part['true_mjd']):.2f}" for part in parts]
        covered = [f"{coverage(part):.0%}" for part in (*parts, alerts)]
        counts = f"{np.isfinite(dates).sum()} of {len(dates)}"
        rows.append([name.upper(), counts, *errors, *covered, f"{published:.2f}"])
    header = ["SNe Ia", "Fitted", "Error before peak (d)", "From 15 d after (d)"]
    header += ["Inside, before", "Inside, from 15 d after", "Inside, all", "BayeSN from SALT3 (d)"]
    click.echo(table(header, rows))


if __name__ == "__main__":
    main()
