"""Which column of a table holds what, going by the names that surveys and astronomers use."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from broker_module.errors import InputError

_JANSKYS = ("njy", "ujy", "mjy", "jy")
_FLUXES = "flux fluxcal psfflux forcediffimflux fnu " + " ".join(
    f"{unit} flux{unit}" for unit in _JANSKYS
)


def _errors_of(names: str) -> str:
    forms = ("{}err", "{}error", "{}unc", "{}uncertainty", "{}sigma", "e{}", "d{}", "sigma{}")
    return " ".join(form.format(name) for name in names.split() for form in (*forms, "err{}"))


# Names without case or punctuation. Those of an earlier group win; two of one group are ambiguous.
_NAMES = {
    "object_id": (
        "objectid objid oid diaobjectid snid",
        "object objectname objname name target targetname targetid transient snname supernova",
        "ztfid ztfname iauname iauid tnsname",
        "sourceid sourcename id",
    ),
    "time": (
        "mjd midpointmjdtai mjdobs obsmjd modifiedjuliandate",
        "jd obsjd jdobs juliandate",
        "hjd bjd hmjd",
        "time t",
        "date epoch",
    ),
    "band": ("band bandpass passband filter flt filt filtername filtercode", "fid", "f"),
    "survey": ("survey", "instrument instrumentname", "telescope"),
    "flux": (_FLUXES,),
    "flux_err": (_errors_of(_FLUXES) + " fluxerrnjy fluxerrujy fluxerrmjy fluxerrjy",),
    "zp": ("zp zpt zeropoint zpdiff",),
    "mag": ("mag magnitude magpsf psfmag abmag magab", "m"),
    "mag_err": (_errors_of("mag magnitude magpsf psfmag abmag m") + " sigmapsf", "err error"),
    "mag_system": ("magsys zpsys magsystem system",),
    "limiting_mag": ("limitingmag limitingmagnitude diffmaglim maglim limmag maglimit",),
    "upper_limit": ("upperlimit isupperlimit islimit uplim upperlim ul nondetection", "limit"),
    "kind": ("kind",),
    "detected": ("detected detectedbool isdetected isdetection detection",),
    "positive": ("isdiffpos",),
    "ignore": ("ignore",),
    "redshift": ("redshift", "zhelio zhel redshifthelio", "zspec specz", "z"),
    "ebv": ("ebv mwebv ebvmw",),
    "ra": ("ra radeg",),
    "dec": ("dec decl decdeg",),
}
ROLES = tuple(_NAMES)
_GROUPS = {role: [set(group.split()) for group in groups] for role, groups in _NAMES.items()}
_BRACKETS = re.compile(r"[(\[](?!b-v)([^()\[\]]*)[)\]]\s*$")


def plain(name: str) -> str:
    """A column's name without case, punctuation, a unit in brackets or Fink's `i:` prefix."""
    return re.sub(r"^[a-z]:|[^a-z0-9]", "", _BRACKETS.sub("", _micro(name).strip().lower()))


def unit_in(name: str) -> str:
    """What a column's name says of its unit, as in `flux (mJy)`, `uJy` or `FLUXCAL`; else ''."""
    if bracketed := _BRACKETS.search(name):
        return bracketed[1].strip()
    bare = plain(name)
    if "psfflux" in bare and "psfFlux" in name:  # Rubin's spelling; others' PSF fluxes are counts
        return "nJy"
    return next((unit for unit in ("fluxcal", *_JANSKYS) if unit in bare), "")


def plain_unit(unit: str) -> str:
    """A unit in lower case, with `u` for every spelling of micro."""
    return _micro(unit).strip().lower().replace("micro", "u").replace("mujy", "ujy")


def _micro(text: str) -> str:
    return text.replace("\N{MICRO SIGN}", "u").replace("\N{GREEK SMALL LETTER MU}", "u")


def count_known(names: Sequence[str], chosen: Mapping[str, str]) -> int:
    """How many of these names could head a column that we read."""
    known = {plain(name) for name in chosen.values() if name}.union(
        *(group for groups in _GROUPS.values() for group in groups)
    )
    return len(known.intersection(map(plain, names)))


def named(names: Sequence[str], wanted: str) -> str:
    """The one of `names` that a user means by `wanted`."""
    matches = [name for name in names if name == wanted] or [
        name for name in names if name and plain(name) == plain(wanted)
    ]
    if len(matches) != 1:
        many = "more than one column" if matches else "no column"
        raise InputError(f"{many} is called {wanted!r}; the columns are {listing(names)}")
    return matches[0]


def find(names: Sequence[str], role: str, chosen: Mapping[str, str]) -> str | None:
    """The column that plays `role`: the user's choice ('' for none), else the usual name."""
    if role in chosen:
        return named(names, chosen[role]) if chosen[role] else None
    free = [name for name in names if name not in chosen.values()]
    for group in _GROUPS[role]:
        matches = [name for name in free if plain(name) in group]
        if len(matches) > 1:
            raise InputError(
                f"{role} could be any of the columns {listing(matches)}: "
                f"choose with --column {role}=NAME"
            )
        if matches:
            return matches[0]
    return None


def listing(names: Sequence[str], most: int = 20) -> str:
    """Names for a message."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(name[:40]) for name in names[:most]) + more
