"""`read_table`: photometry as services and people write it, as one plain table."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from broker_module.desk.dust import chosen_dust
from broker_module.model.rainbow import Model
from broker_module.photometry import BANDS, POINT
from broker_module.schema.fields import KINDS
from broker_module.tables.conventions import Conventions
from broker_module.tables.reader import TableReader


def read_table(*sources: Any, model: Model | None = None, **conventions: Any) -> pa.Table:
    """Read photometry as services and people write it, into the table that `fit_table` takes.

    The logger ``broker_module`` warns of rows that are left out, and of unused columns that may
    hold a fact about the source. At the level INFO it says what was read and what was not.

    Parameters
    ----------
    *sources : str, pathlib.Path or table
        Text, ECSV, Parquet, FITS, VOTable or JSON files, or tables as `fit_table` takes them.
    model : Model, optional
        Needed if it has passbands of your own.
    **conventions
        The options of ``rainbow-broker fit`` that concern the table, such as ``survey="ztf"``,
        ``zp=27.5``, ``band={"X": "ztf_g"}``, ``metadata="objects.csv"`` or ``dust_map="none"``.

    Returns
    -------
    pyarrow.Table
        A row for each exposure: `object_id` (text), `mjd`, `flux` and `flux_err` (nJy), `band`,
        `kind`, `detected`, `distrusted` and `template`, as for `fit`. Then whichever is known of
        `redshift`, `redshift_err`, `ebv` (mag), `ra`, `dec` (degrees), `known_class` and the
        surroundings.

    Raises
    ------
    InputError
        If a table is ambiguous or broken; the message names the cause and the option to give.
    """
    given = Conventions(**conventions)
    reader = TableReader(
        given, model.band_names if model else BANDS, dust=chosen_dust(given.dust_map)
    )
    tables = [Path(each) if isinstance(each, (str, os.PathLike)) else each for each in sources]
    points = reader.read_whole(tables)
    owners = points["object"]
    columns: dict[str, Any] = {name: np.array(points[name]) for name in POINT.names or ()}
    columns["band"] = pa.array(reader.bands).take(columns["band"])
    columns["kind"] = pa.array(KINDS).take(columns["kind"])
    for role, values in reader.objects.facts().items():
        if role == "known_class" and (values != b"").any():
            classes = [name.decode(errors="ignore") or None for name in values]
            columns[role] = pa.array(classes, pa.string()).take(owners)
        elif role != "known_class" and np.isfinite(values).any():
            columns[role] = values[owners]
    return pa.table(
        {"object_id": pa.array(reader.objects.ids, pa.string()).take(owners), **columns}
    )
