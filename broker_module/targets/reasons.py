"""Why sources were left out of a list, in words, and what would bring them back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from broker_module.targets import dates
from broker_module.targets.brightness import DAYS
from broker_module.targets.request import CIRCLE_DEGREES, Request
from broker_module.targets.times import When


class Reason(NamedTuple):
    """One ground for leaving a source out."""

    words: str  # follows a count. Braces hold the request's values
    lift: Mapping[str, Any]  # the changes to the request that end it; None for an option's default


REASONS = {
    "misdated": Reason("dated far beyond the other alerts", {"max_age": "inf"}),
    "max_age": Reason("with no alert for {max_age:g} days", {"max_age": "inf"}),
    "near": Reason("over {within:g}° from that position", {"near": None, "within": None}),
    "first_after": Reason("first detected before {first_after} UTC", {"first_after": None}),
    "survey": Reason("of other surveys", {"survey": None}),
    "filter": Reason("that failed the filter", {"filter": "all"}),
    "no_class": Reason("with no class forecast", {"classes": None}),
    "classes": Reason("under {min_probability:.0%} likely to be of that class", {"classes": None}),
    "unclassified": Reason("already classified", {"unclassified": None}),
    "no_age": Reason("with no first detection", {"younger_than": None, "first_after": None}),
    "younger_than": Reason("over {younger_than:g} days old that night", {"younger_than": None}),
    "no_peak": Reason("with no peak forecast", {"peak_from": None, "peak_to": None}),
    "peak_from": Reason("peaking earlier than asked", {"peak_from": None}),
    "peak_to": Reason("peaking later than asked", {"peak_to": None}),
    "no_position": Reason("with no position", {"min_hours": 0}),
    "min_hours": Reason(
        "with under {min_hours:g} dark hours{left} at airmass {max_airmass:g}", {"min_hours": 0}
    ),
    "no_mag": Reason(f"with no magnitude in the {DAYS[-1]} days before", {"mag_limit": None}),
    "mag_limit": Reason("fainter than {mag_limit:g}", {"mag_limit": None}),
    "min_moon": Reason("within {min_moon:g}° of the Moon while it is up", {"min_moon": None}),
}


def reason_in_words(name: str, request: Request, when: When) -> str:
    """Such as `fainter than 20`."""
    values = {
        **request.model_dump(),
        "max_age": request.age_limit,
        "within": request.within or CIRCLE_DEGREES,
        "first_after": request.first_after and dates.utc(request.first_after),
        "left": " left" if when.night and when.dark_left != when.night.dark else "",
    }
    return REASONS[name].words.format(**values)
