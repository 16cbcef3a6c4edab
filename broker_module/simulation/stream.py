"""A seeded stream of simulated alerts, in time order, and the truth about its objects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from broker_module.alerts import minimal
from broker_module.alerts.batch import join
from broker_module.alerts.surveys import KNOWN
from broker_module.avro import containers
from broker_module.errors import InputError
from broker_module.schema.surveys import ALERT_SURVEYS
from broker_module.simulation.observing import EXPOSURE, observe, spoil
from broker_module.simulation.positions import behind_dust, place
from broker_module.simulation.reporting import ALERT, HISTORY_DAYS, REPORTERS, object_id
from broker_module.simulation.sources import (
    CONTAMINANTS,
    RARITIES,
    TRANSIENTS,
    Kind,
    Source,
    agn,
    asteroid,
)

START_MJD = 61_100  # 2026 March 1
_LEAD_IN = 30  # nights that are observed before the stream starts
_ASTROMETRY = 0.08 / 3600  # degrees
_CHUNK = 1000
_RARE_MAG = 17.8
_RARE_TRIES = 20  # for one that the weather lets a survey see
_FAULTS = ("n_spurious_limits", "n_outliers", "n_offset", "n_small_errors")

TRUTH = pa.schema(
    [
        ("kind", pa.string()),
        ("ztf_id", pa.string()),  # null if that survey issued no alert
        ("lsst_id", pa.string()),
        ("ra", pa.float64()),
        ("dec", pa.float64()),
        ("ebv", pa.float64()),  # of the dust in front of it
        ("redshift", pa.float64()),  # these three are null but for transients
        ("peak_mjd", pa.float64()),  # in rest-frame B, without the dust
        ("peak_mag", pa.float64()),
        ("n_alerts", pa.int32()),
        *((name, pa.int32()) for name in _FAULTS),
    ]
)


class Message(NamedTuple):
    mjd: float
    survey: str
    value: bytes  # a one-record container


@dataclass(frozen=True, eq=False)
class Simulation:
    """Iterating gives the same messages each time. They are encoded as they are asked for."""

    truth: pa.Table  # TRUTH
    _alerts: np.ndarray  # ALERT, in time order
    _exposures: np.ndarray  # EXPOSURE
    _first_id: int

    def __len__(self) -> int:
        return len(self._alerts)

    def __iter__(self) -> Iterator[Message]:
        headers = {
            name: containers.container_header(minimal.schema(KNOWN[name])) for name in REPORTERS
        }
        for mjd, survey, record in self.records():
            yield Message(mjd, survey, headers[survey] + containers.container_block(record))

    def records(self) -> Iterator[tuple[float, str, bytes]]:
        """Each alert's time, survey and bare record under that survey's minimal schema."""
        for start in range(0, len(self), _CHUNK):
            alerts = self._alerts[start : start + _CHUNK]
            records = {}
            for name, report in REPORTERS.items():
                if len(own := alerts[alerts["survey"] == ALERT_SURVEYS.index(name)]):
                    raw = report(own, self._exposures, self._first_id)
                    records[name] = iter(minimal.encode(KNOWN[name], raw))
            times = self._exposures["mjd"][alerts["last"]].tolist()
            for mjd, survey in zip(times, alerts["survey"].tolist()):
                yield mjd, ALERT_SURVEYS[survey], next(records[ALERT_SURVEYS[survey]])


def simulate(
    alerts: int = 2000,
    *,
    nights: int = 60,
    seed: int = 0,
    surveys: Sequence[str] = ("ztf", "lsst"),
    dirty: bool = True,
    rare: bool = False,
    start_mjd: int = START_MJD,
) -> Simulation:
    """Exactly `alerts` alerts over `nights` nights.

    Unless `dirty`, there are only transients, and their photometry has nothing but its noise.
    With `rare`, the last nights also show three fast transients and an odd supernova.
    """
    if not surveys or not set(surveys) <= set(REPORTERS):
        raise InputError(f"can simulate only {' and '.join(REPORTERS)}, not {surveys!r}")
    if alerts < 0 or nights < 1:
        raise InputError("a simulation needs at least one night, and no fewer than 0 alerts")
    sky = _Sky(np.random.default_rng(seed), sorted(set(surveys)), start_mjd, nights, dirty)
    for kind in RARITIES if rare else ():
        sky.add_rarity(kind, alerts - sky.n_alerts)
    while sky.n_alerts < alerts:
        sky.add_object(alerts - sky.n_alerts)
    found = join(sky.alerts, ALERT)
    exposures = join(sky.exposures, EXPOSURE)
    found = found.take(np.argsort(exposures["mjd"][found["last"]], kind="stable"))
    return Simulation(pa.Table.from_pylist(sky.truth, TRUTH), found, exposures, sky.first_id)


class _Sky:
    def __init__(
        self, rng: Generator, surveys: list[str], start: int, nights: int, dirty: bool
    ) -> None:
        self._rng = rng
        self._surveys = surveys
        self._dirty = dirty
        self._start = start
        self._stop = start + nights
        kinds = {**TRANSIENTS, **(CONTAMINANTS if dirty else {})}
        self._kinds = list(kinds)
        self._shares = np.cumsum(list(kinds.values()))
        # Ids are as long as real ones, and streams of different seeds share none.
        self.first_id = int(rng.integers(10**17, 10**18))
        self.alerts: list[np.ndarray] = []
        self.exposures: list[np.ndarray] = []
        self.truth: list[dict[str, Any]] = []
        self.n_alerts = self._n_exposures = 0

    def add_object(self, most: int) -> None:
        """Draw an object, and keep it if it makes any alerts: at most `most` of them."""
        rng = self._rng
        kind = self._kinds[np.searchsorted(self._shares, rng.uniform(0, self._shares[-1]))]
        surveys = self._surveys
        if kind is asteroid or rng.random() < 0.65:
            surveys = [surveys[rng.integers(len(surveys))]]
        mag = 19.8 - rng.exponential(0.7) if "ztf" in surveys else 22.3 - rng.exponential(0.9)
        mjd = rng.uniform(self._start + 2, self._stop + 5)
        self._add(kind, mjd, max(mag, 15), surveys, most)

    def add_rarity(self, kind: Kind, most: int) -> None:
        """Add a bright one that every survey sees, in time to be a target when the stream ends."""
        before = self.n_alerts
        for _ in range(_RARE_TRIES):
            if self.n_alerts == before:
                self._add(kind, self._stop - RARITIES[kind], _RARE_MAG, self._surveys, most)

    def _add(self, kind: Kind, mjd: float, mag: float, surveys: list[str], most: int) -> None:
        rng = self._rng
        source = kind(rng, mjd, mag)
        is_transient = kind in TRANSIENTS or kind in RARITIES
        ra, dec, ebv = place(rng, mjd, extragalactic=is_transient or kind is agn)
        source = behind_dust(source, ebv)

        truth = {"kind": kind.__name__, "ra": ra, "dec": dec, "ebv": ebv}
        before = self.n_alerts
        faults = Counter[str]()
        for survey in surveys:
            rows = observe(rng, survey, source, self._start - _LEAD_IN, self._stop)
            spoiled = spoil(rng, survey, rows) if self._dirty and kind is not asteroid else {}
            alerts = self._alerts_of(survey, source, rows)[: most - (self.n_alerts - before)]
            if not len(alerts):
                continue
            alerts["moving"] = kind is asteroid
            alerts["ra"] = rng.normal(ra, _ASTROMETRY, len(alerts)) % 360
            alerts["dec"] = rng.normal(dec, _ASTROMETRY, len(alerts))
            truth[f"{survey}_id"] = object_id(survey, int(alerts["object"][0]))
            faults.update(spoiled)
            self.alerts.append(alerts)
            self.exposures.append(rows)
            self.n_alerts += len(alerts)
            self._n_exposures += len(rows)
        if self.n_alerts > before:
            if is_transient:
                truth |= {key: getattr(source, key) for key in ("redshift", "peak_mjd", "peak_mag")}
            counts = {name: faults[name] for name in _FAULTS}
            self.truth.append({**truth, **counts, "n_alerts": self.n_alerts - before})

    def _alerts_of(self, survey: str, source: Source, rows: np.ndarray) -> np.ndarray:
        """One for each detection since the stream's start."""
        mjd = rows["mjd"]
        detections = np.flatnonzero(rows["detected"])
        last = detections[mjd[detections] >= self._start]
        alerts = np.zeros(len(last), ALERT)
        if len(last):
            first = np.searchsorted(mjd, mjd[last] - HISTORY_DAYS[survey])
            alerts["first"] = self._n_exposures + first
            alerts["last"] = self._n_exposures + last
            alerts["object"] = self.first_id + len(self.truth)
            alerts["survey"] = ALERT_SURVEYS.index(survey)
            alerts["earliest_mjd"] = mjd[detections[0]] - 365.25 * source.years_known
            alerts["n_earlier"] = np.searchsorted(detections, last) + 1
            alerts["n_earlier"] += int(60 * source.years_known)
            for name in ("reference_mag", "reference_arcsec", "star_score"):
                alerts[name] = getattr(source, name)
        return alerts
