"""Downloads that are checked, and that go on from where an earlier try stopped."""

from __future__ import annotations

import hashlib
import subprocess
import sys
import tarfile
import tempfile
import threading
import zlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import Callable
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

from broker_module.errors import RainbowError
from broker_module.training.datasets.public import catalogue
from broker_module.training.datasets.public.catalogue import Download

CONNECTIONS = 4
PAUSES = (1.0, 5.0, 30.0)  # seconds before each further try
TIMEOUT = 60.0  # seconds of silence
_CHUNK = 1 << 16
_ARCHIVE_SLACK = 4  # an archive is compressed anew on request, so its size is only roughly known


class DownloadError(RainbowError):
    """A file could not be fetched, or is not the file that the catalogue describes."""


class Downloader:
    """Fetches into `folder`, where each file is named by its checksum.

    `mirror` stands in for both of GitHub's servers. `advance` is told of the bytes that arrive.
    """

    def __init__(self, folder: Path, mirror: str | None, advance: Callable[[int], None]) -> None:
        self._folder, self._mirror, self._advance = folder, mirror, advance
        self._stopping = threading.Event()

    def path(self, download: Download) -> Path:
        """Where the download is, once `fetch` has returned."""
        return self._folder / download.sha256

    def fetch(self, downloads: Iterable[Download]) -> None:
        """Fetch those that are not there yet, and stop at the first that cannot be had."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            try:
                tasks = [pool.submit(self._fetch, download) for download in distinct(downloads)]
                for task in as_completed(tasks):
                    task.result()
            except BaseException:
                self._stopping.set()
                pool.shutdown(cancel_futures=True)
                raise

    def _fetch(self, download: Download) -> None:
        whole = self.path(download)
        partial = whole.with_suffix(".part")
        if _is_intact(whole, download):
            self._advance(download.size)
            return
        counted = 0

        def reached(size: int) -> None:
            nonlocal counted
            self._advance(min(size, download.size) - counted)
            counted = min(size, download.size)

        address = self._address(download)
        for pause in (*PAUSES, None):
            resumed = partial.exists()
            try:
                if download.kind == "package":
                    _pip_download(download, partial)
                else:
                    self._receive(address, download, partial, reached)
            except (OSError, HTTPException) as error:
                if pause is None or not _may_pass(error) or self._stopping.wait(pause):
                    raise DownloadError(
                        f"could not fetch {address}: {error}. Run the command again to go on."
                    ) from error
                continue
            if _is_intact(partial, download):
                partial.replace(whole)
                reached(download.size)
                return
            partial.unlink()
            if not resumed:  # else the fault may have been in the part that we had
                break
        raise DownloadError(f"{address} does not have the expected checksum")

    def _address(self, download: Download) -> str:
        if download.kind == "package":
            return f"the package {download.origin} {download.version}"
        if download.kind == "folder":
            server, path = catalogue.ARCHIVE_SERVER, f"tar.gz/{download.version}"
        else:
            server, path = catalogue.FILE_SERVER, f"{download.version}/{quote(download.path)}"
        return f"{(self._mirror or server).rstrip('/')}/{download.origin}/{path}"

    def _receive(
        self, address: str, download: Download, partial: Path, reached: Callable[[int], None]
    ) -> None:
        """Complete the partial file, or write it anew if the server sends only whole files."""
        size = partial.stat().st_size if partial.exists() else 0
        headers = {"Range": f"bytes={size}-"} if size else {}
        try:
            reply = urlopen(Request(address, headers=headers), timeout=TIMEOUT)
        except HTTPError as error:
            error.close()
            if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and size:
                return  # nothing is left to send
            raise
        most = download.size * (_ARCHIVE_SLACK if download.kind == "folder" else 1)
        with reply, partial.open("ab") as file:
            if reply.status != HTTPStatus.PARTIAL_CONTENT:
                size = file.truncate(0)
            while size <= most and (chunk := reply.read1(_CHUNK)):
                size += file.write(chunk)
                reached(size)
                if self._stopping.is_set():
                    raise InterruptedError
            if size <= most and reply.length:
                raise ConnectionError("the connection closed early")


def distinct(downloads: Iterable[Download]) -> list[Download]:
    """Each file once: a tarball is in the catalogue once for each alert that it gives."""
    return list({download.sha256: download for download in downloads}.values())


def read_folder(archive: Path, folder: str) -> dict[str, bytes]:
    """The files under a folder of a repository's archive, by their path from that folder."""
    files = {}
    with tarfile.open(archive, "r|gz") as members:
        for member in members:
            _, _, path = member.name.partition("/")  # the top folder is named after the commit
            if path.startswith(f"{folder}/") and member.isfile():
                contents = members.extractfile(member)
                assert contents is not None
                files[path.removeprefix(f"{folder}/")] = contents.read()
    return files


def folder_checksum(files: Mapping[str, bytes]) -> str:
    """A checksum of names and contents, since an archive's own bytes may change with the server."""
    lines = (f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files))
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def _is_intact(path: Path, download: Download) -> bool:
    if not path.is_file():
        return False
    if download.kind != "folder":
        return hashlib.sha256(path.read_bytes()).hexdigest() == download.sha256
    try:
        return folder_checksum(read_folder(path, download.path)) == download.sha256
    except (tarfile.TarError, EOFError, zlib.error):
        return False


def _may_pass(error: Exception) -> bool:
    if isinstance(error, HTTPError):
        return error.code == HTTPStatus.TOO_MANY_REQUESTS or error.code >= 500
    return True


def _pip_download(download: Download, path: Path) -> None:
    """Through pip, which knows the user's index. Only a wheel: building a package runs its code."""
    wanted = f"{download.origin}=={download.version}"
    options = ["--quiet", "--no-deps", "--only-binary", ":all:", "--ignore-requires-python"]
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        command = [sys.executable, "-m", "pip", "download", *options, "--dest", scratch, wanted]
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        if done.returncode:
            reason = done.stderr.strip().rpartition("\n")[2]
            raise DownloadError(f"could not fetch {wanted}, which takes pip: {reason}")
        (wheel,) = Path(scratch).iterdir()
        wheel.replace(path)
