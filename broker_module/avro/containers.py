"""Avro's container files: their headers, blocks and codecs."""

from __future__ import annotations

import io
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import IO, NamedTuple

from broker_module.avro.limits import (
    MAX_DECOMPRESSED_BYTES,
    MAX_EXPANSION,
    MAX_MESSAGE_BYTES,
    MAX_RECORDS,
    MIB,
    BadMessageError,
)
from broker_module.avro.schema import WriterSchema

CONTAINER_MAGIC = b"Obj\x01"
SYNC_SIZE = 16
CUT_SHORT = "the data is truncated"

_SYNC = b"rainbow-broker\x00\x01"
_MAX_METADATA_KEYS = 1000
_TOO_LARGE = (
    f"it decompresses to over the limit of {MAX_DECOMPRESSED_BYTES // MIB} MiB, "
    f"or of {MAX_EXPANSION} times a message's size"
)


class Block(NamedTuple):
    """`size` records, end to end in `data[start:stop]`."""

    schema: WriterSchema
    data: bytes
    start: int
    stop: int
    size: int


class Header(NamedTuple):
    """What a container says of itself before its sync marker."""

    raw: bytes
    schema: WriterSchema
    codec: str


@lru_cache(maxsize=1 << 14)  # the sizes of packets recur
def encode_long(value: int) -> bytes:
    """A count or length as Avro writes it."""
    bits = value << 1
    out = bytearray()
    while bits > 0x7F:
        out.append(bits & 0x7F | 0x80)
        bits >>= 7
    out.append(bits)
    return bytes(out)


def container_header(schema: str, codec: str = "null") -> bytes:
    """The start of a container, up to its first block."""
    items = b"avro.schema", schema.encode(), b"avro.codec", codec.encode()
    metadata = b"".join(encode_long(len(item)) + item for item in items)
    return CONTAINER_MAGIC + encode_long(2) + metadata + encode_long(0) + _SYNC


def container_block(records: bytes | memoryview, count: int = 1, header: bytes = b"") -> bytes:
    """Encoded records as a block that can follow `container_header`, or after the one given."""
    return b"".join((header, encode_long(count), encode_long(len(records)), records, _SYNC))


def read_metadata(stream: IO[bytes]) -> tuple[bytes, str]:
    """The schema and codec of the container that starts here. Stops before its sync marker."""
    stream.read(len(CONTAINER_MAGIC))
    metadata: dict[bytes, bytes] = {}
    keys = size = 0
    while count := _read_long(stream):
        if count < 0:
            _read_long(stream)
        keys += abs(count)
        if keys > _MAX_METADATA_KEYS:
            raise BadMessageError("the container's header is corrupt")
        for _ in range(abs(count)):
            key = _read_bytes(stream, MAX_MESSAGE_BYTES - size)
            metadata[key] = _read_bytes(stream, MAX_MESSAGE_BYTES - size)
            size += len(key) + len(metadata[key])
    if b"avro.schema" not in metadata:
        raise BadMessageError("the container's header has no schema")
    return metadata[b"avro.schema"], metadata.get(b"avro.codec", b"null").decode("latin-1")


def read_blocks(stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """The record count and stored bytes of each block, from the header's sync marker on."""
    sync = stream.read(SYNC_SIZE)
    if len(sync) < SYNC_SIZE:
        raise BadMessageError(CUT_SHORT)
    while first := stream.read(1):
        count = _read_long(stream, first)
        if not 0 <= count <= MAX_RECORDS:
            raise BadMessageError(f"a block claims {count:,} records; the limit is {MAX_RECORDS:,}")
        data = _read_bytes(stream, MAX_DECOMPRESSED_BYTES)
        if (marker := stream.read(SYNC_SIZE)) != sync:
            cut = len(marker) < SYNC_SIZE
            raise BadMessageError(CUT_SHORT if cut else "a block's sync marker is wrong")
        yield count, data


def lone_record(message: bytes, header: Header) -> Block | None:
    """The record of an intact, uncompressed container of one: the usual message, found uncopied."""
    sync = len(header.raw)
    at = sync + SYNC_SIZE
    stop = len(message) - SYNC_SIZE
    if header.codec != "null" or stop - at < 5 or message[at] != 2:
        return None
    bits = 0
    for shift in (0, 7, 14, 21):
        at += 1
        bits |= (message[at] & 0x7F) << shift
        if message[at] < 0x80:
            if bits == 2 * (stop - at - 1) and message.endswith(message[sync : sync + SYNC_SIZE]):
                return Block(header.schema, message, at + 1, stop, 1)
            break
    return None


def container_records(message: bytes, header: Header) -> Block:
    """All the records of a container that is one message."""
    stream = io.BytesIO(message)
    stream.seek(len(header.raw))
    records = bytearray()
    total = 0
    limit = min(MAX_DECOMPRESSED_BYTES, MAX_EXPANSION * len(message))
    for blocks, (count, data) in enumerate(read_blocks(stream)):
        records += decompress(data, header.codec, limit - len(records))
        total += count
        if max(total, blocks) > MAX_RECORDS:
            raise BadMessageError(f"the message holds over the limit of {MAX_RECORDS:,} records")
    if not total:
        raise BadMessageError("the container holds no record")
    return Block(header.schema, bytes(records), 0, len(records), total)


def decompress(data: bytes, codec: str, limit: int = MAX_DECOMPRESSED_BYTES) -> bytes:
    """A block's records, never expanding more than `limit` bytes of them."""
    if codec == "null":
        return data
    import lzma  # these cost start-up time, and few messages are compressed

    import pyarrow as pa

    try:
        if codec == "deflate":
            records = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, limit + 1)
        elif codec == "xz":
            records = lzma.LZMADecompressor(memlimit=2 * MAX_DECOMPRESSED_BYTES).decompress(
                data, limit + 1
            )
        elif codec in ("bzip2", "zstandard"):
            name = "bz2" if codec == "bzip2" else "zstd"
            records = pa.CompressedInputStream(pa.BufferReader(data), name).read(limit + 1)
        elif codec == "snappy":
            size = _read_unsigned(io.BytesIO(data))
            if size > limit:
                raise BadMessageError(_TOO_LARGE)
            records = pa.decompress(data[:-4], size, "snappy", asbytes=True)
            if zlib.crc32(records).to_bytes(4, "big") != data[-4:]:
                raise BadMessageError("a snappy block's checksum is wrong")
        else:
            raise BadMessageError(f"unknown Avro codec {codec!a:.40}")
    except (zlib.error, lzma.LZMAError, OSError, pa.ArrowException):
        raise BadMessageError(f"a {codec} block is corrupt") from None
    if len(records) > limit:
        raise BadMessageError(_TOO_LARGE)
    return records


def _read_unsigned(stream: IO[bytes], first: bytes = b"") -> int:
    bits = 0
    for shift in range(0, 64, 7):
        byte = first or stream.read(1)
        first = b""
        if not byte:
            raise BadMessageError(CUT_SHORT)
        bits |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return bits
    raise BadMessageError("the container is corrupt")


def _read_long(stream: IO[bytes], first: bytes = b"") -> int:
    bits = _read_unsigned(stream, first)
    return (bits >> 1) ^ -(bits & 1)


def _read_bytes(stream: IO[bytes], limit: int) -> bytes:
    size = _read_long(stream)
    if not 0 <= size <= limit:
        raise BadMessageError(f"the container claims a part of {size:,} bytes, past its limit")
    data = stream.read(size)
    if len(data) < size:
        raise BadMessageError(CUT_SHORT)
    return data
