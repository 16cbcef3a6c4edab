"""Packets whose forecasts are known exactly."""

import numpy as np

from broker_module.packets.files import packet_writer
from broker_module.packets.reading import to_batch
from broker_module.packets.schema import ARROW_SCHEMA
from broker_module.schema.classes import CLASSES
from broker_module.targets.dates import now

TODAY = now()
JULY_4 = 59399.0  # 2021
LONG_ID = f"lsst:{2**58 + 1}"
_BLANK = {
    **dict.fromkeys(ARROW_SCHEMA.names),
    **dict.fromkeys(("n_points", "n_detections", "n_rejected", "n_bad_rows"), 0),
    **{name: [] for name in ("flags", "parameters", "band_peaks")},
    "status": "too_few_points",
    "model": "bazin+logistic+planck",
    "dereddened": False,
    "software_version": "0.2.0",
    "ra": 250.0,  # high over Palomar in July
    "dec": 30.0,
    "band": "ztf_r",
}


def packet(name, ago=0.0, peak_in=None, now=TODAY, **fields):
    """The fields of a packet that came `ago` days before `now`; fitted, given `peak_in`."""
    if peak_in is not None:
        peak = now + peak_in
        dated = {"peak_mjd": peak, "peak_mjd_lo": peak - 1, "peak_mjd_hi": peak + 2}
        fields = {"status": "ok", "p_rising": 0.9, **dated, **fields}
    return {"name": name, "mjd": now - ago, **fields}


def odds(**probabilities):
    return {f"p_{name}": probabilities.get(name, 0.0) for name in CLASSES}


def outlook(mjd, bands, per_day=0.0, days=(0, 2, 4, 7, 10, 14, 21, 30)):
    """Straight lines from each band's magnitude, with an interval from -0.1 to +0.2."""
    return [
        {"band": band, "mjd": mjd + day, "mag": mag, "mag_lo": mag - 0.1, "mag_hi": mag + 0.2}
        for band, first in bands.items()
        for day in days
        for mag in [first + per_day * day]
    ]


def rising_curve(mjd):
    """A limit, then eight nights in g and r up to `mjd`."""
    days = np.repeat(np.arange(-16.0, 1, 2), 2) + np.tile([-0.02, 0], 9)
    flux = np.where(days < -15, 2e4, 4e5 / (1 + np.exp(-(days + 7) / 3)))
    return {
        "mjd": (mjd + days).tolist(),
        "band": ["ztf_g", "ztf_r"] * 9,
        "flux": flux.tolist(),
        "flux_err": [4e3] * 18,
        "kind": ["limit"] * 2 + ["detection"] * 16,
        "detected": [False] * 2 + [True] * 16,
    }


def made(*packets):
    """A batch. `name` stands for a packet's survey, id and matched ids."""
    whole = []
    for number, fields in enumerate(packets):
        survey, _, object_id = fields["name"].partition(":")
        ids = {"survey": survey, "object_id": object_id, "matched_ids": [fields["name"]]}
        made_at = round((fields["mjd"] - 40587) * 86_400_000) + 60_000
        rest = {
            "alert_id": number,
            "processed_at": made_at,
            "photometry": rising_curve(fields["mjd"]),
        }
        whole.append({**_BLANK, **ids, **rest, **fields})
    return to_batch(whole)


def written(path, *packets):
    with packet_writer(path) as write:
        write(made(*packets))
    return path
