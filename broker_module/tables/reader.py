"""The one boundary: photometry as astronomers have it, read into points that can be fitted."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from broker_module.errors import InputError
from broker_module.model.dust import Dust, coarse_ebv
from broker_module.photometry import BANDS
from broker_module.tables.columns import HEADER, listing, plain
from broker_module.tables.conventions import Conventions
from broker_module.tables.formats import read_rows
from broker_module.tables.formats.fits import without_other_halves
from broker_module.tables.formats.preamble import SNANA_HEADER
from broker_module.tables.points import (
    Points,
    are_usable,
    joined,
    one_per_exposure,
    taken,
    unusable,
)
from broker_module.tables.quantities import identity, marks, quality
from broker_module.tables.quantities.band_labels import ABSENT, UNKNOWN, UNWANTED, BandLabels
from broker_module.tables.quantities.brightness import Brightness, has_only_limits
from broker_module.tables.quantities.objects import FACTS, Objects
from broker_module.tables.quantities.times import read_times
from broker_module.tables.repeats import changes
from broker_module.tables.rows import Rows
from broker_module.tables.sheet import Sheet

Facts = dict[str, np.ndarray]
log = logging.getLogger(__name__)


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
        self.given = given
        self.bands = tuple(bands)
        self._as_arrays = as_arrays
        self._dust = dust
        # What the user says of every object, which counts for more than the tables.
        options = {role: getattr(given, role) for role in ("redshift", "redshift_err", "ebv")}
        self._known = {role: value for role, value in options.items() if value is not None}
        self._known |= {role: values[0] for role, values in (known or {}).items()}
        settled = set(self._known)
        if "redshift" in settled:
            settled.add("redshift_err")  # a table's error is of the table's redshift
        self.objects = Objects([role for role in object_roles if role not in settled])
        self.labels = BandLabels(given, bands)
        self.n_rows = 0
        self.left_out: Counter[str] = Counter()  # by reason
        self.readings: dict[str, None] = {}  # how the tables were understood, in order
        self._parts: set[tuple[int, str]] = set()  # each source's tables
        self._may_repeat = False  # whether an exposure may be listed twice
        self._met: dict[str, bool] = {}  # each column and key, and whether to ask if it is unused
        self._used = {"", SNANA_HEADER}  # which are no columns
        self._rejected: list[np.ndarray] = []  # the owners of a block's bad rows

    def read(self, sources: Sequence[Any]) -> Iterator[Points]:
        """Blocks of points from `Path`s or tables. Pass each object's through `distinct`."""
        sources = without_other_halves(sources)
        limits = []
        for number, (source, name) in enumerate(zip(sources, identity.names_of(sources))):
            before = self.n_rows
            with blamed_on(source):
                for rows in filter(len, read_rows(source, self.given.columns_named)):
                    self.n_rows += len(rows)
                    sheet = self._sheet(rows)
                    self._parts.add((number, rows.part))
                    self._may_repeat |= len(self._parts) > 1 or sheet.layout.repeats_exposures
                    marks.offer_roles(sheet)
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
        if len(bare := np.flatnonzero(self.objects["has points"] != 1)):
            yield unusable(bare)

    def read_whole(self, sources: Sequence[Any]) -> Points:
        """All the points at once. The account is logged, with losses and questions as warnings."""
        points = self.distinct(joined(self.read(sources)))
        warnings = self._questions() + ([] if self._as_arrays else self._losses())
        for line in self.account() if log.isEnabledFor(logging.INFO) else warnings:
            log.log(logging.WARNING if line in warnings else logging.INFO, line)
        return points

    def distinct(self, points: Points) -> Points:
        """Whole objects' points, with one for an exposure that several tables list."""
        return one_per_exposure(points) if self._may_repeat else points

    def account(self) -> list[str]:
        """How the tables were understood, and what was left out."""
        lines = [*self.readings, *self.labels.account()]
        unused = [name for name in self._met if name not in self._used]
        if columns := [name for name in unused if not name.startswith(HEADER)]:
            lines.append(f"columns not used: {listing(columns, 200)}")
        keys = [name.removeprefix(HEADER) for name in unused if name.startswith(HEADER)]
        if keys := [key for key in keys if key not in self._met]:
            lines.append(f"header keys not used: {listing(keys, 200)}")
        return [*lines, *self._losses(), *self._questions()]

    def _questions(self) -> list[str]:
        unused = [name for name, matters in self._met.items() if matters and name not in self._used]
        return list(marks.questions(unused, {*self.objects.facts(), *self.given.column}))

    def _losses(self) -> list[str]:
        counts = self.left_out.items()
        return [f"left out: {n:,} {'row' if n == 1 else 'rows'} {reason}" for reason, n in counts]

    def _sheet(self, rows: Rows) -> Sheet:
        skip = self.given.skip_column
        skipped = set(map(plain, [skip] if isinstance(skip, str) else skip))
        names = [*rows.names, *(HEADER + key for key in rows.header)]
        is_kept = [plain(name.removeprefix(HEADER)) not in skipped for name in names]
        table = rows.table.select([n for n in range(len(rows.names)) if is_kept[n]])
        sheet = Sheet(replace(rows, table=table, used=self._used), self.given.column)
        self._met |= {name: kept and sheet.layout.is_homemade for name, kept in zip(names, is_kept)}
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

    def _points(self, sheet: Sheet, default_name: str) -> Points:
        given = self.given
        if sheet.layout.name:
            self._note(f"layout: {sheet.layout.name}")
        for column, values in given.where.items():
            if name := sheet.named(column):
                sheet = sheet.keep(self._keep(sheet.rows.equal_to(name, values), "by --where"))
        owners = self._owners(sheet, default_name)
        self._note(*self.objects.learn(sheet, owners))
        if {plain(name) for name in given.column.values()}.intersection(sheet.layout.dereddened):
            self.objects["dereddened"][owners] = 1

        if marked := list(quality.marked_bad(sheet, owners, given.where)):
            wanted = np.ones(len(sheet), bool)
            for name, bad in marked:
                wanted &= self._keep(~(bad & wanted), f"marked as bad in {name!r}", owners)
            sheet = sheet.keep(wanted)
            owners = owners[wanted]
        band = self.labels.numbers(sheet)
        if (band < 0).any():
            wanted = self._keep(band != UNWANTED, "by --band")
            wanted &= self._keep(band != UNKNOWN, "in unknown bands (--band names them)", owners)
            wanted &= self._keep(band != ABSENT, "without a band", owners)
            sheet = sheet.keep(wanted)
            owners = owners[wanted]
            band = band[wanted]
        with np.errstate(all="ignore"):
            points = self._measured(sheet, owners, band.astype(np.uint8))
        if self._rejected:
            points = joined([points, unusable(np.concatenate(self._rejected))])
            self._rejected.clear()
        owners = points["object"]
        self.objects["has points"][owners[changes(owners)] if self.left_out else slice(None)] = 1
        return points

    def _measured(self, sheet: Sheet, owners: np.ndarray, band: np.ndarray) -> Points:
        """The points of rows whose objects and bands are known."""
        mjd, reading = read_times(sheet, self.given.time_offset, any_days=self._as_arrays)
        found = Brightness(sheet, self.given, "nJy" if self._as_arrays else "")
        self._note(reading, *found.readings)
        to_ab = self.labels.to_ab(band, found.systems(), sheet.layout)
        flagged = quality.snana_flag(sheet, "photflagdetect")
        points = {
            "object": owners,
            "mjd": mjd,
            "flux": found.flux if to_ab is None else found.flux * to_ab,
            "flux_err": found.flux_err if to_ab is None else found.flux_err * to_ab,
            "band": band,
            "kind": found.kind,
            "detected": found.detected if flagged is None else flagged,
            "distrusted": quality.distrusted(sheet),
            "template": quality.templates(sheet),
        }

        wanted = np.ones(len(sheet), bool)
        if self.given.mjd_range:
            start, end = self.given.mjd_range
            wanted = self._keep(~((mjd < start) | (mjd > end)), "by --mjd-range")
            mjd = np.where(wanted, mjd, np.nan)
        self._note(*self.objects.learn_surroundings(sheet, owners, mjd))
        if not self._as_arrays:  # where the fit itself sets aside, and counts, what it cannot use
            needs = {"in units that are no flux density": ~found.foreign, **are_usable(points)}
            if to_ab is not None:
                reason = "without a Vega offset (--vega-offset gives one)"
                needs = {reason: np.isfinite(to_ab), **needs}
            for reason, present in needs.items():
                wanted &= self._keep(present | ~wanted, reason)
        return points if wanted.all() else taken(points, wanted)

    def _owners(self, sheet: Sheet, default_name: str) -> np.ndarray:
        """The number of each row's object."""
        name = sheet.column("object_id")
        one_name = self.given.name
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
        return self.objects.owners(ids, index)

    def _finish(self) -> None:
        """Add what the options and the table of objects say, which counts for more."""
        given = self.given
        objects = self.objects
        if given.metadata and objects.ids:
            with blamed_on(Path(given.metadata)):
                blocks = read_rows(Path(given.metadata), given.columns_named, of_objects=True)
                share, readings = objects.learn_from(map(self._sheet, blocks))
            place = f"in {Path(given.metadata).name}, which has {share:,} of the objects"
            self._note(*(f"{reading} {place}" for reading in readings))
        met = [name.removeprefix(HEADER) for name in self._met]
        if unmet := [name for name in given.columns_named if plain(name) not in map(plain, met)]:
            raise InputError(f"no column is called {unmet[0]!r}; the columns are {listing(met)}")
        if self.n_rows == sum(self.left_out.values()) and not self._as_arrays:
            reasons = "; ".join(f"{count} {reason}" for reason, count in self.left_out.items())
            raise InputError(f"every row was left out: {reasons or 'there are none'}")
        for role, value in self._known.items():
            objects[role][:] = value
            self._note(f"{role}: {value}")
        self._note(*objects.choose_dust(self._dust, set_aside=given.column.get("ebv") == ""))
