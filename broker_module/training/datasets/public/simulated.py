"""The two simulations of Rubin's survey: MALLORN and PLAsTiCC."""

from __future__ import annotations

import csv
import io

import pyarrow as pa
import pyarrow.csv

from broker_module.training.datasets.public.tables import Files, Point, Tables, labelled_set, source

_NANOJANSKYS = 1e3  # in a microjansky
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


def mallorn(files: Files) -> Tables:
    """From the challenge's training set: `train_log.csv`, and the light curves in twenty parts."""
    sources, points = [], []
    for path, contents in files.items():
        for row in csv.DictReader(contents.decode().splitlines()):
            name = row["object_id"]
            if path.endswith("train_log.csv"):
                redshift, ebv = float(row["Z"]), float(row["EBV"])
                sources.append(source(name, row["SpecType"], redshift=redshift, mwebv=ebv))
            elif row["Flux"]:
                mjd, band = float(row["Time (MJD)"]), row["Filter"]
                flux, flux_err = (float(row[key]) * _NANOJANSKYS for key in ("Flux", "Flux_err"))
                points.append(Point(name, mjd, "LSST-sim", band, flux, flux_err, forced=True))
    return labelled_set(sources, points)


def plasticc(files: Files) -> Tables:
    """From snmachine's example data, in PLAsTiCC's own columns and units."""
    tables = {}
    for name, file in _PLASTICC_FILES.items():
        types = _PLASTICC_FLAGS | (_PLASTICC_POINT if name.endswith("lightcurves") else {})
        options = pyarrow.csv.ConvertOptions(column_types=types)
        contents = io.BytesIO(files[f"snmachine/example_data/{file}"])
        table = pyarrow.csv.read_csv(contents, convert_options=options)
        tables[name] = table.rename_columns([n.removesuffix("_bool") for n in table.column_names])
    return tables
