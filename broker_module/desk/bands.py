"""From the band labels of a table (`g`, `R`, `ztfg`, `2`) to our band names."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from broker_module.photometry import BANDS

SURVEYS = tuple(dict.fromkeys(band.split("_")[0] for band in BANDS))

# AB minus Vega magnitude (Blanton & Roweis 2007, table 1).
VEGA_OFFSETS = {
    "bessell_u": 0.79,
    "bessell_b": -0.09,
    "bessell_v": 0.02,
    "bessell_r": 0.21,
    "bessell_i": 0.45,
}

_OTHER_NAMES = {
    "rubin": "lsst",
    "lsstcam": "lsst",
    "panstarrs": "ps1",
    "panstarrs1": "ps1",
    "gpc1": "ps1",
    "p1": "ps1",
    "bessel": "bessell",
    "johnson": "bessell",
    "cousins": "bessell",
}
_SURVEY_NAMES = {**{survey: survey for survey in SURVEYS}, **_OTHER_NAMES}
_FULL_NAMES = {
    spelling: band
    for name, survey in _SURVEY_NAMES.items()
    for band in BANDS
    if band.startswith(survey)
    for spelling in (name + band.split("_")[1], band.split("_")[1] + name)
}
_FULL_NAMES.update(zg="ztf_g", zr="ztf_r", zi="ztf_i", cyan="atlas_c", orange="atlas_o")
_FULL_NAMES.update(atlascyan="atlas_c", atlasorange="atlas_o", cyanatlas="atlas_c")
_FULL_NAMES.update(orangeatlas="atlas_o")

# Case matters: R is Bessell's and r is not, though ZTF's own archives write either.
_LABELS = {
    "ztf": dict(zip("griGRI123", "gri" * 3)),
    "lsst": dict(zip("ugrizyY", "ugrizyy")),
    "ps1": dict(zip("grizyw", "grizyw")),
    "atlas": dict(zip("co", "co")),
    "bessell": dict(zip("UBVRI", "ubvri")),
}


def _bare(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def survey_named(name: str) -> str | None:
    """Our name for a survey or its camera, if we have its passbands."""
    return _SURVEY_NAMES.get(_bare(name))


def candidates(
    label: str, source: str, surveys: Sequence[str], renamed: Mapping[str, str], own: Sequence[str]
) -> list[str]:
    """The bands that `label` could mean; '' for one that the user wants left out.

    `source` is what the row says of its survey, which counts for more than `surveys`, the ones
    that the user named. `renamed` maps `label` or `source:label` to a band, and `own` lists the
    user's own passbands.
    """
    for key in (f"{source}:{label}", label):
        if key in renamed:
            name = renamed[key]
            return [name if name in own else _FULL_NAMES.get(_bare(name), name)]
    if label in own:
        return [label]
    if _bare(label) in _FULL_NAMES:
        return [_FULL_NAMES[_bare(label)]]
    stated = survey_named(source)
    letter = label.removesuffix(".0")
    return [
        f"{survey}_{_LABELS[survey][letter]}"
        for survey in ([stated] if stated else dict.fromkeys(surveys))
        if letter in _LABELS.get(survey, ())
    ]
