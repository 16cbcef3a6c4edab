"""A table's magnitudes, fluxes and limits as nJy, or a message that asks for their units."""

from __future__ import annotations

import math
import re

import numpy as np

from broker_module.cleaning.nights import MARGINAL_SNR
from broker_module.compiled import kernel
from broker_module.errors import InputError
from broker_module.photometry import (
    AB_ZERO_POINT,
    DETECTION,
    DETECTION_SNR,
    FLUX_PER_MAG,
    FORCED,
    LIMIT,
    flux_of,
    mag_of,
)
from broker_module.schema.fields import KINDS
from broker_module.tables.columns import HEADER, plain, unit_in
from broker_module.tables.conventions import Conventions
from broker_module.tables.packing import NO_FLUX
from broker_module.tables.quantities.marks import LIMIT_WORDS
from broker_module.tables.quantities.units import AB, SYSTEMS, Scale, scale_of, zero_point_of
from broker_module.tables.rows import UNSTATED, read_only, replaced
from broker_module.tables.sheet import Sheet

FAINTEST_MAG = 40
_KINDS = {key: number for number, name in enumerate(KINDS) for key in (name, str(number))}


class Brightness:
    """Each row's `flux`, `flux_err`, `kind` and `detected`, as in POINT, but on its own `system`.

    `default_unit` is that of fluxes which state none. `readings` say what was read.
    """

    def __init__(self, sheet: Sheet, given: Conventions, default_unit: str = "") -> None:
        self._sheet = sheet
        self._given = given
        self._default_unit = default_unit
        # These two may be the table's own columns, so they are replaced and never written to.
        self.flux = self.flux_err = np.broadcast_to(np.nan, len(sheet))
        self.system = np.full(len(sheet), UNSTATED, np.int8)
        self.is_magnitude = np.zeros(len(sheet), bool)
        self.foreign = np.zeros(len(sheet), bool)
        self._is_limit = np.zeros(len(sheet), bool)
        self._has_flux = np.zeros(len(sheet), bool)  # even an unusable one, so it is no limit
        self.readings: list[str] = []

        stated = self._stated_kinds()
        has_flux = not given.column.get("mag") and sheet.column("flux")
        if has_flux:
            self._read("flux", np.ones(len(sheet), bool))
            if sheet.columns("mag") and not given.column.get("flux"):
                self._compare_with_magnitudes()
                self._read("mag", np.isnan(self.flux) & (sheet.layout.mixed | (stated == LIMIT)))
        elif sheet.column("mag"):
            self._read("mag", np.ones(len(sheet), bool))
        elif not has_only_limits(sheet):
            raise InputError(
                f"no magnitudes or fluxes among {sheet.listing}: "
                "name them with --column mag=NAME or --column flux=NAME"
            )
        if name := sheet.column("positive"):
            signless = self.is_magnitude | (not sheet.layout.mixed)
            fainter = (sheet.rows.truth(name, {"-1": 0, **sheet.layout.signs}) == 0) & signless
            self.flux = replaced(self.flux, fainter, -abs(self.flux))  # than the reference image
        self._classify(stated)
        self._find_limits(stated)

    def _stated_kinds(self) -> np.ndarray:
        """What the table says that each row is; UNSTATED where it says nothing."""
        sheet = self._sheet
        stated = np.full(len(sheet), UNSTATED, np.int8)
        if name := sheet.column("forced"):
            stated[sheet.rows.truth(name) == 1] = FORCED
        if name := sheet.column("kind"):
            kinds = " or ".join(sheet.layout.kinds or KINDS)
            expected = f"{kinds}, but an unknown kind; if need be give --column kind="
            named = sheet.rows.coded(name, sheet.layout.kinds or _KINDS, expected)
            stated = replaced(named, named == UNSTATED, stated)
        for name in sheet.columns("remark"):
            stated[sheet.rows.like(name, LIMIT_WORDS)] = LIMIT
        for name in sheet.columns("upper_limit"):
            stated[sheet.rows.truth(name) == 1] = LIMIT
            self.readings.append(f"limits: marked in {name!r}")
        return stated

    def _read(self, role: str, wanted: np.ndarray) -> None:
        """Fill the `wanted` rows from the column of fluxes or that of magnitudes."""
        sheet = self._sheet
        if not wanted.any():
            return
        name = sheet.needed(role)
        unit = sheet.rows.units.get(name) or unit_in(name)
        units = [unit]
        advice = ""
        if not unit and (column := sheet.column("unit")):
            units, index = sheet.rows.labels(column)
            if role == "mag" and column.startswith(HEADER):  # it may speak of other columns
                units = [unit if scale_of(unit).is_magnitude else "" for unit in units]
            advice = f"; if {column!r} says something else, give --column unit="
        groups: dict[Scale, list[int]] = {}
        for number, unit in enumerate(units):
            groups.setdefault(scale_of(unit), []).append(number)
        for scale, numbers in groups.items():
            own = wanted if len(groups) == 1 else wanted & np.isin(index, numbers)
            unit = units[numbers[0]]
            if scale.is_foreign and sheet.layout.open_ended:
                self.foreign |= own
            elif scale.is_foreign or (role == "mag" and math.isfinite(scale.zero_point)):
                raise InputError(
                    f"{name!r} is in {unit[:40]!r}: give magnitudes, or with --column flux=NAME "
                    f"fluxes per frequency, such as nJy{advice}"
                )
            elif own.any():
                self._measure(sheet.keep(own), role, unit, own)

    def _measure(self, sheet: Sheet, role: str, unit: str, own: np.ndarray) -> None:
        """`sheet` has the rows `own`, whose `role` column is in one `unit`."""
        name = sheet.needed(role)
        scale = scale_of(unit)
        if not sheet.column(f"{role}_err"):
            sheet = sheet.with_rows(sheet.rows.with_errors_apart(name))
        rows = sheet.rows
        error_name = f"{name} ±" if f"{name} ±" in rows.names else sheet.needed(f"{role}_err")
        error_unit = rows.units.get(error_name) or unit_in(error_name)
        error_scale = scale_of(error_unit)
        is_magnitude = role == "mag" or scale.is_magnitude
        unlike = math.isfinite(error_scale.zero_point) if is_magnitude else error_scale.is_magnitude
        if error_scale.is_foreign or unlike:
            raise InputError(f"{error_name!r} is in {error_unit!r}: give it the unit of {name!r}")

        values, is_limit = rows.bounds(name)
        errors = rows.numbers(error_name)
        if column := sheet.column("limiting_flux"):
            unseen = np.isnan(values) | (is_magnitude & (values == 0))
            values = replaced(values, unseen, rows.numbers(column))
            is_limit = is_limit | unseen
        place = slice(None) if len(sheet) == len(own) else own
        if is_magnitude:
            is_alone = role == "mag" and (self._given.column.get("mag") or not sheet.column("flux"))
            if is_alone and (self._given.zp is not None or self._given.flux_unit):
                raise InputError(
                    f"a zero point or flux unit was given, but {name!r} holds magnitudes: "
                    "leave it out, or name the fluxes with --column flux=NAME"
                )
            flux = flux_of(_apparent(sheet, name, values))
            system = scale.system
            # 9.99 and 99 stand for none, but a forced flux near zero has a huge error.
            errors = replaced(errors, errors > (98 if sheet.layout.kind == FORCED else 9), np.nan)
            flux_err = flux * errors * FLUX_PER_MAG
            self.readings.append(f"magnitudes: {name!r} with errors {error_name!r}")
        else:
            zero_point, system, reading = zero_point_of(
                sheet, name, unit, self._given, self._default_unit
            )
            if sheet.layout.bare_error_is_limit or sheet.column("limiting_mag"):
                self._has_flux[place] = ~np.isnan(values)
            flux = _in_nanojanskys(replaced(values, values == NO_FLUX, np.nan), zero_point)
            flux_err = _in_nanojanskys(
                errors, error_scale.zero_point if error_scale.system == AB else zero_point
            )
            self.readings.append(f"fluxes: {name!r} with errors {error_name!r}, {reading}")
        self.flux = _filled(self.flux, own, flux)
        self.flux_err = _filled(self.flux_err, own, flux_err)
        self.system[place] = system
        self.is_magnitude[place] = is_magnitude
        self._is_limit[place] = is_limit

    def _compare_with_magnitudes(self) -> None:
        """Refuse fluxes whose zero point the table's own magnitudes contradict."""
        clear = (self.flux > DETECTION_SNR * self.flux_err) & ~self.is_magnitude
        clear &= clear.cumsum() <= 100
        flux = self._sheet.needed("flux")
        mag = self._sheet.columns("mag")[0]
        mags = self._sheet.rows.keep(clear).numbers(mag, strict=False)
        gaps = (mags - mag_of(self.flux[clear]))[(mags > 0) & (mags < FAINTEST_MAG)]
        # No magnitude system is so far from AB, and no host's light shifts all points alike.
        if len(gaps) > 2 and abs(gaps).min() > 2 and np.ptp(gaps) < 0.1:
            raise InputError(
                f"the fluxes in {flux!r} are {abs(gaps.mean()):.1f} mag from the magnitudes in "
                f"{mag!r}: choose with --column 'mag={mag}' or --column 'flux={flux}'"
            )

    def _classify(self, stated: np.ndarray) -> None:
        """Give each measurement its kind, and say whether it is a detection."""
        layout = self._sheet.layout
        self.kind = np.full(len(stated), FORCED, np.uint8)
        self.kind[self.is_magnitude] = DETECTION
        if layout.kind is not None:
            self.kind[~self.is_magnitude | (not layout.mixed)] = layout.kind
        told = stated != UNSTATED
        if layout.mixed and layout.kind == FORCED:  # a forced flux beside the row's alert
            told &= self.is_magnitude | np.isnan(self.flux)
        self.kind = replaced(self.kind, told, stated.view(np.uint8))
        self.kind[self._is_limit] = LIMIT

        self.detected = np.empty(len(stated), bool)
        columns = (np.ascontiguousarray(each) for each in (self.flux, self.flux_err, self.kind))
        _mark_clear(*map(read_only, columns), self.detected)
        self.detected |= stated == DETECTION
        if name := self._sheet.column("detected"):
            said = self._sheet.rows.truth(name)
            self.detected = (said == 1) | (self.detected & (said == UNSTATED))
            if (unseen := (said == 0) & self.is_magnitude).any():
                self.kind[unseen & ~(self.flux_err > 0)] = LIMIT

    def _find_limits(self, stated: np.ndarray) -> None:
        """Make limits of the rows that have only a depth, and put all limits at 5 sigma."""
        sheet = self._sheet
        sigma: np.ndarray | float = self._given.limit_sigma
        if name := sheet.column("limit_sigma"):
            told = sheet.rows.numbers(name)
            sigma = np.where(told > 0, told, sigma)
        if name := sheet.column("limiting_mag"):
            depth = flux_of(_apparent(sheet, name, sheet.rows.numbers(name, "<>")))
            if said := re.search(r"(?i)(?<!\d)([1-9])_?sig|sig(?:ma)?_?([1-9])$", name):
                sigma = float(said[1] or said[2])
            # Lasair repeats the depth as the magnitude, without an error.
            unseen = np.isnan(self.flux) | (np.isclose(self.flux, depth) & ~(self.flux_err > 0))
            unseen &= np.isfinite(depth) & (stated != DETECTION) & ~self.foreign
            unseen &= ~self._has_flux
            self.flux = replaced(self.flux, unseen, depth)
            self.kind[unseen] = LIMIT
            if unseen.any():
                self.readings.append(f"limits: {name!r}")
        if sheet.layout.bare_error_is_limit:
            unseen = np.isnan(self.flux) & ~self._has_flux & (self.flux_err > 0)
            self.flux = replaced(self.flux, unseen, self.flux_err * sigma)
            self.kind[unseen] = LIMIT
        if (is_limit := self.kind == LIMIT).any():
            if np.any(sigma != DETECTION_SNR):
                self.flux = np.where(is_limit, self.flux * (DETECTION_SNR / sigma), self.flux)
            self.flux_err = np.where(is_limit, self.flux / DETECTION_SNR, self.flux_err)
            self.detected &= ~is_limit

    def systems(self) -> np.ndarray:
        """AB, VEGA or UNSTATED for each row: by its unit, else the table, else the user."""
        sheet = self._sheet
        system = self.system
        if (system == AB).all():
            return system
        if (system == UNSTATED).any() and (name := sheet.column("mag_system")):
            expected = "AB or Vega; if it is something else, give --column mag_system="
            system = np.where(system == UNSTATED, sheet.rows.coded(name, SYSTEMS, expected), system)
        if default := self._given.mag_system or sheet.layout.mag_system:
            system = replaced(system, system == UNSTATED, SYSTEMS[plain(default)])
        return replaced(system, np.isnan(self.flux), AB)  # an empty row needs no system


def has_only_limits(sheet: Sheet) -> bool:
    """Whether this is a table of non-detections, as brokers keep beside the detections."""
    others = ("flux", "mag", "flux_err", "mag_err")
    return bool(sheet.columns("limiting_mag")) and not any(map(sheet.columns, others))


def _apparent(sheet: Sheet, name: str, values: np.ndarray) -> np.ndarray:
    """Apparent magnitudes; NaN for the stand-ins 0, 99, -99, -999 and the like."""
    is_stand_in = (values == 0) | (values == -1) | (values == -9) | (abs(values) >= 90)
    values = replaced(values, is_stand_in, np.nan)
    sheet.rows.refuse(name, (values < 0) | (values > FAINTEST_MAG), "is no apparent magnitude")
    return values


def _in_nanojanskys(values: np.ndarray, zero_point: np.ndarray | float) -> np.ndarray:
    if isinstance(zero_point, float) and zero_point == AB_ZERO_POINT:
        return values
    return values * flux_of(zero_point)


def _filled(column: np.ndarray, own: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The column, with `values` in the rows `own`."""
    if len(values) == len(column):
        return values
    column = column.copy()
    column[own] = values
    return column


@kernel(allocates=False)
def _mark_clear(flux: np.ndarray, flux_err: np.ndarray, kind: np.ndarray, out: np.ndarray) -> None:
    """Which fluxes stand far enough above their errors to be detections."""
    for row in range(len(out)):
        needed_snr = DETECTION_SNR if kind[row] == FORCED else MARGINAL_SNR
        out[row] = abs(flux[row]) >= needed_snr * flux_err[row]
