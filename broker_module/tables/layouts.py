"""What each service's downloads mean, beyond what their column names say.

Names here have no case or punctuation. The layouts follow the services' own code: the header of
ZTF's forced photometry and SkyPortal's client for it, atlasserver, fink-object-api, ALeRCE's
web-services, antares-client and -devkit, lasair4 and lasair-lsst, skyportal, SNANA, sncosmo, OTTER
and Rubin's sdm_schemas. The others follow their files, or programs that parse those.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Callable, NamedTuple

import numpy as np

from broker_module.photometry import DETECTION, FORCED, LIMIT
from broker_module.tables.columns import plain
from broker_module.tables.packing import NO_FLUX
from broker_module.tables.rows import MISSING, Rows


class Failure(NamedTuple):
    """How a service marks a row as failed: `test` takes the rows and the name of `column`."""

    column: str
    test: Callable[[Rows, str], np.ndarray]


@dataclass(frozen=True, eq=False)
class Layout:
    """A kind of table. The first whose `marks` all occur among a table's names is taken."""

    name: str
    marks: str  # `a|b` is either; the list or member of a file that holds the rows counts too
    columns: Mapping[str, str] = field(default_factory=dict)  # role -> names, the best first
    survey: str = ""  # whose bands the bare labels are
    labels: Mapping[str, str] = field(default_factory=dict)  # band labels of its own
    surveys: Mapping[str, str] = field(default_factory=dict)  # cells of the survey's column
    other_surveys: tuple[str, ...] = ()  # the bands of instruments that we do not know
    unit: str = ""  # of the fluxes
    mag_system: str = ""
    kind: int | None = None  # of the rows that are measurements
    kinds: Mapping[str, int] = field(default_factory=dict)  # cells of the kind's column
    signs: Mapping[str, int] = field(default_factory=dict)  # further cells of `positive`
    failures: tuple[Failure, ...] = ()
    distrust: tuple[str, ...] = ()  # flags that put a measurement in doubt
    dereddened: tuple[str, ...] = ()  # columns that are already corrected for dust
    mixed: bool = False  # a row without a flux may have a magnitude
    bare_error_is_limit: bool = False  # an error without a flux is the 1-sigma depth
    open_ended: bool = False  # bands and units that we lack are left out, and not refused
    repeats_exposures: bool = False  # one may have a detection's row and a forced row
    is_homemade: bool = False  # users write it, so any spare column may matter


def _is_set(rows: Rows, name: str) -> np.ndarray:
    return rows.truth(name) == 1


def _bad_status(rows: Rows, name: str) -> np.ndarray:
    """57 says only that no catalogued source is near, and 62 that the request began too early."""
    labels, index = rows.words(name)
    harmless = {"0", "57", "62", *MISSING}
    codes = [label.replace(",", " ").split() for label in labels]
    return np.array([not harmless.issuperset(each) for each in codes], bool)[index]


def _is_saturated(rows: Rows, name: str) -> np.ndarray:
    """SOUSA has no magnitude where a source is too faint, nor where it is too bright."""
    names = {plain(each): each for each in rows.names}
    rate, error, mag = map(rows.numbers, (name, names["rateerr"], names["mag"]))
    return np.isnan(mag) & ~(rate < np.minimum(5 * error, 100))  # it saturates near 370 counts/s


# These names mean the same wherever they occur.
FAILURES = (
    Failure("procstatus", _bad_status),
    Failure("infobitssci", lambda rows, name: rows.numbers(name) >= 2**25),  # bad calibration
    Failure("forcediffimflux", lambda rows, name: rows.numbers(name) == NO_FLUX),
    Failure("timewithdrawnmjdtai", lambda rows, name: rows.numbers(name) > 0),
    Failure("catflags", lambda rows, name: rows.numbers(name) >= 2**15),  # ZTF's data releases
    Failure("invalidpsfflag", _is_set),
)

_RUBIN = Layout(
    "Rubin sources",
    "psfflux|psflux midpointmjdtai|midpointtai|expmidptmjd|diaobjectid|diasourceid",
    {"object_id": "diaobjectid objectid name", "mag": "", "zp": "", "limiting_mag": ""}
    | {"time": "midpointmjdtai mjd midpointtai expmidptmjd", "flux": "psfflux psflux"}
    | {"flux_err": "psffluxerr psfluxerr"},
    survey="lsst",
    unit="nJy",
    failures=(Failure("psffluxflag", _is_set),),
    distrust=(
        *("centroidflag", "isdipole", "glinttrail", "diffpixelflagsnodatacenter"),
        *(f"pixelflags{flaw}center" for flaw in ("cr", "nodata", "saturated", "streak", "suspect")),
        *("pixelflagsinjectedcenter", "pixelflagsinjectedtemplatecenter"),
    ),
)
_DETECTED = " diasourceid|diasource|diasources|diasourceslist|prvdiasources|reliability"
_ALERCE_RUBIN = replace(
    _RUBIN,
    name="ALeRCE (Rubin)",
    marks="psfflux measurementid|bandname",
    columns={**_RUBIN.columns, "object_id": "oid diaobjectid"},
    labels={number: f"lsst_{band}" for number, band in zip("612345", "ugrizy")},
)
_ALERCE_ZTF = Layout(
    "ALeRCE (ZTF)",
    "mjd fid|surveyid oid|tid|candid|pid magpsf|emag|diffmaglim",
    {"mag": "magpsf mag", "mag_err": "sigmapsf emag magerr", "band": "fid bandname band"}
    | {"object_id": "oid objectid name", "time": "mjd"},
    survey="ztf",
)
_ZTF_FORCED = Layout(
    "ZTF forced photometry",
    "forcediffimflux",
    {"flux": "forcediffimflux", "flux_err": "forcediffimfluxunc", "zp": "zpdiff magzpsci zp"}
    | {"mag": "magpsf", "mag_err": "sigmapsf", "limiting_mag": "", "template": "rfid"},
    survey="ztf",
    kind=FORCED,
    mixed=True,
)
_SKYPORTAL = Layout(
    "SkyPortal",
    "filter mjd instrumentname|instrumentid|magcorr limitingmag|fluxerr",
    {"object_id": "objid objectid name"},
    mag_system="ab",
    failures=(Failure("validated", lambda rows, name: rows.truth(name) == 0),),
    dereddened=("magcorr", "fluxcorr"),
    bare_error_is_limit=True,
    open_ended=True,
)
_SNCOSMO = Layout("sncosmo", "zpsys|zpmagsys|fluxpsf", is_homemade=True)
_archive = partial(Layout, other_surveys=("sdss", "bessell"), open_ended=True)  # of any telescope

LAYOUTS = (
    Layout(
        "ATLAS forced photometry",
        "mjd ujy dujy f",
        {"flux": "ujy", "flux_err": "dujy", "mag_err": "dm", "zp": "", "limiting_mag": ""},
        survey="atlas",
        failures=(
            Failure("err", lambda rows, name: abs(rows.numbers(name)) > 0),
            Failure("mag5sig", lambda rows, name: rows.numbers(name) < 10),  # no solution
        ),
        open_ended=True,
    ),
    replace(
        _RUBIN,
        name="ANTARES",
        marks="antmjd antpassband",
        columns={"object_id": "locusid objectid name", "time": "antmjd", "band": "antpassband"}
        | {"mag": "antmag", "mag_err": "antmagerr", "limiting_mag": "antmaglim", "zp": ""}
        | {"flux": "psfflux", "flux_err": "psffluxerr", "survey": "antsurvey", "kind": "antsurvey"},
        survey="",
        surveys={"1": "ztf", "2": "ztf", "3": "des", "4": "lsst"},
        kind=DETECTION,
        kinds={"1": DETECTION, "2": LIMIT, "3": DETECTION, "4": DETECTION},
        mixed=True,
    ),
    Layout(
        "Lasair (ZTF)",
        "unforcedmag unforcedmagstatus",
        {"mag": "unforcedmag", "mag_err": "unforcedmagerror", "flux": "forcedujy"}
        | {"flux_err": "forcedujyerror", "kind": "unforcedmagstatus"}
        | {"positive": "unforcedmagstatus"},
        survey="ztf",
        kind=FORCED,
        kinds={"positive": DETECTION, "negative": DETECTION, "limit": LIMIT},
        signs={"positive": 1, "negative": 0, "limit": 1},
        mixed=True,
    ),
    Layout(
        "Lasair (Rubin)",
        "targetdiffflux",
        {"flux": "targetdiffflux"},
        survey="lsst",
        unit="nJy",
        kind=DETECTION,
    ),
    _archive(
        "TNS",
        "magflux|limflux units|fluxunit jd|obsdate",
        {"flux": "magflux flux", "flux_err": "err fluxerr", "limiting_flux": "limmagflux limflux"}
        | {"object_id": "objname name", "survey": "telinst instrument instruments", "mag": ""},
    ),
    _archive(
        "OTTER",
        "raw rawunits filterkey",
        {"flux": "raw", "flux_err": "rawerr", "unit": "rawunits", "limit_sigma": "sigma"},
    ),
    _archive(
        "Open Supernova Catalog",
        "magnitude time utime|realization",
        {"flux": "", "limit_sigma": "upperlimitsigma"},  # its fluxes are of X-rays
        failures=(Failure("realization", lambda rows, name: rows.numbers(name) >= 0),),  # models
    ),
    _archive(
        "ASAS-SN",
        "hjd|jd flux fluxerr limit fwhm camera|quality",
        {"limiting_mag": "limit", "mag": ""},
        unit="mJy",
        failures=(
            Failure("quality", lambda rows, name: rows.equal_to(name, "B")),
            Failure("fluxerr", lambda rows, name: np.isclose(rows.numbers(name), 99.99, atol=0.01)),
        ),
    ),
    Layout(
        "SOUSA",
        "mag 3sigmaglim rate rateerr",
        {"limiting_mag": "3sigmaglim"},
        survey="uvot",
        mag_system="vega",
        failures=(Failure("rate", _is_saturated),),
    ),
    Layout(
        "ALeRCE's explorer",
        "fluxdiffappobs",  # of one source, under the id that each survey has for it
        {"flux": "fluxdiffappobs", "flux_err": "efluxdiffappobs", "object_id": ""}
        | {"kind": "phottype"},
        unit="nJy",
        kinds={"alert_detection": DETECTION, "forced_photometry": FORCED, "ztf_dr": FORCED},
        repeats_exposures=True,
    ),
    replace(_ALERCE_RUBIN, marks=_ALERCE_RUBIN.marks + _DETECTED, kind=DETECTION),
    _ALERCE_RUBIN,
    replace(
        _RUBIN,
        name="Rubin forced sources",
        marks="psfdiffflux",  # its psfFlux is measured on the direct image, host and all
        columns={**_RUBIN.columns, "flux": "psfdiffflux", "flux_err": "psfdifffluxerr"},
        failures=(Failure("psfdifffluxflag", _is_set),),
    ),
    replace(_RUBIN, marks="psfflux diaforcedsourceid|diaforcedsources|diaforcedsourceslist"),
    replace(_RUBIN, marks="psfflux|psflux" + _DETECTED, kind=DETECTION),
    _RUBIN,
    _ZTF_FORCED,
    replace(
        _ALERCE_ZTF,
        name="ALeRCE (ZTF) forced photometry",
        marks="mag emag procstatus|forcedphotometry|scisigpix",
        columns={**_ALERCE_ZTF.columns, "limiting_mag": "", "template": "rfid"},
        kind=FORCED,
    ),
    Layout(
        "ZTF alerts",  # as Fink and Lasair give them
        "jd fid magpsf",
        {"time": "mjd jd", "mag": "magpsf mag", "band": "fid", "flux": ""}
        | {"known_class": "knownclass tns"},
        survey="ztf",
    ),
    _ALERCE_ZTF,
    replace(_SKYPORTAL, marks=_SKYPORTAL.marks + " zp"),
    replace(  # the download works its fluxes out from the magnitudes
        _SKYPORTAL,
        marks=_SKYPORTAL.marks + " mag magerr",
        columns={**_SKYPORTAL.columns, "flux": ""},
        unit="uJy",
    ),
    replace(
        _SKYPORTAL, marks=_SKYPORTAL.marks + " limitingmag", unit="uJy", bare_error_is_limit=False
    ),
    replace(
        _SKYPORTAL, marks="flux fluxerr zp magsys", columns={}, open_ended=False, is_homemade=True
    ),
    replace(_SNCOSMO, marks="fluxcal zpt zpsys|magsys"),  # its SNANA files keep their zero points
    Layout("SNANA", "fluxcal", {"zp": "zp zeropoint"}, is_homemade=True),  # ZPT is the image's
    replace(_SNCOSMO, marks="zpsys|zpmagsys f fe", columns={"flux": "f"}),
    _SNCOSMO,
    Layout("", "", is_homemade=True),
)


def recognise(names: frozenset[str]) -> Layout:
    """The layout of a table with these plain names."""
    return next(
        layout
        for layout in LAYOUTS
        if all(not names.isdisjoint(mark.split("|")) for mark in layout.marks.split())
    )
