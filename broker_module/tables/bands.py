"""From the band labels of a table (`g`, `R`, `ztfg`, `2`) to our band names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from broker_module.photometry import BANDS

SURVEYS = tuple(dict.fromkeys(band.split("_")[0] for band in BANDS))


def _of(survey: str, labels: Iterable[str], bands: Iterable[str] = ()) -> dict[str, str]:
    """From each label to the survey's band of that name, or to the one of `bands`."""
    return {label: f"{survey}_{band.lower()}" for label, band in zip(labels, bands or labels)}


# AB minus Vega magnitude. Bessell, SDSS and 2MASS: Blanton & Roweis (2007). UVOT: Breeveld et al.
# (2011). DES and MegaCam: our curves on CALSPEC's spectrum of Vega, alpha_lyr_stis_010.
_OFFSETS = {
    "bessell": (0.79, -0.09, 0.02, 0.21, 0.45),
    "sdss": (0.91, -0.08, 0.16, 0.37, 0.54),
    "des": (0.32, -0.10, 0.19, 0.42, 0.53, 0.58),
    "megacam": (0.60, -0.11, 0.18, 0.40, 0.52),
    "uvot": (1.73, 1.69, 1.51, 1.02, -0.13, -0.01),
    "2mass": (0.91, 1.39, 1.85),
}
VEGA_OFFSETS = {
    band: offset
    for survey, offsets in _OFFSETS.items()
    for band, offset in zip((band for band in BANDS if band.startswith(survey)), offsets)
}
EITHER_SYSTEM = ("bessell", "uvot", "2mass")  # the other surveys publish AB magnitudes

_OTHER_NAMES = {
    "ztf": "ztfcam p48ztfcam",
    "lsst": "rubin lsstcam lsstcomcam rubinlsstcam",
    "ps1": "panstarrs panstarrs1 gpc1 gpc2 p1 ps2 ps1gpc1 ps2gpc2 ps1md foundation",
    "bessell": "bessel johnson cousins standard",
    "sdss": "sloan",
    "des": "decam",
    "megacam": "cfht snls megacam6 megacampsf",
    "uvot": "swift swiftuvot",
    "2mass": "twomass",
    "yse": "yse yseztf ztfyse",
}
_SURVEY_NAMES = {survey: survey for survey in SURVEYS} | {
    name: survey for survey, names in _OTHER_NAMES.items() for name in names.split()
}

# Case matters: R is Bessell's and r is not, though ZTF's own archives write either.
_ULTRAVIOLET, _SHORT = ("uvw2", "uvm2", "uvw1"), ("w2", "m2", "w1", "W2", "M2", "W1")
_LABELS = {
    "ztf": _of("ztf", "griGRI123", "gri" * 3),
    "lsst": _of("lsst", "ugrizyY"),
    "ps1": _of("ps1", "grizyw"),
    "atlas": _of("atlas", "co"),
    "bessell": _of("bessell", "UBVRI"),
    "sdss": _of("sdss", "ugriz") | _of("sdss", [f"{band}'" for band in "ugriz"], "ugriz"),
    "des": _of("des", "ugrizyY"),
    "megacam": _of("megacam", "ugriz"),
    "uvot": _of("uvot", "ubvUBV") | _of("uvot", _SHORT, _ULTRAVIOLET * 2),
    "2mass": _of("2mass", ("J", "H", "Ks", "K"), ("j", "h", "ks", "ks")),
    "yse": _of("ps1", "grizy") | _of("ztf", "XY", "gr"),  # the Young Supernova Experiment
}

_FULL_NAMES = {
    spelling: band
    for name, survey in _SURVEY_NAMES.items()
    for band in BANDS
    if band.startswith(survey)
    for spelling in (name + band.partition("_")[2], band.partition("_")[2] + name)
}
_FULL_NAMES |= _of("ztf", ("zg", "zr", "zi"), "gri") | _of("uvot", _ULTRAVIOLET)
_FULL_NAMES |= _of("atlas", ("cyan", "atlascyan", "cyanatlas"), "ccc")
_FULL_NAMES |= _of("atlas", ("orange", "atlasorange", "orangeatlas"), "ooo")
_FULL_NAMES |= {"bessellux": "bessell_u", "k2mass": "2mass_ks", "2massk": "2mass_ks"}


def _bare(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def survey_named(name: str) -> str | None:
    """Our name for a survey or its camera, if we have its passbands."""
    return _SURVEY_NAMES.get(_bare(name))


def full_name(label: str, own: Sequence[str]) -> str | None:
    """The band that a label such as `ztfg` or `g-ZTF` spells out; `own` are the user's bands."""
    return label if label in own else _FULL_NAMES.get(_bare(label))


def bands_called(label: str, surveys: Iterable[str]) -> list[str]:
    """The band that each of these surveys knows by a bare label such as `g`."""
    found = (_LABELS[survey].get(label.removesuffix(".0")) for survey in surveys)
    return list(dict.fromkeys(filter(None, found)))
