"""What the store asks of a database, and how a database fails."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from broker_module.errors import RainbowError

FORMAT_VERSION = 1

# One row per survey object. `name` is survey:object_id; the next six are sky.OBJECT;
# `written` is the day of the last write, counted from 1970; `points` are merge.STORED bytes.
COLUMNS = ("name", "survey", "cell", "ra", "dec", "first_mjd", "last_mjd", "written", "points")
Row = tuple[Any, ...]

_TABLES = """
CREATE TABLE rainbow_objects (
    name {text} PRIMARY KEY,
    survey SMALLINT NOT NULL,
    cell BIGINT NOT NULL,
    ra FLOAT8 NOT NULL,
    dec FLOAT8 NOT NULL,
    first_mjd FLOAT8 NOT NULL,
    last_mjd FLOAT8 NOT NULL,
    written INTEGER NOT NULL,
    points {bytes} NOT NULL
);
CREATE INDEX rainbow_objects_cell ON rainbow_objects (cell);
CREATE INDEX rainbow_objects_written ON rainbow_objects (written);
CREATE TABLE rainbow_format (version INTEGER NOT NULL);
INSERT INTO rainbow_format VALUES ({version})
"""


class StoreError(RainbowError):
    """The history cannot be used until somebody acts: a full disk, no permission, a wrong file."""


class StoreUnavailable(RainbowError):  # noqa: N818
    """The history cannot be reached just now. The same batch can safely be offered again."""


class Database(Protocol):
    def transaction(self) -> AbstractContextManager[None]:
        """Commit the block or undo it, and turn the driver's errors into ours."""

    def lock(self, names: Sequence[str], cells: Sequence[int], today: int) -> None:
        """Keep other writers from these sorted names, present or not, until the commit."""

    def select(self, columns: Sequence[str], key: str, values: Sequence[Any]) -> list[Row]:
        """These columns of the rows whose column `key` is among `values`."""

    def write(self, moved: list[Row], unmoved: list[Row]) -> None:
        """Replace locked rows. The `unmoved` exist, and keep their `cell` and `written`."""

    def delete_written_before(self, day: int, at_most: int) -> int:
        """Delete rows that nobody is writing, and count them."""

    def close(self) -> None: ...


def table_statements(text: str, binary: str) -> list[str]:
    """The statements that set up an empty database, given its names for two column types."""
    return _TABLES.format(text=text, bytes=binary, version=FORMAT_VERSION).split(";")


def check_format(version: int, where: str) -> None:
    if version != FORMAT_VERSION:
        raise StoreError(
            f"the history in {where} has format {version}, and this release reads only "
            f"format {FORMAT_VERSION}"
        )
