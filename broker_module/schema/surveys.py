"""The surveys and photometric systems that we know, with their bands.

An entry here gives its bands their names (`ztf_g`), and their places in tables, the colour, the
outlook, plots and the page. docs/new-survey.md has the steps.

Stored histories hold a band as its position among all the bands below, and an alert's survey as its
`alert_number`. So add a survey at the end, and never change the bands of an earlier one.
"""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple


class Band(NamedTuple):
    """One filter of a survey."""

    letter: str  # the end of its name, in lower case: "g" gives `ztf_g`
    vega_offset: float | None = None  # AB minus Vega magnitude, if Vega magnitudes are published
    labels: tuple[str, ...] | None = None  # what tables of this survey call it, if not its letter
    other_names: tuple[str, ...] = ()  # names that need no survey beside them, such as "zg"
    edges: tuple[float, float] | None = None  # Angstrom: a top hat, in place of a published curve


class SurveyEntry(NamedTuple):
    """One survey, or one photometric system that many telescopes share."""

    name: str
    label: str  # for people
    bands: tuple[Band, ...]  # from blue to red
    main: tuple[str, ...] = ()  # the letters that a source's outlook gets; if none, those observed
    colour: tuple[str, str] | None = None  # the letters that stand for g and r, if it has such
    other_names: tuple[str, ...] = ()  # of the survey or its camera: lower case, no punctuation
    either_system: bool = False  # its magnitudes are published as AB and as Vega
    marker: str = "X"  # matplotlib's, for its points
    alert_number: int | None = None  # if we read its alerts: the next number that is free
    pages: Mapping[str, str] = MappingProxyType({})  # each broker's address for an object's id

    def band_name(self, letter: str) -> str:
        return f"{self.name}_{letter}"


_G_R = ("g", "r")
_GRIZ = ("g", "r", "i", "z")

# Vega offsets. Bessell, SDSS and 2MASS: Blanton & Roweis (2007). UVOT: Breeveld et al. (2011). DES
# and MegaCam: our curves on CALSPEC's spectrum of Vega, alpha_lyr_stis_010.
# Case matters in labels: R is Bessell's and r is not, though ZTF's own archives write either.
SURVEY_TABLE = (
    SurveyEntry(
        "ztf",
        "ZTF",
        (
            Band("g", labels=("g", "G", "1"), other_names=("zg",)),
            Band("r", labels=("r", "R", "2"), other_names=("zr",)),
            Band("i", labels=("i", "I", "3"), other_names=("zi",)),
        ),
        main=_G_R,
        colour=_G_R,
        other_names=("ztfcam", "p48ztfcam"),
        marker="o",
        alert_number=0,
        pages={
            "Fink": "https://ztf.fink-portal.org/{}",
            "ALeRCE": "https://alerce.online/object/{}",
            "Lasair": "https://lasair-ztf.lsst.ac.uk/objects/{}/",
        },
    ),
    SurveyEntry(
        "lsst",
        "Rubin",
        (*map(Band, "ugriz"), Band("y", labels=("y", "Y"))),
        main=_GRIZ,
        colour=_G_R,
        other_names=("rubin", "lsstcam", "lsstcomcam", "rubinlsstcam"),
        marker="s",
        alert_number=1,
        pages={
            "Fink": "https://lsst.fink-portal.org/{}",
            "ALeRCE": "https://lsst.alerce.online/object/{}?survey=lsst",
            "Lasair": "https://lasair.lsst.ac.uk/objects/{}/",
        },
    ),
    SurveyEntry("elasticc", "ELAsTiCC", (), alert_number=2),  # simulated, in Rubin's bands
    SurveyEntry(
        "ps1",
        "PS1",
        tuple(map(Band, "grizyw")),
        main=_GRIZ,
        colour=_G_R,
        other_names=(
            *("panstarrs", "panstarrs1", "gpc1", "gpc2", "p1", "ps2"),
            *("ps1gpc1", "ps2gpc2", "ps1md", "foundation"),
        ),
        marker="D",
    ),
    SurveyEntry(
        "atlas",
        "ATLAS",
        (
            Band("c", other_names=("cyan", "atlascyan", "cyanatlas")),
            Band("o", other_names=("orange", "atlasorange", "orangeatlas")),
        ),
        main=("c", "o"),
        marker="P",
    ),
    SurveyEntry(
        "bessell",
        "Bessell",
        (
            Band("u", 0.79, labels=("U",), other_names=("bessellux",)),
            Band("b", -0.09, labels=("B",)),
            Band("v", 0.02, labels=("V",)),
            Band("r", 0.21, labels=("R",)),
            Band("i", 0.45, labels=("I",)),
        ),
        main=("b", "v", "r"),
        other_names=("bessel", "johnson", "cousins", "standard"),
        either_system=True,
        marker="p",
    ),
    SurveyEntry(
        "sdss",
        "SDSS",
        (
            Band("u", 0.91, labels=("u", "u'")),
            Band("g", -0.08, labels=("g", "g'")),
            Band("r", 0.16, labels=("r", "r'")),
            Band("i", 0.37, labels=("i", "i'")),
            Band("z", 0.54, labels=("z", "z'")),
        ),
        main=_GRIZ,
        colour=_G_R,
        other_names=("sloan",),
    ),
    SurveyEntry(
        "des",
        "DES",
        (
            Band("u", 0.32),
            Band("g", -0.10),
            Band("r", 0.19),
            Band("i", 0.42),
            Band("z", 0.53),
            Band("y", 0.58, labels=("y", "Y")),
        ),
        main=_GRIZ,
        colour=_G_R,
        other_names=("decam",),
    ),
    SurveyEntry(
        "megacam",
        "MegaCam",
        (Band("u", 0.60), Band("g", -0.11), Band("r", 0.18), Band("i", 0.40), Band("z", 0.52)),
        main=_GRIZ,
        colour=_G_R,
        other_names=("cfht", "snls", "megacam6", "megacampsf"),
    ),
    SurveyEntry(
        "uvot",
        "UVOT",
        (
            Band("uvw2", 1.73, labels=("w2", "W2"), other_names=("uvw2",)),
            Band("uvm2", 1.69, labels=("m2", "M2"), other_names=("uvm2",)),
            Band("uvw1", 1.51, labels=("w1", "W1"), other_names=("uvw1",)),
            Band("u", 1.02, labels=("u", "U")),
            Band("b", -0.13, labels=("b", "B")),
            Band("v", -0.01, labels=("v", "V")),
        ),
        other_names=("swift", "swiftuvot"),
        either_system=True,
    ),
    SurveyEntry(
        "2mass",
        "2MASS",
        (
            Band("j", 0.91, labels=("J",)),
            Band("h", 1.39, labels=("H",)),
            Band("ks", 1.85, labels=("Ks", "K"), other_names=("k2mass", "2massk")),
        ),
        other_names=("twomass",),
        either_system=True,
    ),
)

SURVEY_NAMED = {survey.name: survey for survey in SURVEY_TABLE}
BAND_NAMED = {
    survey.band_name(band.letter): band for survey in SURVEY_TABLE for band in survey.bands
}
SURVEY_OF_BAND = {
    survey.band_name(band.letter): survey for survey in SURVEY_TABLE for band in survey.bands
}

_BY_ALERT_NUMBER = {
    survey.alert_number: survey.name for survey in SURVEY_TABLE if survey.alert_number is not None
}
ALERT_SURVEYS = tuple(_BY_ALERT_NUMBER[number] for number in range(len(_BY_ALERT_NUMBER)))
