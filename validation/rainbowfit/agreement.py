"""Whether Fink's trained classifiers decide alike on light-curve's fits and on ours.

    uv run --with-requirements validation/rainbowfit/fink.txt \
        python -m validation.rainbowfit.agreement DATA FINK_SCIENCE

FINK_SCIENCE is a clone of astrolabsoftware/fink-science, at ddee53d. Nothing is fetched.
"""

from __future__ import annotations

import argparse
import importlib
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Optional

import joblib

from validation.markdown import DOCS, publish, table
from validation.rainbowfit.curves import FEWEST_POINTS, measured, sources
from validation.rainbowfit.peer import Kept
from validation.rainbowfit.switch import switched

# A source's name, then light-curve's decision and ours. None means that it was not scored.
Decisions = Iterator[tuple[str, Optional[bool], Optional[bool]]]


def early_tdes(data: Path, tuning: bool, count: int, kept: Kept) -> Decisions:
    from validation.rainbowfit import fink_tde

    theirs = importlib.import_module(fink_tde.MODULE)
    ours = switched(fink_tde.MODULE)
    trained = fink_tde.classifiers()
    supernovae = sources(data, "ztf_supernovae", tuning)[: 2 * count]
    for source, rows in [*sources(data, "tde_alerts", tuning), *supernovae]:
        history = fink_tde.rising_history(rows)
        if history is not None:
            decide = partial(fink_tde.decide, history=history, trained=trained)
            name = source.object_id
            yield name, kept.get(("tde", name), partial(decide, theirs)), decide(ours)


def ztf_superluminous(data: Path, tuning: bool, count: int, kept: Kept) -> Decisions:
    from validation.rainbowfit import fink_slsn

    theirs = importlib.import_module(fink_slsn.ZTF_MODULE)
    ours = switched(fink_slsn.ZTF_MODULE)
    classifier = joblib.load(theirs.kern.classifier_path)
    for source, rows in _with_superluminous(data, tuning, count):
        features = partial(fink_slsn.ztf_features, source=source, rows=rows, kept=kept)
        both = kept.get(("ztf", source.object_id), partial(features, theirs)), features(ours)
        yield source.object_id, *(fink_slsn.ztf_decision(classifier, each) for each in both)


def rubin_superluminous(data: Path, tuning: bool, count: int, kept: Kept) -> Decisions:
    from validation.rainbowfit import fink_slsn

    theirs = importlib.import_module(fink_slsn.RUBIN_MODULE)
    ours = switched(fink_slsn.RUBIN_MODULE)
    classifier = fink_slsn.rubin_classifier.load_classifier(metadata=False)
    deep = (sources(data, part, tuning)[: count // 3] for part in ("rubin_2026", "deep_snia"))
    for source, rows in sum(deep, _with_superluminous(data, tuning, count // 3)):
        curve = measured(source.object_id, rows)
        if len(curve.t) >= FEWEST_POINTS:
            features = partial(fink_slsn.rubin_features, source=source, curve=curve)
            both = kept.get(("rubin", curve.name), partial(features, theirs)), features(ours)
            yield curve.name, *(fink_slsn.rubin_decision(classifier, each) for each in both)


def _with_superluminous(data: Path, tuning: bool, count: int) -> list:
    """All of ZTF's superluminous supernovae, and `count` others."""
    by_kind = {True: [], False: []}
    for source, rows in sources(data, "ztf_supernovae", tuning):
        if rows.flux.count() >= FEWEST_POINTS:
            by_kind[source.class_broad == "SLSN"].append((source, rows))
    return by_kind[True] + by_kind[False][:count]


MODULES = {
    "Early TDEs, ZTF": early_tdes,
    "Superluminous, ZTF": ztf_superluminous,
    "Superluminous, Rubin": rubin_superluminous,
}
HEADER = "Classifier", "Sources scored", "Same decision", "Both yes", "Only before", "Only now"


def summary(title: str, decisions: Decisions) -> list[object]:
    """A source that one version does not score counts as that version's no."""
    outcomes = Counter()
    for name, before, now in decisions:
        if before is not None or now is not None:
            outcomes[bool(before), bool(now)] += 1
        if before != now:
            print(f"{title}, {name}: {before} before, {now} now", file=sys.stderr)
    scored = sum(outcomes.values())
    alike = (outcomes[True, True] + outcomes[False, False]) / scored
    counts = outcomes[True, True], outcomes[True, False], outcomes[False, True]
    return [title, scored, f"{alike:.1%}", *counts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("fink_science", type=Path)
    parser.add_argument("--count", type=int, default=150, help="of ordinary supernovae")
    parser.add_argument("--tuning", action="store_true", help="use the training split")
    parser.add_argument("--keep", type=Path, help="a file for light-curve's results")
    options = parser.parse_args()
    sys.path.insert(0, str(options.fink_science))
    with tempfile.TemporaryDirectory() as scratch, Kept(options.keep) as kept:
        # Importing Fink's filter rewrites the settings of dustmaps.
        os.environ["DUSTMAPS_CONFIG_FNAME"] = str(Path(scratch, "dustmaps.json"))
        from validation.rainbowfit.fink_slsn import give_sncosmo_its_files

        give_sncosmo_its_files(options.data, Path(scratch))
        given = options.data, options.tuning, options.count, kept
        text = table(HEADER, [summary(title, run(*given)) for title, run in MODULES.items()])
    print(text)
    if not options.tuning:
        publish(DOCS / "rainbowfit.md", {"agreement": text})


if __name__ == "__main__":
    main()
