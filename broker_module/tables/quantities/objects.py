"""The objects of a table, with what is known of each: redshift, E(B-V), position, surroundings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import count, filterfalse, repeat

import numpy as np

from broker_module.errors import InputError
from broker_module.model.dust import Dust, coarse_ebv
from broker_module.photometry import CONTEXT, DETECTION_SNR, SURROUNDING_MARKS, mag_of
from broker_module.schema.epochs import JD_OF_MJD_ZERO
from broker_module.tables import angles
from broker_module.tables.columns import HEADER, is_error_of, plain
from broker_module.tables.context import RANGES, SURROUNDINGS
from broker_module.tables.repeats import changes
from broker_module.tables.rows import NO_CLASS, STAND_INS, Rows
from broker_module.tables.sheet import Sheet

FACTS = (*RANGES, "known_class", *SURROUNDINGS)
CLASS_TYPE = CONTEXT["known_class"]

_ONLY_ONE = ("redshift", "ebv")  # an object may not have two; its position varies a little


class Objects:
    """Objects are numbered in the order in which they first appear."""

    def __init__(self, roles: Sequence[str] = FACTS) -> None:
        self.ids: list[str] = []
        self.roles = roles  # what to take from the tables
        self._numbers: dict[str, int] = {}
        self._values: dict[str, np.ndarray] = {}  # each made on first use, with room to spare

    def __getitem__(self, role: str) -> np.ndarray:
        """One value for each object: NaN where it is unknown, or empty for a class."""
        values = self._values.get(role)
        if values is None:
            self._values[role] = _blanks(role, len(self.ids))
        elif len(values) < len(self.ids):
            self._values[role] = np.concatenate([values, _blanks(role, len(self.ids))])
        return self._values[role][: len(self.ids)]

    def numbers(self, ids: Sequence[str], add: bool = True) -> np.ndarray:
        """The number of each id; a new one is added, or else gets -1."""
        known = self._numbers
        if add:
            new = list(filterfalse(known.__contains__, dict.fromkeys(ids)))
            known.update(zip(new, count(len(known))))
            self.ids += new
        return np.fromiter(map(known.get, ids, repeat(-1)), np.int32, len(ids))

    def owners(self, ids: Sequence[str], index: np.ndarray) -> np.ndarray:
        """The number of each row's object, given which of the `ids` each row has."""
        if not self.ids and len(numbers := dict(zip(ids, count()))) == len(ids):
            self._numbers = numbers
            self.ids += ids
            return index
        return self.numbers(ids).take(index)

    def facts(self, own: slice = slice(None)) -> dict[str, np.ndarray]:
        """The values of these objects, for each of FACTS that a table or an option gave."""
        return {role: self[role][own] for role in FACTS if role in self._values}

    def learn(self, sheet: Sheet, owners: np.ndarray) -> Iterator[str]:
        """Take what these rows say of their objects, and say from which columns."""
        yield from self._learn_redshifts(sheet, owners)
        for role in ("ebv", "ra", "dec"):
            if names := self._sources(sheet, role):
                for name in reversed(names):
                    self._learn_number(sheet.rows, name, role, owners)
                yield f"{role}: {names[0]!r}"
        for name in reversed(names := self._sources(sheet, "known_class")):
            labels, index = sheet.rows.labels(name)
            classes = [b"" if label.lower() in NO_CLASS else label.encode() for label in labels]
            firsts = changes(owners, index)
            named = np.array(classes, CLASS_TYPE)[index[firsts]]
            self["known_class"][owners[firsts[named != b""]]] = named[named != b""]
            yield f"known_class: {names[0]!r}"
        for name in sheet.columns("dereddened"):
            self["dereddened"][owners[sheet.rows.truth(name) == 1]] = 1

    def _sources(self, sheet: Sheet, role: str) -> list[str]:
        """The best column for `role`, and then the header keys that fill its gaps."""
        if role not in self.roles or not (names := sheet.columns(role)):
            return []
        best = sheet.column(role) if role in _ONLY_ONE else names[0]
        return [name for name in names if name == best or name.startswith(HEADER)]

    def _learn_redshifts(self, sheet: Sheet, owners: np.ndarray) -> Iterator[str]:
        """An object's redshift and its error come from one place, or else it has no error."""
        names = self._sources(sheet, "redshift")
        wants_errors = "redshift_err" in self.roles and sheet.chosen.get("redshift_err") != ""
        errors = sheet.columns("redshift_err") if wants_errors else []
        used = None
        if errors and not names:  # of the redshifts that another table gives
            used = errors[0]
            self._learn_number(sheet.rows, used, "redshift_err", owners)
        for name in reversed(names):
            rows = sheet.rows.with_errors_apart(name)
            before = self["redshift"].copy() if "redshift_err" in self._values else None
            told = self._learn_number(rows, name, "redshift", owners)
            if before is not None:
                self["redshift_err"][np.isfinite(before) & (self["redshift"] != before)] = np.nan
            used = f"{name} ±" if f"{name} ±" in rows.names and wants_errors else None
            if errors and not used:
                used = _error_column(name, sheet.columns("redshift"), errors)
            if used:
                self._learn_number(rows, used, "redshift_err", owners, only=told)
        if names:
            yield f"redshift: {names[0]!r}"
        if used:
            yield f"redshift_err: {used!r}"

    def _learn_number(
        self, rows: Rows, name: str, role: str, owners: np.ndarray, only: np.ndarray | None = None
    ) -> np.ndarray:
        """Take a column's values for all objects, or `only` some; return those that it had."""
        if role in ("ra", "dec"):
            values = angles.degrees_in(rows, name, role, f"; give --column {role}=")
        else:
            values = rows.numbers(name)
        firsts = changes(owners, values)  # most rows only repeat the one before
        owners = owners[firsts]
        values = values[firsts]
        advice = f"; if it is something else, give --column {role}="
        low, high = RANGES[role]
        if (odd := (values < (0 if role == "ra" else low)) | (values > high)).any():
            values[odd & np.isin(values, (*STAND_INS, 99, 999))] = np.nan
            rows.refuse(name, (values < low) | (values > high), f"is no {role}{advice}", firsts)
        given = np.isfinite(values)
        if only is not None:
            given &= np.isin(owners, only)
        known = self[role]
        known[owners[given]] = values[given] % 360 if role == "ra" else values[given]
        if role in _ONLY_ONE:
            differs = abs(known[owners] - values) > 0.01
            rows.refuse(name, differs, f"is not the object's only {role}{advice}", firsts)
        return owners[given]

    def learn_surroundings(
        self, sheet: Sheet, owners: np.ndarray, mjd: np.ndarray
    ) -> Iterator[str]:
        """Take what each object's latest row says of its surroundings, as an alert would."""
        for role, (low, high) in SURROUNDINGS.items():
            if role not in self.roles or not (names := sheet.columns(role)):
                continue
            values = np.full(len(sheet), np.nan)
            for name in names:
                said = sheet.rows.numbers(name, strict=False)
                if role in SURROUNDING_MARKS:
                    said = np.where(sheet.rows.equal_to(name, "true,t,yes,y"), 1, said)
                    said = np.where(sheet.rows.equal_to(name, "false,f,no,n"), 0, said)
                if role == "earliest_mjd":
                    said = np.where(said > JD_OF_MJD_ZERO, said - JD_OF_MJD_ZERO, said)
                values = np.where(np.isnan(values) & (said >= low) & (said <= high), said, values)
            if np.isfinite(values).any():
                self._note_latest(role, owners, values, mjd)
                yield f"{role}: {names[0]!r}"
        template = sheet.layout.survey == "lsst" and sheet.column("template_flux")
        if template and "reference_mag" in self.roles:
            # As for Rubin's alerts: a source is there if this visit alone would have detected it.
            flux, error = map(sheet.rows.numbers, (template, sheet.needed("flux_err")))
            mag = mag_of(np.where((flux > DETECTION_SNR * error) & (flux > 0), flux, np.nan))
            self._note_latest("reference_mag", owners, mag, mjd)
            self._note_latest("reference_arcsec", owners, 0 * mag, mjd)

    def learn_from(self, sheets: Iterable[Sheet]) -> tuple[int, list[str]]:
        """Take values from a table with a row for each object. Say for how many, and which."""
        readings: dict[str, None] = {}
        matched = np.zeros(len(self.ids), bool)
        for sheet in sheets:
            # A light curve's ids may have been set aside, but these are needed.
            chosen = {role: name for role, name in sheet.chosen.items() if name or role in FACTS}
            sheet = Sheet(sheet.rows, chosen)
            ids, index = sheet.rows.ids(sheet.needed("object_id"))
            owners = self.numbers(ids, add=False)[index]
            sheet = sheet.keep(owners >= 0)
            owners = owners[owners >= 0]
            matched[owners] = True
            after_all = np.full(len(owners), 1e9)  # a date, so that this table has the last word
            readings.update(dict.fromkeys(self.learn(sheet, owners)))
            readings.update(dict.fromkeys(self.learn_surroundings(sheet, owners, after_all)))
        if not matched.any():
            raise InputError(f"it has none of the objects, such as {self.ids[0]!r}")
        if not readings:
            raise InputError("it has no column of redshift, ebv, ra and dec, or known_class")
        return int(matched.sum()), list(readings)

    def _note_latest(
        self, role: str, owners: np.ndarray, values: np.ndarray, mjd: np.ndarray
    ) -> None:
        as_of = self[f"date of {role}"]
        newer = np.flatnonzero(np.isfinite(values + mjd) & ~(mjd < as_of[owners]))
        newer = newer[np.argsort(mjd[newer], kind="stable")]
        self[role][owners[newer]] = values[newer]
        as_of[owners[newer]] = mjd[newer]

    def choose_dust(self, dust: Dust | None, set_aside: bool) -> Iterator[str]:
        """Settle each E(B-V) that is not left to the coarse map; 0 is no correction."""
        placed = np.zeros(len(self.ids), bool)
        if "ra" in self._values and "dec" in self._values:
            placed = np.isfinite(self["ra"] + self["dec"])
        if dust and dust is not coarse_ebv:
            if not placed.all():
                raise InputError(
                    f"a dust map needs positions, and {self.ids[placed.argmin()]!r} has none: "
                    "add columns ra and dec to the table, or to the one given with --metadata"
                )
            self["ebv"][:] = dust(self["ra"], self["dec"])
            yield "ebv: from the dust map"
        elif placed.any() and (mapped := placed & np.isnan(self["ebv"])).any():
            if set_aside or not dust:
                self["ebv"][mapped] = 0
            elif not ("dereddened" in self._values and (self["dereddened"][mapped] == 1).all()):
                yield "ebv: from the coarse dust map; if already corrected, give --ebv 0"
        if "dereddened" in self._values and (corrected := self["dereddened"] == 1).any():
            self["ebv"][corrected] = 0
            yield "ebv: none where the table says that it is corrected already"


def _blanks(role: str, size: int) -> np.ndarray:
    return np.zeros(size, CLASS_TYPE) if role == "known_class" else np.full(size, np.nan)


def _error_column(name: str, redshifts: list[str], errors: list[str]) -> str | None:
    """Which of `errors` goes with `name`, one of the columns and keys of `redshifts`."""

    def origin(redshift: str) -> tuple[bool, bool]:
        return redshift.startswith(HEADER), "spec" in plain(redshift)

    # One measurement in two frames has one error, but a spectrum's is not that of photometry.
    others = [other for other in redshifts if origin(other) != origin(name)]
    own = [error for error in errors if is_error_of(error, name)]
    free = [error for error in errors if not any(is_error_of(error, other) for other in others)]
    return next(iter(own + free), None)
