"""Host galaxies: those of the labelled ZTF sources, and a catalogue of nearby ones."""

from __future__ import annotations

import io
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from broker_module.training.datasets.public.formats import (
    Files,
    Row,
    csv_rows,
    ending,
    number,
    parquet_table,
    spaced_rows,
)
from broker_module.training.datasets.public.matches import FLEET, iau_name
from broker_module.training.datasets.public.tables import METADATA, Products, source, table_of

ZTF_HOSTS = "ztf_hosts.parquet"
MANGROVE = "mangrove.parquet"

_LABELS = ("iau_name", "class", "class_broad", "redshift")
# Our columns, by those of each catalogue
_FLEET_NUMBERS = {
    "host_offset_arcsec": "host_separation",
    "host_radius_arcsec": "host_radius",
    "host_mag_g": "host_magnitude_g",
    "host_mag_r": "host_magnitude_r",
    "host_pcc": "host_Pcc",
    "host_galaxy_score": "host_nature",
    "nearest_arcsec": "closest_separation",
    "nearest_mag_g": "closest_magnitude_g",
    "nearest_mag_r": "closest_magnitude_r",
    "nearest_galaxy_score": "closest_nature",
    "ra": "ra_deg",
    "dec": "dec_deg",
    "first_det_mjd": "first_mjd",
    "fleet_brightest_mag": "brightest_mag",
    "fleet_brightest_mjd": "bright_mjd",
}
_ALERCE_NUMBERS = {
    "alerce_host_offset_arcsec": "host_offset",
    "alerce_host_z": "host_redshift",
    "alerce_host_z_err": "host_redshift_error",
}
_ALERCE_TEXTS = {"alerce_host_z_type": "host_redshift_type", "alerce_host_source": "host_source"}
_TRUTHS = {"True": True, "False": False}

_MANGROVE_NAMES = ("HyperLEDA_name", "2MASS_name")
_MANGROVE_NUMBERS = ("lum_dist", "dist_err", "stellarmass", "ang_dist")


def ztf_hosts(files: Files) -> Products:
    """A row for each labelled source of which FLEET or ALeRCE says something."""
    labels = _labels(files)
    (table,) = ending(files, FLEET).values()
    hosts: dict[str, Row] = {}
    for row in spaced_rows(table):
        ztf_id = row["ztf_name"]
        label = labels.get(ztf_id) or labels.get(row["tns_name"])
        if label and ztf_id.startswith("ZTF"):
            hosts.setdefault(ztf_id, label | _fleet_host(row))
    for ztf_id, host in _alerce_hosts(files).items():
        if known := hosts.get(ztf_id) or labels.get(ztf_id):
            hosts[ztf_id] = known | host
    return {ZTF_HOSTS: table_of([{"object_id": name, **hosts[name]} for name in sorted(hosts)])}


def _labels(files: Files) -> dict[str, Row]:
    """By each name of a source, what the first set that knows says of it."""
    labels: dict[str, Row] = {}
    for row in _sources(files):
        for name in filter(None, {row["object_id"], row["iau_name"], row.get("ztf_id")}):
            known = labels.setdefault(name, dict.fromkeys(_LABELS))
            known.update({key: row[key] for key in _LABELS if known[key] is None})
    return labels


def _sources(files: Files) -> Iterator[Row]:
    """The rows of the other parts' `metadata`, in the columns of a labelled set."""
    for path in (path for path in files if path.endswith(METADATA)):
        for row in parquet_table(files[path]).to_pylist():
            name = row["object_id"]
            if "IAUID" in row:  # BTS
                known = {"iau_name": iau_name(row["IAUID"]), "redshift": row["redshift"]}
                yield source(name, row["type"], **known)
            elif "Redshift" in row:  # the superluminous supernovae
                yield source(name, "SLSN-I", iau_name=iau_name(name), redshift=row["Redshift"])
            else:
                yield row


def _fleet_host(row: Row) -> Row:
    numbers = {ours: number(row[theirs]) for ours, theirs in _FLEET_NUMBERS.items()}
    return {**numbers, "hostless": _TRUTHS[row["hostless"]]}


def _alerce_hosts(files: Files) -> dict[str, Row]:
    """From a file for each night, named by its date. A source's first night is the one kept."""
    hosts: dict[str, Row] = {}
    for contents in ending(files, "_hosts.csv").values():
        for row in csv_rows(contents):
            cells = {key: cell for key, cell in row.items() if cell and cell != "NULL"}
            cells.setdefault("host_redshift", cells.get("z", ""))  # its name until 2021
            host: Row = {ours: number(cells.get(key, "")) for ours, key in _ALERCE_NUMBERS.items()}
            host["alerce_host_z_is_spec"] = _TRUTHS.get(cells.get("host_redshift_spec", ""))
            host |= {ours: cells.get(theirs) for ours, theirs in _ALERCE_TEXTS.items()}
            hosts.setdefault(row["oid"], host)
    return hosts


def galaxies(files: Files) -> Products:
    """MANGROVE, from Fink's copy, which writes a name as `b'NGC4993'` and none as `b'None'`."""
    (contents,) = files.values()
    types = dict.fromkeys(_MANGROVE_NUMBERS, pa.float32())
    options = pyarrow.csv.ConvertOptions(
        column_types=types, null_values=["", "b'None'"], strings_can_be_null=True
    )
    table = pyarrow.csv.read_csv(io.BytesIO(contents), convert_options=options)
    for column in _MANGROVE_NAMES:
        names = pc.replace_substring_regex(table[column], "^b'(.*)'$", r"\1")
        table = table.set_column(table.column_names.index(column), column, names)
    return {MANGROVE: table}
