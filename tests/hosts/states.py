"""Datapoints as AMPEL's own suppliers and shapers make them from the surveys' alerts."""

import copy
import json

from ampel.log.AmpelLogger import AmpelLogger
from ampel.lsst.alert.LSSTAlertSupplier import LSSTAlertSupplier
from ampel.lsst.ingest.LSSTDataPointShaper import LSSTDataPointShaper
from ampel.ztf.alert.ZiAlertSupplier import ZiAlertSupplier
from ampel.ztf.ingest.ZiDataPointShaper import ZiDataPointShaper

from broker_module.brokers.ampel import T2Rainbow
from tests.hosts.reference import container

LOGGER = AmpelLogger.get_logger(console=False)
STOCK = 7
COMPOUND = {"stock": STOCK}
# Not the cutouts, nor the cross-matches that Fink has added to some of the alerts at hand
_TAKEN = {"objectId", "candid", "candidate", "prv_candidates", "fp_hists"}
_TAKEN |= {"diaSourceId", "diaSource", "prvDiaSources", "prvDiaForcedSources", "diaObject"}


def new_unit(**options):
    unit = T2Rainbow(logger=LOGGER, **options)
    unit.post_init()
    return unit


def as_ampel_takes_it(schema, alert):
    """The alert's message and record, less what never reaches a state that it is the newest of."""
    alert = {name: value for name, value in alert.items() if name in _TAKEN}
    if "diaSource" in alert:
        now = alert["diaSource"]["midpointMjdTai"]
        earlier = [row for row in alert["prvDiaSources"] or () if row["midpointMjdTai"] <= now]
        # The shaper drops a forced row that happens to have the same id as a detection.
        ids = {row["diaSourceId"] for row in [alert["diaSource"], *earlier]}
        forced = alert["prvDiaForcedSources"] or ()
        alert["prvDiaSources"] = earlier
        alert["prvDiaForcedSources"] = [
            row for row in forced if row["diaForcedSourceId"] not in ids
        ]
    layout = json.loads(schema.text)
    layout["fields"] = [field for field in layout["fields"] if field["name"] in _TAKEN]
    return container(json.dumps(layout), alert), alert


def datapoints_of(alert, whole=True):
    """If `whole`, with ZTF's forced rows, and Rubin's under the manual's settings."""
    alert = copy.deepcopy(alert)  # the shapers change it
    if "candidate" in alert:
        forced = alert.get("fp_hists") if whole else None
        rows = [*ZiAlertSupplier.shape_alert_dict(alert).datapoints, *(forced or ())]
        return ZiDataPointShaper(logger=LOGGER).process(rows, STOCK)
    alert["diaSourceId"] = alert["diaSource"]["diaSourceId"]  # schema 7 has only `alertId` here
    rows = LSSTAlertSupplier._shape(alert, one_datapoint_per_visit=not whole).datapoints
    settings = {"fields": {}} if whole else {}
    return LSSTDataPointShaper(logger=LOGGER, **settings).process(rows, STOCK)
