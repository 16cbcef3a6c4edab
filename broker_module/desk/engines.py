"""The points that a `TableReader` has read, fitted by either engine."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from broker_module.desk.api import fit, fit_table
from broker_module.desk.result import Result
from broker_module.desk.tables import TableReader
from broker_module.field_types import FIELDS, field
from broker_module.model.rainbow import Model

_SIDES = pa.struct([("name", pa.string()), ("lower", pa.float64()), ("upper", pa.float64())])
MINOS = field("minos", pa.list_(_SIDES), "Minos errors of each parameter; the lower is negative")
_OBJECT_ID = field("object_id", pa.string(), "The object, as given")


def fit_object(points: np.ndarray, reader: TableReader, model: Model, engine: str) -> Any:
    """The result of one object's points."""
    corrections = reader.objects.corrections(points["object"][:1])
    result: Result = fit(
        points["mjd"],
        points["flux"],
        points["flux_err"],
        np.array(reader.bands)[points["band"]],
        kind=points["kind"],
        detected=points["detected"],
        model=model,
        **{role: float(values[0]) for role, values in corrections.items()},
    )
    if engine == "minuit":
        from broker_module.desk.minuit import MinuitResult

        return MinuitResult(result)
    return result


def fit_objects(points: np.ndarray, reader: TableReader, model: Model, engine: str) -> pa.Table:
    """A row for each object, in the order of their numbers."""
    points = points[np.argsort(points["object"], kind="stable")]
    if engine != "minuit":
        return fit_table(reader.as_table(points), model=model)
    rows = []
    for own in np.split(points, np.flatnonzero(np.diff(points["object"])) + 1):
        result = fit_object(own, reader, model, engine)
        minos = [(name, *sides) for name, sides in result.minos.items()]
        name = reader.objects.ids[own["object"][0]]
        rows.append({"object_id": name, **result.to_dict(), "minos": minos})
    return pa.Table.from_pylist(rows, pa.schema([_OBJECT_ID, *FIELDS, MINOS]))
