"""How well a filter passes the alerts that it should."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from broker_module.scoring.score import Score, share


class SelectionScores(NamedTuple):
    purity: Score  # of the alerts that pass, the share that should
    completeness: Score  # of the alerts that should pass, the share that does
    sources_caught: Score  # of the sources with such alerts, the share of which one passes


def selection_scores(
    passed: np.ndarray, wanted: np.ndarray, sources: np.ndarray
) -> SelectionScores:
    """From whether each alert passed, whether it should have, and which source it is of."""
    wanted_sources = np.unique(sources[wanted])
    return SelectionScores(
        purity=share(wanted[passed], sources[passed]),
        completeness=share(passed[wanted], sources[wanted]),
        sources_caught=share(np.isin(wanted_sources, sources[passed & wanted]), wanted_sources),
    )
