"""Columns that we do not know by name, but whose names or cells suggest that they matter."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

import numpy as np

from broker_module.errors import InputError
from broker_module.tables.columns import HEADER, listing, plain
from broker_module.tables.rows import MISSING, Rows
from broker_module.tables.sheet import Sheet

# What a whole cell may say of its row.
LIMIT_WORDS = r"^([<>]=?|ul|u\.l\.|(\d.?sigma )?(upper.?)?lim(it)?|upper|(non?.?|un)det(ect\w*)?)$"
BAD_WORDS = r"^(bad(.?quality)?|poor|reject(ed)?|fail(ed)?|saturated|excluded?|invalid|untrusted)$"
_GOOD_WORDS = r"^(0|0x0+|false|f|no|n|=|ok|good|valid|clean|det(ect\w*)?)$"

# What a plain name may suggest. A service's many columns count only if they say it outright.
_IS_LIMIT = r"(is)?((upper|up|u)?lim(it)?|ul|upper|(non?|un)det(ect(ion|ed))?|fainterthan)(flag)?"
_LIMIT = rf"^{_IS_LIMIT}$|^(?!.*(sat|bright|prelim)).*(lim|non?det|depth)|^(mag|flux)ul$|^m5$"
_QUALITY = r"(?<!phot)flag|mask|qual|^dq|saturat|reject|outlier|^det$|^sign$"
_OUTRIGHT = rf"{_IS_LIMIT}|flags?|mask|dq|qual(ity)?|type|status|tag|notes?|comment|remarks"
_FACTS = {
    "redshift": r"redshift$|^z(spec|phot|host|cmb|sn|best|gal|final)?$|(spec|photo?|host|sn)z$",
    "ebv": "ebv$|^ebv(?!err)|reddening",
    "ra": "(host|gal|sn|obj|object|target|transient)ra(deg)?$|^ra(host|gal|sn|obj|mean|hms)",
    "known_class": "^class|class$|(spec|obj|object)type",
}


def offer_roles(sheet: Sheet) -> None:
    """Give roles to the spare columns that mark limits or bad rows, going by their cells."""
    rows = replace(sheet.rows, used=set()) if sheet.spare else sheet.rows  # looking is not using
    for name in sheet.spare:
        bare = plain(name)
        is_nested = rows.types[name].num_fields > 0
        if is_nested or not (sheet.layout.is_homemade or re.fullmatch(_OUTRIGHT, bare)):
            continue
        if rows.has_words(name, f"(?i){LIMIT_WORDS}|{BAD_WORDS}"):
            sheet.offer("remark", name)
        elif re.search(_LIMIT, bare) and (role := _limit_role(sheet, rows, name)):
            sheet.offer(role, name)
            continue
        if re.search(f"{_LIMIT}|{_QUALITY}", bare):
            sheet.offer("unclear", name)


def _limit_role(sheet: Sheet, rows: Rows, name: str) -> str | None:
    """Whether a column that is named like a limit holds truth values, fluxes or magnitudes."""
    values = np.zeros(0) if rows.types[name] == "bool" else rows.numbers(name, "<>", strict=False)
    if not ((values > 0) & (values != 1)).any():
        return "upper_limit" if re.fullmatch(_IS_LIMIT, plain(name)) else None
    if re.search("(?i)flux|jy", name):
        return "limiting_flux" if sheet.columns("flux") else None
    in_magnitudes = sheet.columns("mag") or re.search("(?i)mag|depth|^m5", name)
    return "limiting_mag" if in_magnitudes and 8 < values[values > 0].min() < 35 else None


def refuse_unclear(sheet: Sheet, owners: np.ndarray, answered: Container[str]) -> None:
    """Ask about a column of marks that tells an object's rows apart in words that we lack."""
    known = re.compile(f"{LIMIT_WORDS}|{BAD_WORDS}|{_GOOD_WORDS}")
    for name in sheet.columns("unclear"):
        if plain(name) in answered or not len(sheet):
            continue
        words, index = replace(sheet.rows, used=set()).words(name)
        last = np.zeros(owners.max() + 1, index.dtype)
        last[owners] = index
        is_unknown = any(word not in MISSING and not known.match(word) for word in words)
        if is_unknown and (last[owners] != index).any():
            raise InputError(
                f"what does column {name!r} mark, with {listing(words, 5)}? Keep the good rows "
                f"with --where '{name}=VALUES'; name it with --column as ignore, upper_limit, "
                f"limiting_mag or limiting_flux; or give --skip-column '{name}'"
            )


def questions(unused: Sequence[str], known: Container[str]) -> Iterator[str]:
    """What to ask about unused columns and keys, if the fit can do without an answer."""
    names = [name.removeprefix(HEADER) for name in unused]
    for role, pattern in _FACTS.items():
        found = [name for name in names if re.search(pattern, plain(name))]
        if found and role not in known:
            yield f"is {found[0]!r} the source's {role}? If so, give --column '{role}={found[0]}'"
    if "photflag" in map(plain, names):
        yield "does 'PHOTFLAG' mark bad rows? If so, keep the others with --where"
