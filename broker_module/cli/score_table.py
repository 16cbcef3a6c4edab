"""The scorer's tables as `score` and `train` print them, and as JSON."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import click

from broker_module.scoring.report import DAYS, FEWEST_SOURCES, MAG, RATIO, SHARE, Figure, Table
from broker_module.scoring.score import Score

_FORMS = {MAG: ".3f", DAYS: ".1f", SHARE: ".0%", RATIO: ".2f"}


def shown(figure: Figure | Score, unit: str) -> str:
    """Such as `0.052 ± 0.002`."""
    if math.isnan(figure.value):
        return "-"
    if math.isinf(figure.value):
        return "no answer"
    form = _FORMS[unit]
    error = f" ± {figure.error:{form}}" if math.isfinite(figure.error) else ""
    return f"{figure.value:{form}}{error}{' d' if unit == DAYS else ''}"


def print_rows(rows: Iterable[Sequence[str]]) -> None:
    """In columns, the first to the left and the others to the right."""
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows)]
    for label, *cells in rows:
        padded = (cell.rjust(width) for cell, width in zip(cells, widths[1:]))
        click.echo("  ".join([label.ljust(widths[0]), *padded]).rstrip())


def print_table(table: Table) -> None:
    """Or one line, if no row has enough sources."""
    click.echo()
    if not table.can_judge:
        most = max((row.n_sources for row in table.rows), default=0)
        click.echo(
            f"{table.title}: too little to judge. It takes {FEWEST_SOURCES} sources, not {most}."
        )
        return
    click.echo(table.title)
    lines = [["", "Sources", table.counted, *(column.name for column in table.columns)]]
    for row in table.rows:
        cells = [shown(row.figures[column.name], column.unit) for column in table.columns]
        if row.n_sources < FEWEST_SOURCES:
            cells = ["too few", *[""] * (len(cells) - 1)]
        lines.append([row.label, f"{row.n_sources:,}", f"{row.count:,}", *cells])
    print_rows(lines)


def as_json(table: Table) -> dict[str, Any]:
    """Its rows by their labels. A figure that is not finite is null."""
    return {
        row.label: {
            "sources": row.n_sources,
            "count": row.count,
            **{name: _finite(figure) for name, figure in row.figures.items()},
        }
        for row in table.rows
    }


def _finite(figure: Figure) -> dict[str, float | None]:
    return {name: x if math.isfinite(x) else None for name, x in figure._asdict().items()}
