"""The forced rows of an alert that the next one has shown to be wrong.

ZTF's alerts carry only 30 days, so an alert's oldest rows may never be reported again. If the next
alert overturns most of the rows that the two share, those oldest ones are not believed either.
"""

from __future__ import annotations

import numpy as np

from broker_module.compiled import step
from broker_module.history.merge import ADDITION, REVERSAL
from broker_module.history.reports import CONFIRMED, DETECTED, HELD, WITHDRAWN, withdraw
from broker_module.photometry import FORCED

FEWEST_OVERTURNED = 3


@step
def withdraw_discredited(
    points: np.ndarray,
    own: np.ndarray,
    roles: np.ndarray,
    mjd: float,
    previous_mjd: float,
    withdrawals: np.ndarray,
) -> int:
    """Write the `withdrawals` to store, and count them. `points` have had `own` merged in."""
    n_shared = 0
    n_overturned = 0
    for j in range(len(own)):
        if own[j].kind == FORCED and roles[j] != ADDITION:
            n_shared += 1
            n_overturned += roles[j] == REVERSAL and not own[j].marks & HELD
    if n_overturned < FEWEST_OVERTURNED or 2 * n_overturned <= n_shared:
        return 0
    count = 0
    for k in range(len(points) - 1, -1, -1):
        point = points[k]
        is_alone = point.reported == previous_mjd and not point.marks & (CONFIRMED | DETECTED)
        is_standing = not point.marks & (WITHDRAWN | HELD)
        if point.kind == FORCED and is_alone and is_standing and count < len(withdrawals):
            count = withdraw(points, k, mjd, withdrawals, count)
    return count
