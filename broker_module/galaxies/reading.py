"""A catalogue in any format, a block of galaxies at a time."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from broker_module.errors import InputError
from broker_module.galaxies import glade
from broker_module.galaxies.columns import Columns
from broker_module.galaxies.distances import LEAST_REDSHIFT, redshifts
from broker_module.galaxies.galaxy import GALAXY
from broker_module.galaxies.names import names_of
from broker_module.galaxies.sizes import fill_ellipses
from broker_module.tables.catalogues import POSITION_HEADINGS
from broker_module.tables.formats import read_rows


class Block(NamedTuple):
    galaxies: np.ndarray  # GALAXY, without the names and cells
    names: pa.Array  # '' where a galaxy has none


def read_galaxies(path: Path) -> Iterator[Block]:
    """The rows that have a position, but for those in the Milky Way and its satellites."""
    try:
        if glade.is_glade(path):
            blocks = glade.glade_rows(path)
        else:
            blocks = read_rows(path, POSITION_HEADINGS, of_objects=True, errors="replace")
        yield from (_block(columns) for columns in map(Columns, blocks) if len(columns))
    except InputError as error:
        raise InputError(
            f"cannot read the galaxies in {path}, a table with ra, dec and a redshift or "
            f"distance: {error}"
        ) from error


def _block(columns: Columns) -> Block:
    galaxies = np.zeros(len(columns), GALAXY)
    galaxies["ra"] = columns.ra
    galaxies["dec"] = columns.dec
    redshift, error = redshifts(columns)
    galaxies["redshift"] = redshift
    galaxies["redshift_err"] = error
    fill_ellipses(columns, redshift, galaxies)
    is_beyond = ~(redshift < LEAST_REDSHIFT)
    return Block(galaxies[is_beyond], names_of(columns, is_beyond))
