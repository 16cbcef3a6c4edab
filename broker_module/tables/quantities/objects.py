"""The objects of a table, with what is known of each: redshift, E(B-V), position, surroundings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from broker_module.errors import InputError
from broker_module.model.dust import Dust, coarse_ebv
from broker_module.photometry import CONTEXT, DETECTION_SNR, mag_of
from broker_module.schema.epochs import JD_OF_MJD_ZERO
from broker_module.tables import angles
from broker_module.tables.columns import HEADER, NO_CLASS
from broker_module.tables.context import RANGES, context_of
from broker_module.tables.rows import Rows
from broker_module.tables.sheet import Sheet

# These change from alert to alert, and the latest counts. A value outside these stands for none.
SURROUNDINGS = {
    "real_bogus": (0, 1),
    "star_score": (0, 1),
    "nearest_source_arcsec": (0, 3600),
    "reference_mag": (1, 40),
    "reference_arcsec": (0, 3600),
    "earliest_mjd": (40_000, 100_000),
    "n_earlier": (0, 1e9),
}
FACTS = (*RANGES, "known_class", *SURROUNDINGS)
CLASS_TYPE = CONTEXT["known_class"]

_STAND_INS = (-1, -9, -99, -999, -9999, -99999, 99, 999)


class Objects:
    """Objects are numbered in the order in which they first appear."""

    def __init__(self, roles: Sequence[str] = FACTS) -> None:
        self.ids: list[str] = []
        self.roles = roles  # what to take from the tables
        self._numbers: dict[str, int] = {}
        self._values: dict[str, np.ndarray] = {}  # each made on first use, with room to spare

    def __getitem__(self, role: str) -> np.ndarray:
        """One value for each object: NaN where it is unknown, or empty for a class."""
        blank = np.zeros(1, CLASS_TYPE) if role == "known_class" else np.full(1, np.nan)
        values = self._values.get(role, blank[:0])
        if len(values) < len(self.ids):
            values = self._values[role] = np.r_[values, blank.repeat(len(self.ids))]
        return values[: len(self.ids)]

    def numbers(self, ids: Sequence[str], add: bool = True) -> np.ndarray:
        """The number of each id; a new one is added, or else gets -1."""
        numbers = np.array([self._numbers.get(name, -1) for name in ids], np.int32)
        for i in np.flatnonzero(numbers < 0).tolist() if add else ():
            numbers[i] = self._numbers.setdefault(ids[i], len(self.ids))
            if numbers[i] == len(self.ids):
                self.ids.append(ids[i])
        return numbers

    def facts(self, own: slice = slice(None)) -> dict[str, np.ndarray]:
        """The values of these objects, for each of FACTS that a table or an option gave."""
        return {role: self[role][own] for role in FACTS if role in self._values}

    def context(self) -> np.ndarray:
        """A CONTEXT row for each object."""
        return context_of(self.facts(), len(self.ids))

    def learn(self, sheet: Sheet, owners: np.ndarray) -> Iterator[str]:
        """Take what these rows say of their objects, and say from which columns."""
        for role in (role for role in RANGES if role in self.roles):
            names = sheet.columns(role)
            own = sheet.column(role) if role in ("redshift", "ebv") else next(iter(names), None)
            for name in reversed(
                [name for name in names if name == own or name.startswith(HEADER)]
            ):
                self._learn_number(sheet.rows, name, role, owners)
            yield from [f"{role}: {own!r}"] * bool(own)
        if "known_class" in self.roles and (names := sheet.columns("known_class")):
            labels, index = sheet.rows.labels(names[0])
            classes = [label.encode() * (label.lower() not in NO_CLASS) for label in labels]
            named = np.array(classes, CLASS_TYPE)[index]
            self["known_class"][owners[named != b""]] = named[named != b""]
            yield f"known_class: {names[0]!r}"
        for name in sheet.columns("dereddened"):
            self["dereddened"][owners[sheet.rows.truth(name) == 1]] = 1

    def _learn_number(self, rows: Rows, name: str, role: str, owners: np.ndarray) -> None:
        if role in ("ra", "dec"):
            values = angles.degrees_in(rows, name, role, f"; give --column {role}=")
        else:
            values = rows.numbers(name)
        low, high = RANGES[role]
        could_be = (values >= (0 if role == "ra" else low)) & (values <= high)
        values[~could_be & np.isin(values, _STAND_INS)] = np.nan
        advice = f"; if it is something else, give --column {role}="
        rows.refuse(name, (values < low) | (values > high), f"is no {role}{advice}")
        given = np.isfinite(values)
        self[role][owners[given]] = values[given] % 360 if role == "ra" else values[given]
        if role in ("redshift", "ebv"):
            differs = abs(self[role][owners] - values) > 0.01
            rows.refuse(name, differs, f"is not the object's only {role}{advice}")

    def learn_surroundings(
        self, sheet: Sheet, owners: np.ndarray, mjd: np.ndarray
    ) -> Iterator[str]:
        """Take what each object's latest row says of its surroundings, as an alert would."""
        for role, (low, high) in SURROUNDINGS.items():
            names = sheet.columns(role) if role in self.roles else []
            values = np.full(len(sheet) * bool(names), np.nan)
            for name in names:
                said = sheet.rows.numbers(name, strict=False)
                said -= JD_OF_MJD_ZERO * (said > JD_OF_MJD_ZERO) * (role == "earliest_mjd")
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
            sheet, owners = sheet.keep(owners >= 0), owners[owners >= 0]
            matched[owners], after_all = True, np.full(len(owners), 1e9)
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
        self[role][owners[newer]], as_of[owners[newer]] = values[newer], mjd[newer]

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
