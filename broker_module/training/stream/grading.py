"""Set what packets said of a source beside what its later photometry showed."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from broker_module.alerts.batch import spans
from broker_module.cleaning.nights import NIGHT_DAYS
from broker_module.photometry import DETECTION_SNR, FLUX_PER_MAG, FORCED, LIMIT, mag_of
from broker_module.schema.classes import TRANSIENTS, VARIABLES
from broker_module.schema.record import NOT_TRANSIENT
from broker_module.scoring.classes import called
from broker_module.scoring.magnitudes import LAST_HORIZON_DAYS
from broker_module.scoring.outcomes import (
    ALERT_OUTCOME,
    AS_IN_A_PACKET,
    LATER_DETECTION,
    Outcomes,
    joined,
)
from broker_module.targets.catalogue import Catalogue
from broker_module.training.cuts import detections_of, pivot_of
from broker_module.training.datasets.sample import records
from broker_module.training.peaks import smoothed_peak
from broker_module.training.stream.archive import SAME_EXPOSURE_DAYS, Archive, PastSource
from broker_module.training.stream.claims import Claims, claimed_mags

MEASURED_SNR = 3.0  # a forced flux of less than this gives only a limit
# A non-detection between two detections within this many days, both of which it should have shown
# twice over, is a failed subtraction.
FAILED_WITHIN_DAYS = 5.0

# Memory holds no more than this of one survey. Beyond it, a random sample of sources is graded.
MOST_SOURCES = 20_000
MOST_ALERTS = 100_000
MOST_LATER = 800_000
MOST_OF_A_SOURCE = 20_000  # later exposures: a star in a deep field would have millions


class Truth(NamedTuple):
    """What became of a source, whatever was forecast."""

    points: np.ndarray  # POINT
    found: np.ndarray  # the places of its own detections
    telling: np.ndarray  # the places of the exposures that can grade a magnitude
    class_name: str
    peak_mjd: float  # NaN unless the points show the peak
    peak_mjd_err: float
    peak_mag: float


class Graded(NamedTuple):
    """One survey's packets."""

    outcomes: Outcomes
    classified: np.ndarray  # ALERT_OUTCOME, of the sources to which the catalogue gives a class
    n_sources: int
    n_followed: int  # of them, with photometry from a later night
    n_graded: int  # of those, that are in `outcomes`


def truth_of(source: PastSource) -> Truth:
    """A source that is a star or an AGN, by the catalogue or by its last packet, has no peak."""
    points = source.points
    last = source.claims.rows[-1:]
    is_variable = (source.class_name or called(last)[0]) in VARIABLES
    is_dismissed = not source.class_name and last["status"][0] == NOT_TRANSIENT
    peak = (np.nan, np.nan, np.nan)
    if not (is_variable or is_dismissed):
        peak = smoothed_peak(points, source.redshift, source.class_name == "ia")
    found = np.zeros(0, int)
    if len(points):
        found = detections_of(points, -np.inf if is_variable else pivot_of(points, peak[0]))
    return Truth(points, found, _telling(points, found), source.class_name, *peak)


def _telling(points: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Its own detections, and the trusted non-detections that are no failed subtractions."""
    is_telling = ~points["detected"] & ~points["distrusted"]
    is_telling &= (points["kind"] != LIMIT) | (points["flux"] > 0)
    ceiling = np.where(points["kind"] == LIMIT, points["flux"], DETECTION_SNR * points["flux_err"])
    for band in np.unique(points["band"][found]):
        seen = points[found[points["band"][found] == band]]
        own = np.flatnonzero(is_telling & (points["band"] == band))
        after = seen["mjd"].searchsorted(points["mjd"][own])
        times = np.r_[-np.inf, seen["mjd"], np.inf]
        fluxes = np.r_[0, seen["flux"], 0]
        is_between = times[after + 1] - times[after] <= FAILED_WITHIN_DAYS
        is_too_faint = 2 * ceiling[own] < np.minimum(fluxes[after], fluxes[after + 1])
        is_telling[own[is_between & is_too_faint]] = False
    is_telling[found] = True
    return np.flatnonzero(is_telling)


def ranks_of(truth: Truth, mjd: np.ndarray) -> np.ndarray:
    """Which of the source's own detections each alert is, from 1; 0 if it is none of them."""
    times = np.append(-np.inf, truth.points["mjd"][truth.found])
    rank = times.searchsorted(mjd + SAME_EXPOSURE_DAYS) - 1
    return np.where(mjd - times[rank] < SAME_EXPOSURE_DAYS, rank, 0)


def outcomes_of(truth: Truth, claims: Claims, with_later: bool = True) -> Outcomes:
    """The packets that are of the source's own detections, and the exposures that followed.

    A packet that says `not_transient` forecasts nothing. That is a miss if the catalogue knows the
    source as a transient, and otherwise only its class is graded.
    """
    claims = claims.select(ranks_of(truth, claims.rows["mjd"]) > 0)
    said = claims.rows
    if not len(said):
        return joined([])
    rank = ranks_of(truth, said["mjd"])
    seen = truth.points[truth.found]
    is_asked = (said["status"] != NOT_TRANSIENT) | (truth.class_name in TRANSIENTS)
    own_class = {}
    if truth.class_name in TRANSIENTS:
        place = TRANSIENTS.index(truth.class_name)
        own_class = {f"own_{end}": said[end][:, place] for end in ("class_mjd_lo", "class_mjd_hi")}
    alerts = records(
        ALERT_OUTCOME,
        mjd=said["mjd"],
        age=seen["mjd"][rank - 1] - seen["mjd"][0],
        rank=rank,
        true_class=truth.class_name,
        true_peak_mjd=np.where(is_asked, truth.peak_mjd, np.nan),
        true_peak_mag=np.where(is_asked, truth.peak_mag, np.nan),
        probabilities=said["probabilities"],
        latest_mag=mag_of(seen["flux"][rank - 1]),
        brightest_mag=mag_of(np.maximum.accumulate(seen["flux"])[rank - 1]),
        **own_class,
        **{name: said[name] for name in AS_IN_A_PACKET},
    )
    return Outcomes(alerts, _later(truth, claims, np.flatnonzero(is_asked & with_later)))


def _later(truth: Truth, claims: Claims, asked: np.ndarray) -> np.ndarray:
    """The exposures that follow the `asked` packets, in the bands of any packet's outlook."""
    points = truth.points[truth.telling]
    if len(claims.outlooks):
        points = points[np.isin(points["band"], claims.outlooks["band"])]
    now = claims.rows["latest_mjd"]
    starts = points["mjd"].searchsorted(now[asked] + NIGHT_DAYS, "right")
    counts = points["mjd"].searchsorted(now[asked] + LAST_HORIZON_DAYS, "right") - starts
    every = max(-(-counts.sum() // MOST_OF_A_SOURCE), 1)
    alert = asked[::every].repeat(counts[::every])
    later = points[spans(starts[::every], counts[::every])]
    days = later["mjd"] - now[alert]

    seen = truth.points[truth.found]
    last_seen = np.full(len(later), np.nan)
    for band in np.unique(later["band"]):
        own = seen[seen["band"] == band]
        asking = later["band"] == band
        n_known = own["mjd"].searchsorted(now[alert[asking]] + SAME_EXPOSURE_DAYS)
        last_seen[asking] = mag_of(np.append(np.nan, own["flux"])[n_known])

    # The least flux that the exposure would have given a magnitude for
    snr = np.where(later["kind"] == FORCED, MEASURED_SNR, DETECTION_SNR)
    least = np.where(later["kind"] == LIMIT, later["flux"], snr * later["flux_err"])
    is_limit = ~later["detected"] & (later["flux"] <= least)
    flux = np.where(is_limit, least, later["flux"])
    mag, mag_lo, mag_hi = claimed_mags(claims, alert, later["band"], days)
    return records(
        LATER_DETECTION,
        alert=alert,
        days=days,
        true_mag=mag_of(flux),
        true_mag_err=later["flux_err"] / flux / FLUX_PER_MAG,
        depth_mag=mag_of(least),
        is_undetected=~later["detected"],
        is_limit=is_limit,
        mag=mag,
        mag_lo=mag_lo,
        mag_hi=mag_hi,
        last_seen_mag=last_seen,
    )


def grade(
    archive: Archive,
    survey: str,
    catalogue: Catalogue | None = None,
    advance: Callable[[int], None] = lambda count: None,
) -> Graded:
    """Grade one survey's packets, against the later photometry of any survey."""
    parts: list[Outcomes] = []
    classified = []
    n_sources = n_followed = n_alerts = n_later = n_classified = 0
    for listed in archive.sources(catalogue, survey):
        n_sources += 1
        n_followed += listed.was_followed
        has_room = len(parts) < MOST_SOURCES and n_alerts < MOST_ALERTS and n_later < MOST_LATER
        is_sampled = listed.was_followed and has_room
        is_classified = bool(listed.class_name) and n_classified < MOST_ALERTS
        if not (is_sampled or is_classified):
            continue
        source = archive.read(listed, survey)
        outcomes = outcomes_of(truth_of(source), source.claims, with_later=is_sampled)
        if is_sampled:
            parts.append(outcomes)
            n_alerts += len(outcomes.alerts)
            n_later += len(outcomes.later)
        if is_classified:
            classified.append(Outcomes(outcomes.alerts, np.zeros(0, LATER_DETECTION)))
            n_classified += len(outcomes.alerts)
        advance(1)
    return Graded(joined(parts), joined(classified).alerts, n_sources, n_followed, len(parts))
