"""Upgrading a store of format 1, which had one packet for all the ids that were ever joined."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Callable

import pyarrow as pa

from broker_module.packets.reading import DICT_ROWS, to_batch
from broker_module.web.database import FORECAST, Database, json_of


def upgrade(database: Database, write: Callable[[pa.RecordBatch, float, Mapping], None]) -> None:
    """Pass each packet to `write`, with when it was first written, and move what went with it."""
    for table in ("packets", "forecasts", "cutouts"):  # the new tables take these names
        database.execute(f"ALTER TABLE {table} RENAME TO {table}_1")
    database.make_tables()
    columns = [name for _, name, *_ in database.execute("PRAGMA table_info(forecasts_1)")]
    forecast = ", ".join(name for name in ("mjd", "alert_id", *FORECAST) if name in columns)
    query = "SELECT id, written FROM sources WHERE summary NOT NULL ORDER BY revision"
    held = database.execute(query).fetchall()
    for start in range(0, len(held), DICT_ROWS):
        sources, written = zip(*held[start : start + DICT_ROWS])
        query = "SELECT schema, avro FROM packets_1 WHERE source = ?"
        packets = [database.decode(*database.execute(query, (n,)).fetchone()) for n in sources]
        # Now, so that the new tables take the room of the old.
        query = "DELETE FROM packets_1 WHERE source IN (SELECT value FROM json_each(?))"
        database.execute(query, (json_of(sources),))
        write(to_batch(packets), max(written), {})

        names = [f"{packet['survey']}:{packet['object_id']}" for packet in packets]
        database.executemany("UPDATE objects SET written = ? WHERE name = ?", zip(written, names))
        for table, kept in (
            ("forecasts", forecast),
            ("cutouts", "mjd, science, template, difference"),
        ):
            database.executemany(
                f"""INSERT OR REPLACE INTO {table} (object, {kept})
                    SELECT (SELECT id FROM objects WHERE name = ?), {kept}
                    FROM {table}_1 WHERE source = ?""",
                zip(names, sources),
            )
    for table in ("sources", "names", "packets_1", "forecasts_1", "cutouts_1"):
        database.execute(f"DROP TABLE {table}")
    database.execute("DELETE FROM notes WHERE name IN ('n_private', 'replayed')")
