"""The classes of source that the forecast tells apart.

An entry here gives a class its `p_<name>` field, its filter, its place on the page and its output
of the network. Its probability is null until a forecast has been trained for it.
"""

from __future__ import annotations

from math import inf
from typing import NamedTuple


class SourceClass(NamedTuple):
    """One class, as programs, people and the forecast know it."""

    name: str  # in fields, filters and options: "ia" gives `p_ia`
    label: str  # on the page
    short_label: str  # in plots and terminal tables, and as training's name for the class
    meaning: str  # completes "Probability of ..."
    share: float  # of all sources, before anything is seen of them
    colour: str  # on the page, from Tol's colour-blind palettes
    dark_colour: str  # the same in the page's dark mode
    is_transient: bool = True  # it rises and fades once, and so has a peak
    threshold: float = 0.5  # the probability from which its filter passes a source
    most_luminous: float = -inf  # the absolute magnitude that next to none of its members pass


# Supernovae have the shares that they have in a flux-limited survey such as ZTF's. A threshold is
# about where the filter's F1 is greatest on the tuning objects; `fast` has the one that under 1% of
# their supernovae ever reach, given only their positions.
# fmt: off
CLASS_TABLE = (
    SourceClass("ia", "SN Ia", "Ia", "a type Ia supernova",
                share=0.62, colour="#4477aa", dark_colour="#5588bb", most_luminous=-20.2),
    SourceClass("ii", "SN II", "II", "a type II supernova, IIb and IIn included",
                share=0.17, colour="#66ccee", dark_colour="#66bbd8", threshold=0.4,
                most_luminous=-21.5),
    SourceClass("ibc", "SN Ib/c", "Ibc", "a type Ib or Ic supernova",
                share=0.0425, colour="#228833", dark_colour="#339944", threshold=0.2,
                most_luminous=-20.2),
    SourceClass("slsn", "SLSN", "SLSN", "a superluminous supernova",
                share=0.017, colour="#ccbb44", dark_colour="#ccbb44", threshold=0.2),
    SourceClass("tde", "TDE", "TDE", "a tidal disruption event",
                share=0.008, colour="#aa3377", dark_colour="#c04a8d", threshold=0.2),
    SourceClass("fast", "Fast", "fast", "a kilonova, an afterglow or a fast blue transient",
                share=0.005, colour="#009988", dark_colour="#22bbaa", threshold=0.016),
    SourceClass("agn", "AGN", "AGN", "an active galactic nucleus",
                share=0.06, colour="#ee8866", dark_colour="#ee8866", is_transient=False,
                threshold=0.4),
    SourceClass("star", "Star", "star", "a star, cataclysmic variables and novae included",
                share=0.0775, colour="#aaaaaa", dark_colour="#777777", is_transient=False,
                threshold=0.25, most_luminous=-11.0),
)
# fmt: on

TRANSIENTS = tuple(entry.name for entry in CLASS_TABLE if entry.is_transient)
VARIABLES = tuple(entry.name for entry in CLASS_TABLE if not entry.is_transient)
CLASSES = TRANSIENTS + VARIABLES  # the order of every array that has a place for each class
CLASS_NAMED = {entry.name: entry for entry in CLASS_TABLE}
PROBABILITIES = tuple(f"p_{name}" for name in CLASSES)  # their fields
