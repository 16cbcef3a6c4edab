"""The tables of `schema/` for the page's scripts, which name no class, survey or band."""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

from broker_module import filters
from broker_module.photometry import AB_ZERO_POINT
from broker_module.schema.classes import CLASS_NAMED, CLASSES, TRANSIENTS
from broker_module.schema.epochs import FIRST_MJD, MJD_OF_UNIX_EPOCH, SECONDS_A_DAY
from broker_module.schema.surveys import ALERT_SURVEYS, SURVEY_TABLE, SurveyEntry
from broker_module.targets import dates
from broker_module.targets.brightness import wavelength_of
from broker_module.targets.choices import (
    BANDS,
    DEFAULT_BAND,
    ORDERS,
    REFERENCE_SURVEY,
    USUAL_FILTERS,
)
from broker_module.targets.request import Request
from broker_module.web import answers

_CORE_COLLAPSE = ("ii", "ibc")
_FILTERS = {
    " ".join(USUAL_FILTERS): "Rising, young, fast or odd",
    "rising:100": "Rising",
    "young": "Young",
    "rising": "Near peak, rising",
    "fast": "Fast",
    "odd": "Odd",
    "tde-like": "TDE-like",
    "tides": "4MOST TiDES",
    "all": "Everything",
}
_SURE = "not a likely star or AGN, nor bogus"
_RULES = {
    "rising:100": f"at its last alert the peak was still ahead; {_SURE}, nor poorly fitted",
    "rising": f"at its last alert the peak was up to {filters.RISING_DAYS:g} days ahead; {_SURE}, "
    "nor poorly fitted",
    "young": f"at its last alert it was up to {filters.YOUNG_DAYS:g} days old and brightening by "
    f"over {filters.YOUNG_RISE_RATE:g} mag a day, or over {filters.RISING_DAYS:g} days before its "
    f"peak; {_SURE}, nor long active",
    "fast": f"at least {CLASS_NAMED['fast'].threshold:.0%} likely to be "
    f"{CLASS_NAMED['fast'].meaning}; not bogus",
    "odd": f"stranger than {filters.ODD:.0%} of ordinary transients of its age; not bogus",
    "tde-like": f"at least {filters.TDE_LIKE:.0%} likely to be a tidal disruption event; not bogus",
    "tides": "detected on two nights, in three of griz or two of ZTF's bands, the last within "
    f"{filters.TIDES_DAYS:g} days and brighter than {filters.TIDES_MAG:g} mag; {_SURE}",
    "all": "every source, stars and AGN too, but no asteroid",
}


class _Style(NamedTuple):
    wavelength: float  # Angstrom: a band gets the nearest style that its survey has not used
    light: str
    dark: str
    shape: str


# From Okabe and Ito's and Tol's colour-blind palettes.
_STYLES = (
    _Style(2000, "#332288", "#8877dd", "pentagon"),
    _Style(2600, "#aa4499", "#cc66bb", "hexagon"),
    _Style(3600, "#785ef0", "#9c8bf5", "star"),
    _Style(4750, "#009e73", "#1fb58b", "circle"),
    _Style(5350, "#56b4e9", "#56b4e9", "pentagon"),
    _Style(6350, "#d55e00", "#e8792b", "square"),
    _Style(6750, "#e69f00", "#e69f00", "hexagon"),
    _Style(7700, "#882255", "#cc79a7", "diamond"),
    _Style(8800, "#0072b2", "#56a4e0", "cross"),
    _Style(9800, "#4d4d4d", "#bbbbbb", "x"),
    _Style(15_000, "#999933", "#bbbb55", "hexagon"),
    _Style(22_000, "#664422", "#aa8866", "pentagon"),
)


@cache
def vocabulary() -> answers.Vocabulary:
    """The answer of `/api/vocabulary`."""
    classes = [CLASS_NAMED[name] for name in CLASSES]
    commonest = max(classes, key=lambda entry: entry.share)
    rarer = [name for name in TRANSIENTS if name != commonest.name]
    return answers.Vocabulary(
        classes={
            entry.name: answers.ClassEntry(
                label=entry.label,
                colours=answers.Colours(light=entry.colour, dark=entry.dark_colour),
                is_transient=entry.is_transient,
            )
            for entry in classes
        },
        class_groups={
            "Core collapse": [name for name in CLASSES if name in _CORE_COLLAPSE],
            f"Transient, not {commonest.short_label}": rarer,
        },
        surveys={survey.name: _survey(survey) for survey in SURVEY_TABLE},
        bands={name: band for survey in SURVEY_TABLE for name, band in _bands(survey).items()},
        night_bands=list(BANDS),
        default_band=DEFAULT_BAND,
        orders={**ORDERS, **{entry.name: f"Likeliest {entry.label}" for entry in classes}},
        filters=_FILTERS,
        filter_rules=_RULES,
        parameters=list(Request.model_fields),
        mjd_of_unix_epoch=MJD_OF_UNIX_EPOCH,
        seconds_a_day=SECONDS_A_DAY,
        first_night=dates.date_of(FIRST_MJD + 1).isoformat(),
        last_night=dates.date_of(dates.LAST_PLANNED_MJD - 1).isoformat(),
        zero_point=AB_ZERO_POINT,
    )


def _survey(survey: SurveyEntry) -> answers.SurveyEntry:
    return answers.SurveyEntry(
        label=survey.label,
        has_alerts=survey.name in ALERT_SURVEYS,
        colour=survey.colour and list(survey.colour),
        outlined=survey is not REFERENCE_SURVEY,
        shaded=[survey.band_name(letter) for letter in survey.colour or survey.main[:2]],
    )


def _bands(survey: SurveyEntry) -> dict[str, answers.BandEntry]:
    bands = {}
    unused: list[_Style] = []
    for band in survey.bands:
        name = survey.band_name(band.letter)
        wavelength = wavelength_of(name)
        assert wavelength  # every band of the table has a passband
        unused = unused or list(_STYLES)
        distances = [abs(math.log(style.wavelength / wavelength)) for style in unused]
        style = unused.pop(distances.index(min(distances)))
        bands[name] = answers.BandEntry(
            survey=survey.name,
            letter=band.letter,
            wavelength=round(wavelength),
            colours=answers.Colours(light=style.light, dark=style.dark),
            shape=style.shape,
        )
    return bands
