"""Tables of photometry, as astronomers have them, read into points that can be fitted."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from broker_module.desk.bands import SURVEYS, VEGA_OFFSETS, candidates, survey_named
from broker_module.desk.columns import listing, named, plain
from broker_module.desk.conventions import Conventions
from broker_module.desk.files import read_rows
from broker_module.desk.objects import CORRECTIONS, Objects
from broker_module.desk.rows import Rows
from broker_module.desk.units import column, needed, read_brightness, read_times, truth
from broker_module.errors import InputError
from broker_module.photometry import BANDS, KINDS, POINT

# A point, and the number of its object.
OWNED_POINT = np.dtype([("object", "i4"), *((name, POINT[name]) for name in POINT.names or ())])

_UNKNOWN, _UNWANTED, _ABSENT = -1, -2, -3
_DESIGNATION = re.compile(r"((SN|AT) ?)?(19|20)\d\d[A-Za-z]{1,4}$|(ZTF|ATLAS|PS|Gaia)\d\d[a-z]+$")


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Name the file in messages about its contents."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


class TableReader:
    """Reads any number of files, and keeps account of their objects and of the rows left out."""

    def __init__(
        self,
        given: Conventions,
        bands: Sequence[str] = BANDS,
        object_roles: Sequence[str] = CORRECTIONS,
        has_object_table: bool = False,
    ) -> None:
        self.given, self.bands = given, tuple(bands)
        self.objects = Objects(object_roles, has_object_table)
        self.n_rows = 0
        self.left_out: Counter[str] = Counter()  # by reason
        self.readings: dict[str, None] = {}  # how columns and labels were understood, in order
        self.labels: dict[str, dict[str, None]] = {}  # the labels that became each band
        self._unknown: dict[str, None] = {}
        self._own = [band for band in self.bands if band not in BANDS]
        for label, name in given.band.items():
            if candidates(label, "", (), given.band, self._own)[0] not in ("", *self.bands):
                raise InputError(
                    f"--band {label}={name}: choose from {', '.join(self.bands)}, "
                    "or give its curve with --passband"
                )

    def read(self, paths: Sequence[Path]) -> Iterator[np.ndarray]:
        """Blocks of OWNED_POINT, in the order of the files."""
        for path, name in zip(paths, _names_of(paths)):
            before = self.n_rows
            with blamed_on(path):
                for rows in read_rows(path, self.given.column):
                    self.n_rows += len(rows)
                    yield self._points(rows, self.given.name or name)
                if self.n_rows == before:
                    raise InputError("the table has no rows")
        if self.n_rows == sum(self.left_out.values()):
            reasons = "; ".join(f"{count} {reason}" for reason, count in self.left_out.items())
            raise InputError(f"every row was left out: {reasons}")
        # An object whose rows were all left out still gets a result, from one unusable point.
        bare = np.flatnonzero(~self.objects.measured[: len(self.objects.ids)])
        points = np.zeros(len(bare), OWNED_POINT)
        points["object"], points["mjd"], points["flux"] = bare, np.nan, np.nan
        yield points

    def as_table(self, points: np.ndarray) -> pa.Table:
        """The columns that `fit_table` takes."""
        owner = np.ascontiguousarray(points["object"])
        first = owner.min()
        columns = {name: np.ascontiguousarray(points[name]) for name in POINT.names or ()}
        ids = pa.array(self.objects.ids[first : owner.max() + 1], pa.string())
        return pa.table(
            {
                "object_id": ids.take(owner - first),
                **columns,
                "band": pa.array(self.bands).take(columns["band"]),
                "kind": pa.array(KINDS).take(columns["kind"]),
                **self.objects.corrections(owner),
            }
        )

    def account(self) -> list[str]:
        """How the tables were understood, and what was left out."""
        lines = list(self.readings)
        renamed = [
            f"{'/'.join(self.labels[band])} as {band}"
            for band in self.bands
            if list(self.labels.get(band, [band])) != [band]
        ]
        lines += [f"bands: {', '.join(renamed)}"] if renamed else []
        lines += [f"unknown bands: {listing(list(self._unknown))}"] if self._unknown else []
        for reason, count in self.left_out.items():
            lines.append(f"left out: {count:,} row{'s' * (count != 1)} {reason}")
        return lines

    def _keep(self, wanted: np.ndarray, reason: str) -> np.ndarray:
        if not wanted.all():
            self.left_out[reason] += int((~wanted).sum())
        return wanted

    def _points(self, rows: Rows, default_name: str) -> np.ndarray:
        given = self.given
        for name, values in given.where.items():
            wanted = rows.equal_to(named(rows.names, name), values)
            rows = rows.keep(self._keep(wanted, "by --where"))
        owners = self._owners(rows, default_name)
        wanted = self._keep(truth(rows, "ignore", given) != 1, "marked to ignore")
        rows, owners = rows.keep(wanted), owners[wanted]
        band = self._bands(rows)
        wanted = self._keep(band != _UNWANTED, "by --band")
        wanted &= self._keep(band != _UNKNOWN, "in unknown bands")
        wanted &= self._keep(band != _ABSENT, "without a band")
        rows, owners, band = rows.keep(wanted), owners[wanted], band[wanted]

        mjd, time_reading = read_times(rows, given)
        with np.errstate(over="ignore", invalid="ignore"):
            measured = read_brightness(rows, given)
        self.readings.update(dict.fromkeys([time_reading, measured.reading]))
        scale = np.ones(len(rows)) if measured.is_physical else self._to_ab(rows, band)
        points = np.zeros(len(rows), OWNED_POINT)
        points["object"], points["mjd"], points["band"] = owners, mjd, band
        points["flux"], points["flux_err"] = measured.flux * scale, measured.flux_err * scale
        points["kind"], points["detected"] = measured.kind, measured.detected

        usable, (start, end) = np.ones(len(rows), bool), given.mjd_range or (-np.inf, np.inf)
        for reason, present in {
            "without a Vega offset": np.isfinite(scale),
            "without a time": np.isfinite(mjd),
            "by --mjd-range": (mjd >= start) & (mjd <= end),
            "without a measurement": np.isfinite(points["flux"]),
            "without an error": np.isfinite(points["flux_err"]) & (points["flux_err"] > 0),
        }.items():
            usable &= self._keep(present | ~usable, reason)
        self.objects.measured[owners[usable]] = True
        return points[usable]

    def _owners(self, rows: Rows, default_name: str) -> np.ndarray:
        if name := column(rows, "object_id", self.given):
            if self.given.name:
                raise InputError(f"--name is for a table without ids, and this one has {name!r}")
            ids, index = rows.ids(name)
            if (
                plain(name) == "id"
                and len(ids) == len(rows) > 3
                and not self.given.column.get("object_id")
            ):
                raise InputError(
                    f"column {name!r} differs in every row: give --column object_id= if it numbers "
                    "the rows of one object, or name the objects' column there"
                )
            self.readings[f"objects: {name!r}"] = None
        else:
            if not self.given.name and "object_id" not in self.given.column:
                _refuse_hidden_ids(rows)
            ids, index = [default_name][: len(rows)], np.zeros(len(rows), int)
        owners = self.objects.numbers(ids)[index]
        self.readings.update(dict.fromkeys(self.objects.learn(rows, owners, self.given.column)))
        return owners

    def _bands(self, rows: Rows) -> np.ndarray:
        """Each row's position in `bands`."""
        given = self.given
        name, source_name = needed(rows, "band", given), column(rows, "survey", given)
        labels, index = rows.labels(name)
        sources, source_index = rows.labels(source_name) if source_name else ([""], 0)
        pairs, inverse = np.unique(index.astype(int) * len(sources) + source_index, False, True)
        surveys = ["ztf"] if plain(name) == "fid" else given.surveys
        numbers, unknown = [], []
        for pair in pairs:
            label, source = labels[pair // len(sources)], sources[pair % len(sources)]
            found = candidates(label, source, surveys, given.band, self._own)
            if len(found) > 1:
                raise InputError(
                    f"band {label!r} could be {' or '.join(found)}: choose with --band {label}=BAND"
                )
            if not found and not label:
                numbers.append(_ABSENT)
            elif not found:
                unknown.append(f"{source}:{label}" if survey_named(source) else label)
                numbers.append(_UNKNOWN)
            elif found[0]:
                self.labels.setdefault(found[0], {})[label] = None
                numbers.append(self.bands.index(found[0]))
            else:
                numbers.append(_UNWANTED)
        unknown = list(dict.fromkeys(unknown))
        if unknown and not given.skip_unknown_bands:
            survey = "" if surveys else f"name the survey with --survey ({', '.join(SURVEYS)}), "
            label = unknown[0][:40]
            raise InputError(
                f"which passbands are {listing(unknown)} in column {name!r}? Please {survey}"
                f"rename them as in --band '{label}=ztf_g', give a curve with --passband "
                f"'{label}=FILE', or leave them out with --skip-unknown-bands"
            )
        self._unknown.update(dict.fromkeys(unknown))
        return np.array(numbers, int)[inverse]

    def _to_ab(self, rows: Rows, band: np.ndarray) -> np.ndarray:
        """The factor that puts each row's flux on the AB system; NaN for rows to leave out."""
        given, is_vega = self.given, np.full(len(rows), np.nan)
        if name := column(rows, "mag_system", given):
            is_vega = rows.coded(name, {"ab": 0, "vega": 1}, "AB or Vega")
        if given.mag_system:
            is_vega[np.isnan(is_vega)] = given.mag_system.lower() == "vega"
        # The surveys publish AB magnitudes; other bands come in either system.
        in_doubt = np.array([name in VEGA_OFFSETS or name in self._own for name in self.bands])
        for number in band[np.isnan(is_vega) & in_doubt[band]][:1]:
            raise InputError(
                f"{self.bands[number]} may be on the AB or the Vega system: "
                "give --mag-system ab or --mag-system vega"
            )
        known = {**VEGA_OFFSETS, **given.vega_offset}
        offsets = np.array([known.get(name, np.nan) for name in self.bands])
        offset = np.where(is_vega == 1, offsets[band], 0)
        if np.isnan(offset).any() and not given.skip_unknown_bands:
            lacking = self.bands[band[np.isnan(offset)][0]]
            raise InputError(
                f"some {lacking} rows are on the Vega system: give AB minus Vega with "
                f"--vega-offset {lacking}=MAG, or leave them out with --skip-unknown-bands"
            )
        return 10 ** (-0.4 * offset)


def _refuse_hidden_ids(rows: Rows) -> None:
    """Many objects under a heading that we do not know must not be fitted as one."""
    for name, cells in zip(rows.names, rows.table.columns):
        is_text = cells.type in (pa.string(), pa.large_string()) or pa.types.is_dictionary(
            cells.type
        )
        if is_text and len(rows) and _DESIGNATION.match(str(cells[0].as_py()).strip()):
            raise InputError(
                f"column {name!r} seems to name objects: give --column 'object_id={name}', "
                "or --name NAME if all rows are of one object"
            )


def _names_of(paths: Sequence[Path]) -> list[str]:
    """A name for each file's object: the file's own, with its folders where those repeat."""
    if len({path.stem for path in paths}) == len(paths):
        return [path.stem for path in paths]
    whole = [path.resolve() for path in paths]
    if len(set(whole)) < len(whole):
        raise InputError("a table is named twice")
    root = os.path.commonpath(whole)
    same_name = len({path.name for path in whole}) == 1
    return [(path.parent if same_name else path).relative_to(root).as_posix() for path in whole]


def read_table(*paths: str | Path, model: Any = None, **conventions: Any) -> pa.Table:
    """Photometry from CSV, ECSV, Parquet or text files, as `fit_table` takes it.

    The keywords are the options of `rainbow-broker fit`, such as `survey="ztf"`, `zp=27.5` or
    `band={"X": "ztf_g"}`. Give `model` if it has passbands of your own.
    """
    reader = TableReader(Conventions(**conventions), model.band_names if model else BANDS)
    blocks = list(reader.read([Path(path) for path in paths]))
    return reader.as_table(np.concatenate(blocks))
