"""The figure of docs/forecast.md: the error of each method against the days from the true peak."""

import numpy as np
from matplotlib.figure import Figure

STYLES = {
    "Forecast": {"color": "#0072b2", "linewidth": 2.5, "marker": "o"},
    "light-curve": {"color": "#d55e00", "marker": "s"},
    "Brightest so far": {"color": "#009e73", "marker": "^"},
    "First + 12 d": {"color": "#777777", "marker": "v", "linestyle": "--"},
}
FEWEST_OBJECTS = 5


def draw(scores, phases, path):
    alerts = scores.alerts
    edges = np.unique([*phases[1:-1], -60, -35, -14, -7.5, -2.5, 10, 30, 60])
    figure = Figure(figsize=(13, 6.4), layout="constrained")
    panels = figure.subplots(2, 4, sharex=True, sharey=True)
    for axes, (name, members) in zip(panels.flat, scores.classes.items()):
        cells = [
            members & (alerts["phase"] >= a) & (alerts["phase"] < b)
            for a, b in zip(edges, edges[1:])
        ]
        cells = [c for c in cells if len(np.unique(alerts["object"][c])) >= FEWEST_OBJECTS]
        middles = [np.median(alerts["phase"][cell]) for cell in cells]
        for method, style in STYLES.items():
            lenient = method == "light-curve"
            errors = [scores.error(method, cell, answered_only=lenient) for cell in cells]
            label = f"{method}, where it answers" if lenient else method
            axes.plot(middles, errors, label=label, markersize=4, **style)
        axes.axvline(0, color="black", linewidth=0.6)
        axes.set_xscale("symlog", linthresh=15, linscale=1.5)
        axes.set(title=name, yscale="log", ylim=(0.1, 80), xlim=(-60, 60))
        axes.set_xticks(ticks := [-40, -15, -5, 0, 5, 15, 40], map(str, ticks))
        axes.set_yticks(ticks := [0.2, 0.5, 1, 2, 5, 10, 20, 50], map(str, ticks))
        axes.minorticks_off()
        axes.grid(alpha=0.25)
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.supxlabel("Days from the true peak, at the alert")
    figure.supylabel("Median error of the peak date (days)")
    figure.savefig(path, dpi=90)
