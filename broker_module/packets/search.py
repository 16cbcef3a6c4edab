"""One object's latest packet among the files that hold many."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from broker_module.errors import InputError
from broker_module.packets.files import read_packets
from broker_module.packets.reading import to_dicts


def latest_packet(
    paths: Sequence[Path], wanted: str | None, mjd_range: tuple[float, float] | None
) -> tuple[list[str], dict | None]:
    """The files' objects, and the last packet that joined `wanted` (any, if that is None)."""
    ids: dict[str, None] = {}
    latest = None
    start, end = mjd_range or (-np.inf, np.inf)
    for batch in (batch for path in paths for batch in read_packets(path)):
        ids.update(dict.fromkeys(batch["object_id"].to_pylist()))
        times = np.array(batch["mjd"].to_pylist())
        times[(times < start) | (times > end)] = -np.inf
        for row, keys in enumerate(batch["matched_ids"].to_pylist() if wanted else ()):
            if not any(wanted in (key, key.partition(":")[2]) for key in keys):
                times[row] = -np.inf
        if times.max(initial=-np.inf) > (latest["mjd"] if latest else -np.inf):
            [latest] = to_dicts(batch.slice(int(times.argmax()), 1))
    if not ids:
        raise InputError("there are no packets")
    return list(ids), latest
