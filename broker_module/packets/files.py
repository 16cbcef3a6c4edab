"""The one writer and the one reader of files of packets and of results, a batch at a time."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType

import pyarrow as pa

from broker_module.errors import InputError
from broker_module.output import naming_full_disk, replacing
from broker_module.packets.conforming import all_optional, conformed
from broker_module.packets.formats import Write
from broker_module.packets.schema import ARROW_SCHEMA, NOT_A_PACKET, result_schema

PACKET_FORMATS = (".parquet", ".avro", ".jsonl")
RESULT_FORMATS = (".parquet", ".csv", ".jsonl")
_MODULES = {".parquet": "parquet", ".avro": "avro", ".jsonl": "json_lines", ".csv": "csv"}


@contextmanager
def packet_writer(path: str | Path) -> Iterator[Write]:
    """Yield a function that appends a batch. The file appears when the block ends without error."""
    path = Path(path)
    writer = format_of(path, PACKET_FORMATS).writer
    with (
        replacing(path) as partial,
        partial.open("wb") as file,
        writer(file, ARROW_SCHEMA) as write,
    ):
        yield naming_full_disk(path)(write)  # at once, as the caller may have other files open


def write_results(
    tables: Iterable[pa.Table], path: Path, bands: Sequence[str], parameters: Sequence[str]
) -> None:
    """CSV has no lists, so there each of `bands` and `parameters` gets columns of its own."""
    form = format_of(path, RESULT_FORMATS)
    write = None
    with path.open("wb") as file, ExitStack() as stack:
        for batch in (batch for table in tables for batch in table.to_batches()):
            if path.suffix.lower() == ".csv":
                batch = form.flattened(batch, bands, parameters)
            write = write or stack.enter_context(form.writer(file, batch.schema))
            write(batch)


def read_packets(path: str | Path) -> Iterator[pa.RecordBatch]:
    """The packets of a file, under today's `ARROW_SCHEMA`."""
    path = Path(path)
    form = format_of(path, PACKET_FORMATS)
    with _reading("packets", path):
        if (names := form.column_names(path)) and "matched_ids" not in names:
            raise ValueError(NOT_A_PACKET)
        for batch in form.batches(path, ARROW_SCHEMA):
            yield conformed(batch, ARROW_SCHEMA)


def read_results(path: Path) -> Iterator[pa.RecordBatch]:
    """The results in a file that `fit` wrote. Fields that it lacks are null."""
    form = format_of(path, RESULT_FORMATS)
    schema = all_optional(result_schema(pa.string()))
    with _reading("results", path):
        for batch in form.batches(path, schema):
            yield conformed(batch, schema)


def has_packets(path: Path) -> bool:
    """Whether this is a file of packets and not a table of photometry."""
    from broker_module.tables.formats.nested import PACKET_NAMES

    return _column_names(path, PACKET_FORMATS) >= PACKET_NAMES


def has_results(path: Path) -> bool:
    """Whether this is a file that `fit` wrote, and not one of packets or of photometry."""
    names = _column_names(path, RESULT_FORMATS)
    return {"object_id", "status", "n_points"} <= names and "alert_id" not in names


def holds_only_packets(path: Path) -> bool:
    """Whether a file starts with packets, and not with alerts, as even a full packet is."""
    from broker_module.packets.reading import read_container

    try:
        if path.suffix.lower() != ".avro":
            next(read_packets(path), None)
            return True
        with path.open("rb") as file:
            return "alert" not in next(read_container(file), {})
    except Exception:  # missing, corrupt or another program's
        return False


def packet_files(paths: Iterable[Path], outputs: Iterable[Path] = ()) -> list[Path]:
    """The files at these paths, if all hold packets; else none. In folders, `outputs` aside."""
    left_out = {path.resolve() for path in outputs}
    files: dict[Path, Path] = {}
    for path in paths:
        found: Iterable[Path] = [path]
        if path.is_dir():
            visible = (file for file in path.rglob("[!._]*") if file.is_file())
            found = (file for file in visible if file.resolve() not in left_out)
        own = []
        for file in found:  # the first alert ends the search
            if not (file.is_file() and _starts_as_packets(file)):
                return []
            own.append(file)
        files.update({file.resolve(): file for file in sorted(own)})
    return list(files.values())


def _starts_as_packets(path: Path) -> bool:
    """Its columns tell, even if it is damaged further on. Avro's could be those of alerts."""
    return holds_only_packets(path) if path.suffix.lower() == ".avro" else has_packets(path)


def format_of(path: Path, suffixes: Sequence[str]) -> ModuleType:
    """The module of `formats` for a file. Only that one is imported, which saves start-up time."""
    if path.suffix.lower() not in suffixes:
        raise InputError(
            f"cannot tell the format of {path}: such a file ends in one of {', '.join(suffixes)}"
        )
    return importlib.import_module(f"{__package__}.formats.{_MODULES[path.suffix.lower()]}")


def _column_names(path: Path, suffixes: Sequence[str]) -> set[str]:
    """No names if the file is in none of these formats."""
    try:
        with _reading("columns", path):
            return set(format_of(path, suffixes).column_names(path))
    except InputError:
        return set()


@contextmanager
def _reading(what: str, path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # fastavro's errors share no base
        if isinstance(error, OSError) and error.filename:  # not opened, and it says why
            raise
        reason = str(error) or "it is cut short"
        raise InputError(f"cannot read {what} from {path}: {reason:.200}") from error
