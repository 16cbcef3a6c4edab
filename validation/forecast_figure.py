"""The figure of docs/accuracy.md: how magnitudes, classes and dates improve with the data."""

import numpy as np
from matplotlib.figure import Figure

from broker_module.scoring.classes import NATURAL_MIX, f1
from broker_module.scoring.magnitudes import mag_error
from broker_module.scoring.outcomes import at_age, of_classes
from broker_module.scoring.peaks import date_error
from validation.forecast_tables import label

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")
METHODS = {"Forecast": "mag", "The fitted model": "model_mag", "Last seen": "last_seen_mag"}
AGES = (3, 5, 7, 10, 14, 20, 30, 45, 70, 100)


def draw(scored, path):
    alerts, later = scored["ztf_supernovae"]
    figure = Figure(figsize=(12, 3.7), layout="constrained")
    mags, classes, dates = figure.subplots(1, 3)
    days = np.arange(1, 30, 2)
    parts = [later[abs(later["days"] - day - 0.5) <= 1] for day in days]
    for (method, answer), colour in zip(METHODS.items(), COLOURS):
        errors = [mag_error(part, answer).value for part in parts]
        mags.plot(days + 0.5, errors, ".-", color=colour, label=method)
    mags.set(xlabel="Days ahead", ylabel="Median error (mag)", ylim=(0, 0.6), title="Magnitude")

    aged = [at_age(alerts, age) for age in AGES]
    for name, colour in zip(NATURAL_MIX, COLOURS):
        scores = [f1(chosen, NATURAL_MIX, name).value for chosen in aged]
        classes.semilogx(AGES, scores, ".-", color=colour, label=label(name))
        errors = [date_error(of_classes(chosen, name)).value for chosen in aged]
        dates.loglog(AGES, errors, ".-", color=colour, label=label(name))
    classes.set(ylabel="F1", ylim=(0, 1), title="Class")
    dates.set(ylabel="Median error (days)", title="Peak date")
    dates.set_yticks(ticks := [0.3, 1, 3, 10, 30], map(str, ticks))
    for axes in (classes, dates):
        axes.set_xticks(ticks := [3, 10, 30, 100], map(str, ticks))
        axes.set_xlabel("Days since first detection")
    for axes in (mags, classes, dates):
        axes.minorticks_off()
        axes.grid(alpha=0.25)
        axes.legend(frameon=False)
    figure.savefig(path, dpi=90)
