"""Which survey a schema is of, and whether it has photometry that we could not read.

Avro and Arrow both give their schemas here as the paths of their values, such as
`prv_candidates[].jd`; `avro/schema.py` explains the notation.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from broker_module.alerts.conversion import Survey
from broker_module.alerts.surveys import FROM_BROKERS, KNOWN
from broker_module.avro.limits import BadMessageError
from broker_module.schema.surveys import SURVEY_NAMED

FULL_FIELD = "rainbow"  # of a full packet: our own results, beside the alert's fields


class ForeignError(BadMessageError):
    """Valid Avro or Parquet that holds something other than alerts."""

    def __init__(self) -> None:
        *others, last = (SURVEY_NAMED[name].label for name in KNOWN)
        super().__init__(f"not an alert of a known survey ({', '.join(others)} or {last})")


def plain(path: str) -> str:
    """The path as a `Survey` names it, without the marks of arrays."""
    return path.replace("[]", "")


def recognise(paths: Collection[str]) -> Survey:
    """Of the layouts whose marks are all there, the one that reads the most of these paths."""
    present = set(map(plain, paths))
    fitting = [each for each in _layouts() if all(mark in paths for mark in each.marks)]
    if not fitting:
        raise ForeignError

    def is_present(path: str) -> bool:  # as a field, or perhaps as a key of a map
        return path in present or path.rpartition(".")[0] + "{}" in present

    return max(fitting, key=lambda survey: sum(map(is_present, survey.paths)))


def unreadable(survey: Survey, paths: Collection[str]) -> dict[str, str]:
    """The paths at which any value means photometry that would be lost, each with the reason."""
    reasons = dict(_strays(survey, paths))
    for table in survey.histories:
        inside = [path for path in paths if _is_within(path, table)]
        fields = {path.partition("[].")[2] for path in inside if path.startswith(f"{table}[].")}
        essential = [name for name in survey.essential if name in survey.tables[table]]
        lacking = [name for name in essential if name not in fields]
        for path in inside:
            if not path.startswith(f"{table}[]."):
                reasons[path] = f"the history {table} is not an array of records"
            elif lacking:
                reasons[path] = f"the rows of {table} have no {', '.join(lacking)}"
    return reasons


def _strays(survey: Survey, paths: Collection[str]) -> Iterator[tuple[str, str]]:
    """Lists of times outside the survey's own histories."""
    times = tuple(layout.essential[0] for layout in _layouts() if layout.essential)
    # Fink adds copies of a history's columns, such as `cjd`. Beside the history they add nothing.
    has_history = any(_is_within(path, table) for table in survey.histories for path in paths)
    for path in paths:
        if plain(path) in survey.paths or _is_within(path, FULL_FIELD):
            continue
        name = plain(path).rpartition(".")[2]
        is_time = name in times or (name.endswith(times) and not has_history)
        if is_time and ("[]" in path or "{}" in path):
            yield path, f"the alert has photometry in {plain(path)}, where we read none"


def _is_within(path: str, field: str) -> bool:
    return path == field or path.startswith((f"{field}.", f"{field}[", f"{field}{{"))


def _layouts() -> tuple[Survey, ...]:
    return (*KNOWN.values(), *FROM_BROKERS)
