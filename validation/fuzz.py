"""Mutated messages through Decoder, Pipeline and Framer: each must give a packet or a rejection.

    python -m validation.fuzz --messages 1000000 --data DATA
    NUMBA_BOUNDSCHECK=1 python -m validation.fuzz --messages 1000000 --data DATA

Then messages past each stated limit must be refused, with the process's memory capped.
"""

from __future__ import annotations

import bz2
import faulthandler
import json
import lzma
import os
import random
import re
import resource
import struct
import sys
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import pyarrow as pa

from broker_module.alerts.decoder import Decoder
from broker_module.alerts.files import read_messages
from broker_module.alerts.limits import MAX_ROWS
from broker_module.avro import limits
from broker_module.avro.containers import container_block, container_header, encode_long
from broker_module.history.store import open_store
from broker_module.packets.framing import Framer
from broker_module.packets.reading import PacketReader
from broker_module.pipeline import Pipeline
from broker_module.simulation.stream import simulate
from tests.alerts.brokers import babamul
from tests.alerts.samples import detection, forced, limit, source, ztf_alert

BATCH = 500
BATCHES_PER_STORE = 40
HANG_SECONDS = 600  # for one batch, compiling included
SPARE_MEMORY = 512 * limits.MIB

NUMBERS = [0.0, -0.0, -1.0, 1e-5, 39.9, -999.0, -99999.0, 1e14, -1e14, 3e38, np.inf, np.nan]
NUMBERS += [15_021.0, 124_592.0, 2_415_022.0, 2_524_590.0, 90.0, -90.0, 360.0, 5e-324]
LENGTHS = [b"\x01", b"\x00", b"\xff" * 9 + b"\x01", b"\xff" * 12]
LENGTHS += [encode_long(2**power - 1) for power in (7, 16, 31, 32, 62, 63)]
TYPES = ["null", "boolean", "int", "long", "float", "double", "string", "bytes", "alert", "?"]
TYPES += [[], {}, None, 7, {"type": "array", "items": "null"}, {"type": "map", "values": "long"}]
TYPES += [{"type": "fixed", "name": "f", "size": size} for size in (-1, 0, 3, 2**31 - 1, 1e99)]


class Seed(NamedTuple):
    message: bytes
    schema: str
    record: bytes
    values: list[tuple[int, str]]  # where the record holds a number that we use, and its format


def seeds(data: Path | None) -> list[Seed]:
    """Simulated alerts, some as full packets or Babamul's, and any real ones in the data folder."""
    messages = [message.value for message in simulate(600, seed=1)]
    decoded = Decoder().decode(messages[::30])
    messages += Framer(full=True).frame(Pipeline(None).process(decoded.alerts), decoded)[1]
    ztf = ztf_alert(detection(), [limit(-4), detection(-2), detection(-1)], [forced(-3)])
    rubin = {"diaSource": source(), "prvDiaSources": [source(-day) for day in range(1, 9)]}
    messages += [babamul(ztf, rubin), babamul(rubin, ztf)] * 30
    if data:
        folders = [
            data / "ztf_alerts" / "as_issued",
            data / "ztf_alerts" / "fink_avro",
            data / "rubin_alerts",
            *data.glob("el*/*.avro"),
        ]
        messages += [message for _, message in read_messages(folders)]
    found, decoder = [], Decoder()
    for message in messages:
        decoded = decoder.decode([message])
        record = bytes(decoded.record(0))
        found.append(Seed(message, decoded.schema(0).text, record, _values(record)))
    return found


def _values(record: bytes) -> list[tuple[int, str]]:
    """Places that follow a union's tag and read as numbers of a likely size."""
    places = []
    for match in re.finditer(b"[\0\2](?=.{8})", record[:20_000], re.DOTALL):
        for form in ("<d", "<f"):
            if 1e-2 < abs(struct.unpack_from(form, record, match.end())[0]) < 1e7:
                places.append((match.end(), form))
                break
    return places


_header = lru_cache(container_header)


def wrap(schema: str, record: bytes, codec: str = "null", count: int = 1) -> bytes:
    return _header(schema, codec) + container_block(record, count)


def damage(rng: random.Random, content: bytes) -> bytes:
    """A few changes of bytes, more often near the start, which is before any cutout."""
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 1, 1, 2, 3, 12])):
        at = int(rng.random() ** 3 * len(data))
        if rng.random() < 0.1:
            at = max(len(data) - 1 - at, 0)
        action = rng.randrange(15)
        if action < 3:
            data[at : at + 1] = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
        elif action < 7:
            size = 1 if action < 5 else 8
            data[at : at + size] = rng.randbytes(size)
        elif action < 9:
            data[at : at + 1] = rng.choice(LENGTHS)
        elif action < 11:
            data[at:at] = rng.randbytes(rng.randrange(1, 9))
        elif action < 13:
            start = rng.randrange(len(content))
            data[at : at + rng.randrange(60)] = content[start : start + 60]
        else:
            del data[at : at + (rng.randrange(1, 40) if action == 13 else len(data))]
    return bytes(data)


def wild_values(rng: random.Random, seed: Seed) -> bytes:
    """The record with other numbers in it, so that it gets as far as the history and the fit."""
    data = bytearray(seed.record)
    for at, form in rng.choices(seed.values, k=rng.choice([1, 3, 10, 40])):
        [old] = struct.unpack_from(form, seed.record, at)
        action, draw = rng.randrange(4), rng.uniform(-9, 9)
        new = (-old, old * 10**draw, old + 4 * draw)[action - 1] if action else rng.choice(NUMBERS)
        struct.pack_into(form, data, at, new)
    return bytes(data)


def other_schema(rng: random.Random, text: str) -> str:
    """The schema with one part replaced, dropped, repeated or moved."""
    root = [json.loads(text)]
    parent: Any = root
    key: Any = 0
    while isinstance(parent[key], (list, dict)) and parent[key] and rng.random() < 0.9:
        parent = parent[key]
        keys = range(len(parent)) if isinstance(parent, list) else [*parent, *list(parent)[-1:] * 4]
        key = rng.choice(keys)
    action = rng.randrange(5)
    if action == 0 and parent is not root:
        del parent[key]
    elif action == 1 and isinstance(parent, list):
        parent.insert(
            rng.randrange(len(parent)), parent[key] if rng.random() < 0.5 else parent.pop(key)
        )
    elif action == 2:
        parent[key] = rng.choice([[parent[key]], {"type": parent[key]}])
    else:
        parent[key] = rng.choice(TYPES)
    return json.dumps(root[0])


def mutate(rng: random.Random, seed: Seed) -> bytes:
    choice = rng.random()
    if choice < 0.35:
        return wrap(seed.schema, wild_values(rng, seed))
    if choice < 0.78:
        return wrap(seed.schema, damage(rng, seed.record))
    if choice < 0.90:
        return b"\0\0\0\x03\xe8" + damage(rng, seed.record)
    if choice < 0.95:
        return damage(rng, seed.message)
    if choice < 0.97:
        return wrap(other_schema(rng, seed.schema), seed.record)
    if choice < 0.985:
        return wrap(seed.schema, seed.record * rng.randrange(3), count=rng.choice([0, 1, 2, 2**40]))
    codec = rng.choice(["deflate", "snappy", "zstandard", "bzip2", "xz"])
    return wrap(seed.schema, damage(rng, compress(seed.record[:8000], codec)), codec)


def compress(record: bytes, codec: str) -> bytes:
    if codec == "deflate":
        return zlib.compress(record, 1)[2:-4]
    if codec == "snappy":
        return pa.compress(record, "snappy", asbytes=True) + zlib.crc32(record).to_bytes(4, "big")
    if codec == "zstandard":
        return pa.compress(record, "zstd", asbytes=True)
    return bz2.compress(record, 1) if codec == "bzip2" else lzma.compress(record, preset=0)


def fuzz(count: int, rng: random.Random, sound: list[Seed]) -> Counter[str]:
    """How many messages met each end: a status, or rejection."""
    outcomes: Counter[str] = Counter()
    decoder, reader = Decoder(), PacketReader()
    plain, full = Framer(), Framer("fink", full=True)
    for first in range(0, count, BATCH * BATCHES_PER_STORE):
        with open_store(None) as store:
            for start in range(first, min(count, first + BATCH * BATCHES_PER_STORE), BATCH):
                faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
                messages = [
                    mutate(rng, rng.choice(sound)) for _ in range(min(BATCH, count - start))
                ]
                decoded = decoder.decode(messages)
                packets = Pipeline(store).process(decoded.alerts)
                packets.validate(full=True)
                keys, values = plain.frame(packets, decoded)
                assert len(values) == len(full.frame(packets, decoded)[1]) == len(decoded.origins)
                for i in range(0, len(values), 100):
                    alert_id = reader.read(keys[i], values[i])["alert_id"]
                    assert alert_id == decoded.alerts.heads["alert_id"][i]

                ends = {index: "rejected" for index, reason in decoded.rejections if reason}
                ends |= zip(decoded.origins.tolist(), packets.column("status").to_pylist())
                assert sorted(ends) == list(range(len(messages)))
                outcomes.update(ends.values())
        print(f"{sum(outcomes.values()):,} messages", file=sys.stderr)
    faulthandler.cancel_dump_traceback_later()
    return outcomes


def past_limits() -> Iterator[tuple[str, bytes, str]]:
    """A name, a message past one limit, and words of the reason that it must be given."""

    def record(name: str, **fields: Any) -> dict[str, Any]:
        listed = [{"name": key, "type": kind} for key, kind in fields.items()]
        return {"type": "record", "name": name, "fields": listed}

    def alert(extra: Any = "null") -> str:
        candidate = record("candidate", jd="double", magpsf="float")
        rows = {"type": "array", "items": "null"}
        fields = {"objectId": "string", "candidate": candidate, "prv_candidates": rows}
        return json.dumps(record("alert", **fields, extra=extra))

    def with_rows(count: int) -> bytes:  # rows of no bytes: the cheapest way to ask for memory
        return b"\x02Z" + bytes(12) + encode_long(count) + b"\0"

    yield "size", wrap(alert(), bytes(limits.MAX_MESSAGE_BYTES)), "16 MiB"
    for codec in ("deflate", "snappy", "zstandard", "bzip2", "xz"):
        bomb = compress(bytes(limits.MAX_DECOMPRESSED_BYTES + 1), codec)
        yield codec, wrap(alert(), bomb, codec), "decompresses"
    packer, zeros = zlib.compressobj(1, wbits=-15), bytes(limits.MIB)
    block = packer.compress(zeros) + packer.flush(zlib.Z_FULL_FLUSH)
    yield "3 GiB of zeros", wrap(alert(), block * 3000, "deflate"), "decompresses"
    many = container_header(alert(), "deflate") + container_block(block) * 3000
    yield "3 GiB in blocks", many, "decompresses"
    yield "expansion", wrap(alert(), compress(zeros, "xz"), "xz"), "decompresses"

    yield "rows of no bytes", wrap(alert(), with_rows(10_000)), "every 4 of its bytes"
    yield "rows", wrap(alert(), with_rows(2**60)), "100,000 photometry rows"
    crowded = with_rows(MAX_ROWS - 1) * 40_000 + bytes(8 * limits.MIB)
    yield "rows in all", wrap(alert(), crowded, count=40_000), "500,000 photometry rows"
    yield "alerts", wrap(alert(), b"", count=2**50), "50,000"

    for depth in (limits.MAX_SCHEMA_DEPTH, 30_000):
        nested = '{"type":"array","items":' * depth + '"int"' + "}" * depth
        yield f"depth {depth}", wrap(alert("?").replace('"?"', nested), b""), "levels deep"
    yield "recursion", wrap(alert(["null", "alert"]), b""), "contains itself"
    doubling: Any = record("r0", a="null")
    for level in range(1, 28):
        doubling = record(f"r{level}", a=doubling, b=f"r{level - 1}")
    yield "types", wrap(alert(doubling), b""), "20,000 types"
    yield "schema size", wrap(alert() + " " * limits.MAX_SCHEMA_BYTES, b""), "1 MiB"


def refuse_under_cap() -> int:
    cases = list(past_limits())
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(
        resource.RLIMIT_AS, (pages * resource.getpagesize() + SPARE_MEMORY, before[1])
    )
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    for name, message, words in cases:
        rejections = Decoder().decode([message]).rejections
        assert [words in reason for _, reason in rejections] == [True], (name, rejections)
    faulthandler.cancel_dump_traceback_later()
    resource.setrlimit(resource.RLIMIT_AS, before)
    return len(cases)


@click.command(help=__doc__)
@click.option("--messages", default=1_000_000, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--data", type=Path, help="The folder of public alerts, to mutate those too.")
def main(messages: int, seed: int, data: Path | None) -> None:
    faulthandler.enable()
    outcomes = fuzz(messages, random.Random(seed), seeds(data))
    checked = os.environ.get("NUMBA_BOUNDSCHECK") == "1"
    refused = refuse_under_cap()
    print(json.dumps({"bounds_checks": checked, "outcomes": outcomes, "limits_refused": refused}))


if __name__ == "__main__":
    main()
