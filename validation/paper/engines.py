"""Our solver against Migrad, on the paper's own objective."""

from __future__ import annotations

import numpy as np

import broker_module as rb
from broker_module.fitting.minuit import Objective
from broker_module.results.stages import recipe_of
from validation.markdown import table
from validation.paper import samples
from validation.paper.page import Section, prose
from validation.paper.peers import BAND_NAMES
from validation.paper.setting import Setting

FIRST_GUESS = {"t_rise": 5, "t_fall": 30, "temp_min": 4000, "temp_delta": 7000, "k_sig": 4}


def chi_squares(curve: np.ndarray) -> tuple[float, float, float]:
    """Our solver's, Migrad's from the paper's first guess, and Migrad's from our answer."""
    columns = (curve["mjd"], curve["flux"], curve["flux_err"], BAND_NAMES[curve["band"]])
    result = rb.fit(*columns, detected=curve["detected"], model="paper")
    if result.status != "ok":
        return np.nan, np.nan, np.nan
    objective = Objective(result.fits, recipe_of(result.fits.model))
    top = curve[curve["flux"].argmax()]
    start = {"amplitude": top["flux"] / result.flux_norm, "t0": top["mjd"], **FIRST_GUESS}
    return result.chi2, objective.migrad(start).fval, objective.migrad().fval


def run(setting: Setting) -> Section:
    complete = setting.scored(
        samples.plasticc_cut(setting.load("plasticc"), samples.CLASSES, False)
    )
    real = setting.scored(setting.load("bts"))
    rows = []
    for name, curves in {
        "PLAsTiCC, complete": samples.curves_of(complete),
        "PLAsTiCC, rising": samples.curves_of(samples.rising(complete)),
        "ZTF Bright Transient Survey": samples.curves_of(real),
    }.items():
        values = np.array([chi_squares(curve) for curve in curves]).reshape(-1, 3)
        ours, migrad, polished = values[np.isfinite(values[:, 0])].T
        shares = (ours <= migrad + 1, ours < migrad - 1, ours <= polished + 1)
        counts = f"{len(ours)} of {len(curves)}"
        rows.append([name, counts, *(f"{share.mean():.1%}" for share in shares)])
    blocks = [
        prose("""Under the `paper` preset, our solver's chi-square against Migrad's from the paper's
        first guess. The last column starts Migrad from our answer."""),
        table(
            ["", "Fitted", "Within 1, or lower", "Lower by over 1", "Migrad gains under 1"], rows
        ),
    ]
    return Section("The solver against Migrad", blocks, [])
