"""The points that a `TableReader` has read, fitted by either engine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import strings
from broker_module.desk.dust import chosen_dust
from broker_module.desk.hosts import context_with_hosts
from broker_module.desk.result import Result
from broker_module.desk.table_fits import fit_points, result_batch
from broker_module.errors import InputError
from broker_module.model.rainbow import Model
from broker_module.photometry import Curves
from broker_module.results.stages import fit_curves
from broker_module.schema.arrow_types import field
from broker_module.tables.conventions import Conventions
from broker_module.tables.formats.memory import is_table
from broker_module.tables.points import Points, curves_of, taken
from broker_module.tables.reader import Facts, TableReader

if TYPE_CHECKING:
    from broker_module.galaxies.hosts import Galaxies

_SIDES = pa.struct([("name", pa.string()), ("lower", pa.float64()), ("upper", pa.float64())])
MINOS = field("minos", pa.list_(_SIDES), "Minos errors of each parameter; the lower is negative")


def read_curve(
    columns: dict[str, Any], facts: Facts, bands: Sequence[str], conventions: dict[str, Any]
) -> tuple[Curves, Facts]:
    """The arguments of `fit` as a light curve, and what is known of the source."""
    columns = {name: values for name, values in columns.items() if values is not None}
    source = columns.get("mjd")
    if not is_table(source):
        source = columns
    else:
        options = {name: values for name, values in columns.items() if name != "mjd"}
        if extra := [name for name in options if name not in ("band", "zp")]:
            raise InputError(f"a table was given, so make {extra[0]} one of its columns")
        conventions = {**conventions, **options}
    given = Conventions(**conventions)
    dust = chosen_dust(given.dust_map)
    if "ebv" in facts and given.dust_map and dust:
        raise InputError("give ebv or dust_map, not both")
    reader = TableReader(given, bands, as_arrays=True, known=facts, dust=dust)
    points = reader.read_whole([source])
    if len(reader.objects.ids) > 1:
        raise InputError(f"the table has {len(reader.objects.ids)} objects: use fit_table")
    return _one_curve(points), reader.objects.facts() if reader.objects.ids else facts


def _one_curve(points: Points) -> Curves:
    return curves_of(points, np.array((0, len(points["object"]))))


def fit_object(
    points: Points, reader: TableReader, model: Model, engine: str, galaxies: Galaxies | None
) -> Any:
    """The result of one object's points."""
    number = int(points["object"][0])
    curves = _one_curve(reader.distinct(points))
    context = context_with_hosts(reader.objects.facts(slice(number, number + 1)), 1, galaxies)
    result = Result(fit_curves(curves, context, model), curves.points)
    if engine == "minuit":
        from broker_module.desk.minuit import MinuitResult

        return MinuitResult(result)
    return result


def fit_objects(
    points: Points, reader: TableReader, model: Model, engine: str, galaxies: Galaxies | None
) -> pa.Table:
    """A row for each object, in the order of their numbers."""
    if engine != "minuit":
        return fit_points(reader.distinct(points), reader.objects, model, galaxies)
    batches = []
    errors = []
    for number in np.unique(points["object"]):
        its_points = taken(points, points["object"] == number)
        result = fit_object(its_points, reader, model, engine, galaxies)
        own = slice(number, number + 1)
        ids = strings(reader.objects.ids[own])
        batches.append(result_batch(ids, reader.objects.facts(own), result.fits))
        errors.append([(name, *sides) for name, sides in result.minos.items()])
    return pa.Table.from_batches(batches).append_column(MINOS, pa.array(errors, MINOS.type))
