"""A table's band labels as a model's bands, and its fluxes moved to the AB system."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from broker_module.errors import InputError
from broker_module.schema.surveys import BAND_NAMED, SURVEY_OF_BAND
from broker_module.tables.bands import SURVEYS, bands_called, full_name, survey_named
from broker_module.tables.columns import HEADER, listing, plain
from broker_module.tables.conventions import Conventions
from broker_module.tables.layouts import Layout
from broker_module.tables.quantities.units import VEGA
from broker_module.tables.repeats import spread
from broker_module.tables.rows import UNSTATED
from broker_module.tables.sheet import Sheet

UNKNOWN, UNWANTED, ABSENT = -1, -2, -3  # in place of a band's number


class BandLabels:
    """Keeps account of the labels met: those `taken` for each band, and the `unknown`."""

    def __init__(self, given: Conventions, bands: Sequence[str]) -> None:
        self._given = given
        self._bands = tuple(bands)
        self._own = [band for band in bands if band not in BAND_NAMED]
        self.taken: dict[str, dict[str, None]] = {}
        self.unknown: dict[str, None] = {}
        renamed = {} if isinstance(given.band, str) else given.band
        self._renamed = {k: full_name(name, self._own) or name for k, name in renamed.items()}
        for label, name in self._renamed.items():
            if name not in ("", *bands):
                raise InputError(
                    f"--band {label}={name}: choose from {', '.join(bands)}, "
                    "or give its curve with --passband"
                )

    def numbers(self, sheet: Sheet) -> np.ndarray:
        """Each row's position among the bands."""
        layout = sheet.layout
        name = sheet.column("band")
        if isinstance(self._given.band, str):
            if name and not name.startswith(HEADER):
                raise InputError(f"the bands are in {name!r}: give --band LABEL=BAND to name one")
            name = "--band"
            labels = [self._given.band]
            index: np.ndarray = np.zeros(len(sheet), np.int32)
        else:
            name = sheet.needed("band", "; or, if all rows have one, give it as in --band ztf_r")
            labels, index = sheet.rows.labels(name)
        usual = _usual_survey(sheet, name)
        sources = [""]
        pairs = np.arange(len(labels))  # of a label and a source, each as one number
        if (source_name := sheet.column("survey")) and not source_name.startswith(HEADER):
            sources, source_index = sheet.rows.labels(source_name)
            pairs, index = np.unique(index.astype(int) * len(sources) + source_index, False, True)
        numbers = []
        unknown: dict[str, None] = {}
        for pair in pairs.tolist():
            label = labels[pair // len(sources)]
            source = sources[pair % len(sources)]
            source = layout.surveys.get(source.removesuffix(".0"), source)
            band = self._band(label, source, usual, layout)
            if band:
                self.taken.setdefault(band, {})[label] = None
            elif band is None and label:
                unknown[f"{source}:{label}" if survey_named(source) else label] = None
            absent = UNWANTED if band == "" else UNKNOWN if label else ABSENT
            numbers.append(self._bands.index(band) if band else absent)
        # A service's own name for a band that we lack needs no question, but a bare `g` does.
        doubtful = not (usual or layout.other_surveys) and any(
            bands_called(u, SURVEYS) for u in unknown
        )
        if unknown and not (self._given.skip_unknown_bands or (layout.open_ended and not doubtful)):
            self._refuse(list(unknown), name, bool(self._given.surveys))
        self.unknown.update(unknown)
        return spread(numbers, index)

    def _band(self, label: str, source: str, usual: list[str], layout: Layout) -> str | None:
        """The band that a label means; '' if the user wants it left out, None if it is unknown.

        `source` is what the row says of its survey, and `usual` what the whole table does. Both
        count for more than the surveys that the user named.
        """
        for key in (f"{source}:{label}", label):
            if key in self._renamed:
                return self._renamed[key]
        if band := full_name(label, self._own) or layout.labels.get(label.removesuffix(".0")):
            return band
        if stated := survey_named(source):
            found = bands_called(label, [stated])
        else:
            choices = (usual, self._given.surveys, layout.other_surveys)
            found = next(filter(None, (bands_called(label, each) for each in choices)), [])
        if len(found) > 1:
            raise InputError(
                f"band {label!r} could be {' or '.join(found)}: choose with --band {label}=BAND"
            )
        return found[0] if found else None

    def _refuse(self, unknown: list[str], column: str, has_survey: bool) -> None:
        label = unknown[0][:40]
        survey = ""
        if not has_survey and ":" not in label:
            survey = f"name the survey with --survey ({', '.join(SURVEYS)}), "
        raise InputError(
            f"unknown band {label!r}: which passbands are {listing(unknown)} in column {column!r}? "
            f"Please {survey}rename them as in "
            f"--band '{label}=ztf_g', give a curve with --passband "
            f"'{label.rpartition(':')[2]}=FILE', or leave them out with --skip-unknown-bands"
        )

    def to_ab(self, band: np.ndarray, system: np.ndarray, layout: Layout) -> np.ndarray | None:
        """The factor that puts each row's flux on the AB system; NaN for rows to leave out.

        None if all are on it.
        """
        if (unstated := system == UNSTATED).any():
            either = np.array(
                [b in self._own or SURVEY_OF_BAND[b].either_system for b in self._bands]
            )
            if len(doubtful := band[unstated & either[band]]):
                raise InputError(
                    f"{self._bands[doubtful[0]]} may be on the AB or the Vega system: "
                    "give --mag-system ab or --mag-system vega"
                )
        if not (on_vega := system == VEGA).any():
            return None
        known = {name: entry.vega_offset for name, entry in BAND_NAMED.items()}
        known |= self._given.vega_offset
        offsets = np.array([known.get(name) for name in self._bands], float)  # None gives NaN
        factor = np.where(on_vega, (10 ** (-0.4 * offsets))[band], 1)
        if np.isnan(factor).any() and not (self._given.skip_unknown_bands or layout.open_ended):
            lacking = self._bands[band[np.isnan(factor)][0]]
            raise InputError(
                f"some {lacking} rows are on the Vega system: give AB minus Vega with "
                f"--vega-offset {lacking}=MAG, or leave them out with --skip-unknown-bands"
            )
        return factor

    def account(self) -> list[str]:
        renamed = [
            f"{'/'.join(self.taken[band])} as {band}"
            for band in self._bands
            if list(self.taken.get(band, [band])) != [band]
        ]
        lines = [f"bands: {', '.join(renamed)}"] if renamed else []
        if self.unknown:
            lines.append(f"unknown bands: {listing(list(self.unknown))}")
        return lines


def _usual_survey(sheet: Sheet, band_column: str) -> list[str]:
    """The survey of the whole table, by its layout or its header; none if it does not say."""
    if plain(band_column) == "fid" or sheet.layout.survey:
        return [sheet.layout.survey or "ztf"]
    keys = [name for name in sheet.columns("survey") if name.startswith(HEADER)]
    for key in keys:
        if surveys := {*filter(None, map(survey_named, sheet.rows.labels(key)[0]))}:
            return sorted(surveys)
    return []
