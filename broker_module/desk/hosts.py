"""What a user says of some sources, and what a catalogue of galaxies adds to it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from broker_module.errors import InputError
from broker_module.tables.context import context_of

if TYPE_CHECKING:
    from broker_module.galaxies.hosts import Galaxies


def context_with_hosts(
    facts: Mapping[str, np.ndarray], count: int, galaxies: Galaxies | None
) -> np.ndarray:
    """As `context_of`. A source whose position is missing gets no host."""
    context = context_of(facts, count)
    if galaxies and count:
        if "ra" not in facts or "dec" not in facts:
            raise InputError(
                "finding hosts needs positions: give ra and dec, in the table or with --metadata"
            )
        galaxies.add_hosts(context, facts["ra"], facts["dec"])
    return context
