"""Alerts from files, in time order whatever the order of the files.

Everything is read once, and set aside in a temporary file that is then read back in order.
Memory holds only an index.
"""

from __future__ import annotations

import os
import tempfile
import weakref
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, Callable, NamedTuple, Union

import numpy as np

from broker_module.alerts import minimal
from broker_module.alerts.batch import HEAD, ROW, Alerts, offsets_of, take
from broker_module.alerts.conversion import convert, faults
from broker_module.alerts.decoder import Decoded, Decoder
from broker_module.alerts.scanning import Found, Table, list_files, scan
from broker_module.avro import containers
from broker_module.avro.containers import Block
from broker_module.avro.limits import MIB
from broker_module.errors import InputError, RainbowError
from broker_module.photometry import CONTEXT

_CHUNK_BYTES = 16 * MIB  # what is decoded at once
_CHUNK_MESSAGES = 1000
_BATCH_BYTES = 32 * MIB  # of decoded alerts
_FRONT_BYTES = HEAD.itemsize + CONTEXT.itemsize  # what is set aside of an alert before its rows

Paths = Union[str, "os.PathLike[str]", Iterable[Union[str, "os.PathLike[str]"]]]
Progress = Callable[[int], object]  # told how many more alerts have been found


class Problem(NamedTuple):
    """A file, or one alert in it, that could not be read."""

    name: str
    reason: str


def read_batches(
    paths: Paths, decoder: Decoder | None = None, size: int = 1000, progress: Progress | None = None
) -> Batches:
    """The alerts of these files, folders and tarballs, at most `size` at a time."""
    return Batches(paths, decoder or Decoder(), size, progress)


def read_messages(
    paths: Paths, decoder: Decoder | None = None, progress: Progress | None = None
) -> Messages:
    """The same alerts as `(mjd, message)`, ready to be sent."""
    return Messages(paths, decoder or Decoder(), progress)


class _Ordered:
    """Reads the files at once. `len` counts their alerts, and `problems` lists the rest."""

    def __init__(self, paths: Paths, decoder: Decoder, progress: Progress | None) -> None:
        self.problems: list[Problem] = []
        paths = [paths] if isinstance(paths, (str, os.PathLike)) else list(paths)
        files = list_files(paths)
        self.files = [path for path, _ in files]
        self._decoder = decoder
        self._progress = progress
        self._ends = array("q", [0])
        self._times = array("d")
        self._ids = array("q")
        try:
            spool: Any = tempfile.TemporaryFile(buffering=MIB)  # noqa: SIM115
            self._spool = spool
            # Not its own `close`, which would try again to write what a full disk has refused.
            weakref.finalize(self, spool.raw.close)
            self._read(found for file in files for found in scan(*file, decoder))
            self._spool.flush()
        except OSError as error:
            folder = tempfile.tempdir or os.environ.get("TMPDIR", "a temporary folder")
            raise RainbowError(
                f"cannot sort the alerts in {folder}: {error.strerror}. "
                "Set TMPDIR to a folder with room"
            ) from error
        if not self._times:
            where = paths[0] if len(paths) == 1 else f"any of the {len(paths):,} paths"
            cause = ": ".join(self.problems[0]) if self.problems else f"no alerts in {where}"
            raise InputError(cause)
        self._order = np.lexsort((self._ids, self._times))

    def __len__(self) -> int:
        return len(self._order)

    def _read(self, everything: Iterator[Found]) -> None:
        while True:
            names: list[str] = []
            decoded, sizes = self._store_messages(self._some_messages(everything, names))
            if not names:
                return
            self.problems += [Problem(names[index], why) for index, why in decoded.rejections]
            self._index(decoded.alerts, sizes)

    def _some_messages(self, found: Iterator[Found], names: list[str]) -> Iterator[bytes | Block]:
        """The next chunk of messages, whose names go in `names`. All else is dealt with here."""
        weight = 0
        for name, content in found:
            if isinstance(content, str):
                self.problems.append(Problem(name, content))
            elif isinstance(content, Table):
                self._add_table(name, content)
            else:
                names.append(name)
                yield content
                weight += len(content.data if isinstance(content, Block) else content)
                if weight >= _CHUNK_BYTES or len(names) >= _CHUNK_MESSAGES:
                    return

    def _add_table(self, name: str, table: Table) -> None:
        alerts = convert(table.survey, table.raw)
        usable = np.arange(len(alerts.heads))
        if unusable := faults(alerts):
            self.problems += [Problem(name, reason) for reason in unusable.values()]
            usable = np.delete(usable, list(unusable))
            alerts = take(alerts, usable)
        self._index(alerts, self._store_table(alerts, table, usable))

    def _index(self, alerts: Alerts, sizes: np.ndarray) -> None:
        self._ends.extend((self._ends[-1] + np.cumsum(sizes, dtype=np.int64)).tolist())
        self._times.extend(alerts.heads["mjd"].tolist())
        self._ids.extend(alerts.heads["alert_id"].tolist())
        if self._progress:
            self._progress(len(sizes))

    def _store_messages(self, found: Iterator[bytes | Block]) -> tuple[Decoded, np.ndarray]:
        """Decode these and write each alert to the spool; also return the bytes that each took."""
        raise NotImplementedError

    def _store_table(self, alerts: Alerts, table: Table, usable: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class Batches(_Ordered):
    """Iterating gives `Decoded` batches, without original records. Cutouts are never set aside."""

    def __init__(self, paths: Paths, decoder: Decoder, size: int, progress: Progress | None):
        self._size = size
        super().__init__(paths, decoder, progress)

    def __iter__(self) -> Iterator[Decoded]:
        ends = np.frombuffer(self._ends, np.int64)
        done = 0
        while done < len(self):
            chosen = self._order[done : done + self._size]
            sizes = ends[chosen + 1] - ends[chosen]
            count = sizes.cumsum().searchsorted(_BATCH_BYTES) + 1  # fewer, if histories are long
            alerts = self._load(ends[chosen[:count]], sizes[:count])
            yield Decoded(alerts, np.arange(len(alerts.heads)), [])
            done += len(alerts.heads)

    def _load(self, starts: np.ndarray, sizes: np.ndarray) -> Alerts:
        offsets = offsets_of((sizes - _FRONT_BYTES) // ROW.itemsize)
        fronts = np.empty((len(starts), _FRONT_BYTES), np.uint8)
        rows = np.empty(offsets[-1], ROW)
        spool = self._spool.raw  # the buffer would read far too much
        for start, (front, own_rows) in zip(starts.tolist(), _parts(fronts, rows, offsets)):
            spool.seek(start)
            spool.readinto(front)
            spool.readinto(own_rows)
        heads, context = np.hsplit(fronts, [HEAD.itemsize])
        return Alerts(heads.flatten().view(HEAD), context.flatten().view(CONTEXT), rows, offsets)

    def _store_messages(self, found: Iterator[bytes | Block]) -> tuple[Decoded, np.ndarray]:
        decoded = self._decoder.decode(found, originals=False)
        return decoded, self._store(decoded.alerts)

    def _store_table(self, alerts: Alerts, table: Table, usable: np.ndarray) -> np.ndarray:
        return self._store(alerts)

    def _store(self, alerts: Alerts) -> np.ndarray:
        fronts = np.hstack([_as_bytes(alerts.heads), _as_bytes(alerts.context)])
        self._spool.writelines(chain.from_iterable(_parts(fronts, alerts.rows, alerts.offsets)))
        return _FRONT_BYTES + ROW.itemsize * np.diff(alerts.offsets)


def _as_bytes(records: np.ndarray) -> np.ndarray:
    return records.view(np.uint8).reshape(len(records), records.itemsize)


def _parts(fronts: np.ndarray, rows: np.ndarray, offsets: np.ndarray) -> Iterator[tuple[Any, Any]]:
    """The memory of each alert's front, and of its rows."""
    front = fronts.ravel().data
    row = _as_bytes(rows).ravel().data
    edges = (offsets * ROW.itemsize).tolist()
    for at, start, stop in zip(range(0, len(front), _FRONT_BYTES), edges, edges[1:]):
        yield front[at : at + _FRONT_BYTES], row[start:stop]


class Messages(_Ordered):
    """Iterating gives `(mjd, message)`.

    A file that is one message is sent unchanged. Any other alert becomes a container of one, under
    its file's schema or, from Parquet, its survey's minimal schema.
    """

    def __init__(self, paths: Paths, decoder: Decoder, progress: Progress | None) -> None:
        self._headers: dict[bytes, int] = {}  # each is kept once, and numbered
        self._header_numbers = array("i")
        super().__init__(paths, decoder, progress)

    def __iter__(self) -> Iterator[tuple[float, bytes]]:
        headers = list(self._headers)
        for index in map(int, self._order):
            start = self._spool.raw.seek(self._ends[index])
            rest = self._spool.raw.read(self._ends[index + 1] - start)
            yield self._times[index], headers[self._header_numbers[index]] + rest

    def _store_messages(self, found: Iterator[bytes | Block]) -> tuple[Decoded, np.ndarray]:
        messages = list(found)
        decoded = self._decoder.decode(messages)
        sizes = []
        made = {}
        for i, origin in enumerate(decoded.origins.tolist()):
            message = messages[origin]
            schema = decoded.schema(i)
            if not isinstance(message, Block):  # in Confluent's framing
                header = b""
                rest = message
            elif message.start:
                header = self._decoder.header(message.data).raw
                rest = message.data[len(header) :]
            else:
                if schema not in made:
                    made[schema] = containers.container_header(schema.text)
                header = made[schema]
                rest = containers.container_block(bytes(decoded.record(i)))
            sizes.append(self._store(header, rest))
        return decoded, np.array(sizes)

    def _store_table(self, alerts: Alerts, table: Table, usable: np.ndarray) -> np.ndarray:
        header = containers.container_header(minimal.schema(table.survey))
        records = minimal.encode(*table)
        return np.array(
            [self._store(header, containers.container_block(records[i])) for i in usable]
        )

    def _store(self, header: bytes, rest: bytes) -> int:
        self._header_numbers.append(self._headers.setdefault(header, len(self._headers)))
        return self._spool.write(rest)
