"""Part of a night in Rubin's second year, Kafka to Kafka through the real worker. Linux only.

    uv run python -m benchmarks.night DATA_FOLDER [--smoke]

50,000 alerts under Rubin's schema, with real cutouts and rows, meet a history of a million
sources that holds the past year of each alerted one. They are sent a gigabyte at a time.
MIX is our estimate of that year, with more deep-field sources than the survey plans.
"""

from __future__ import annotations

import itertools
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Callable, NamedTuple

import click
import numpy as np

from benchmarks import history_inputs
from benchmarks.alerts import DEEP_FIELD, RUBIN_PREFIX, EncodedRows, Record, real_alerts
from benchmarks.timing import heading, row
from benchmarks.worker import local_kafka, worker_speed
from broker_module.alerts.decoder import Decoder
from broker_module.history.store import open_store
from broker_module.photometry import BANDS, DETECTION_SNR, flux_of
from broker_module.simulation import sources
from broker_module.simulation.observing import CADENCES

TONIGHT = 61_600.2
FIRST_ID = 3 * 10**17


class Kind(NamedTuple):
    """One kind of alert. Each of its visits has a forced row, and some have a detection too."""

    name: str
    share: float
    source: Callable[..., sources.Source]
    days: float = 0
    visits: int = 1
    detections: int = 1


MIX = (
    Kind("Asteroid", 0.12, sources.asteroid),
    Kind("New source", 0.08, sources.sn_ia),
    Kind("Supernova", 0.05, sources.sn_ia, 45, 30, 22),
    Kind("Variable star", 0.50, sources.variable_star, 365, 200, 120),
    Kind("AGN", 0.15, sources.agn, 365, 200, 80),
    Kind("Deep-field star", 0.05, sources.variable_star, 365, 850, 300),
    Kind("Deep-field AGN", 0.05, sources.agn, 365, 850, 300),
)


class Curve(NamedTuple):
    """What a source's alerts say of it: tonight's alert, and the one before if there was one."""

    kind: Kind
    tonight: Record
    before: Record | None


class _RowTemplate:
    """A real row, encoded once, whose measurement can be replaced. fastavro would take minutes."""

    def __init__(self, encode: Callable[[Record], bytes], real: Record) -> None:
        marks = {"midpointMjdTai": 0.123456789, "psfFlux": 1.2345678, "psfFluxErr": 2.3456789}
        self._bytes = encode(real | marks | {"band": "g"})
        other_band = encode(real | marks | {"band": "r"})
        self._band = next(i for i, byte in enumerate(other_band) if byte != self._bytes[i])
        self._mjd, self._flux, self._error = (
            self._bytes.index(struct.pack(f"<{form}", mark))
            for form, mark in zip("dff", marks.values())
        )

    def holding(self, visit: Record) -> bytearray:
        encoded = bytearray(self._bytes)
        struct.pack_into("<d", encoded, self._mjd, visit["midpointMjdTai"])
        struct.pack_into("<f", encoded, self._flux, visit["psfFlux"])
        struct.pack_into("<f", encoded, self._error, visit["psfFluxErr"])
        encoded[self._band] = ord(visit["band"])
        return encoded


class Night:
    """`count` alerts, each of another source. One in 25 has a light curve of its own."""

    def __init__(self, data: Path, count: int, seed: int) -> None:
        self._rng = rng = np.random.default_rng(seed)
        self._writer, real = real_alerts(data / DEEP_FIELD)
        self._alert = real[0]
        self._rows = {}
        for table in ("prvDiaSources", "prvDiaForcedSources"):
            rows = [each for alert in real for each in alert[table] or ()]
            encode = self._writer.row_encoder(table)
            self._rows[table] = [_RowTemplate(encode, rows[i]) for i in rng.choice(len(rows), 500)]
        pool = [self._curve(kind) for kind in MIX for _ in range(round(kind.share * count / 25))]
        self.curves = [pool[i % len(pool)] for i in rng.permutation(count)]

    def _curve(self, kind: Kind) -> Curve:
        rng = self._rng
        source = kind.source(rng, TONIGHT - rng.uniform(-8, 25), rng.uniform(20, 22.5))
        mjd = (
            TONIGHT - np.append(np.sort(rng.uniform(0.01, 1, kind.visits - 1))[::-1], 0) * kind.days
        )
        band = rng.choice(CADENCES["lsst"].pairs.ravel(), kind.visits)
        truth = source.flux(mjd, band)
        # The noise is what leaves the stated number of detections, tonight's among them.
        detected = np.argsort(-abs(truth[:-1]))[: kind.detections - 1]
        least = abs(truth[detected if len(detected) else -1]).min()
        error = np.hypot(max(least / DETECTION_SNR, 100), 0.015 * truth)
        measured = mjd, [BANDS[each][-1] for each in band], rng.normal(truth, error), error
        names = "midpointMjdTai", "band", "psfFlux", "psfFluxErr"
        visits = [dict(zip(names, values)) for values in zip(*measured)]
        under = flux_of(source.reference_mag) if source.reference_arcsec < 1 else 0.0
        order = [*sorted(detected), kind.visits - 1]
        encoded = {
            "prvDiaSources": self._encoded("prvDiaSources", [visits[i] for i in order]),
            "prvDiaForcedSources": self._encoded("prvDiaForcedSources", visits),
        }

        def alert(number: int) -> Record:
            """That of the detection with this number."""
            counts = number, order[number] + 1 if number else 0
            return {
                "diaSource": self._alert["diaSource"]
                | visits[order[number]]
                | {"templateFlux": under},
                "diaObject": self._alert["diaObject"] | {"nDiaSources": number + 1},
                **{
                    table: EncodedRows.of(rows[:count]) if count else None
                    for (table, rows), count in zip(encoded.items(), counts)
                },
            }

        return Curve(kind, alert(len(order) - 1), alert(len(order) - 2) if len(order) > 1 else None)

    def _encoded(self, table: str, visits: list[Record]) -> list[bytearray]:
        templates = self._rows[table]
        chosen = self._rng.choice(len(templates), len(visits))
        return [templates[i].holding(visit) for i, visit in zip(chosen.tolist(), visits)]

    def messages(self, tonight: bool = True) -> Iterator[bytes]:
        """Tonight's alerts, or else the latest earlier one of each source that has any."""
        ra, dec = history_inputs.position(np.arange(len(self.curves)))
        for number, curve in enumerate(self.curves):
            if parts := curve.tonight if tonight else curve.before:
                moving = curve.kind.source is sources.asteroid
                ids = {"ssObjectId" if moving else "diaObjectId": FIRST_ID + number}
                own = {
                    "diaObjectId": 0,
                    "ssObjectId": 0,
                    "ra": ra[number],
                    "dec": dec[number],
                } | ids
                alert_id = {"diaSourceId": FIRST_ID + 2 * number + tonight}
                alert = self._alert | parts | alert_id
                alert["diaSource"] = parts["diaSource"] | own | alert_id
                alert["diaObject"] = None if moving else parts["diaObject"] | ids
                yield RUBIN_PREFIX + self._writer.encode(alert)


def fill_history(path: Path, night: Night, n_sources: int) -> None:
    """The alerted sources get their past, and the others one detection each."""
    known = sum(curve.before is not None for curve in night.curves)
    others = len(night.curves) + np.arange(n_sources - known)
    decoder, earlier = Decoder(), night.messages(tonight=False)
    with open_store(path) as store:
        history_inputs.add(store, history_inputs.night(history_inputs.RUBIN, others, 0))
        while messages := list(itertools.islice(earlier, history_inputs.BATCH)):
            history_inputs.add(store, [decoder.decode(messages).alerts])


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--smoke", is_flag=True, help="A fiftieth of it, to check the benchmark itself.")
@click.option("--seed", default=0, show_default=True)
def main(data: Path, smoke: bool, seed: int) -> None:
    count, n_sources = (1000, 20_000) if smoke else (50_000, 1_000_000)
    night = Night(data, count, seed)
    sizes: dict[Kind, list[int]] = {kind: [] for kind in MIX}

    def weighed() -> Iterator[bytes]:
        for curve, message in zip(night.curves, night.messages()):
            sizes[curve.kind].append(len(message))
            yield message

    with tempfile.TemporaryDirectory() as folder:
        history = Path(folder, "history.sqlite")
        fill_history(history, night, n_sources)
        with local_kafka() as kafka:
            speed = worker_speed(kafka, weighed(), history)

    heading("Alert", "Share", "Rows", "kB")
    for kind, weights in sizes.items():
        rows = kind.detections + (kind.visits if kind.days else 0)
        row(kind.name, f"{len(weights) / count:.0%}", f"{rows:,}", f"{np.mean(weights) / 1e3:.0f}")
    heading("Alerts a CPU second", "By the clock", "Peak MB", "kB a packet", "kB as stored")
    rates = (f"{rate:,.0f}" for rate in (speed.per_cpu_second, speed.per_second))
    weights = (f"{size / 1e3:.1f}" for size in (speed.sent_bytes, speed.stored_bytes))
    row(*rates, f"{speed.peak_bytes / 1e6:.0f}", *weights)


if __name__ == "__main__":
    main()
