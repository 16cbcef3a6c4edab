"""Alerts as Fink passes them on: the survey's own, with what its catalogues say of the place."""

from __future__ import annotations

import dataclasses
import re
from functools import lru_cache
from typing import Any, Callable

import numpy as np

from broker_module.alerts.conversion import Raw, Survey, within
from broker_module.alerts.rubin import RUBIN
from broker_module.alerts.ztf import ZTF
from broker_module.model.cosmology import redshift_at
from broker_module.schema.fields import REDSHIFT_ORIGINS

# Where each fact may be: at the top level for ZTF, and in the record `xm` for Rubin.
_TNS = ("tns", "tnsclass", "xm.tns_type", "tns_type_recomputed")
_SIMBAD = ("cdsxmatch", "xm.simbad_otype")
_VARIABLES = ("vsx", "gcvs", "xm.vsx_Type", "xm.gcvs_type")
_PARALLAXES = (("Plx", "e_Plx"), ("xm.gaiadr3_Plx", "xm.gaiadr3_e_Plx"))
_HEAD = {
    **dict.fromkeys((*_TNS, *_SIMBAD, *_VARIABLES, "tracklet", "mangrove.lum_dist"), "name"),
    **{path: "double" for pair in _PARALLAXES for path in pair},
    "roid": "long",
    "pred.is_sso": "boolean",
    "xm.tns_redshift": "double",
    "xm.mangrove_lum_dist": "double",
    **{f"xm.legacydr8_{name}": "double" for name in ("zphot", "e_zphot", "pstar", "fqual")},
}

_KNOWN_ASTEROID = 3  # of `roid`; Fink's mere candidates, at 2, include every new supernova
_TNS_ORIGIN, _PHOTOMETRIC, _MANGROVE = map(
    REDSHIFT_ORIGINS.index, ("tns", "photometric", "mangrove")
)
USABLE_ERROR = 0.2  # of a photometric redshift: one with a larger error is not passed on
MANGROVE_ERROR = 0.2  # of the distance: three in four of its hosts are right to 0.5 mag
DENYING_SIGMA = 2.0  # a photometric redshift this far from a galaxy's says that it is not the host
_NOTHING = re.compile(r"|unknown|nan|none|null|fail.*", re.IGNORECASE)
# SIMBAD's types of stars, in its old and new spellings. It writes a supernova, a cluster, an
# association and a stream with a star too, and shortens candidates to two letters and a "?".
_SIMBAD_STAR = re.compile(
    r"(?!.*(SN|Cl|Assoc)|(As|St)\*)"
    r".*(\*|Star$|RRLyr|Cep|Mira|EclBin|EB|XB|XrayBin|Nova|YSO|WhiteDwarf|Subdwarf|SG|OH/IR)"
    r"|(RR|CV|No|Sy|Ce|WV|RV|LP|Mi|AB|RB|HB|HS|WD|BD|BS|Be|Ae|TT|WR|HX|LX|RS|BY|RC|SB|sg|pA|OH)\?$"
)
# The catalogues of variable stars list these too.
_NOT_A_STAR = re.compile(r"SN|AGN|QSO|BLLAC|GAL|GRB|TDE|VAR|MISC|Transient")


def _text(value: bytes) -> str:
    text = value.decode(errors="ignore").strip()
    return "" if _NOTHING.fullmatch(text) else text


@lru_cache(1024)
def _tns_class(value: bytes) -> bytes:
    return _text(value.removeprefix(b"(TNS)")).encode()


@lru_cache(1024)
def _simbad_says_star(value: bytes) -> bool:
    return not value.startswith(b"(TNS)") and bool(_SIMBAD_STAR.match(_text(value)))


@lru_cache(1024)
def _is_variable_star(value: bytes) -> bool:
    return bool(_text(value)) and not _NOT_A_STAR.match(_text(value))


def _number(value: bytes) -> float:
    try:
        return float(value)
    except ValueError:
        return np.nan


def _each(read: Callable[[bytes], Any], texts: np.ndarray, dtype: Any) -> np.ndarray:
    return np.array([read(text) for text in texts.tolist()], dtype)


def _first_known(*choices: np.ndarray) -> np.ndarray:
    return np.select([~np.isnan(values) for values in choices], choices, np.nan)


def _known_class(raw: np.ndarray) -> np.ndarray:
    """The Transient Name Server's class. Some exports put it in place of SIMBAD's type."""
    in_simbad = np.where(np.char.startswith(raw["cdsxmatch"], b"(TNS)"), raw["cdsxmatch"], b"")
    classes = [_each(_tns_class, each, each.dtype) for each in (*(raw[p] for p in _TNS), in_simbad)]
    return np.select([names != b"" for names in classes], classes, b"")


def _is_star(raw: np.ndarray) -> np.ndarray:
    marks = [
        raw[parallax] > 5 * within(raw[error], 1e-9, np.inf) for parallax, error in _PARALLAXES
    ]
    marks += [_each(_simbad_says_star, raw[path], bool) for path in _SIMBAD]
    marks += [_each(_is_variable_star, raw[path], bool) for path in _VARIABLES]
    return np.logical_or.reduce(marks)


def _add_redshift(raw: np.ndarray, context: np.ndarray, fixed: np.ndarray) -> None:
    """The transient's own, else that of the galaxy under it, else that of a galaxy nearby.

    Fink matches Legacy Surveys' galaxies within 1.5 arcsec, but Mangrove's within 60.
    """
    own = within(raw["xm.tns_redshift"], 1e-6, 10)
    photometric = within(raw["xm.legacydr8_zphot"], 1e-4, 10)
    error = within(raw["xm.legacydr8_e_zphot"], 0, 10)
    mpc = _first_known(raw["xm.mangrove_lum_dist"], _each(_number, raw["mangrove.lum_dist"], float))
    nearby = redshift_at(within(mpc, 0.1, 2000))
    nearby_error = MANGROVE_ERROR * nearby

    may_have_host = fixed & ~context["known_star"]
    on_galaxy = raw["xm.legacydr8_pstar"] < 0.5
    usable = on_galaxy & (raw["xm.legacydr8_fqual"] == 1) & (error < USABLE_ERROR * photometric)
    denied = on_galaxy & (abs(photometric - nearby) > DENYING_SIGMA * np.hypot(error, nearby_error))
    choices = [fixed & (own > 0), may_have_host & usable, may_have_host & (nearby > 0) & ~denied]
    context["redshift"] = np.select(choices, [own, photometric, nearby], np.nan)
    context["redshift_err"] = np.select(choices, [np.nan, error, nearby_error], np.nan)
    context["redshift_origin"] = np.select(choices, [_TNS_ORIGIN, _PHOTOMETRIC, _MANGROVE])


def _add_matches(raw: np.ndarray, context: np.ndarray) -> None:
    fixed = ~context["solar_system"]  # an asteroid only passes what is catalogued there
    classes = np.where(fixed, _known_class(raw), b"")
    # A spectrum of the transient outweighs a star beside it.
    exploded = np.logical_or.reduce([np.char.startswith(classes, x) for x in (b"SN", b"SL", b"TD")])
    context["known_class"] = classes
    context["known_star"] = fixed & _is_star(raw) & ~exploded
    _add_redshift(raw, context, fixed)
    context["artefact"] |= np.char.startswith(raw["tracklet"], b"TRCK")  # a satellite's glints


def _through_fink(survey: Survey) -> Survey:
    def describe(
        raw: np.ndarray, triggers: np.ndarray, heads: np.ndarray, context: np.ndarray
    ) -> np.ndarray:
        names = survey.describe(raw, triggers, heads, context)
        _add_matches(raw, context)
        return names

    def asteroids(raw: Raw, rows: np.ndarray) -> np.ndarray:
        marked = (raw.heads["roid"] == _KNOWN_ASTEROID) | (raw.heads["pred.is_sso"] != 0)
        return survey.asteroids(raw, rows, marked)

    head = {**survey.head, **_HEAD}
    return dataclasses.replace(survey, head=head, describe=describe, asteroids=asteroids)


FINK = {survey.name: _through_fink(survey) for survey in (ZTF, RUBIN)}
