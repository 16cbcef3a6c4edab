"""A galaxy's name: the first that it has, in whichever columns of names a catalogue has."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broker_module.compiled.arrow import numbers, strings
from broker_module.galaxies.columns import Columns
from broker_module.tables.rows import MISSING, scalar

# The best known first. Where a cell is only a number, its catalogue's prefix makes it a name.
_PREFIXES = {
    ("objname", "name", "galaxy", "galaxyname", "hostname", "objectname", "prefname", "mainid"): "",
    ("gwgc", "gwgcname"): "PGC ",
    ("hyperleda", "hyperledaname"): "PGC ",
    ("pgc", "pgcno"): "PGC ",
    ("2mass", "2massname", "twomass", "twomassname"): "2MASX J",
    ("wisexscos", "wisexscosname"): "",
    ("glade", "gladeno"): "GLADE+ ",
    ("objid", "objectid", "galaxyid", "id"): "",
}
_UNPRINTABLE = r"[\p{Cc}\pZ]+"  # line breaks, a terminal's escapes, and odd spaces
_NUMBER = r"^(\d[\d+-]*)(\.0)?$"  # pandas writes whole numbers with `.0` beside a missing one


def names_of(columns: Columns, wanted: np.ndarray) -> pa.Array:
    """Those of the `wanted` rows; '' where there is none."""
    names = pa.repeat(scalar(""), len(columns))
    for headings, prefix in reversed(_PREFIXES.items()):
        if column := columns.find(headings):
            cells = columns.rows.text(column)
            spelled = pc.replace_substring_regex(cells, _NUMBER, rf"{prefix}\1")
            names = pc.if_else(pc.is_in(pc.utf8_lower(cells), strings(MISSING)), names, spelled)
    return pc.replace_substring_regex(names.filter(numbers(wanted)), _UNPRINTABLE, " ")
