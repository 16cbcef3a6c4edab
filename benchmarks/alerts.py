"""Full-size wire messages under the surveys' official schemas, for the speed table.

Each function takes the folder of public data and returns `count` messages in time order. Real
alerts lend their schemas, their cutouts and the fields that BTS's light curves do not have.
"""

from __future__ import annotations

import io
import itertools
import json
import tarfile
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, Callable

import fastavro
import numpy as np

from broker_module.alerts.decoder import Decoder
from broker_module.avro.containers import container_block, container_header, encode_long
from broker_module.photometry import AB_ZERO_POINT, BANDS, FLUX_PER_MAG
from broker_module.schema.epochs import JD_OF_MJD_ZERO
from broker_module.simulation.reporting import ztf_letters
from broker_module.training.datasets import load

ZTF_TEMPLATE = "ztf_alerts/as_issued/v4.02/ZTF19aaococq_2752190655615010016.avro"
DEEP_FIELD = "rubin_alerts/deep_field_2026-03_v10_0.avro"
RUBIN_PREFIX = b"\0" + (1000).to_bytes(4, "big")

Record = dict[str, Any]
Timed = tuple[float, bytes]


def ztf_messages(data: Path, count: int, forced: bool = False, seed: int = 0) -> list[bytes]:
    """A 4.02 container for each BTS detection, with 30 days of history and, if asked, fp_hists."""
    return _first(count, (_ztf(data, *found, forced) for found in _bts(data, seed)))


def first_detections(data: Path, count: int, survey: str = "ztf", seed: int = 0) -> list[bytes]:
    """Each object's first alert only: with its earlier limits (ZTF) or no history (lsst)."""
    make = (lambda *found: _ztf(*found, forced=False)) if survey == "ztf" else _rubin
    return _first(count, (itertools.islice(make(data, *found), 1) for found in _bts(data, seed)))


def scattered_messages(
    data: Path, numbers: np.ndarray, ra: np.ndarray, dec: np.ndarray
) -> list[bytes]:
    """One ZTF alert, a BTS curve's tenth or last, for each of these objects and positions."""
    curves = (points[:10] for *_, points in _bts(data, 0))
    objects = (
        _ztf(data, *place, points, forced=False, skip=len(points) - 1)
        for place, points in zip(zip(numbers.tolist(), ra.tolist(), dec.tolist()), curves)
    )
    return _first(len(numbers), objects)


def ztf_name(number: int) -> str:
    """In the survey's own form, which AMPEL insists on."""
    return "ZTF21" + ztf_letters(number)


def joined_messages(data: Path, count: int, seed: int = 0) -> list[bytes]:
    """BTS curves whose detections go to ZTF and to Rubin in turn, at one position."""
    objects = (
        itertools.chain(
            _ztf(data, number, ra, dec, points[::2], forced=False),
            _rubin(data, number, ra, dec, points[1::2]),
        )
        for number, ra, dec, points in _bts(data, seed)
    )
    return _first(count, objects)


def rubin_messages(data: Path, count: int) -> list[bytes]:
    """The real deep-field alerts, repeated as other objects, each a little farther north."""
    writer, alerts = real_alerts(data / DEEP_FIELD)

    def copies() -> Iterator[list[Timed]]:
        for copy, alert in ((copy, alert) for copy in itertools.count() for alert in alerts):
            moved = dict(alert["diaSource"], dec=alert["diaSource"]["dec"] + 0.01 * copy)
            for name in ("diaSourceId", "diaObjectId", "ssObjectId"):
                moved[name] = moved[name] and moved[name] + copy * 10**13
            record = alert | {"diaSourceId": moved["diaSourceId"], "diaSource": moved}
            yield [(moved["midpointMjdTai"], RUBIN_PREFIX + writer.encode(record))]

    return _first(count, copies())


def write_folder(messages: list[bytes], folder: Path) -> Path:
    """One file for each message."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, message in _shuffled(messages):
        (folder / name).write_bytes(message)
    return folder


def write_tarball(messages: list[bytes], path: Path) -> Path:
    """As ZTF's archive has a night: gzipped, unless `path` ends in .tar."""
    options: Any = {"mode": "w"} if path.suffix == ".tar" else {"mode": "w:gz", "compresslevel": 6}
    with tarfile.open(path, format=tarfile.GNU_FORMAT, **options) as archive:
        for name, message in _shuffled(messages):
            member = tarfile.TarInfo(name)
            member.size = len(message)
            archive.addfile(member, io.BytesIO(message))
    return path


def write_container(messages: list[bytes], path: Path) -> Path:
    """One uncompressed container; the messages must share a schema."""
    decoded = Decoder().decode(messages)
    [schema] = {original.schema for original in decoded.originals}
    with path.open("wb") as stream:
        stream.write(container_header(schema.text))
        stream.writelines(container_block(bytes(decoded.record(i))) for i in range(len(messages)))
    return path


def _shuffled(messages: list[bytes]) -> Iterator[tuple[str, bytes]]:
    for name, index in enumerate(np.random.default_rng(0).permutation(len(messages))):
        yield f"{name:07}.avro", messages[index]


def _first(count: int, objects: Iterable[Iterable[Timed]]) -> list[bytes]:
    timed = itertools.islice(itertools.chain.from_iterable(objects), count)
    return [message for _, message in sorted(timed, key=lambda pair: pair[0])]


class EncodedRows(bytes):
    """A history that is encoded already."""

    @classmethod
    def of(cls, rows: list[Any]) -> EncodedRows:
        return cls(b"".join([encode_long(len(rows)), *rows, b"\0"]))


class _Writer:
    """fastavro's encoding, with each row of a history encoded once however many alerts carry it."""

    def __init__(self, text: str) -> None:
        self.header = container_header(text)
        self._named: dict[str, Any] = {}
        self._fields = fastavro.parse_schema(json.loads(text), self._named)["fields"]
        self._rows: dict[int, tuple[Record, bytes]] = {}

    def encode(self, alert: Record) -> bytes:
        parts = []
        for field in self._fields:
            value, kind = alert[field["name"]], field["type"]
            if isinstance(value, list) and value:
                items = kind[1 - kind.index("null")]["items"]
                value = EncodedRows.of([self._row(items, row) for row in value])
            if isinstance(value, EncodedRows):
                parts += [encode_long(1 - kind.index("null")), value]
            else:
                parts.append(self._value(kind, value))
        return b"".join(parts)

    def row_encoder(self, table: str) -> Callable[[Record], bytes]:
        [kind] = [field["type"] for field in self._fields if field["name"] == table]
        return partial(self._value, kind[1 - kind.index("null")]["items"])

    def _row(self, kind: Any, row: Record) -> bytes:
        if id(row) not in self._rows:
            self._rows[id(row)] = row, self._value(kind, row)
        return self._rows[id(row)][1]

    def _value(self, kind: Any, value: Any) -> bytes:
        stream = io.BytesIO()
        holder = {"type": "record", "name": "holder", "fields": [{"name": "value", "type": kind}]}
        parsed = holder | {"__fastavro_parsed": True, "__named_schemas": self._named}
        fastavro.schemaless_writer(stream, parsed, {"value": value})
        return stream.getvalue()


@cache
def real_alerts(path: Path) -> tuple[_Writer, list[Record]]:
    with path.open("rb") as stream:
        reader = fastavro.reader(stream)
        return _Writer(reader.metadata["avro.schema"]), list(reader)


def _bts(data: Path, seed: int) -> Iterator[tuple[int, float, float, np.ndarray]]:
    """BTS curves in a random order and at random positions, over and over."""
    sample, rng = load(data, "bts"), np.random.default_rng(seed)
    order = itertools.cycle(rng.permutation(len(sample.objects)))
    for number, index in enumerate(order, 1):
        if len(points := sample.curve(index)):
            yield number, rng.uniform(0, 360), rng.uniform(-25, 30), points


def _ztf(
    data: Path, number: int, ra: float, dec: float, points: np.ndarray, forced: bool, skip: int = 0
) -> Iterator[Timed]:
    writer, [template] = real_alerts(data / ZTF_TEMPLATE)
    a_detection = next(row for row in template["prv_candidates"] if row["magpsf"])
    a_limit = next(row for row in template["prv_candidates"] if not row["magpsf"])
    a_forced = template["fp_hists"][0] | {"procstatus": "0"}
    per_count = 10 ** (0.4 * (AB_ZERO_POINT - a_forced["magzpsci"]))
    rng = np.random.default_rng(number)

    history: list[tuple[Record, Record]] = []  # each exposure in prv_candidates and in fp_hists

    def observed(mjd: float, fid: int, row: Record, flux: float, error: float) -> None:
        exposure = {"jd": mjd + JD_OF_MJD_ZERO, "fid": fid}
        counts = {"forcediffimflux": flux / per_count, "forcediffimfluxunc": error / per_count}
        history.append((row | exposure, a_forced | exposure | counts))

    # BTS lists no limits. Real alerts have them, so there are some from before the first detection.
    for days in range(30, 5, -3):
        for fid in (1, 2):
            mjd = points["mjd"][0] - days + 0.03 * fid
            observed(mjd, fid, a_limit | {"diffmaglim": 20.3}, rng.normal(0, 5500), 5500)

    for i, (mjd, flux, error, band) in enumerate(
        points[["mjd", "flux", "flux_err", "band"]].tolist()
    ):
        measured = {
            "candid": 10**18 + 10**4 * number + i,
            "magpsf": AB_ZERO_POINT - 2.5 * np.log10(flux),
            "sigmapsf": error / flux / FLUX_PER_MAG,
            "isdiffpos": "t",
            "ra": ra,
            "dec": dec,
        }
        observed(mjd, band - BANDS.index("ztf_g") + 1, a_detection | measured, flux, error)
        if i < skip:
            continue
        now = history[-1][0]
        recent = [pair for pair in history[:-1] if pair[0]["jd"] > now["jd"] - 30]
        surroundings = _BESIDE_A_GALAXY | {"ndethist": i + 1}
        surroundings["jdstarthist"] = points["mjd"][0] + JD_OF_MJD_ZERO
        exposure = {"jd": now["jd"], "fid": now["fid"]}
        alert = template | {
            "objectId": ztf_name(number),
            "candid": measured["candid"],
            "candidate": template["candidate"] | surroundings | measured | exposure,
            "prv_candidates": [row for row, _ in recent],
            "fp_hists": [row for _, row in recent] if forced else None,
        }
        yield mjd, writer.header + container_block(writer.encode(alert))


_BESIDE_A_GALAXY = {"sgscore1": 0.05, "distpsnr1": 3.0, "distnr": 3.0, "magnr": 19.0, "drb": 0.99}
_BESIDE_A_GALAXY["ssdistnr"] = -999.0


def _rubin(data: Path, number: int, ra: float, dec: float, points: np.ndarray) -> Iterator[Timed]:
    writer, [template, *_] = real_alerts(data / DEEP_FIELD)
    place = {"diaObjectId": 3 * 10**17 + number, "ra": ra, "dec": dec}
    sources: list[Record] = []
    forced: list[Record] = []
    for i, (mjd, flux, error, band) in enumerate(
        points[["mjd", "flux", "flux_err", "band"]].tolist()
    ):
        measured = place | {"midpointMjdTai": mjd, "band": BANDS[band][-1], "visit": int(mjd * 1e6)}
        measured |= {"psfFlux": flux, "psfFluxErr": error, "templateFlux": 0.0}
        source = template["diaSource"] | measured | {"diaSourceId": 10**17 + 10**4 * number + i}
        forced.append(template["prvDiaForcedSources"][0] | measured)
        alert = template | {
            "diaSourceId": source["diaSourceId"],
            "diaSource": source,
            "prvDiaSources": sources or None,
            "prvDiaForcedSources": forced if sources else None,
            "diaObject": template["diaObject"] | place | {"nDiaSources": i + 1},
        }
        yield mjd, RUBIN_PREFIX + writer.encode(alert)
        sources.append(source)
