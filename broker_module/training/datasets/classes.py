"""From the classes that catalogues give to those of the forecast, by their short labels."""

from __future__ import annotations

import re
from collections.abc import Iterable

from broker_module.schema.classes import CLASS_NAMED, CLASS_TABLE

OTHER = "other"  # of a class that the forecast does not have
UNKNOWN = "unknown"

# How the names of a class's subtypes and synonyms begin, in any letter case. A class needs no entry
# to be found by the names that it has in the table of classes.
_ALSO_CALLED = {
    "slsn": "SLSN",
    "tde": "TDE",
    "fast": "kilonova|afterglow|GRB|L?FBOT",
    "ia": "(SN[ _-]?)?Ia",
    "ii": "(SN[ _-]?)?II",
    "ibc": "(SN[ _-]?)?I[bc]",
    "agn": "AGN|QSO|quasar|blazar|Seyfert",
    "star": "(var(iable)? ?)?star|CV|(dwarf )?nova|RR Lyrae|M dwarf|eclipsing|Mira|microlens",
}
_NAMED = {
    name.lower(): entry.short_label
    for entry in CLASS_TABLE
    for name in (entry.name, entry.label, entry.short_label)
}


def group_of(labels: Iterable[str]) -> list[str]:
    """The broad class of each catalogue class, such as `Ibc` for `SN Ic-BL`."""
    return [_group(label.strip()) for label in labels]


def is_class(labels: Iterable[str]) -> list[bool]:
    """Which of the catalogue classes are in the table of classes themselves."""
    return [label.strip().lower() in _NAMED for label in labels]


def _group(label: str) -> str:
    if label.lower() in _NAMED:
        return _NAMED[label.lower()]
    for name, start in _ALSO_CALLED.items():
        if name in CLASS_NAMED and re.match(start, label, re.IGNORECASE):
            return CLASS_NAMED[name].short_label
    return UNKNOWN if label.upper() in ("", "SN") else OTHER
