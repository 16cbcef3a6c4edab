"""The forecast against SALT3's dates, for held-out SNe Ia.

    uv run --with sncosmo python -m validation.salt DATA

A template fitted to all of a curve's points dates its maximum more sharply than the smoother does.
This rewrites one table of docs/accuracy.md.
"""

import tarfile
import tempfile
import warnings
from functools import cache
from pathlib import Path

import click
import numpy as np
import sncosmo

from broker_module.model.passbands import built_in
from broker_module.photometry import AB_ZERO_POINT, BANDS
from broker_module.scoring.outcomes import count_sources, phases, rising
from broker_module.scoring.peaks import date_coverage, date_error
from broker_module.training.datasets import load
from broker_module.training.datasets.sample import contexts_of
from broker_module.training.hindcasts import hindcast
from broker_module.training.peaks import true_peaks
from validation.forecast_tables import PAGE, shown, with_error
from validation.markdown import publish, table

SALT3 = Path("templates", "salt3-f22.tar.gz")  # in the data folder
PHASES = (-15, 40)  # rest-frame days that the template describes well
ERROR_FLOOR = 0.03
WORST_REDUCED_CHI2 = 4.0


@cache
def _bandpass(name):
    band = built_in()[name]
    inside = np.flatnonzero(band.transmission > 0.01 * band.transmission.max())
    span = slice(inside[0], inside[-1] + 1)
    return sncosmo.Bandpass(band.wavelength[span], band.transmission[span], name=name)


def read_salt3(archive):
    """The model, which sncosmo reads only from a folder."""
    with tempfile.TemporaryDirectory() as folder, tarfile.open(archive) as files:
        for member in files:
            if member.isfile():
                Path(folder, Path(member.name).name).write_bytes(files.extractfile(member).read())
        return sncosmo.SALT3Source(modeldir=folder)


def salt_date(source, curve, redshift, guess):
    """The B maximum that SALT3 fits within 8 days of `guess`, or NaN if it fits badly."""
    phase = (curve["mjd"] - guess) / (1 + redshift)
    curve = curve[curve["detected"] & (phase > PHASES[0]) & (phase < PHASES[1])]
    if len(curve) < 6:
        return np.nan
    points = {
        "time": curve["mjd"],
        "band": [_bandpass(BANDS[band]) for band in curve["band"]],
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


def _hindcasts(sample, peaks):
    """The alerts without their redshift, and with it."""
    contexts = (contexts_of(sample.objects, redshift=given) for given in (False, True))
    return [hindcast(sample, peaks, contexts=each, with_later=False).alerts for each in contexts]


def _deep_surveys(data):
    """Their dates are the published ones, of SALT2."""
    sample = load(data, "deep_snia")
    sample = sample.select(np.isfinite(sample.objects["fitted_peak_mjd"]))
    return [rising(alerts) for alerts in _hindcasts(sample, true_peaks(sample))]


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data):
    if not (data / SALT3).is_file():
        raise click.ClickException(f"{data} has no {SALT3}: run `rainbow-broker data`")
    warnings.simplefilter("ignore")
    source = read_salt3(data / SALT3)
    sample = load(data, "ztf_supernovae")
    known = sample.objects
    sample = sample.select(
        (known["split"] == "test") & (known["group"] == "Ia") & (known["redshift"] > 0)
    )
    peaks = true_peaks(sample)
    guesses = zip(sample.objects["redshift"], peaks["mjd"])
    peaks["mjd"] = [salt_date(source, sample.curve(i), *g) for i, g in enumerate(guesses)]
    alone, with_redshift = _hindcasts(sample, peaks)
    phase = phases(alone)
    cases = {
        "ZTF, over 10 days before": (alone[phase < -10], with_redshift[phase < -10]),
        "ZTF, while rising": (alone[phase < 0], with_redshift[phase < 0]),
        "ZTF, from 15 days after": (alone[phase >= 15], with_redshift[phase >= 15]),
        "PS1, SNLS and SDSS, while rising": _deep_surveys(data),
    }
    rows = [
        [
            title,
            count_sources(own),
            with_error(date_error(own)),
            with_error(date_error(distant)),
            shown(date_coverage(own, own_class=True), ".0%"),
        ]
        for title, (own, distant) in cases.items()
    ]
    errors = ["`peak_mjd` (d)", "With the redshift"]
    header = ["SNe Ia against SALT's dates", "Sources", *errors, "Inside the Ia interval"]
    click.echo(text := table(header, rows))
    publish(PAGE, {"salt": text})


if __name__ == "__main__":
    main()
