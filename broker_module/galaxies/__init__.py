"""A user's catalogue of galaxies, and the match of a source to its host."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Callable

from broker_module.errors import InputError

if TYPE_CHECKING:
    from broker_module.galaxies.hosts import Galaxies

Progress = Callable[[int], object]  # told how many more galaxies have been read, which may be 0


def chosen_galaxies(path: str | Path | None, progress: Progress | None = None) -> Galaxies | None:
    """The catalogue that a user names, or None for none.

    The first call for a file indexes it, and later ones are quick. Give the result to a
    `Pipeline`, or call its `add_hosts`.
    """
    if path is None:
        return None
    if not isinstance(path, (str, os.PathLike)):
        raise InputError("galaxies takes a file's name: save the catalogue, as Parquet or CSV")
    from broker_module.galaxies.cache import index_of  # only now are the tables' readers needed
    from broker_module.galaxies.hosts import Galaxies

    return Galaxies(index_of(Path(path).expanduser(), progress or (lambda count: None)))
