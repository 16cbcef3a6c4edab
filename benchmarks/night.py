"""Part of a night in Rubin's second year, Kafka to Kafka through the real worker. Linux only.

    uv run python -m benchmarks.night DATA_FOLDER [--beside CHECKOUT] [--smoke]

25,000 alerts under Rubin's schema, with real cutouts and rows, meet a history of a million
sources that holds the past year of each alerted one. They go a gigabyte at a time to a worker on
SQLite, one on PostgreSQL, two on PostgreSQL, and one of the other release, in turn.
MIX is our estimate of that year, with more deep-field sources than the survey plans.
"""

from __future__ import annotations

import itertools
import shutil
import struct
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Callable, NamedTuple

import click
import numpy as np
import psycopg

from benchmarks import history_inputs
from benchmarks.alerts import DEEP_FIELD, RUBIN_PREFIX, EncodedRows, Record, real_alerts
from benchmarks.catalogue import usual_catalogue
from benchmarks.timing import heading, row
from benchmarks.worker import Setup, local_kafka, speeds_in_turn
from broker_module.alerts.batch import Alerts
from broker_module.alerts.decoder import Decoder
from broker_module.history.store import open_store
from broker_module.photometry import BANDS, DETECTION_SNR, flux_of
from broker_module.simulation import sources
from broker_module.simulation.observing import CADENCES
from tests.postgres import Server, running_server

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


def fill_histories(locations: list[Path | str], night: Night, n_sources: int) -> None:
    """The alerted sources get their past, and the others one detection each."""
    known = sum(curve.before is not None for curve in night.curves)
    others = len(night.curves) + np.arange(n_sources - known)
    decoder, earlier = Decoder(), night.messages(tonight=False)
    with ExitStack() as stack:
        stores = [stack.enter_context(open_store(location)) for location in locations]

        def add(alerts: Alerts) -> None:
            for store in stores:
                history_inputs.add(store, [alerts])

        for alerts in history_inputs.night(history_inputs.RUBIN, others, 0, 5000):
            add(alerts)
        while messages := list(itertools.islice(earlier, history_inputs.BATCH)):
            add(decoder.decode(messages).alerts)


def _setups(
    folder: Path, server: Server, night: Night, n_sources: int, checkout: Path | None
) -> dict[str, Setup]:
    """Each has a history of its own, with the same contents."""
    path, url = folder / "history.sqlite", server.new_database()
    fill_histories([path, url], night, n_sources)
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("VACUUM ANALYZE")  # as the server would have, since those nights
    copy = server.new_database(like=url.rpartition("/")[2])
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CHECKPOINT")
    settings = {"galaxies": usual_catalogue()}
    setups = {
        "SQLite": Setup(path, settings),
        "PostgreSQL": Setup(url, settings, server=server),
        "PostgreSQL, two workers": Setup(copy, settings, workers=2, server=server),
    }
    if checkout:
        history = Path(shutil.copy(path, folder / "other.sqlite"))
        setups[f"SQLite, {checkout.name}"] = Setup(history, checkout=checkout)
    return setups


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--smoke", is_flag=True, help="A small part, to check the benchmark itself.")
@click.option("--seed", default=0, show_default=True)
@click.option("--beside", type=Path, help="The checkout of another release, to time in turn.")
def main(data: Path, smoke: bool, seed: int, beside: Path | None) -> None:
    count, n_sources = (1000, 20_000) if smoke else (25_000, 1_000_000)
    night = Night(data, count, seed)
    sizes: dict[Kind, list[int]] = {kind: [] for kind in MIX}

    def weighed() -> Iterator[bytes]:
        for curve, message in zip(night.curves, night.messages()):
            sizes[curve.kind].append(len(message))
            yield message

    with tempfile.TemporaryDirectory() as folder, running_server() as server:
        setups = _setups(Path(folder), server, night, n_sources, beside)
        with local_kafka() as kafka:
            speeds = speeds_in_turn(kafka, weighed(), list(setups.values()), floor=True)

    heading("Alert", "Share", "Rows", "kB")
    for kind, weights in sizes.items():
        rows = kind.detections + (kind.visits if kind.days else 0)
        row(kind.name, f"{len(weights) / count:.0%}", f"{rows:,}", f"{np.mean(weights) / 1e3:.0f}")
    names = "Alerts a CPU second", "Against the first", "By the clock", "The server's share of CPU"
    heading("History", *names, "Peak MB", "kB a packet", "kB as stored")
    for name, speed in zip(setups, speeds):
        row(
            name,
            f"{speed.per_cpu_second:,.0f}",
            f"{speed.per_cpu_second / speeds[0].per_cpu_second:.2f}",
            f"{speed.per_second:,.0f}",
            f"{speed.server_share:.0%}",
            f"{speed.peak_bytes / 1e6:.0f}",
            f"{speed.sent_bytes / 1e3:.1f}",
            f"{speed.stored_bytes / 1e3:.1f}",
        )
    row("None: only reading and writing", f"{1 / speeds[0].floor_seconds:,.0f}", *[""] * 6)


if __name__ == "__main__":
    main()
