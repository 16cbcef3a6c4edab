"""The one scorer: forecasts against what happened, wherever the forecasts came from.

Fill the rows of `outcomes`, choose among them with masks, and ask `magnitudes`, `peaks`, `classes`
or `calibration` for a figure. Each is a `Score`, which has a value, its counts and its error.
A missing answer counts as a miss, so a forecast gains nothing by keeping silent.
"""
