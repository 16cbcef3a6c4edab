"""The history in PostgreSQL, which workers on many machines can share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from broker_module.errors import InputError
from broker_module.history.database import (
    COLUMNS,
    Row,
    StoreError,
    StoreUnavailable,
    check_format,
    table_statements,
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
_SET_UP_LOCK = int.from_bytes(b"rainbow", "big")

# In one pass in key order, so that workers cannot deadlock: insert each missing row, as an
# object not yet seen, and lock each present one (which a conflict does even if it updates none).
_LOCK = """
    INSERT INTO rainbow_objects
    SELECT name, 0, cell, 0, 0, 'Infinity', '-Infinity', %s, ''
    FROM unnest(%b::text[], %b::bigint[]) AS wanted (name, cell) ORDER BY name COLLATE "C"
    ON CONFLICT (name) DO UPDATE SET written = excluded.written WHERE false
"""
TYPES = ("text", "smallint", "bigint", "float8", "float8", "float8", "float8", "integer", "bytea")
_WRITE = f"""
    UPDATE rainbow_objects SET {", ".join(f"{c} = batch.{c}" for c in COLUMNS[1:])}
    FROM unnest({", ".join(f"%b::{kind}[]" for kind in TYPES)}) AS batch ({", ".join(COLUMNS)})
    WHERE rainbow_objects.name = batch.name AND rainbow_objects.name = ANY(%b::text[])
"""
_EXPIRE = """
    DELETE FROM rainbow_objects WHERE name = ANY(ARRAY(
        SELECT name FROM rainbow_objects WHERE written < %s LIMIT %s FOR UPDATE SKIP LOCKED))
"""
# Refusals at log-in reach the client as text alone, with no SQLSTATE.
_REFUSALS = ("authentication failed", "does not exist", "no password", "pg_hba.conf", "invalid ")


class PostgreSQL:
    """Connects again, at the next transaction, after the connection is lost."""

    def __init__(self, url: str) -> None:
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
        self._where = f"PostgreSQL at {host}{':' * bool(port)}{port}/{database}"
        self._connection: Any = None
        try:
            self._set_up()
        except BaseException:
            self.close()
            raise

    def _set_up(self) -> None:
        with self.transaction():
            execute = self._connection.execute
            execute("SELECT pg_advisory_xact_lock(%s)", [_SET_UP_LOCK])
            if not execute("SELECT to_regclass('rainbow_format')").fetchone()[0]:
                for statement in table_statements('TEXT COLLATE "C"', "BYTEA"):
                    execute(statement)
                # Compressing the points would cost more than everything else in a write.
                execute("ALTER TABLE rainbow_objects ALTER points SET STORAGE EXTERNAL")
            check_format(execute("SELECT version FROM rainbow_format").fetchone()[0], self._where)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            if self._connection is None or self._connection.closed:
                self._connection = psycopg.connect(
                    autocommit=True, prepare_threshold=None, **self._parameters
                )
            with self._connection.transaction():
                self._connection.execute(_BEGIN)
                yield
        except psycopg.Error as error:
            raise self._ours(error) from None  # the driver's error holds the password

    def _ours(self, error: psycopg.Error) -> Exception:
        reason = str(error).strip().partition("\n")[0]
        if error.sqlstate is None:
            passing = isinstance(error, psycopg.OperationalError) and not any(
                refusal in reason for refusal in _REFUSALS
            )
        else:
            # Connection, rollback, shutdown; lock timeout, idle timeout, too many connections.
            passing = error.sqlstate.startswith(("08", "40", "57", "55P03", "25P03", "53300"))
        message = f"cannot use the history in {self._where}: {reason}"
        return StoreUnavailable(message) if passing else StoreError(message)

    def lock(self, names: Sequence[str], cells: Sequence[int], today: int) -> None:
        self._connection.execute(_LOCK, [today, names, cells])

    def select(self, columns: Sequence[str], key: str, values: Sequence[Any]) -> list[Row]:
        kind = TYPES[COLUMNS.index(key)]
        query = f"SELECT {', '.join(columns)} FROM rainbow_objects WHERE {key} = ANY(%b::{kind}[])"
        return self._connection.execute(query, [values], binary=True).fetchall()

    def write(self, moved: list[Row], unmoved: list[Row]) -> None:
        columns = [list(column) for column in zip(*moved, *unmoved)]
        self._connection.execute(_WRITE, [*columns, columns[0]])

    def delete_written_before(self, day: int, at_most: int) -> int:
        return self._connection.execute(_EXPIRE, [day, at_most]).rowcount

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
