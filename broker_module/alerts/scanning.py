"""Finding the alerts in files, folders and tarballs, in the order in which they lie."""
# A night is a million files, and pathlib would cost microseconds on each.
# ruff: noqa: PTH110, PTH112, PTH116, PTH118, PTH119, PTH123

from __future__ import annotations

import io
import os
import stat
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

from broker_module.alerts.conversion import Raw, Survey
from broker_module.alerts.decoder import Decoder
from broker_module.avro import containers
from broker_module.avro.containers import Block
from broker_module.avro.limits import MAX_MESSAGE_BYTES, MIB, ForeignError
from broker_module.errors import InputError

_TARBALLS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
# Such a file in a folder is reported if it cannot be read; others are passed over.
_MAY_HOLD_ALERTS = (".avro", ".parquet", ".avro.gz", ".parquet.gz", ".zip", *_TARBALLS)
_PARQUET_MAGIC = b"PAR1"
_GZIP_MAGIC = b"\x1f\x8b"
_PARQUET_ROWS = 256
_UNREADABLE = "neither Avro nor Parquet; if it is compressed or an archive, unpack it"


class Table(NamedTuple):
    """Alerts from Parquet."""

    survey: Survey
    raw: Raw


class Found(NamedTuple):
    """A message, some records or rows, or else the reason that a file cannot be read on."""

    name: str  # of the file, or `tarball:member`
    content: bytes | Block | Table | str


def list_files(paths: Iterable[str | os.PathLike[str]]) -> list[tuple[str, bool]]:
    """Each file once, and whether it was named itself rather than found in a folder."""
    files: dict[str, tuple[str, bool]] = {}
    for given in paths:
        path = os.fspath(given)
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
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            if named:
                yield Found(path, "not an ordinary file")
        elif path.lower().endswith(_TARBALLS):
            yield from _tarball(path, decoder)
        else:
            with open(path, "rb", 0 if status.st_size <= MAX_MESSAGE_BYTES else MIB) as stream:
                yield from _file(path, stream, status.st_size, named, decoder)
    except OSError as error:
        yield Found(path, error.strerror or str(error))


def _tarball(path: str, decoder: Decoder) -> Iterator[Found]:
    import lzma
    import tarfile

    from zlib_ng import gzip_ng, zlib_ng

    inflate_error: Any = zlib_ng.error  # its stubs declare an instance

    try:
        with open(path, "rb") as file:
            # Inflating is most of the work, and zlib-ng does it faster than tarfile's own zlib.
            stream: Any = gzip_ng.open(file) if file.peek().startswith(_GZIP_MAGIC) else file
            archive: Any = tarfile.open(fileobj=stream, mode="r:*" if stream is file else "r:")  # noqa: SIM115
            while member := archive.next():
                archive.members.clear()
                if member.isfile() and _visible(os.path.basename(member.name)):
                    name, content = f"{path}:{member.name}", archive.extractfile(member)
                    yield from _file(name, content, member.size, False, decoder)
            # tarfile takes a damaged header for the end, which is marked by nothing but zeros.
            rest = archive.fileobj.read(MIB)
            if not rest or any(rest):
                raise tarfile.ReadError("it does not end as it should")
    except (tarfile.TarError, EOFError, OSError, inflate_error, lzma.LZMAError) as error:
        yield Found(path, f"cannot read all of the tarball: {error}".splitlines()[0].rstrip(":"))


def _file(name: str, stream: Any, size: int, named: bool, decoder: Decoder) -> Iterator[Found]:
    expected = named or name.lower().endswith(_MAY_HOLD_ALERTS)
    whole = size <= MAX_MESSAGE_BYTES
    start = stream.read(size) if whole else stream.peek()
    try:
        if start.startswith(containers.CONTAINER_MAGIC):
            if whole and containers.lone_record(start, decoder.header(start)):
                yield Found(name, start)
            else:
                yield from _container(name, io.BytesIO(start) if whole else stream, decoder)
        elif start.startswith(_PARQUET_MAGIC):
            yield from (
                Found(name, rows) for rows in _parquet(io.BytesIO(start) if whole else stream)
            )
        elif start.startswith(containers.CONFLUENT_MAGIC) and (expected or _has_schema_id(start)):
            yield Found(name, start if whole else stream.read(MAX_MESSAGE_BYTES + 1))
        elif expected:
            yield Found(name, _UNREADABLE if start else "the file is empty")
    except InputError as error:
        if named or not isinstance(error, ForeignError):
            yield Found(name, str(error))


def _container(name: str, stream: IO[bytes], decoder: Decoder) -> Iterator[Found]:
    text, codec = containers.read_metadata(stream)
    schema = decoder.schema_of(text)
    for count, data in containers.read_blocks(stream):
        try:
            records = containers.decompress(data, codec)
        except InputError as error:
            yield Found(name, str(error))
        else:
            yield Found(name, Block(schema, records, 0, len(records), count))


def _has_schema_id(start: bytes) -> bool:
    """Whether a file without a telling name begins as Rubin's messages do; others may too."""
    return 700 <= int.from_bytes(start[1 : containers.CONFLUENT_PREFIX], "big") < 3000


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
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"the Parquet file is corrupt: {error}") from error


def _without_levels(path: str) -> str:
    """`prv_candidates.list.element.jd`, however its writer names those levels, as we name it."""
    parts = path.split(".")
    return f"{parts[0]}.{parts[-1]}" if len(parts) > 1 else path
