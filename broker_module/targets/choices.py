"""The bands, surveys and orders that a list can be asked for. Light enough for `--help`."""

from broker_module.schema.surveys import ALERT_SURVEYS, SURVEY_NAMED

# A night's magnitude is asked for in a band of the first survey of alerts, and given in the
# nearest band that the source's forecast has, whatever that is called.
REFERENCE_SURVEY = SURVEY_NAMED[ALERT_SURVEYS[0]]
BANDS = tuple(band.letter for band in REFERENCE_SURVEY.bands)
DEFAULT_BAND = REFERENCE_SURVEY.main[-1]

# Each survey of alerts, by all that it is called.
SURVEY_NAMES = {
    called: name
    for name in ALERT_SURVEYS
    for called in (name, SURVEY_NAMED[name].label.lower(), *SURVEY_NAMED[name].other_names)
}

# What a list has unless it is asked for something else: sources that pass any of these.
USUAL_FILTERS = ("rising:100", "young", "fast", "odd")

# Beside these, any class puts the likeliest first.
ORDERS = {
    "peak": "Fast, then next to peak",
    "nearest": "Closest to peak, either side",
    "young": "Youngest",
    "mag": "Brightest",
    "hours": "Longest observable",
    "latest": "Newest alert",
    "odd": "Oddest",
}
