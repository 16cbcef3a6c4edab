"""Finding the alerts in files, folders and tarballs, in the order in which they lie."""
# ruff: noqa: PTH  (a night is a million files, and pathlib costs microseconds on each)

from __future__ import annotations

import os
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple, Union

from broker_module.alerts import framing
from broker_module.alerts.conversion import Raw, Survey
from broker_module.alerts.decoder import Decoder
from broker_module.alerts.framing import Block
from broker_module.alerts.limits import MAX_MESSAGE_BYTES, MIB, ForeignError
from broker_module.errors import InputError

Paths = Union[str, "os.PathLike[str]", Iterable[Union[str, "os.PathLike[str]"]]]

_TARBALLS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_PARQUET_MAGIC = b"PAR1"
_SMALL = MIB // 2  # a file up to this size is first tried as one message
_PARQUET_ROWS = 512


class Table(NamedTuple):
    """Alerts from Parquet."""

    survey: Survey
    raw: Raw


class Found(NamedTuple):
    """A message, some records or rows, or else the reason that a file cannot be read on."""

    name: str  # of the file, or `tarball:member`
    content: bytes | Block | Table | str


def list_files(paths: Paths) -> list[tuple[str, bool]]:
    """Each file once, and whether it was named itself rather than found in a folder."""
    files: dict[str, tuple[str, bool]] = {}
    for path in map(os.fspath, [paths] if isinstance(paths, (str, os.PathLike)) else paths):
        if not os.path.exists(path):
            raise InputError(f"no such file or folder: {path}")
        if not os.path.isdir(path):
            files[os.path.realpath(path)] = path, True
            continue
        seen = set()
        for folder, folders, names in os.walk(path, onerror=_refuse, followlinks=True):
            real = os.path.realpath(folder)
            if real in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(filter(_visible, folders))
            for name in sorted(filter(_visible, names)):
                files.setdefault(os.path.join(real, name), (os.path.join(folder, name), False))
    return list(files.values())


def _refuse(error: OSError) -> None:
    raise InputError(f"cannot read the folder {error.filename}: {error.strerror}")


def _visible(name: str) -> bool:
    """Hidden files include checksums, resource forks and our own unfinished outputs."""
    return not name.startswith(".") and name != "_temporary"


def scan(path: str, named: bool, decoder: Decoder) -> Iterator[Found]:
    """What a file holds. One that was not named may be something other than alerts."""
    try:
        if not named and not os.path.isfile(path) and os.path.exists(path):
            return  # a pipe or device
        with open(path, "rb") as stream:
            if path.lower().endswith(_TARBALLS):
                yield from _tarball(path, stream, decoder)
            else:
                yield from _file(path, stream, named, decoder)
    except OSError as error:
        yield Found(path, error.strerror or str(error))


def _tarball(path: str, stream: IO[bytes], decoder: Decoder) -> Iterator[Found]:
    import lzma

    try:
        with tarfile.open(fileobj=stream, mode="r:*") as archive:
            while (member := archive.next()) is not None:
                archive.members.clear()  # type: ignore[attr-defined]
                if member.isfile() and _visible(os.path.basename(member.name)):
                    content: Any = archive.extractfile(member)
                    yield from _file(f"{path}:{member.name}", content, False, decoder)
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError) as error:
        yield Found(path, f"the tarball is corrupt or cut short: {str(error).splitlines()[0]}")


def _file(name: str, stream: IO[bytes], named: bool, decoder: Decoder) -> Iterator[Found]:
    expected = named or name.lower().endswith((".avro", ".parquet"))
    try:
        start = stream.read(_SMALL)
        if start.startswith(framing.CONTAINER_MAGIC):
            header = decoder.header(start) if len(start) < _SMALL else None
            if header and framing.lone_record(start, header):
                yield Found(name, start)
                return
            stream.seek(0)
            text, codec = framing.read_metadata(stream)
            schema = decoder.schema_of(text)
            for count, data in framing.read_blocks(stream):
                try:
                    records = framing.decompress(data, codec)
                except InputError as error:
                    yield Found(name, str(error))
                else:
                    yield Found(name, Block(schema, records, 0, len(records), count))
        elif start.startswith(_PARQUET_MAGIC):
            yield from (Found(name, table) for table in _parquet(stream))
        elif start.startswith(framing.CONFLUENT_MAGIC) and (expected or _has_schema_id(start)):
            yield Found(name, start + stream.read(MAX_MESSAGE_BYTES))
        elif expected:
            yield Found(name, "not Avro, Parquet or a tarball" if start else "the file is empty")
    except InputError as error:
        if named or not isinstance(error, ForeignError):
            yield Found(name, str(error))


def _has_schema_id(start: bytes) -> bool:
    """Whether a file without a telling name begins as Rubin's messages do; others may too."""
    return 700 <= int.from_bytes(start[1 : framing.CONFLUENT_PREFIX], "big") < 10_000


def _parquet(stream: IO[bytes]) -> Iterator[Table]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from broker_module.alerts.columns import leaf_types, raw_from_arrow, recognise

    try:
        file = pq.ParquetFile(stream, buffer_size=MIB, pre_buffer=False)
        survey, types = recognise(file.schema_arrow), leaf_types(file.schema_arrow)
        for path in survey.ids:
            if path in types and pa.types.is_floating(types[path]):
                raise InputError(f"{path} was saved as floating point, which has rounded the ids")
        leaves = [file.schema.column(i).path for i in range(len(file.schema))]
        wanted = [path for path in leaves if _without_levels(path) in survey.paths]
        for batch in file.iter_batches(_PARQUET_ROWS, columns=wanted, use_threads=False):
            yield Table(survey, raw_from_arrow(survey, batch))
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"the Parquet file is corrupt: {error}") from error


def _without_levels(path: str) -> str:
    """`prv_candidates.list.element.jd`, however its writer names those levels, as we name it."""
    parts = path.split(".")
    return f"{parts[0]}.{parts[-1]}" if len(parts) > 1 else path
