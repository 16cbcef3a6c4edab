"""The targets in some files: the very list that `targets` makes of them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import numbers
from broker_module.notify.state import Candidate
from broker_module.packets.reading import to_dicts
from broker_module.targets.inputs import batches_of

_IDENTITY = ["id", "matched_ids", "ra", "dec"]
_ALERT = ("survey", "alert_id", "object_id")


class FileListing:
    """A `Listing` of a plan's `table`, which was made from these `files`."""

    def __init__(self, table: pa.Table, files: Sequence[Path]) -> None:
        self._table = table
        self._files = files
        self.candidates = [
            Candidate(row["id"], row["matched_ids"], row["ra"], row["dec"])
            for row in _dicts(table.select(_IDENTITY))
        ]

    def rows(self, places: Sequence[int]) -> list[dict[str, Any]]:
        """For these places in the table."""
        return _dicts(self._table.take(numbers(np.array(places))))

    def packets(self, places: Sequence[int]) -> list[dict[str, Any] | None]:
        """A plan keeps no photometry, so the files are read again. Results of `fit` have none."""
        wanted = [tuple(row[name] for name in _ALERT) for row in self.rows(places)]
        found: dict[tuple[Any, ...], dict[str, Any]] = {}
        for batch in batches_of(self._files):
            columns = (batch.column(name).to_pylist() for name in _ALERT)
            for row, key in enumerate(zip(*columns)):
                if key in wanted and key[0] is not None:
                    [packet] = to_dicts(batch.slice(row, 1))
                    copies = found.get(key, packet), packet
                    found[key] = max(copies, key=lambda each: each["processed_at"])
        return [found.get(key) for key in wanted]


def _dicts(table: pa.Table) -> list[dict[str, Any]]:
    return [row for batch in table.to_batches() for row in to_dicts(batch)]
