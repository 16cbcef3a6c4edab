"""How the compiled reader gets a survey's fields out of alerts of one Avro schema."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from broker_module.alerts.conversion import Survey, cell_name, offset_of
from broker_module.alerts.recognition import plain, recognise, unreadable
from broker_module.avro import values
from broker_module.avro.plan import Target, can_read, compile_plan
from broker_module.avro.schema import WriterSchema

_FORMS = {
    "double": values.AS_FLOAT,
    "long": values.AS_INTEGER,
    "boolean": values.AS_INTEGER,
    "word": values.AS_TEXT,
    "name": values.AS_TEXT,
    "label": values.AS_LABEL,
    "flag": values.AS_FLAG,
}


class Plan(NamedTuple):
    survey: Survey
    instructions: np.ndarray  # values.INSTRUCTION
    refusals: list[str]  # the reasons that those can give, by number


def plan_for(schema: WriterSchema) -> Plan:
    """Recognise the survey by the schema's fields, or raise `ForeignError`."""
    leaves = list(schema.root.leaves())
    paths = dict(leaves).keys()
    survey = recognise(paths if schema.root.kind == "record" else ())
    wanted = targets(survey)
    refusals = unreadable(survey, paths)
    for path, kind in leaves:
        in_row = path in wanted and wanted[path].place != values.IN_HEAD
        if in_row and kind != "null" and not can_read(kind, wanted[path].form):
            refusals[path] = f"cannot read {plain(path)}, which is written as {kind}"
    tables = {name: number for number, name in enumerate(survey.histories, 1)}
    instructions = compile_plan(schema.root, wanted, tables, list(refusals))
    return Plan(survey, instructions, list(refusals.values()))


def targets(survey: Survey) -> dict[str, Target]:
    """Where in the raw records each of the survey's fields goes, by its Avro path."""

    def target(place: int, dtype: np.dtype, name: str, kind: str) -> Target:
        return Target(place, offset_of(dtype, name) // 8, _FORMS[kind], dtype[name].itemsize // 8)

    found = {
        path: target(values.IN_HEAD, survey.head_dtype, path, kind)
        for path, kind in survey.head.items()
    }
    for table, fields in survey.tables.items():
        is_history = table in survey.histories
        place, prefix = (
            (values.IN_ROW, f"{table}[]") if is_history else (values.IN_FIRST_ROW, table)
        )
        for name, kind in fields.items():
            found[f"{prefix}.{name}"] = target(place, survey.row_dtype, cell_name(name, kind), kind)
    return found
