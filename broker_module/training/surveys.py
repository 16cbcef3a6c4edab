"""Find what there is to learn from in data folders: the public sets, or a user's own survey."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from broker_module.desk.conventions import Conventions
from broker_module.desk.tables import TableReader, blamed_on
from broker_module.errors import InputError
from broker_module.photometry import POINT
from broker_module.training.datasets import classified, load, present
from broker_module.training.sample import OBJECT, Sample, assemble, records
from broker_module.training.tables import columns_of

SUFFIXES = (".csv", ".parquet")
_COLUMNS = {"class": "label", "redshift": "redshift", "peak_mjd": "fitted_peak_mjd"}


def own_tables(folder: Path, stem: str) -> list[Path]:
    """The tables in `folder` called `stem`."""
    return [path for suffix in SUFFIXES if (path := folder / f"{stem}{suffix}").is_file()]


def load_folders(folders: Sequence[Path], given: Conventions) -> list[Sample]:
    """Every set in the folders, under one split."""
    samples = []
    public = max(folders, key=lambda folder: len(present(folder)))
    for folder in folders:
        found = [load(folder, name) for name in present(folder)]
        if own_tables(folder, "lightcurves"):
            found.append(_own_survey(folder, given))
        if not found:
            raise InputError(
                f"{folder} has neither a lightcurves table ({', '.join(SUFFIXES)}) nor a public set"
            )
        samples += [classified(sample, public) for sample in found]
    return samples


def _own_survey(folder: Path, given: Conventions) -> Sample:
    """The points of `lightcurves`, and what `objects` adds, if it is there."""
    reader = TableReader(given, object_roles=["redshift"])
    rows = np.concatenate(list(reader.read(own_tables(folder, "lightcurves"))))
    ids = reader.objects.ids
    objects = records(
        OBJECT,
        object_id=np.arange(len(ids)),
        name=[re.sub(r"^(SN|AT) ?(?=\d{4}[A-Za-z])", "", name) for name in ids],
        redshift=reader.objects["redshift"],
    )
    number = {name: i for i, name in enumerate(ids)}
    for path in own_tables(folder, "objects"):
        with blamed_on(path):
            _describe(objects, number, path)
    points = records(POINT, **{name: rows[name] for name in POINT.names or ()})
    return assemble(folder.resolve().name, objects, rows["object"], points)


def _describe(objects: np.ndarray, number: dict[str, int], path: Path) -> None:
    types = {name: pa.float64() for name in _COLUMNS}
    types.update({"object_id": pa.string(), "class": pa.string()})
    try:
        if path.suffix == ".parquet":
            table = pq.read_table(path)
        else:
            table = csv.read_csv(path, convert_options=csv.ConvertOptions(column_types=types))
        given = [name for name in types if name in table.column_names]
        columns = columns_of(pa.table({name: table[name].cast(types[name]) for name in given}))
    except (pa.ArrowException, KeyError) as error:
        raise InputError(f"cannot read it: {error}") from error
    if "object_id" not in columns or len(columns) < 2:
        raise InputError(f"it needs the column object_id, and one of {', '.join(_COLUMNS)}")
    owners = np.array([number.get(name.strip(), -1) for name in columns.pop("object_id")], int)
    if not (owners >= 0).any():
        raise InputError(f"it has none of the objects, such as {next(iter(number))!r}")
    for name, values in columns.items():
        objects[_COLUMNS[name]][owners[owners >= 0]] = values[owners >= 0]
