"""From the band labels of a table (`g`, `R`, `ztfg`, `2`) to our band names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from broker_module.schema.surveys import BAND_NAMED, SURVEY_OF_BAND, SURVEY_TABLE

SURVEYS = tuple(survey.name for survey in SURVEY_TABLE if survey.bands)


def _bare(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


_SURVEY_NAMES = {
    _bare(name): survey.name
    for survey in SURVEY_TABLE
    for name in (survey.name, *survey.other_names)
    if survey.bands
}
# For each survey, the band that each of its bare labels means.
_LABELS = {
    survey.name: {
        label: survey.band_name(band.letter)
        for band in survey.bands
        for label in band.labels or (band.letter,)
    }
    for survey in SURVEY_TABLE
}
# The Young Supernova Experiment has no bands of its own: it publishes PS1's, and ZTF's as X and Y.
_SURVEY_NAMES |= dict.fromkeys(("yse", "yseztf", "ztfyse"), "yse")
_LABELS["yse"] = {letter: f"ps1_{letter}" for letter in "grizy"} | {"X": "ztf_g", "Y": "ztf_r"}

# Names that need no survey beside them: `ztfg`, `g-ZTF`, and such as `cyan`.
_FULL_NAMES = {
    _bare(spelling): name
    for name, band in BAND_NAMED.items()
    for survey in (SURVEY_OF_BAND[name].name, *SURVEY_OF_BAND[name].other_names)
    for spelling in (survey + band.letter, band.letter + survey, *band.other_names)
}


def survey_named(name: str) -> str | None:
    """Our name for a survey or its camera, if we have its passbands."""
    return _SURVEY_NAMES.get(_bare(name))


def full_name(label: str, own: Sequence[str]) -> str | None:
    """The band that a label such as `ztfg` or `g-ZTF` spells out; `own` are the user's bands."""
    return label if label in own or label in BAND_NAMED else _FULL_NAMES.get(_bare(label))


def bands_called(label: str, surveys: Iterable[str]) -> list[str]:
    """The band that each of these surveys knows by a bare label such as `g`."""
    found = (_LABELS[survey].get(label.removesuffix(".0")) for survey in surveys)
    return list(dict.fromkeys(filter(None, found)))
