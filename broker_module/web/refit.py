"""A packet's model and the points that it used. A packet holds neither, so it is fitted again."""

from __future__ import annotations

import re
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from broker_module.errors import RainbowError

_STEPS = 160
_one_at_a_time = threading.Lock()


def refit(packet: Mapping[str, Any]) -> dict[str, Any]:
    """`used` and `model`; None if there was no fit, or only the packet's maker can repeat it."""
    from broker_module.desk.packets import result_of
    from broker_module.model.rainbow import Model

    nothing = {"used": None, "model": None}
    # A model's name can also name code or a file to load, which no packet may choose.
    if packet["status"] != "ok" or not re.fullmatch(r"[\w+]+", packet["model"]):
        return nothing
    with _one_at_a_time:
        try:
            model = Model.named(packet["model"])
            result = result_of(dict(packet), model)
        except RainbowError:  # a band or a term of its maker's own
            return nothing
        if result.status != "ok":
            return nothing
        fitted = result.points[result.used]
        seen = fitted[fitted["detected"]] if fitted["detected"].any() else fitted
        mjd = np.linspace(seen["mjd"].min() - 5, fitted["mjd"].max(), _STEPS)
        bands = [model.band_names[number] for number in np.unique(seen["band"])]
        curves = [{"band": band, "flux": result.flux(mjd, band).round(2)} for band in bands]
        temperature = result.temperature_at(mjd).round()
    kept = {(time, model.band_names[band]) for time, band in fitted[["mjd", "band"]].tolist()}
    points = packet["photometry"]
    return {
        "used": [exposure in kept for exposure in zip(points["mjd"], points["band"])],
        "model": {"mjd": mjd.round(3), "bands": curves, "temperature": temperature},
    }


def warm_up() -> None:
    """Load the fit's kernels, or compile them, before the first source is asked for."""
    from broker_module.desk.api import fit

    days = np.arange(8.0)
    with _one_at_a_time:
        result = fit(60_000 + days, 1e4 * (1 + days), np.full(8, 500.0), "ztf_r")
        if result.status == "ok":
            result.flux(60_000, "ztf_r")
