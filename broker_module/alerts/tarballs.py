"""The members of a tarball, while another thread inflates what comes after them."""

from __future__ import annotations

import bz2
import io
import lzma
import tarfile
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from importlib.metadata import version
from pathlib import Path
from typing import Any

from zlib_ng import gzip_ng, zlib_ng

from broker_module.avro.limits import MAX_MESSAGE_BYTES, MIB
from broker_module.errors import InputError

MAX_HEADER_BYTES = 1 * MIB  # of one member, with its long name and attributes

_CHUNK_BYTES = 4 * MIB
_CHUNKS_AHEAD = 3
_TESTED_ZLIB_NG = ("0.5.", "1.0.", "1.1.")  # the releases whose private reader we use


def _gunzip(file: Any) -> Any:
    """zlib-ng is faster than zlib, but its public reader stops for the GIL after every 512 kB."""
    if not version("zlib-ng").startswith(_TESTED_ZLIB_NG):
        return gzip_ng.open(file)
    return io.BufferedReader(zlib_ng._GzipReader(file, _CHUNK_BYTES))


# By their magic numbers.
_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": _gunzip, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_DAMAGE: Any = tarfile.TarError, EOFError, OSError, zlib_ng.error, lzma.LZMAError


def members(path: str) -> Iterator[tuple[str, Any]]:
    """The name and content of each file: its bytes or, if it is larger than a message, a stream.

    Raises `InputError` on reaching damage.
    """
    try:
        with Path(path).open("rb") as file, ThreadPoolExecutor(1) as thread:
            start = file.peek()
            inflated = [
                opener(file) for magic, opener in _OPENERS.items() if start.startswith(magic)
            ]
            yield from _members(_ReadAhead(inflated[0] if inflated else file, thread))
    except (*_DAMAGE, RecursionError, ValueError) as error:  # tarfile lets the last two through
        reason = str(error.__cause__ or error).partition("\n")[0].rstrip(":")
        raise InputError(f"cannot read all of the tarball: {reason}") from error


def _members(stream: Any) -> Iterator[tuple[str, Any]]:
    # tarfile would take into memory a header of any size that the archive claims.
    stream.allowance = MAX_HEADER_BYTES
    archive: Any = tarfile.open(fileobj=stream, mode="r:")  # noqa: SIM115
    while member := archive.next():
        archive.members.clear()
        archive.pax_headers.clear()
        stream.allowance = float("inf")
        if member.size < 0:
            raise tarfile.ReadError("a member's size is negative")
        if member.isfile():
            content = archive.extractfile(member)
            yield member.name, content.read() if member.size <= MAX_MESSAGE_BYTES else content
        stream.allowance = MAX_HEADER_BYTES
    # tarfile takes a damaged header for the end, which is marked by nothing but zeros.
    stream.allowance = MIB
    rest = stream.read(MIB)
    if not rest or any(rest):
        raise tarfile.ReadError("it does not end as it should")


class _ReadAhead:
    """A file whose next chunks are read by `thread`. Reading over `allowance` bytes is an error."""

    def __init__(self, stream: Any, thread: ThreadPoolExecutor) -> None:
        self.allowance = 0.0
        self._stream = stream
        self._thread = thread
        self._coming: deque[Future[bytes]] = deque()
        self._chunk = b""
        self._chunk_size = _CHUNK_BYTES
        self._chunk_start = self._position = 0

    def read(self, size: int) -> bytes:
        self.allowance -= size
        if self.allowance < 0 or size < 0:
            raise tarfile.ReadError(f"a header is over the limit of {MAX_HEADER_BYTES // MIB} MiB")
        parts = []
        while size:
            start = self._position - self._chunk_start
            if part := self._chunk[start : start + size]:
                parts.append(part)
                self._position = self._position + len(part)
                size = size - len(part)
            elif not self._take_chunk():
                break
        return b"".join(parts)

    def _take_chunk(self) -> bool:
        self._chunk_start = self._chunk_start + len(self._chunk)
        self._chunk = b""
        while len(self._coming) < _CHUNKS_AHEAD:
            self._coming.append(self._thread.submit(self._stream.read, self._chunk_size))
        try:
            self._chunk = self._coming.popleft().result()
        except _DAMAGE as error:
            if self._chunk_size < _CHUNK_BYTES:  # one kind of error, for a large member's reader
                raise OSError(f"the tarball is damaged: {error}") from error
            self._chunk_size = tarfile.RECORDSIZE  # to keep what lies just before the damage
            self._restart(self._chunk_start)
            return self._take_chunk()
        return bool(self._chunk)

    def _restart(self, position: int) -> None:
        wait(self._coming)
        self._coming.clear()
        self._stream.seek(0)
        self._stream.seek(position)
        self._chunk_start = position
        self._chunk = b""

    def seek(self, position: int) -> None:
        if position < self._chunk_start:
            self._restart(position)
        self._position = position

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True
