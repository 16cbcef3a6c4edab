"""What to fetch: the address, size and checksum of every file, and the sources to leave out."""

from __future__ import annotations

import csv
from importlib import resources
from typing import NamedTuple

FILE_SERVER = "https://raw.githubusercontent.com"
ARCHIVE_SERVER = "https://codeload.github.com"


class Download(NamedTuple):
    """One row of `catalogue.tsv`."""

    part: str  # what `rainbow-broker data --only` calls it
    kind: str  # "file", "folder" (from the repository's archive) or "package" (through pip)
    origin: str  # a GitHub repository, or a package
    version: str  # its commit, or release
    path: str  # in the repository or package
    size: int  # in bytes; for a folder, about that of the archive
    sha256: str  # of the file; for a folder, see `download.folder_checksum`
    member: str = ""  # for an alert that comes in a tarball, its name there
    saved_as: str = ""  # for a file that is kept as it comes, its path in the data folder


def catalogue() -> list[Download]:
    """Every file that `rainbow-broker data` can fetch."""
    rows = csv.reader(_lines("catalogue.tsv")[1:], delimiter="\t")
    fields = (dict(zip(Download._fields, row)) for row in rows)
    return [Download(**{**row, "size": int(row["size"])}) for row in fields]  # type: ignore[arg-type]


def held_out() -> frozenset[str]:
    """The ZTF ids that are kept for scoring, where no rule picks them out."""
    return _ids("held_out.txt")


def window_sources() -> frozenset[str]:
    """The ZTF ids that `ztf_windows` takes from its files. All others in them are left out."""
    return _ids("windows.txt")


def aliases() -> dict[str, str]:
    """Another set's name for a source, by a ZTF id that no fetched catalogue ties to it."""
    return dict(line.split() for line in _lines("aliases.txt") if line.startswith("ZTF"))


def _ids(name: str) -> frozenset[str]:
    return frozenset(line for line in _lines(name) if line.startswith("ZTF"))


def _lines(name: str) -> list[str]:
    return resources.files(__package__).joinpath(name).read_text("utf-8").splitlines()
