"""Find what there is to learn from in data folders: the public sets, or a user's own survey."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from broker_module.errors import InputError
from broker_module.photometry import POINT
from broker_module.tables.columns import plain
from broker_module.tables.conventions import Conventions
from broker_module.tables.formats import read_rows
from broker_module.tables.reader import TableReader, blamed_on
from broker_module.tables.rows import Rows
from broker_module.training.datasets import classified, load, present
from broker_module.training.datasets.sample import OBJECT, SURROUNDINGS, Sample, assemble, records

SUFFIXES = (".csv", ".parquet")
_FACTS = ("redshift", "redshift_err", "ra", "dec", *SURROUNDINGS)  # that either table may have
_COLUMNS = {"class": "label", "peak_mjd": "fitted_peak_mjd", **{name: name for name in _FACTS}}
_NEEDED = "it needs the column object_id, and one of class, redshift, peak_mjd"


def own_tables(folder: Path, stem: str) -> list[Path]:
    """The tables in `folder` called `stem`."""
    return [path for suffix in SUFFIXES if (path := folder / f"{stem}{suffix}").is_file()]


def has_light_curves(folder: Path) -> bool:
    """Whether it holds a public set, or a survey of the user's."""
    return bool(present(folder) or own_tables(folder, "lightcurves"))


def public_folder(folders: Sequence[Path]) -> Path:
    """The one with the most public sets."""
    return max(folders, key=lambda folder: len(present(folder)))


def load_folders(folders: Sequence[Path], given: Conventions) -> list[Sample]:
    """Every set in the folders, under one split."""
    samples = []
    public = public_folder(folders)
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
    reader = TableReader(given, object_roles=[*_FACTS, "known_class"])
    rows = reader.read_whole(own_tables(folder, "lightcurves"))
    ids = reader.objects.ids
    objects = records(
        OBJECT,
        object_id=np.arange(len(ids)),
        name=[re.sub(r"^(SN|AT) ?(?=\d{4}[A-Za-z])", "", name) for name in ids],
        label=np.char.decode(reader.objects["known_class"], errors="ignore"),
        **{name: reader.objects[name] for name in _FACTS},
    )
    for path in own_tables(folder, "objects"):
        with blamed_on(path):
            blocks = _object_rows(path)
            if not sum(_describe(objects, reader, block) for block in blocks):
                raise InputError(f"it has none of the objects, such as {ids[0]!r}")
    points = records(POINT, **{name: rows[name] for name in POINT.names or ()})
    return assemble(folder.resolve().name, objects, rows["object"], points)


def _object_rows(path: Path) -> list[Rows]:
    try:
        return list(read_rows(path, list(_COLUMNS), of_objects=True, errors="replace"))
    except InputError as error:
        raise InputError(f"{error}; {_NEEDED}") from error


def _describe(objects: np.ndarray, reader: TableReader, rows: Rows) -> int:
    """Copy what the rows say into `objects`, and return how many of them were described."""
    names = {plain(name): name for name in rows.names}
    given = {field: names[plain(key)] for key, field in _COLUMNS.items() if plain(key) in names}
    if plain("object_id") not in names or not given:
        raise InputError(_NEEDED)
    ids, index = rows.ids(names[plain("object_id")])
    owners = reader.objects.numbers(ids, add=False)[index]
    for field, name in given.items():
        values = np.array(rows.text(name).to_pylist()) if field == "label" else rows.numbers(name)
        objects[field][owners[owners >= 0]] = values[owners >= 0]
    return int(np.sum(owners >= 0))
