"""Finding the alerts in files, folders and tarballs, in the order in which they lie."""
# A night is a million files, and pathlib would cost microseconds on each.
# ruff: noqa: PTH110, PTH112, PTH113, PTH118, PTH119, PTH123

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import IO, Any, NamedTuple

from broker_module.alerts.conversion import Raw, Survey
from broker_module.alerts.decoder import Decoder
from broker_module.alerts.recognition import ForeignError
from broker_module.avro import containers
from broker_module.avro.containers import Block
from broker_module.avro.limits import MAX_MESSAGE_BYTES, MIB
from broker_module.avro.unframing import CONFLUENT_MAGIC, confluent_id
from broker_module.errors import InputError

_TARBALLS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
# Such a file in a folder is reported if it cannot be read; others are passed over.
_MAY_HOLD_ALERTS = (".avro", ".parquet", ".avro.gz", ".parquet.gz", ".zip", *_TARBALLS)
_AS_BYTES = os.O_RDONLY | getattr(os, "O_BINARY", 0)  # only Windows has the second
_PARQUET_MAGIC = b"PAR1"
_RUBIN_IDS = range(700, 3000)  # of its schemas; they tell its messages from other files with a zero
_UNREADABLE = "neither Avro nor Parquet; if it is compressed or an archive, unpack it"


class Table(NamedTuple):
    """Alerts from Parquet."""

    survey: Survey
    raw: Raw


class Found(NamedTuple):
    """A message, some records or rows, or else the reason that a file cannot be read on."""

    name: str  # of the file, or `tarball:member`
    content: bytes | Block | Table | str  # a Block with a `start` lies in a whole wire message


def list_files(paths: Iterable[str | os.PathLike[str]]) -> list[tuple[str, bool]]:
    """Each file once, and whether it was named itself rather than found in a folder."""
    files: dict[str, tuple[str, bool]] = {}
    for given in paths:
        path = os.fspath(given)
        if not os.path.exists(path):
            raise InputError(f"no such file or folder: {path}")
        if os.path.isdir(path):
            _list_folder(path, files)
        else:
            files[os.path.realpath(path)] = path, True
    return list(files.values())


def _list_folder(top: str, files: dict[str, tuple[str, bool]]) -> None:
    """Add what lies at any depth, in order of name, but no pipes or devices."""
    waiting = [top]
    seen = set()
    while waiting:
        folder = waiting.pop()
        real = os.path.join(os.path.realpath(folder), "")
        if real in seen:
            continue
        seen.add(real)
        try:
            entries = sorted(os.scandir(folder), key=attrgetter("name"))
        except OSError as error:
            raise InputError(f"cannot read the folder {folder}: {error.strerror}") from error
        folders = []
        for entry in (entry for entry in entries if _visible(entry.name)):
            if entry.is_file(follow_symlinks=False):
                files.setdefault(real + entry.name, (entry.path, False))
            elif os.path.isdir(entry):
                folders.append(entry.path)
            elif os.path.isfile(entry) or not os.path.exists(entry):  # a broken link is reported
                files.setdefault(real + entry.name, (entry.path, False))
        waiting += reversed(folders)


def _visible(name: str) -> bool:
    """Hidden files include checksums, resource forks and our own unfinished outputs."""
    return not name.startswith(".") and name != "_temporary"


def scan(path: str, named: bool, decoder: Decoder) -> Iterator[Found]:
    """What a file holds. One that was not named may be something other than alerts."""
    try:
        if named and not os.path.isfile(path):
            yield Found(path, "not an ordinary file")
        elif path.lower().endswith(_TARBALLS):
            from broker_module.alerts.tarballs import members

            for name, content in members(path):
                if _visible(os.path.basename(name)):
                    yield from _file(f"{path}:{name}", content, False, decoder)
        elif (content := _contents(path)) is not None:
            yield from _file(path, content, named, decoder)
        else:
            with open(path, "rb", MIB) as stream:
                yield from _file(path, stream, named, decoder)
    except OSError as error:
        yield Found(path, error.strerror or str(error))
    except InputError as error:
        yield Found(path, str(error))


def _contents(path: str) -> bytes | None:
    """None if the file is larger than a message. `open` would ask the system twice as much."""
    file = os.open(path, _AS_BYTES)
    try:
        size = os.fstat(file).st_size
        return os.read(file, size) if size <= MAX_MESSAGE_BYTES else None
    finally:
        os.close(file)


def _file(name: str, content: Any, named: bool, decoder: Decoder) -> Iterator[Found]:
    """`content` is the file's bytes or, if it is larger than a message, a stream."""
    whole = isinstance(content, bytes)
    start = content if whole else content.peek()
    try:
        if start.startswith(containers.CONTAINER_MAGIC):
            if whole and (record := containers.lone_record(start, decoder.header(start))):
                decoder.plan_for(record.schema)
                yield Found(name, record)
            else:
                yield from _container(name, io.BytesIO(content) if whole else content, decoder)
        elif start.startswith(_PARQUET_MAGIC):
            from broker_module.alerts.parquet import read_parquet

            tables = read_parquet(io.BytesIO(content) if whole else content)
            yield from (Found(name, Table(*rows)) for rows in tables)
        else:
            expected = named or name.lower().endswith(_MAY_HOLD_ALERTS)
            if start.startswith(CONFLUENT_MAGIC) and (
                expected or confluent_id(start) in _RUBIN_IDS
            ):
                yield Found(name, start if whole else content.read(MAX_MESSAGE_BYTES + 1))
            elif expected:
                yield Found(name, _UNREADABLE if start else "the file is empty")
    except InputError as error:
        if named or not isinstance(error, ForeignError):
            yield Found(name, str(error))


def _container(name: str, stream: IO[bytes], decoder: Decoder) -> Iterator[Found]:
    text, codec = containers.read_metadata(stream)
    schema = decoder.schema_of(text)
    decoder.plan_for(schema)  # a file of something else is given up at once
    for count, data in containers.read_blocks(stream):
        try:
            records = containers.decompress(data, codec)
        except InputError as error:
            yield Found(name, str(error))
        else:
            yield Found(name, Block(schema, records, 0, len(records), count))
