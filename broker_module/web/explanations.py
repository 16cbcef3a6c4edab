"""What each remark on a source means, said of that source's own points."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Callable

import numpy as np

from broker_module.cleaning.flags import ENOUGH_DETECTIONS, FEWEST_DETECTIONS
from broker_module.cleaning.nights import NIGHT_DAYS
from broker_module.cleaning.surroundings import BOGUS_SCORE, ON_SOURCE_ARCSEC, UNKNOWN_STAR_SCORE
from broker_module.schema.classes import CLASS_NAMED, VARIABLES
from broker_module.targets import dates


def explain(
    name: str, packet: Mapping[str, Any], row: Mapping[str, Any], used: Sequence[bool] | None
) -> str:
    """A remark's meaning. `row` is the source's, and `used` marks the packet's points, if known."""
    return _MEANINGS[name](_Source(packet, row, used))


class _Source:
    def __init__(
        self, packet: Mapping[str, Any], row: Mapping[str, Any], used: Sequence[bool] | None
    ) -> None:
        self.packet = packet
        self.known_class = row["catalogue_class"] or row["known_class"]
        self.is_doubted = {each["name"] for each in row["remarks"] if each["tone"] == "doubt"}
        points = packet["photometry"]
        detected = np.array(points["detected"], bool)
        flux = np.array(points["flux"], float)
        self.detected_mjd = np.array(points["mjd"])[detected]
        self.n_negative = int((detected & (flux < 0)).sum())
        self.used_mjd = None
        if used is not None:
            self.used_mjd = np.array(points["mjd"])[detected & (flux > 0) & np.array(used, bool)]

    @property
    def detections(self) -> str:
        """Such as `its 12 detections`."""
        count = len(self.detected_mjd)
        return "its one detection" if count == 1 else f"its {count:,} detections"

    @property
    def outburst(self) -> str:
        first = self.packet["first_detection_mjd"]
        return f"the outburst first seen on {dates.day(first)}" if first else "one outburst"

    def caveat(self, text: str) -> str:
        return f" {text}, {self.known_class}." if self.known_class else ""

    def weighed(self, flag: str) -> str:
        has_odds = self.packet["p_star"] is not None
        return (
            " The probabilities allow for that." if has_odds and flag not in self.is_doubted else ""
        )


def _bogus(source: _Source) -> str:
    score = source.packet["real_bogus"]
    if score is not None and score < BOGUS_SCORE:
        return f"The survey scores its latest alert {score:.2f}, from 0 (bogus) to 1 (real)."
    if source.packet["artefact"]:
        return "The survey's quality flags distrust its latest detection."
    return "The survey distrusts its detections, or the bands on either side show nothing."


def _fast(source: _Source) -> str:
    meaning = CLASS_NAMED["fast"].meaning
    return f"The probability of {meaning} is {source.packet['p_fast']:.0%}. These fade in days."


def _odd(source: _Source) -> str:
    reason = source.packet["oddity_reason"]
    share = min(np.floor(1000 * source.packet["oddity"] + 1e-6) / 10, 99.9)
    words = f"It looks stranger than {share:g}% of ordinary transients of its age"
    return f"{words}: {reason}." if reason else f"{words}."


def _variable(source: _Source) -> str:
    odds = sum(source.packet[f"p_{name}"] or 0 for name in VARIABLES)
    words = f"Together these have a probability of {odds:.0%}, so no peak is given."
    return words + source.caveat("The forecast is never told its known class")


def _no_fit_yet(source: _Source) -> str:
    if source.packet["p_star"] is None:
        return _too_few(source)
    forecast = "The forecast is made without one, from these points and the surroundings."
    return f"{_too_few(source)} {forecast}"


def _too_few(source: _Source) -> str:
    needs = f"A fit needs {FEWEST_DETECTIONS} positive detections of one outburst, over two nights."
    used = source.used_mjd
    if used is None:
        return needs
    if not len(source.detected_mjd):
        return f"{needs} It has no detection."
    if not len(used):
        return f"{needs} It has none that can be used: see the table of points."
    one_night = ", all of one night" if len(used) > 1 and np.ptp(used) < NIGHT_DAYS else ""
    if len(used) == len(source.detected_mjd):
        return f"{needs} It has {len(used):,}{one_night}."
    return f"{needs} Of {source.detections}, {len(used):,} can be used{one_night}."


def _no_outburst(source: _Source) -> str:
    mjd = source.detected_mjd
    seen = source.detections
    if len(mjd):
        first, last = dates.day(mjd.min()), dates.day(mjd.max())
        seen += f" of {first}" if first == last else f" from {first} to {last}"
    if source.n_negative and source.n_negative == len(mjd):
        words = f"There is no fit, as it is fainter than the reference image in {seen}."
    elif source.n_negative:
        words = (
            f"There is no fit, as no rise and fall stands out in {seen}. It is fainter than the "
            f"reference image in {source.n_negative:,} of them."
        )
    else:
        words = f"There is no fit, as no rise and fall stands out in {seen}."
    return words + source.caveat("That is said of these points, and not of its known class")


def _stellar(source: _Source) -> str:
    packet = source.packet
    arcsec = packet["nearest_source_arcsec"]
    is_near = arcsec is not None and arcsec < ON_SOURCE_ARCSEC
    if packet["known_star"]:
        words = "The broker's catalogues have a star here."
    elif is_near and (packet["star_score"] or 0) >= UNKNOWN_STAR_SCORE:
        words = (
            f"The catalogued source {arcsec:.1f}\N{DOUBLE PRIME} away scores "
            f"{packet['star_score']:.2f}, from 0 (galaxy) to 1 (star)."
        )
    else:
        words = "It is bright and steady, or lies on a bright source in the reference image."
    return words + source.weighed("stellar")


def _mixed_sign(source: _Source) -> str:
    words = "Its forced photometry falls well below the reference image."
    if source.n_negative:
        share = f"{source.n_negative:,} of {source.detections}"
        words = f"It is fainter than the reference image in {share}."
    return words + source.weighed("mixed_sign")


def _nuclear(source: _Source) -> str:
    arcsec = source.packet["nearest_source_arcsec"]
    if arcsec is None:
        return "The reference image has a brighter source here, such as a galaxy's nucleus."
    return f"A catalogued source, perhaps its host's nucleus, is {arcsec:.1f}\N{DOUBLE PRIME} away."


def _few(source: _Source) -> str:
    few = f"The fit rests on under {ENOUGH_DETECTIONS} positive detections"
    if len(source.detected_mjd) < ENOUGH_DETECTIONS:
        return f"{few}."
    return f"{few}: of {source.detections}, the usable ones of {source.outburst}."


_MEANINGS: dict[str, Callable[[_Source], str]] = {
    "private": lambda _: "It rests on photometry that is not public.",
    "likely_bogus": _bogus,
    "fast": _fast,
    "odd": _odd,
    "variable": _variable,
    "too_few_points": _no_fit_yet,
    "not_transient": _no_outburst,
    "failed": lambda source: f"No model could be found for {source.detections}.",
    "stellar": _stellar,
    "mixed_sign": _mixed_sign,
    "poor_fit": lambda _: "The model misses many of the points, or misses them by far.",
    "previously_active": lambda _: (
        "It has been detected at widely separate times, in these points or by the survey's own "
        "count, or has stayed bright for longer than transients do."
    ),
    "peak_not_seen": lambda _: (
        "Its peak is placed before the first clear detection, or in a long gap."
    ),
    "nuclear": _nuclear,
    "multiple_episodes": lambda source: f"It has detections outside {source.outburst}.",
    "few_detections": _few,
    "one_band": lambda _: (
        "The fit's positive detections are of one band, so its temperature is a guess."
    ),
    "at_limit": lambda _: "A parameter of the model ended on its limit.",
}
