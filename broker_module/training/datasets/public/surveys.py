"""The catalogues of real supernovae, which keep their authors' columns and units."""

from __future__ import annotations

import math
from pathlib import PurePosixPath

import pyarrow as pa

from broker_module.schema.epochs import JD_OF_MJD_ZERO
from broker_module.training.datasets.public.catalogue import held_out
from broker_module.training.datasets.public.formats import (
    Files,
    Row,
    csv_rows,
    ending,
    number,
    read_snana,
    spaced_rows,
)
from broker_module.training.datasets.public.matches import BTS_2021
from broker_module.training.datasets.public.tables import (
    LIGHT_CURVES,
    METADATA,
    Products,
    table_of,
)

TEMPERATURES = "slsn_extrabol_blackbody.parquet"

_BTS_DAY_ZERO = 2_458_000 - JD_OF_MJD_ZERO  # the MJD that `peakt` counts from
_BTS_TEXTS = ("IAUID", "RA", "Dec", "peakfilt", "type")
_BTS_NUMBERS = ("peakmag", "peakabs", "redshift", "b", "A_V")
# Our columns, by those of each of the two copies
_BTS_POINTS = {
    "SNIa/light-curves": {"mjd": "time", "band": "band", "mag": "mag", "mag_err": "magerr"},
    "data/ANTARES": {
        "mjd": "ant_mjd",
        "band": "ant_passband",
        "mag": "ant_mag",
        "mag_err": "ant_magerr",
    },
}
_YSE_HEADER = {
    "ra": "RA",
    "dec": "DECL",
    "mwebv": "MWEBV",
    "redshift": "REDSHIFT_FINAL",
    "search_peakmjd": "SEARCH_PEAKMJD",
}
_YSE_POINT = {
    "mjd": "MJD",
    "flux": "FLUXCAL",
    "flux_err": "FLUXCALERR",
    "mag": "MAG",
    "mag_err": "MAGERR",
}
_BAYESN_FIT = {"bayesn_t0": "GRIZ_T0", "bayesn_t0_err": "GRIZ_T0_ERR"}
_SLSN_POINT = {"mjd": "MJD", "mag": "Mag", "mag_raw": "Raw", "mag_err": "MagErr"}
_SLSN_TEXTS = ("Telescope", "Instrument", "System", "Source")
_EXTRABOL_COLUMNS = ("Time (MJD)", "Temp./1e3 (K)", "Temp. Err.")


def bts(files: Files) -> Products:
    """ZTF's Bright Transient Survey, from two copies of ANTARES's photometry."""
    left_out = held_out()
    sources: dict[str, Row] = {}
    for end in BTS_2021:
        (contents,) = ending(files, end).values()
        for row in csv_rows(contents):
            if row["ZTFID"] not in left_out:
                sources.setdefault(row["ZTFID"], _bts_source(row))
    points = []
    for object_id in sources:
        copies = [
            _bts_points(object_id, files[path], columns)
            for folder, columns in _BTS_POINTS.items()
            if (path := f"{folder}/{object_id}.csv") in files
        ]
        if copies:
            points.extend(sorted(copies, key=len)[-1])  # the longer, or else the later
    return {LIGHT_CURVES: _in_order(points), METADATA: table_of(list(sources.values()))}


def _bts_source(row: Row) -> Row:
    return {
        "object_id": row["ZTFID"],
        **{name: row[name] for name in _BTS_TEXTS},
        **{name: number(row[name]) for name in _BTS_NUMBERS},
        "peak_mjd": float(row["peakt"]) + _BTS_DAY_ZERO,
    }


def _bts_points(object_id: str, contents: bytes, columns: dict[str, str]) -> list[Row]:
    numbers = {ours: theirs for ours, theirs in columns.items() if ours != "band"}
    return [
        {"object_id": object_id, "band": row[columns["band"]], **_numbers(row, numbers)}
        for row in csv_rows(contents)
    ]


def yse(files: Files) -> Products:
    """The Young Supernova Experiment's first release, with BayeSN's dates for its SNe Ia."""
    (table,) = ending(files, "mnras_table.txt").values()
    fits = {row["SNID"]: row for row in spaced_rows(table) if row["SURVEY"] == "YSE"}
    sources = []
    points = []
    for file in map(read_snana, ending(files, ".snana.dat").values()):
        object_id = file.header["SNID"]
        row: Row = {"object_id": object_id}
        row |= {ours: file.number(theirs) for ours, theirs in _YSE_HEADER.items()}
        for key in ("SPEC_CLASS", "SPEC_CLASS_BROAD"):
            row[key.lower()] = None if file.header[key] == "NA" else file.header[key]
        row |= _numbers(fits.get(object_id, {}), _BAYESN_FIT)
        sources.append(row)
        for observation in file.observations:
            band = observation["FLT"]
            survey = "ZTF" if band in "XY" else "PS1"
            values = _numbers(observation, _YSE_POINT)
            points.append({"object_id": object_id, "band": band, "survey": survey, **values})
    return {LIGHT_CURVES: _in_order(points), METADATA: table_of(sources)}


def slsn(files: Files) -> Products:
    """The superluminous supernovae of Gomez et al. (2024), from a text file for each."""
    (table,) = ending(files, "sne_data.txt").values()
    sources = []
    points = []
    for entry in spaced_rows(table):
        name = entry["Name"]
        row: Row = {"object_id": name, "Quality": entry["Quality"]}
        row |= {key: number(entry[key]) for key in ("RA_deg", "DEC_deg", "Redshift", "EBV")}
        row |= _numbers(entry, {"explosion_mjd": "Explosion", "peak_mjd": "Peak"})
        sources.append(row)
        (curve,) = ending(files, f"/{name}.txt").values()
        for observation in spaced_rows(curve):
            point: Row = {"object_id": name, "band": observation["Filter"]}
            point |= _numbers(observation, _SLSN_POINT)
            point |= {key.lower(): observation[key] for key in _SLSN_TEXTS}
            point["upper_limit"] = observation["UL"] == "True"
            point["ignore"] = observation["Ignore"] == "True"
            points.append(point)
    return {LIGHT_CURVES: table_of(points), METADATA: table_of(sources)}


def slsn_temperatures(files: Files) -> Products:
    """The black bodies that the same authors fitted with extrabol."""
    rows = [
        {"object_id": PurePosixPath(path).stem, **{n: number(row[n]) for n in _EXTRABOL_COLUMNS}}
        for path in sorted(files)
        for row in spaced_rows(files[path])
    ]
    return {TEMPERATURES: table_of(rows)}


def _numbers(row: Row, columns: dict[str, str]) -> Row:
    """Under our names, the numbers that a row has under theirs."""
    return {ours: number(row.get(theirs, math.nan)) for ours, theirs in columns.items()}


def _in_order(points: list[Row]) -> pa.Table:
    return table_of(points).sort_by([("object_id", "ascending"), ("mjd", "ascending")])
