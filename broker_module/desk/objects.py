"""The objects of a table, with the redshift, E(B-V) and position of each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Callable

import numpy as np

from broker_module.desk.columns import find, listing, plain
from broker_module.desk.files import read_rows
from broker_module.desk.rows import Rows
from broker_module.errors import InputError

_RANGES = {"redshift": (-0.01, 20), "ebv": (0, 10), "ra": (0, 360), "dec": (-90, 90)}
_STAND_INS = (-1, -9, -99, -999, -9999, 99, 999)  # for an unknown redshift or E(B-V)
CORRECTIONS = ("redshift", "ebv")


class Objects:
    """Objects are numbered in the order in which they first appear."""

    def __init__(self, roles: Sequence[str], has_own_table: bool) -> None:
        self.ids: list[str] = []
        self.roles = roles  # what to take from the tables
        self._either_table = has_own_table  # may hold a column that the user names
        self.measured = np.zeros(0, bool)  # whether each has a usable row; then spare room
        self._numbers: dict[str, int] = {}
        self._values = {role: np.empty(0) for role in _RANGES}

    def __getitem__(self, role: str) -> np.ndarray:
        """One value for each object, NaN where unknown."""
        return self._values[role][: len(self.ids)]

    def numbers(self, ids: Sequence[str]) -> np.ndarray:
        """The number of each id, adding the new ones."""
        for name in ids:
            if self._numbers.setdefault(name, len(self.ids)) == len(self.ids):
                self.ids.append(name)
        if len(self.measured) < len(self.ids):
            self.measured = np.r_[self.measured, np.zeros(len(self.ids), bool)]
            for role, values in self._values.items():
                self._values[role] = np.r_[values, np.full(len(self.ids), np.nan)]
        return np.array([self._numbers[name] for name in ids], int)

    def learn(self, rows: Rows, owners: np.ndarray, chosen: Mapping[str, str]) -> Iterator[str]:
        """Take the values that these rows give of their objects, and say from which columns."""
        if self._either_table:
            chosen = _among(rows.names, chosen)
        for role in self.roles:
            if name := find(rows.names, role, chosen):
                values, (low, high) = _read(rows, name, role), _RANGES[role]
                advice = f"; if it is something else, give --column {role}="
                rows.refuse(name, (values < low) | (values > high), f"is no {role}{advice}")
                given = np.isfinite(values)
                self[role][owners[given]] = values[given]
                if role in CORRECTIONS:
                    differs = abs(self[role][owners] - values) > 0.01
                    rows.refuse(name, differs, f"is not the object's only {role}{advice}")
                yield f"{role}: {name!r}"

    def learn_from(self, path: Path, chosen: Mapping[str, str]) -> list[str]:
        """Take values from a table with a row for each object."""
        readings: dict[str, None] = {}
        matched = np.zeros(len(self.ids), bool)
        for rows in read_rows(path, chosen):
            if not (name := find(rows.names, "object_id", _among(rows.names, chosen))):
                raise InputError(f"no object_id column among {listing(rows.names)}")
            ids, index = rows.ids(name)
            owners = np.array([self._numbers.get(name, -1) for name in ids], int)[index]
            known = owners >= 0
            matched[owners[known]] = True
            readings.update(dict.fromkeys(self.learn(rows.keep(known), owners[known], chosen)))
        if not matched.any():
            raise InputError(f"it has none of the objects, such as {self.ids[0]!r}")
        if not readings:
            raise InputError(f"it has no column of {' or '.join(self.roles)}")
        for role in self.roles:
            if chosen.get(role) and not any(text.startswith(role) for text in readings):
                raise InputError(f"no column is called {chosen[role]!r}")
        share = f"{matched.sum():,} of the {len(matched):,} objects"
        return [f"{reading} in {path.name}, which has {share}" for reading in readings]

    def look_up_dust(self, dust: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> None:
        lacking = np.isnan(self["ra"] + self["dec"])
        if lacking.any():
            raise InputError(
                f"a dust map needs positions, and {self.ids[lacking.argmax()]!r} has none: "
                "add columns ra and dec to the table, or to the one given with --metadata"
            )
        self["ebv"][:] = dust(self["ra"], self["dec"])

    def corrections(self, owners: np.ndarray) -> dict[str, np.ndarray]:
        """The redshift and E(B-V) of each of these objects, if any of them has one."""
        columns = {role: self[role][owners] for role in CORRECTIONS}
        return {role: values for role, values in columns.items() if np.isfinite(values).any()}


def _among(names: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """The user's choices that apply to a table with these columns."""
    present = {"", *map(plain, names)}
    return {role: name for role, name in chosen.items() if plain(name) in present}


def _read(rows: Rows, name: str, role: str) -> np.ndarray:
    if role in CORRECTIONS:
        values = rows.numbers(name)
        return np.where(np.isin(values, _STAND_INS), np.nan, values)
    labels, index = rows.labels(name)
    if not any(":" in label or " " in label for label in labels):
        return rows.numbers(name)
    from astropy.coordinates import Angle  # positions serve only the dust map, which brings it

    try:
        angles = Angle([label or "0" for label in labels], "hourangle" if role == "ra" else "deg")
    except ValueError as error:
        raise InputError(f"column {name!r} holds no angles: {error}") from error
    return np.where([bool(label) for label in labels], angles.deg, np.nan)[index]
