"""A packet's model and the points that it used. A packet holds neither, so it is fitted again."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from broker_module.errors import RainbowError

if TYPE_CHECKING:
    from broker_module.desk.result import Result

_STEPS = 160
_one_at_a_time = threading.Lock()


def refit(packet: Mapping[str, Any]) -> dict[str, Any]:
    """`used`, `set_aside` and `model`; all None if only the packet's maker can repeat its fit."""
    from broker_module.desk.packets import fit_packet

    nothing = dict.fromkeys(("used", "set_aside", "model"))
    with _one_at_a_time:
        try:
            result = fit_packet(packet, None, {})
        except RainbowError:  # a band or a term of its maker's own
            return nothing
        if packet["status"] == "ok" and result.status != "ok":  # under another release's rules
            return nothing
        model = _model_of(result) if packet["status"] == "ok" else None
        # The result's points are the packet's, in order of date.
        places = np.argsort(packet["photometry"]["mjd"], kind="stable").argsort()
        reasons = [result.set_aside[place] for place in places]
    return {"used": [reason is None for reason in reasons], "set_aside": reasons, "model": model}


def _model_of(result: Result) -> dict[str, Any]:
    fitted = result.points[result.used]
    seen = fitted[fitted["detected"]] if fitted["detected"].any() else fitted
    mjd = np.linspace(seen["mjd"].min() - 5, fitted["mjd"].max(), _STEPS)
    bands = [result.fits.model.band_names[number] for number in np.unique(seen["band"])]
    return {
        "mjd": mjd.round(3),
        "bands": [{"band": band, "flux": result.flux(mjd, band).round(2)} for band in bands],
        "temperature": result.temperature_at(mjd).round(),
    }


def warm_up() -> None:
    """Load the fit's kernels, or compile them, before the first source is asked for."""
    from broker_module.desk.api import fit

    days = np.arange(8.0)
    with _one_at_a_time:
        result = fit(60_000 + days, 1e4 * (1 + days), np.full(8, 500.0), "ztf_r")
        if result.status == "ok":
            _model_of(result)
