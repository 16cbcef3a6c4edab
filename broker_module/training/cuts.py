"""Light curves cut off at each of their alerts, as a broker meets them."""

from __future__ import annotations

import numpy as np

from broker_module.training.peaks import SEASON_GAP


def alerts_of(points: np.ndarray, peak_mjd: float) -> np.ndarray:
    """The detections that bring the transient's third or later, over at least two nights.

    Detections more than a season's gap before the run that holds the peak belong to something
    else. They stay in the history, but raise no alert of this transient.
    """
    found = np.flatnonzero(points["detected"] & (points["flux"] > 0))
    times = points["mjd"][found]
    earlier = np.append(times[times < peak_mjd], peak_mjd)
    gaps = np.flatnonzero(np.diff(earlier) > SEASON_GAP)
    start = gaps[-1] + 1 if len(gaps) else 0
    found, times = found[start:], times[start:]
    return found[2:][times[2:] - times[:1] > 0.5] if len(found) else found
