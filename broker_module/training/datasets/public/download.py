"""The catalogue's files, fetched and checked by pooch."""

from __future__ import annotations

import hashlib
import subprocess
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Callable
from urllib.parse import quote

import pooch

from broker_module.errors import RainbowError
from broker_module.training.datasets.public import catalogue
from broker_module.training.datasets.public.catalogue import Download

CONNECTIONS = 4
RETRIES = 4  # pooch waits a second longer before each
TIMEOUT = 60.0  # seconds of silence


class DownloadError(RainbowError):
    """A file could not be fetched, or is not the file that the catalogue describes."""


class Downloader:
    """Fetches into `folder`, where each file is named by its checksum.

    `mirror` stands in for both of GitHub's servers.
    """

    def __init__(self, folder: Path, mirror: str | None) -> None:
        self._folder = folder
        self._mirror = mirror
        pooch.get_logger().setLevel("WARNING")  # it would name each of hundreds of files

    def fetch(self, downloads: Iterable[Download], advance: Callable[[int], None]) -> None:
        """Fetch those that are not there yet, and tell `advance` the size of each when it is."""
        self._folder.mkdir(parents=True, exist_ok=True)
        # Unlike an executor, this pool does not make Ctrl-C wait for a long download.
        with ThreadPool(CONNECTIONS) as pool:
            for download in pool.imap_unordered(self._fetch, distinct(downloads)):
                advance(download.size)

    def files(self, download: Download) -> dict[str, bytes]:
        """What a fetched download holds, by path in its repository, package or tarball."""
        path = self._path(download)
        if download.kind == "folder":
            return _read_folder(path, download.path)
        if download.kind == "package":
            with zipfile.ZipFile(path) as wheel:
                names = (name for name in wheel.namelist() if name.startswith(download.path))
                return {name: wheel.read(name) for name in names}
        if download.member:
            with tarfile.open(path) as tarball:
                return {download.member: _read_member(tarball, download.member)}
        return {download.path: path.read_bytes()}

    def discard(self, downloads: Iterable[Download]) -> None:
        """Delete these, and the folder unless it holds others."""
        for download in downloads:
            self._path(download).unlink(missing_ok=True)
        if self._folder.is_dir() and not any(self._folder.iterdir()):
            self._folder.rmdir()

    def _path(self, download: Download) -> Path:
        return self._folder / download.sha256

    def _fetch(self, download: Download) -> Download:
        name = download.sha256
        address = self._address(download)
        is_folder = download.kind == "folder"
        is_package = download.kind == "package"
        wrong = DownloadError(f"{address} does not have the expected checksum")
        fetcher = pooch.Pooch(
            self._folder,
            base_url="",
            registry={name: None if is_folder else download.sha256},
            urls={name: address},
            retry_if_failed=0 if is_package else RETRIES,  # pip has its own retries
        )
        downloader = _pip_download if is_package else pooch.HTTPDownloader(timeout=TIMEOUT)
        try:
            fetcher.fetch(name, downloader=downloader)
        except OSError as error:  # as all errors of requests are
            raise DownloadError(
                f"could not fetch {address}: {error}. Run the command again to go on."
            ) from error
        except ValueError as error:
            raise wrong from error
        if is_folder and not self._holds_its_folder(download):
            self._path(download).unlink()
            raise wrong
        return download

    def _address(self, download: Download) -> str:
        if download.kind == "package":
            return f"{download.origin}=={download.version}"
        if download.kind == "folder":
            server = catalogue.ARCHIVE_SERVER
            path = f"tar.gz/{download.version}"
        else:
            server = catalogue.FILE_SERVER
            path = f"{download.version}/{quote(download.path)}"
        return f"{(self._mirror or server).rstrip('/')}/{download.origin}/{path}"

    def _holds_its_folder(self, download: Download) -> bool:
        try:
            files = self.files(download)
        except (tarfile.TarError, EOFError, zlib.error):
            return False
        inside = {path.removeprefix(f"{download.path}/"): files[path] for path in files}
        return folder_checksum(inside) == download.sha256


def distinct(downloads: Iterable[Download]) -> list[Download]:
    """Each file once: the catalogue has it once for each alert or part that it gives."""
    return list({download.sha256: download for download in downloads}.values())


def folder_checksum(files: Mapping[str, bytes]) -> str:
    """A checksum of a folder's files, by their paths from it.

    An archive is compressed anew on request, so its own bytes cannot be pinned.
    """
    lines = (f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files))
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def _read_folder(archive: Path, folder: str) -> dict[str, bytes]:
    """The files under a folder of a repository's archive; all of them if `folder` is empty."""
    files = {}
    with tarfile.open(archive, "r|gz") as members:
        for member in members:
            _, _, path = member.name.partition("/")  # the top folder is named after the commit
            if member.isfile() and (not folder or path.startswith(f"{folder}/")):
                files[path] = _read_member(members, member)
    return files


def _read_member(tarball: tarfile.TarFile, member: str | tarfile.TarInfo) -> bytes:
    file = tarball.extractfile(member)
    assert file is not None
    return file.read()


def _pip_download(requirement: str, path: str, fetcher: pooch.Pooch) -> None:
    """Through pip, which knows the user's index. Only a wheel: building a package runs its code."""
    options = ["--quiet", "--no-deps", "--only-binary", ":all:", "--ignore-requires-python"]
    with tempfile.TemporaryDirectory(dir=fetcher.abspath) as scratch:
        command = [sys.executable, "-m", "pip", "download", *options, "--dest", scratch]
        done = subprocess.run(
            [*command, requirement], capture_output=True, text=True, stdin=subprocess.DEVNULL
        )
        if done.returncode:
            reason = done.stderr.strip().rpartition("\n")[2]
            raise DownloadError(f"could not fetch {requirement} with pip: {reason}")
        (wheel,) = Path(scratch).iterdir()
        wheel.replace(path)
