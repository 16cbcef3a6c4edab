"""A locus as one alert: its newest detection, with all of its ZTF and Rubin photometry.

The devkit's own `lightcurve()` has neither flux nor sign, and takes far longer than a fit, so the
surveys' fields are read from each alert's properties.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from antares_devkit.models import DevKitLocus

from broker_module.alerts.batch import Alerts
from broker_module.alerts.conversion import Survey
from broker_module.alerts.rubin import RUBIN
from broker_module.alerts.ztf import ZTF
from broker_module.brokers.records import History, Record, alert_of, trigger_paths, with_rows_of

# Values of `ant_survey`
ZTF_DETECTION = 1
ZTF_LIMIT = 2
RUBIN_DETECTION = 4

_PUBLIC = (None, 1, 0)  # values of `ztf_programid`


class _Layout(NamedTuple):
    """Where ANTARES keeps one survey's fields."""

    survey: Survey
    keys: dict[str, str]  # the property behind each path that the triggering alert has once
    earlier: str  # the survey's table of earlier alerts
    forced: str  # and of forced photometry, which only the incoming alert has
    prefix: str  # of the properties of a detection or a limit


def _layout(survey: Survey, earlier: str, forced: str, prefix: str) -> _Layout:
    trigger = next(iter(survey.tables))
    keys = {}
    for path in trigger_paths(survey):
        section, _, field = path.rpartition(".")
        keys[path] = prefix + field if section in ("", trigger) else f"lsst_{section}_{field}"
    return _Layout(survey, keys, earlier, forced, prefix)


_LAYOUTS = (
    _layout(ZTF, "prv_candidates", "fp_hists", "ztf_"),
    _layout(RUBIN, "prvDiaSources", "prvDiaForcedSources", "lsst_diaSource_"),
)


def read_locus(locus: DevKitLocus) -> Alerts | None:
    """None if neither survey has publicly detected anything here."""
    reports: dict[str, list[Record]] = {"ztf": [], "lsst": []}
    newest = None
    newest_mjd = -math.inf
    for entry in locus.alerts:
        report = entry.properties
        code = report.get("ant_survey")
        if code == RUBIN_DETECTION:
            reports["lsst"].append(report)
        # Everybody can read a locus's properties, whoever's alert came last.
        elif code in (ZTF_DETECTION, ZTF_LIMIT) and report.get("ztf_programid") in _PUBLIC:
            reports["ztf"].append(report)
        else:
            continue
        # Not the incoming alert: one that arrives late must not set the locus back in time.
        if code != ZTF_LIMIT and entry.mjd >= newest_mjd:
            newest = report
            newest_mjd = entry.mjd
    if newest is None:
        return None
    incoming = locus.alert
    is_public = incoming.properties.get("ztf_programid") in _PUBLIC
    passing = incoming.non_persistent_properties if is_public else {}
    parts = {}
    for layout in _LAYOUTS:
        name = layout.survey.name
        earlier = [report for report in reports[name] if report is not newest]
        own = len(earlier) < len(reports[name])
        if reports[name]:
            forced = passing.get(f"{name}_fp_hists") or []
            parts[own] = _convert(layout, locus, newest if own else {}, earlier, forced)
    return with_rows_of(parts[True], parts[False]) if False in parts else parts[True]


def _convert(
    layout: _Layout,
    locus: DevKitLocus,
    trigger: Record,
    earlier: list[Record],
    forced: list[Record],
) -> Alerts:
    values = {path: trigger.get(key) for path, key in layout.keys.items()}
    values["objectId"] = locus.id  # ZTF's own is not among an alert's properties
    histories = {layout.earlier: History(earlier, layout.prefix), layout.forced: History(forced)}
    return alert_of(layout.survey, values, histories)
