"""The simulated alerts of the ELAsTiCC campaigns: Rubin's bands under older field names."""

from __future__ import annotations

import numpy as np

from broker_module.alerts.conversion import Survey, within
from broker_module.alerts.rubin import FORCED_HISTORY, lsst_band
from broker_module.compiled import kernel
from broker_module.photometry import DETECTION, FORCED


@kernel
def _measure(raw: np.ndarray, rows: np.ndarray) -> None:
    for i in range(len(raw)):
        source = raw[i]
        row = rows[i]
        band = lsst_band(source.filterName)
        row.mjd = source.midPointTai
        row.band = band
        row.source_id = source.diaSourceId
        row.kind = FORCED if source.table == FORCED_HISTORY else DETECTION
        row.flux = source.psFlux
        row.flux_err = source.psFluxErr


def _describe(
    raw: np.ndarray, triggers: np.ndarray, heads: np.ndarray, context: np.ndarray
) -> np.ndarray:
    # Redshift and dust are left unknown, as in the real alerts that people train for.
    heads["ra"] = raw["diaSource.ra"]
    heads["dec"] = raw["diaSource.decl"]
    context["nearest_source_arcsec"] = within(raw["diaObject.hostgal_snsep"], 0, 3600)
    known = raw["diaSource.diaObjectId"]
    return np.where(known != 0, known, triggers["diaSourceId"]).astype("S20")


_FORCED = {"midPointTai": "double", "filterName": "word", "psFlux": "double", "psFluxErr": "double"}
_SOURCE = {"diaSourceId": "long", **_FORCED}

ELASTICC = Survey(
    name="elasticc",
    marks=("diaSource.diaSourceId", "diaSource.midPointTai", "diaSource.psFlux"),
    ids=("diaSource.diaSourceId", "diaSource.diaObjectId"),
    head={
        "diaSource.diaObjectId": "long",
        "diaSource.ra": "double",
        "diaSource.decl": "double",
        "diaObject.hostgal_snsep": "double",
    },
    tables={"diaSource": _SOURCE, "prvDiaSources": _SOURCE, "prvDiaForcedSources": _FORCED},
    measure=_measure,
    describe=_describe,
    essential=tuple(_FORCED),
)
