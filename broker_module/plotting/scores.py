"""The tables of `score` as a picture: a row of panels for each survey."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from broker_module.plotting.light_curve import Picture
from broker_module.scoring.report import Table
from broker_module.scoring.score import CLAIMED

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STYLES: dict[str, dict[str, Any]] = {
    "Forecast": {"color": "#0072b2", "marker": "o"},
    "With non-detections": {"color": "#d55e00", "marker": "s"},
    "Last seen": {"color": "0.45", "marker": "x", "ls": "--"},
}


def plot_scores(surveys: Mapping[str, Sequence[Table]]) -> Figure:
    """The magnitudes' errors and intervals by days ahead, and the peak's date by days before."""
    n_rows = max(len(surveys), 1)
    figure = Picture(figsize=(12, 3.4 * n_rows), layout="constrained")
    panels = figure.subplots(n_rows, 3, squeeze=False)
    for (survey, own), (errors, inside, dates) in zip(surveys.items(), panels):
        tables = {table.name: table for table in own}
        for name, style in (("detections", "Forecast"), ("exposures", "With non-detections")):
            _draw(errors, tables[name], " days ahead", "Error", style)
            _draw(inside, tables[name], " days ahead", "Inside", style)
        _draw(errors, tables["detections"], " days ahead", "Last seen", "Last seen")
        _draw(dates, tables["peaks"], " days before", "Date", "Forecast")
        _draw(dates, tables["peaks"], " days before", "Last seen", "Last seen")
        errors.set(title=f"{survey}: magnitudes", xlabel="Days ahead", ylabel="Median error (mag)")
        inside.set(title="Inside the 68% interval", xlabel="Days ahead", ylim=(0, 1))
        dates.set(title="Date of the peak", xlabel="Days before it", ylabel="Median error (days)")
    for axes in panels.flat:
        if axes.get_legend_handles_labels()[0]:
            axes.set_ylim(bottom=0)
            axes.legend(frameon=False)
        else:
            axes.text(0.5, 0.5, "Too little to judge", ha="center", transform=axes.transAxes)
            axes.set(xticks=[], yticks=[])
    for inside in panels[:, 1]:
        inside.axhline(CLAIMED, color="0.7", lw=1, zorder=0)
    return figure


def _draw(axes: Axes, table: Table, ending: str, column: str, style: str) -> None:
    """One column of the rows whose labels have this `ending`."""
    rows = [row for row in table.rows if row.label.endswith(ending)]
    labels = [row.label.removesuffix(ending) for row in rows]
    figures = np.array([row.figures[column] for row in rows]).reshape(-1, 2)
    values, errors = np.where(np.isfinite(figures), figures, np.nan).T
    if np.isfinite(values).any():
        axes.errorbar(labels, values, np.nan_to_num(errors), label=style, **_STYLES[style])
