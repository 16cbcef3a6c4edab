"""The history in PostgreSQL, which workers on many machines can share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from broker_module.errors import InputError
from broker_module.history.database import (
    OBJECTS,
    PARTS,
    Row,
    StoreBusy,
    StoreError,
    StoreUnavailable,
    Table,
    create_statement,
)

# A server that vanishes must become an error to retry, not a hang. The URL can override these.
_CONNECTION = {
    "application_name": "rainbow-broker",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}
# A frozen worker loses its locks after a minute, and nobody waits on them for long meanwhile.
# Statistics lag behind a young table, and would have the planner read all of it for each batch.
_BEGIN = """
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '60s'; SET LOCAL lock_timeout = '20s';
    SET LOCAL enable_seqscan = off; SET LOCAL jit = off
"""
_FORMAT_LOCK = int.from_bytes(b"rainbow", "big")

# In one pass in key order, so that workers cannot deadlock: insert each missing row, empty, and
# lock each present one (which a conflict does even if it updates none).
_LOCK = f"""
    INSERT INTO {OBJECTS.name}
    SELECT name, 0, 0, 0, 0, '', 0, '', ''
    FROM unnest(%b::text[]) AS name ORDER BY name COLLATE "C"
    ON CONFLICT (name) DO UPDATE SET written = excluded.written WHERE false
"""
# Compressing reports would cost more than everything else in a write. An object's row stays in
# its page, beside room for its next version.
_STORAGE = {
    OBJECTS.name: "SET (toast_tuple_target = 8160, fillfactor = 70)",
    PARTS.name: "SET (toast_tuple_target = 8160), "
    "ALTER sightings SET STORAGE EXTERNAL, ALTER reports SET STORAGE EXTERNAL",
}

_LOCK_TIMEOUT = "55P03"
_READ_ONLY = "25006"
# Connection, rollback, shutdown; idle timeout, too many connections, and a failover.
_PASSING = ("08", "40", "57", "25P03", "53300", _READ_ONLY)
# Refusals at log-in reach the client as text alone, with no SQLSTATE.
_REFUSALS = ("authentication failed", "does not exist", "no password", "pg_hba.conf", "invalid ")


class PostgreSQL:
    """Connects again, at the next transaction, after the connection is lost."""

    def __init__(self, url: str, read_only: bool = False) -> None:
        # An unescaped @ or / ends a password early, and the rest would be shown as the host.
        authority, _, path = url.partition("://")[2].partition("/")
        try:
            if authority.count("@") > 1 or "@" in path:
                raise ValueError
            self._parameters: dict[str, Any] = {**_CONNECTION, **conninfo_to_dict(url)}
        except (ValueError, psycopg.Error):
            raise InputError(
                "the history's URL is not postgresql://user:password@host:port/database; "
                "in a password, write @ as %40, / as %2F and % as %25"
            ) from None
        host, port, database = (self._parameters.get(key, "") for key in ("host", "port", "dbname"))
        address = f"{host}:{port}" if port else host
        self.where = f"PostgreSQL at {address}/{database}"
        if "," in host and not read_only:  # of several servers, find the primary
            self._parameters.setdefault("target_session_attrs", "read-write")
        self._connection: Any = None

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[None]:
        try:
            if self._connection is None or self._connection.closed:
                self._connection = psycopg.connect(
                    autocommit=True, prepare_threshold=None, **self._parameters
                )
            with self._connection.transaction():
                self._connection.execute(_BEGIN)
                yield
        except psycopg.Error as error:
            if error.sqlstate == _READ_ONLY:  # the address may lead to a new primary next time
                self.close()
            raise self._ours(error) from None  # the driver's error holds the password

    def _ours(self, error: psycopg.Error) -> Exception:
        reason = str(error).strip().partition("\n")[0]
        message = f"cannot use the history in {self.where}: {reason}"
        if error.sqlstate == _LOCK_TIMEOUT:
            return StoreBusy(message)
        if error.sqlstate is None:
            passing = isinstance(error, psycopg.OperationalError) and not any(
                refusal in reason for refusal in _REFUSALS
            )
        else:
            passing = error.sqlstate.startswith(_PASSING)
        return StoreUnavailable(message) if passing else StoreError(message)

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Row]:
        cursor = self._connection.execute(statement.replace("?", "%b"), parameters, binary=True)
        return cursor.fetchall() if cursor.description else []

    def has_table(self, name: str) -> bool:
        # Unlike to_regclass, a query sees at once a table that another worker has just made.
        query = "SELECT 1 FROM pg_class WHERE relname = ? AND pg_table_is_visible(oid)"
        return bool(self.execute(query, [name]))

    def create(self, table: Table) -> None:
        self.execute(create_statement(table, {"text": 'text COLLATE "C"'}))
        if table.name in _STORAGE:
            self.execute(f"ALTER TABLE {table.name} {_STORAGE[table.name]}")

    def lock_format(self) -> None:
        self.execute("SELECT pg_advisory_xact_lock(?)", [_FORMAT_LOCK])

    def lock(self, names: Sequence[str]) -> None:
        self.execute(_LOCK, [list(names)])

    def select(
        self,
        table: Table,
        columns: Sequence[str],
        key: str,
        values: Sequence[Any],
        at_least: tuple[str, float] | None = None,
    ) -> list[Row]:
        if not values:
            return []
        wanted = f"{key} = ANY(?::{table.columns[key]}[])"
        query = f"SELECT {', '.join(columns)} FROM {table.name} WHERE {wanted}"
        if at_least is None:
            return self.execute(query, [list(values)])
        column, bound = at_least
        return self.execute(f"{query} AND {column} >= ?", [list(values), bound])

    def insert(self, table: Table, rows: Sequence[Row]) -> None:
        if rows:
            batch, arrays = _as_batch(table, list(table.columns), rows)
            statement = f"INSERT INTO {table.name} SELECT * FROM {batch} ON CONFLICT DO NOTHING"
            self.execute(statement, arrays)

    def update(self, table: Table, columns: Sequence[str], rows: Sequence[Row]) -> None:
        if rows:
            batch, arrays = _as_batch(table, columns, rows)
            changes = ", ".join(f"{name} = batch.{name}" for name in columns[1:])
            statement = f"UPDATE {table.name} AS stored SET {changes} FROM {batch}"
            self.execute(f"{statement} WHERE {_matching(table, columns[:1])}", [*arrays, arrays[0]])

    def delete(self, table: Table, columns: Sequence[str], rows: Sequence[Row]) -> None:
        if rows:
            batch, arrays = _as_batch(table, columns, rows)
            statement = f"DELETE FROM {table.name} AS stored USING {batch}"
            self.execute(f"{statement} WHERE {_matching(table, columns)}", [*arrays, arrays[0]])

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()


def _as_batch(table: Table, columns: Sequence[str], rows: Sequence[Row]) -> tuple[str, list[list]]:
    """Rows as a table called `batch`, and its parameters: one array for each column."""
    arrays = ", ".join(f"?::{table.columns[name]}[]" for name in columns)
    return f"unnest({arrays}) AS batch ({', '.join(columns)})", [list(each) for each in zip(*rows)]


def _matching(table: Table, columns: Sequence[str]) -> str:
    """Pairs `stored` with `batch`. It takes the first column again, to be sure of its index."""
    pairs = " AND ".join(f"stored.{name} = batch.{name}" for name in columns)
    return f"{pairs} AND stored.{columns[0]} = ANY(?::{table.columns[columns[0]]}[])"
