"""Which column or header key holds what, going by the names that surveys and astronomers use."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

_JANSKYS = ("njy", "ujy", "mjy", "jy")
_FLUXES = "flux fluxcal psfflux fluxpsf psflux forcediffimflux fnu " + " ".join(
    f"{unit} flux{unit}" for unit in _JANSKYS
)
_MAGNITUDES = "mag magnitude magpsf psfmag abmag magab vegamag magvega"
_REDSHIFTS = ("redshift", "zhelio zhel redshifthelio", "zspec specz", "z", "xmtnsredshift")
_REDSHIFT_KEYS = (
    "redshifthelio zhelio zhel redshiftfinal redshift zspec specz z redshiftcmb zcmb hostgalspecz "
    "tnsz hostredshift hostz zhost"
)


def _errors_of(names: str) -> str:
    forms = ("{}err", "{}error", "{}unc", "{}uncertainty", "{}sigma", "e{}", "d{}", "sigma{}")
    return " ".join(form.format(name) for name in names.split() for form in (*forms, "err{}"))


# Names without case or punctuation. Those of an earlier group win; two of one group are ambiguous.
_NAMES = {
    "object_id": (
        "objectid objid oid diaobjectid snid",
        "object objectname objname name target targetname targetid transient snname supernova",
        "ztfid ztfname iauname iauid tnsname locusid asassnid",
        "sourceid sourcename id",
    ),
    "time": (
        "mjd midpointmjdtai mjdobs obsmjd modifiedjuliandate",
        "mjdtai mjdutc midpointtai expmidptmjd antmjd",
        "jd obsjd jdobs juliandate jdutc",
        "hjd bjd hmjd bjdtdb",
        "time t",
        "date epoch",
        "obsdate dateobs datetime utc",
    ),
    "time_scale": ("timesys timescale",),
    "band": (
        "bandname",  # beside it, `band` is a number
        "band bandpass passband filter flt filt filtername filtercode",
        "fid",
        "antpassband filters filterkey photfilter",
        "f",
    ),
    "survey": ("survey", "surveyid", "instrument instrumentname", "telescope", "inst", "tel"),
    "flux": (_FLUXES,),
    "flux_err": (
        _errors_of(_FLUXES) + " fluxerrnjy fluxerrujy fluxerrmjy fluxerrjy",
        "fluxcalerrtot fe",
    ),
    "unit": ("fluxunit fluxunits", "unit units"),
    "zp": ("zp zpt zeropoint zpdiff", "zeropt magzp magzpsci"),
    "mag": (_MAGNITUDES, "m", "omag appmag averagemag"),
    "mag_err": (
        _errors_of(_MAGNITUDES + " m omag appmag") + " sigmapsf",
        "err error",
        "uncertainty",
    ),
    "mag_system": ("magsys zpsys magsystem system", "zpmagsys"),
    "limiting_mag": ("limitingmag limitingmagnitude diffmaglim maglim limmag maglimit", "limitmag"),
    "limiting_flux": ("limitingflux limflux fluxlimit fluxlim",),
    "limit_sigma": ("limitingmagnsigma limitsigma",),
    "upper_limit": (),  # this and `remark` are known by their cells: see `quantities.marks`
    "remark": (),
    "kind": ("kind",),
    "forced": ("forced isforced",),
    "detected": ("detected detectedbool isdetected isdetection detection isdet",),
    "positive": ("isdiffpos",),
    "ignore": ("ignore bad isbad reject rejected exclude excluded outlier isoutlier saturated",),
    "valid": ("valid isvalid good isgood use usable keep",),
    "distrusted": ("distrusted",),
    "template": ("template", "templateversion"),
    # Of the object
    "redshift": _REDSHIFTS,
    "redshift_err": tuple(map(_errors_of, (*_REDSHIFTS, "redshiftfinal"))),
    "ebv": ("ebv mwebv ebvmw", "ebvgal galebv ebvsfd sfdebv"),
    "dereddened": ("dereddened", "extinctioncorrected", "mcorrected", "corrav"),
    "ra": ("radeg", "ra", "raj2000", "coordra", "antra", "raicrs", "rightascension"),
    "dec": (
        *("decdeg", "dedeg", "dec", "decl", "dej2000", "decj2000", "coorddec", "antdec"),
        *("deicrs", "declination"),
    ),
    "known_class": ("knownclass", "specclass", "tnstype", "xmtnstype", "class"),
    "real_bogus": ("realbogus", "drb", "reliability", "rb"),
    "star_score": ("starscore", "sgscore1"),
    "nearest_source_arcsec": ("nearestsourcearcsec", "distpsnr1"),
    "reference_mag": ("referencemag", "magnr", "nearestrefmag"),
    "reference_arcsec": ("referencearcsec", "distnr", "dnearestrefsrc"),
    "template_flux": ("templateflux",),
    "earliest_mjd": ("earliestmjd", "jdstarthist"),
    "n_earlier": ("nearlier", "ndethist"),
    "known_star": ("knownstar",),
    "artefact": ("artefact",),
}
ROLES = tuple(_NAMES)
USUAL_NAMES = {role: [group.split() for group in groups] for role, groups in _NAMES.items()}

# What a header, or the record that holds a light curve, says of all its rows. The first key wins.
_KEYS = {
    "object_id": "snid objectid diaobjectid objid oid locusid objname object target sn name id",
    "time_scale": "timesys",
    "band": "filter band",
    "survey": "survey instrument instrume telescope telescop",
    "unit": "fluxunit fluxunits bunit unit units",
    "zp": "zpfluxcal zp zpt zeropt zeropoint magzp magzpt magzero fluxzp",
    "limit_sigma": "limitsigma",
    "mag_system": "magsys zpsys magsystem magnitudesystem photometricsystem photsys",
    "redshift": _REDSHIFT_KEYS,
    "redshift_err": _errors_of(_REDSHIFT_KEYS),
    "ebv": "mwebv ebv ebvmw ebvgal galebv ebvsfd sfdebv",
    "dereddened": "mwebvapplyflag dereddened extinctioncorrected",
    "ra": "radeg ra ramean meanra requestedinputra coordra raobj raj2000 rightascension",
    "dec": "decdeg dec decl decmean meandec requestedinputdec coorddec decobj decj2000 declination",
    "known_class": "knownclass specclass bestspecclass tnsspecclass spectroscopicclass objecttype "
    "tnstype claimedtype objectclass class",
}
HEADER_KEYS = {role: keys.split() for role, keys in _KEYS.items()}
SNANA_MASKS = ("photflagdetect", "photflagsaturate", "photflagmskrej")
HEADER = "header "  # a key's column has this before its name
DESIGNATION = re.compile(r"((SN|AT) ?)?(19|20)\d\d[A-Za-z]{1,4}$|(ZTF|ATLAS|PS|Gaia)\d\d[a-z]+$")

_EVERY_NAME = {name for groups in USUAL_NAMES.values() for group in groups for name in group}
_EVERY_KEY = {key for keys in (*HEADER_KEYS.values(), SNANA_MASKS) for key in keys}
_BRACKETS = re.compile(r"[(\[](?!b-v)([^()\[\]]*(?:\([^()]*\))?)[)\]]\s*$", re.IGNORECASE)
_PREFIXES = r"^([a-z]:|lsst_diasource_|ztf_(?!id$|name$))"  # Fink's, and ANTARES's


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A column's name without case, punctuation, a unit in brackets or a broker's prefix."""
    return re.sub(_PREFIXES + "|[^a-z0-9]", "", _BRACKETS.sub("", micro(name).strip().lower()))


@lru_cache(maxsize=4096)
def unit_in(name: str) -> str:
    """What a column's name says of its unit, as in `flux (mJy)`, `uJy` or `mag_ab`; else ''."""
    if bracketed := _BRACKETS.search(name):
        return bracketed[1].strip()
    bare = plain(name)
    if "psfFlux" in name:  # Rubin's spelling; others' PSF fluxes are counts
        return "nJy"
    units = ("fluxcal", *_JANSKYS, "vegamag", "magvega", "abmag", "magab")
    return next((unit for unit in units if unit in bare), "")


def micro(text: str) -> str:
    """The text with `u` for either letter mu."""
    return text.replace("\N{MICRO SIGN}", "u").replace("\N{GREEK SMALL LETTER MU}", "u")


def count_known(names: Sequence[str], chosen: Sequence[str]) -> int:
    """How many of these names could head a column that we read; `chosen` are the user's own."""
    own = set(map(plain, chosen))
    return sum(name in _EVERY_NAME or name in own for name in set(map(plain, names)))


def is_key(name: str, chosen: Sequence[str]) -> bool:
    """Whether this is a header key that we read, or that the user named."""
    return plain(name) in _EVERY_KEY or plain(name) in map(plain, chosen)


def has_role(names: Sequence[str], role: str) -> bool:
    """Whether one of these is a usual name for `role`."""
    return any(plain(name) in group for name in names for group in USUAL_NAMES[role])


def is_error_of(error: str, name: str) -> bool:
    """Whether one column or key is named after another, as `e_z` and `zerr` are after `z`."""
    return plain(error.removeprefix(HEADER)) in _errors_of(plain(name.removeprefix(HEADER))).split()


def listing(names: Sequence[str], most: int = 20) -> str:
    """Names for a message."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(name[:40]) for name in names[:most]) + more
