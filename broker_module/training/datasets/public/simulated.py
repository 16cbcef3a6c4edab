"""Simulations: of Rubin's survey (MALLORN, PLAsTiCC and ELAsTiCC), and of kilonovae."""

from __future__ import annotations

import io
import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.csv

from broker_module.training.datasets.public.formats import Files, Row, csv_rows, parquet_table
from broker_module.training.datasets.public.tables import (
    NANOJANSKYS_PER_MICROJANSKY,
    Products,
    forced_point,
    labelled_set,
    source,
)

KILONOVAE = "kilonova_bulla2019.parquet"

_KILONOVA_FILE = re.compile(r"_mej(?P<m_ej>.+)_phi(?P<phi>.+)_T(?P<temperature>.+)\.txt")
_KILONOVA_ANGLES = (0, 5, 10)  # of eleven, even in cosine from the equator to the pole

_PLASTICC_FILES = {
    "lightcurves": "plasticc_train_lightcurves.csv",
    "test5000_lightcurves": "sniabcii_test_lightcurves_example.csv",
    "test5000_metadata": "sniabcii_test_metadata_example.csv",
    "metadata": "plasticc_train_metadata.csv",
}

_PLASTICC_POINT = {
    "object_id": pa.int32(),
    "passband": pa.int8(),
    "flux": pa.float32(),
    "flux_err": pa.float32(),
}
_PLASTICC_FLAGS = dict.fromkeys(("ddf", "ddf_bool", "detected_bool"), pa.bool_())


def mallorn(files: Files) -> Products:
    """From the challenge's training set: `train_log.csv`, and the light curves in twenty parts."""
    sources = []
    points = []
    for path, contents in files.items():
        for row in csv_rows(contents):
            name = row["object_id"]
            if path.endswith("train_log.csv"):
                known = {"redshift": float(row["Z"]), "mwebv": float(row["EBV"])}
                sources.append(source(name, row["SpecType"], **known))
            elif row["Flux"]:
                fluxes = (float(row[k]) * NANOJANSKYS_PER_MICROJANSKY for k in ("Flux", "Flux_err"))
                mjd = float(row["Time (MJD)"])
                points.append(forced_point(name, mjd, "LSST-sim", row["Filter"], *fluxes))
    return labelled_set(sources, points)


def plasticc(files: Files) -> Products:
    """From snmachine's example data, in PLAsTiCC's own columns and units."""
    tables = {}
    for name, file in _PLASTICC_FILES.items():
        types = _PLASTICC_FLAGS | (_PLASTICC_POINT if name.endswith("lightcurves") else {})
        options = pyarrow.csv.ConvertOptions(column_types=types)
        contents = io.BytesIO(files[f"snmachine/example_data/{file}"])
        table = pyarrow.csv.read_csv(contents, convert_options=options)
        columns = [column.removesuffix("_bool") for column in table.column_names]
        tables[f"{name}.parquet"] = table.rename_columns(columns)
    return tables


def elasticc(files: Files) -> Products:
    """The alerts of Fink's tutorial, in one table for each class."""
    tables = defaultdict(list)
    for path in sorted(files):
        (class_id,) = re.findall(r"classId=(\d+)", path)
        tables[f"alerts_tutorial_class{class_id}.parquet"].append(parquet_table(files[path]))
    return {name: pa.concat_tables(parts) for name, parts in tables.items()}


def kilonovae(files: Files) -> Products:
    """Bulla's (2019) spectra in erg/s/cm²/Å at 10 pc, with a row for each model and angle."""
    rows = [row for path in sorted(files) for row in _kilonova_views(path, files[path])]
    return {KILONOVAE: pa.Table.from_pylist(rows)}


def _kilonova_views(path: str, contents: bytes) -> Iterator[Row]:
    """After three lines of header, the file has a line for each angle and wavelength."""
    (named,) = _KILONOVA_FILE.finditer(path)
    model = {name: float(value) for name, value in named.groupdict().items()}
    angles, _, times, *lines = contents.decode().splitlines()
    bins, first_day, last_day = times.split()
    edges = np.linspace(float(first_day), float(last_day), int(bins) + 1, dtype=np.float32)
    views = np.split(np.loadtxt(lines, np.float32), int(angles))
    for angle in _KILONOVA_ANGLES:
        yield {
            **model,
            "angle_index": angle,
            "phase": (edges[:-1] + edges[1:]) / 2,
            "wave": views[angle][:, 0],
            "flux": views[angle][:, 1:].T.ravel(),  # one spectrum after another
        }
