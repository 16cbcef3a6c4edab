"""The one boundary: photometry as astronomers have it, read into points that can be fitted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from broker_module.errors import InputError
from broker_module.model.dust import Dust, coarse_ebv
from broker_module.photometry import BANDS, POINT
from broker_module.tables.columns import HEADER, plain
from broker_module.tables.conventions import Conventions
from broker_module.tables.formats import read_rows
from broker_module.tables.formats.fits import without_other_halves
from broker_module.tables.quantities import identity, quality
from broker_module.tables.quantities.band_labels import ABSENT, UNKNOWN, UNWANTED, BandLabels
from broker_module.tables.quantities.brightness import Brightness, has_only_limits
from broker_module.tables.quantities.objects import FACTS, Objects
from broker_module.tables.quantities.times import read_times
from broker_module.tables.rows import Rows
from broker_module.tables.sheet import Sheet

Facts = dict[str, np.ndarray]

# A point, and the number of its object.
OWNED_POINT = np.dtype([("object", "i4"), *((name, POINT[name]) for name in POINT.names or ())])


@contextmanager
def blamed_on(source: Any) -> Iterator[None]:
    """Name the file, if it is one, in messages about its contents."""
    try:
        yield
    except InputError as error:
        if not isinstance(source, Path):
            raise
        raise InputError(f"{source}: {error}") from error


class TableReader:
    """Reads any number of tables, and keeps account of their objects and of the rows left out.

    With `as_arrays`, as for `fit` and `fit_table`, fluxes are in nJy unless they say otherwise, and
    a bad row stays as an unusable point, so that its object's `n_rejected` counts it.
    """

    def __init__(
        self,
        given: Conventions,
        bands: Sequence[str] = BANDS,
        object_roles: Sequence[str] = FACTS,
        as_arrays: bool = False,
        known: Facts | None = None,
        dust: Dust | None = coarse_ebv,
    ) -> None:
        self.given, self.bands, self._as_arrays = given, tuple(bands), as_arrays
        self._dust = dust
        # What the user says of every object, which counts for more than the tables.
        self._known = {
            k: getattr(given, k) for k in ("redshift", "ebv") if getattr(given, k) is not None
        }
        self._known |= {role: values[0] for role, values in (known or {}).items()}
        self.objects = Objects([role for role in object_roles if role not in self._known])
        self.labels = BandLabels(given, bands)
        self.n_rows = 0
        self.left_out: Counter[str] = Counter()  # by reason
        self.readings: dict[str, None] = {}  # how the tables were understood, in order
        self._parts: set[tuple[int, str]] = set()  # each source's tables
        self._unmet = dict.fromkeys(given.columns_named, "")  # with the columns that there were
        self._rejected: list[np.ndarray] = []  # the owners of a block's bad rows

    def read(self, sources: Sequence[Any]) -> Iterator[np.ndarray]:
        """Blocks of OWNED_POINT from `Path`s or tables. Pass each object's through `distinct`."""
        sources, limits = without_other_halves(sources), []
        for number, (source, name) in enumerate(zip(sources, identity.names_of(sources))):
            before = self.n_rows
            with blamed_on(source):
                for rows in filter(len, read_rows(source, self.given.columns_named)):
                    self.n_rows += len(rows)
                    self._parts.add((number, rows.part))
                    sheet = self._sheet(rows)
                    if has_only_limits(sheet) and not sheet.columns("object_id"):
                        limits.append((source, sheet, name))
                    else:
                        yield self._points(sheet, name)
                if self.n_rows == before and not (self._as_arrays or identity.is_part(source)):
                    raise InputError("the table has no rows")
        measured = list(self.objects.ids)
        for source, sheet, name in limits:
            with blamed_on(source):
                yield self._points(
                    sheet, self.given.name or identity.owner_of_limits(name, measured)
                )
        self._finish()
        # An object whose rows were all left out still gets a result, from one unusable point.
        yield _unusable(np.flatnonzero(self.objects["has points"] != 1))

    def distinct(self, points: np.ndarray) -> np.ndarray:
        """Whole objects' points, with one for an exposure that several tables list."""
        return quality.one_per_exposure(points) if len(self._parts) > 1 else points

    def account(self) -> list[str]:
        """How the tables were understood, and what was left out."""
        return [*self.readings, *self.labels.account(), *self.losses()]

    def losses(self) -> list[str]:
        counts = self.left_out.items()
        return [f"left out: {n:,} row{'s' * (n != 1)} {reason}" for reason, n in counts]

    def _sheet(self, rows: Rows) -> Sheet:
        sheet = Sheet(rows, self.given.column)
        self._unmet = {name: sheet.listing for name in self._unmet if not sheet.named(name)}
        return sheet

    def _note(self, *readings: str) -> None:
        self.readings.update(dict.fromkeys(readings))

    def _keep(
        self, wanted: np.ndarray, reason: str, owners: np.ndarray | None = None
    ) -> np.ndarray:
        """Count the rows not `wanted`. They are bad if their `owners` are given, else unwanted."""
        if not wanted.all():
            self.left_out[reason] += int((~wanted).sum())
            if self._as_arrays and owners is not None:
                self._rejected.append(owners[~wanted])
        return wanted

    def _points(self, sheet: Sheet, default_name: str) -> np.ndarray:
        given = self.given
        self._note(*[f"layout: {sheet.layout.name}"] * bool(sheet.layout.name))
        for column, values in given.where.items():
            if name := sheet.named(column):
                sheet = sheet.keep(self._keep(sheet.rows.equal_to(name, values), "by --where"))
        owners = self._owners(sheet, default_name)
        self._note(*self.objects.learn(sheet, owners), *quality.unread_flags(sheet, given.where))
        if {plain(name) for name in given.column.values()}.intersection(sheet.layout.dereddened):
            self.objects["dereddened"][owners] = 1

        wanted = self._keep(sheet.truth("ignore") != 1, "marked to ignore", owners)
        for name, bad in quality.failed(sheet, given.where):
            wanted &= self._keep(~(bad & wanted), f"marked as failed in {name!r}", owners)
        sheet, owners = sheet.keep(wanted), owners[wanted]
        band = self.labels.numbers(sheet)
        wanted = self._keep(band != UNWANTED, "by --band")
        wanted &= self._keep(band != UNKNOWN, "in unknown bands (--band names them)", owners)
        wanted &= self._keep(band != ABSENT, "without a band", owners)
        with np.errstate(all="ignore"):
            points = self._measured(sheet.keep(wanted), owners[wanted], band[wanted])
        if self._rejected:
            points, self._rejected = np.r_[points, _unusable(np.concatenate(self._rejected))], []
        self.objects["has points"][points["object"]] = 1
        return points

    def _measured(self, sheet: Sheet, owners: np.ndarray, band: np.ndarray) -> np.ndarray:
        """The usable points of rows whose objects and bands are known."""
        mjd, reading = read_times(sheet, self.given.time_offset, any_days=self._as_arrays)
        found = Brightness(sheet, self.given, "nJy" if self._as_arrays else "")
        self._note(reading, *found.readings)
        # A row with nothing in it is on no system.
        system = np.where(np.isnan(found.flux), 0, found.systems())
        scale = self.labels.to_ab(band, system, sheet.layout)
        flux, flux_err = found.flux * scale, found.flux_err * scale

        points = np.zeros(len(sheet), OWNED_POINT)
        points["object"], points["mjd"], points["band"] = owners, mjd, band
        points["flux"], points["flux_err"], points["kind"] = flux, flux_err, found.kind
        flagged = quality.snana_flag(sheet, "photflagdetect")
        points["detected"] = found.detected if flagged is None else flagged
        points["distrusted"], points["template"] = (
            quality.distrusted(sheet),
            quality.templates(sheet),
        )

        start, end = self.given.mjd_range or (-np.inf, np.inf)
        usable = self._keep(~((mjd < start) | (mjd > end)), "by --mjd-range")
        self._note(*self.objects.learn_surroundings(sheet, owners, np.where(usable, mjd, np.nan)))
        for reason, present in {
            "without a Vega offset (--vega-offset gives one)": np.isfinite(scale),
            "without a time": np.isfinite(mjd),
            "in units that are no flux density": ~found.foreign,
            "without a measurement": np.isfinite(flux),
            "without an error": np.isfinite(flux_err) & (flux_err > 0),
        }.items():
            usable &= self._keep(present | ~usable, reason, owners)
        return points if usable.all() else points[usable]

    def _owners(self, sheet: Sheet, default_name: str) -> np.ndarray:
        """The number of each row's object."""
        name, one_name = sheet.column("object_id"), self.given.name
        if name and one_name and not name.startswith(HEADER):
            raise InputError(
                f"--name is for a table without ids, and this one has {name!r}: "
                "set it aside with --column object_id="
            )
        if not name or one_name:
            if not one_name and "object_id" not in self.given.column:
                identity.refuse_hidden_ids(sheet)
            return self.objects.numbers([one_name or default_name][: len(sheet)]).repeat(len(sheet))
        if plain(name) == "id" and not self.given.column.get("object_id"):
            name = identity.unless_row_numbers(sheet, name)
        ids, index = sheet.rows.ids(name)
        self._note(f"objects: {name!r}")
        return self.objects.numbers(ids)[index]

    def _finish(self) -> None:
        """Add what the options and the table of objects say, which counts for more."""
        given, objects = self.given, self.objects
        if given.metadata and objects.ids:
            with blamed_on(Path(given.metadata)):
                blocks = read_rows(Path(given.metadata), given.columns_named, of_objects=True)
                share, readings = objects.learn_from(map(self._sheet, blocks))
            place = f"in {Path(given.metadata).name}, which has {share:,} of the objects"
            self._note(*(f"{reading} {place}" for reading in readings))
        for name, columns in self._unmet.items():
            raise InputError(f"no column is called {name!r}; the columns are {columns}")
        if self.n_rows == sum(self.left_out.values()) and not self._as_arrays:
            reasons = "; ".join(f"{count} {reason}" for reason, count in self.left_out.items())
            raise InputError(f"every row was left out: {reasons or 'there are none'}")
        for role, value in self._known.items():
            objects[role][:] = value
            self._note(f"{role}: {value}")
        self._note(*objects.choose_dust(self._dust, set_aside=given.column.get("ebv") == ""))


def _unusable(owners: np.ndarray) -> np.ndarray:
    points = np.zeros(len(owners), OWNED_POINT)
    points["object"], points["mjd"], points["flux"] = owners, np.nan, np.nan
    return points


def point_columns(points: np.ndarray) -> dict[str, np.ndarray]:
    """Points as the columns that `pack` takes."""
    columns = {name: np.array(points[name]) for name in POINT.names or ()}
    return {**columns, "detected": columns["detected"].view(np.uint8)}
