"""The numbers behind the page's small pictures: a light curve, a night, a source's track."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from broker_module.photometry import mag_of
from broker_module.targets.nights import Night, Span
from broker_module.targets.positions import directions

_MAX_DAYS = 150  # of a small light curve
_DAYS_BEFORE = 8  # the first detection
_MIN_SNR = 3.0  # below which a forced flux has no magnitude worth drawing
_NIGHT_STEPS = 48


def small_curve(packet: Mapping[str, Any]) -> dict[str, Any]:
    """The latest episode, with a point for each night and band, and the outlook."""
    points = packet["photometry"]
    first = packet["first_detection_mjd"] or 0.0
    start = max(first - _DAYS_BEFORE, packet["mjd"] - _MAX_DAYS)
    recent = slice(int(np.searchsorted(points["mjd"], start)), None)
    mjd, flux, error = (np.array(points[n][recent], float) for n in ("mjd", "flux", "flux_err"))
    limit = np.array(points["kind"][recent], object) == "limit"
    bands, band = np.unique(np.array(points["band"][recent], str), return_inverse=True)

    night = (np.diff(mjd, prepend=mjd[:1]) > 0.3).cumsum()
    key = (night * len(bands) + band) * 2 + limit
    _, leader, group = np.unique(key, return_index=True, return_inverse=True)
    with np.errstate(all="ignore"):
        weight = np.bincount(group, error**-2.0)
        mean = np.bincount(group, flux / error**2) / weight
        noise = weight**-0.5
        faint = ~limit[leader] & (abs(mean) < _MIN_SNR * noise)
        mag = mag_of(np.where(faint, 5 * noise, mean))
    shown = np.isfinite(mag)  # a negative detection has no magnitude
    return {
        "points": {
            "mjd": mjd[leader][shown].round(2),
            "band": bands[band[leader]][shown].tolist(),
            "mag": mag[shown].round(2),
            "limit": (limit[leader] | faint)[shown],
        },
        "outlook": outlook_by_band(packet),
    }


def outlook_by_band(packet: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A packet's `outlook` as a curve for each band."""
    names = ("mjd", "mag", "mag_lo", "mag_hi")
    curves: dict[str, dict[str, Any]] = {}
    for point in packet.get("outlook") or ():
        curve = curves.setdefault(point["band"], {name: [] for name in names})
        for name in names:
            curve[name].append(round(point[name], 3))
    return [{"band": band, **curve} for band, curve in curves.items()]


def night_picture(night: Night, dark_left: Span | None) -> dict[str, Any]:
    """The dark and the Moon, from sunset to sunrise."""
    mjd = _steps(night)
    return {
        "site": night.site.name,
        "latitude": night.site.latitude,
        "longitude": night.site.longitude,
        "dark": night.dark and list(night.dark),
        "dark_left": dark_left and list(dark_left),
        "moonless": [list(span) for span in night.moonless(_sunless(night))],
        "lowest_sun": round(float(night.sun_altitude.min()), 1),
        "moon_lit": round(night.moon_lit, 3),
        "mjd": mjd.round(5),
        "moon_altitude": np.interp(mjd, night.mjd, night.moon_altitude).round(1),
    }


def airmass_tracks(night: Night, packets: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """For each packet, a row of airmasses at the times of `night_picture`."""
    places = directions([packet["ra"] for packet in packets], [packet["dec"] for packet in packets])
    return night.airmass(places[:, None], _steps(night)).round(3)


def _sunless(night: Night) -> Span:
    return night.sun_down or Span(float(night.mjd[0]), float(night.mjd[-1]))


def _steps(night: Night) -> np.ndarray:
    return np.linspace(*_sunless(night), _NIGHT_STEPS + 1)
