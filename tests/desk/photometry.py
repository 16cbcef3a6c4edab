"""A supernova of known parameters, and the commands that are run on it."""

import numpy as np
from click.testing import CliRunner

from broker_module.cli import main
from broker_module.model.rainbow import DEFAULT_MODEL

TRUTH = {
    "amplitude": 1.5, "t0": 60010.0, "t_rise": 3.0, "t_fall": 25.0,
    "temp_min": 5000.0, "temp_delta": 9000.0, "k_sig": 8.0, "flux_norm": 2e5,
}  # fmt: skip


def supernova(seed=0, bands=("ztf_g", "ztf_r", "ztf_i"), model=DEFAULT_MODEL, **changes):
    """mjd, flux, flux_err and band, with 2% errors."""
    mjd = np.arange(60002.2, 60070, 1.5)
    band = np.resize(bands, len(mjd))
    flux = model.flux({**TRUTH, **changes}, mjd, band)
    error = 0.02 * flux + 300
    return mjd, flux + error * np.random.default_rng(seed).standard_normal(len(mjd)), error, band


def write_supernovae(path, names, **options):
    """A CSV file in nJy, in time order, so that the objects' rows are interleaved."""
    rows = [
        (*point, name)
        for seed, name in enumerate(names)
        for point in zip(*supernova(seed, t0=TRUTH["t0"] + seed % 5, **options))
    ]
    lines = [",".join(map(str, row)) for row in sorted(rows, key=lambda row: row[0])]
    path.write_text("mjd,flux_njy,flux_err,band,name\n" + "\n".join(lines), encoding="utf-8")
    return path


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
