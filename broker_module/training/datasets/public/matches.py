"""What other catalogues know of ZTF's sources: IAU names, positions, redshifts and extinction.

The name decides a source's split, and the position finds it in the sets that use other names.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator

import numpy as np

from broker_module.model.extinction import R_V
from broker_module.tables.angles import declinations, right_ascensions
from broker_module.training.datasets.public.formats import (
    Files,
    Row,
    csv_rows,
    ending,
    number,
    spaced_rows,
)
from broker_module.training.datasets.tables import same_place

MATCHED_COLUMN = "bts_type"  # every matched set has it

# How the catalogues' paths end
BTS_2021 = ("SNIa/bts.csv", "ZTF_BTS_23_29__22_09_2021.csv")
_BTS = ("bts_all_labeled.csv", *BTS_2021)
FLEET = "table_full_90.txt"
_SUPERPHOT = "training_set.csv"


def matched(sources: Iterable[Row], files: Files) -> list[Row]:
    """The sources, with what they lack taken from the first catalogue that has it."""
    by_id = {row["object_id"]: {MATCHED_COLUMN: None, **row} for row in sources}
    for object_id, entry in _entries(files):
        if row := by_id.get(object_id):
            row.update({key: value for key, value in entry.items() if _is_unknown(row.get(key))})
    return list(by_id.values())


def with_ztf_ids(sources: Iterable[Row], files: Files) -> list[Row]:
    """The sources, each with the `ztf_id` that a catalogue has at its position, if any does."""
    entries = [(object_id, entry) for object_id, entry in _entries(files) if "ra" in entry]
    ras = np.array([entry["ra"] for _, entry in entries])
    decs = np.array([entry["dec"] for _, entry in entries])
    rows = []
    for row in sources:
        near = np.flatnonzero(same_place(row["ra"], row["dec"], ras, decs))
        rows.append({**row, "ztf_id": entries[near[0]][0] if len(near) else None})
    return rows


def iau_name(designation: str) -> str | None:
    """`2019azh` for `AT2019azh` or `SN 2019azh`; None for a name of another kind."""
    found = re.fullmatch(r"(?:SN|AT|TDE)? ?(\d{4}[A-Za-z]+)", designation)
    return found[1] if found else None


def with_degrees(rows: list[Row], ra: str, dec: str) -> list[Row]:
    """The rows, with `ra` and `dec` in degrees from these sexagesimal columns."""
    ras = right_ascensions([row[ra] for row in rows]).tolist()
    decs = declinations([row[dec] for row in rows]).tolist()
    return [{**row, "ra": east, "dec": north} for row, east, north in zip(rows, ras, decs)]


def _is_unknown(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _rows_of(files: Files, end: str) -> list[Row]:
    read = csv_rows if end.endswith(".csv") else spaced_rows
    return [row for contents in ending(files, end).values() for row in read(contents)]


def _entries(files: Files) -> Iterator[tuple[str, Row]]:
    """Each catalogue's entries by ZTF id, the most trusted catalogue first."""
    for end in _BTS:
        for row in with_degrees(_rows_of(files, end), "RA", "Dec"):
            entry = {
                "iau_name": iau_name(row["IAUID"]),
                "ra": row["ra"],
                "dec": row["dec"],
                "redshift": number(row["redshift"]),
                "mwebv": number(row["A_V"]) / R_V,
                MATCHED_COLUMN: None if row["type"] == "-" else row["type"],
            }
            yield row["ZTFID"], entry
    for row in _rows_of(files, FLEET):
        entry = {
            "iau_name": iau_name(row["tns_name"]),
            "ra": number(row["ra_deg"]),
            "dec": number(row["dec_deg"]),
            "redshift": number(row["redshift"]),
        }
        yield row["ztf_name"], entry
    for row in _rows_of(files, _SUPERPHOT):
        if number(row["Z"]) > 0:
            yield row["NAME"], {"redshift": number(row["Z"])}
