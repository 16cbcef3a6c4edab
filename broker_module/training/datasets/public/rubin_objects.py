"""Real light curves from Rubin's first months of alerts. Only one of them has a class."""

from __future__ import annotations

import json

from broker_module.training.datasets.public.formats import Files, Row, ending, parquet_table
from broker_module.training.datasets.public.matches import iau_name
from broker_module.training.datasets.public.tables import Point, Products, labelled_set, source

# Our columns, by those of Sherlock, which finds Lasair's hosts
_SHERLOCK = {
    "sherlock_class": "classification",
    "host_offset_arcsec": "separationArcsec",
    "host_z": "z",
    "host_mag": "Mag",
}


def rubin_2026(files: Files) -> Products:
    """From Lasair's JSON for each object, and from Fink's table of a classified one's alert."""
    sources = []
    points = []
    for record in map(json.loads, ending(files, ".json").values()):
        name = record["diaObjectId"]
        sources.append({"object_id": name, **_lasair_knows(record)})
        points += _points(name, record["diaSourcesList"], forced=False)
        points += _points(name, record["diaForcedSourcesList"], forced=True)
    for contents in ending(files, ".parquet").values():
        (alert,) = parquet_table(contents).to_pylist()
        latest = alert["diaSource"]
        name = str(latest["diaObjectId"])
        tns = alert["xm"]
        known = {"iau_name": iau_name(tns["tns_fullname"]), "redshift": tns["tns_redshift"]}
        sources.append(source(name, tns["tns_type"], ra=latest["ra"], dec=latest["dec"], **known))
        points += _points(name, [latest, *alert["prvDiaSources"]], forced=False)
        points += _points(name, alert["prvDiaForcedSources"], forced=True)
    return labelled_set(sources, points)


def _lasair_knows(record: Row) -> Row:
    lasair = record["lasairData"]
    return {
        "iau_name": lasair["tns_name"],
        "ra": record["diaObject"]["ra"],
        "dec": record["diaObject"]["decl"],
        "mwebv": lasair["ebv"],
        **{ours: lasair["sherlock"].get(theirs) for ours, theirs in _SHERLOCK.items()},
    }


def _points(name: str, rows: list[Row], forced: bool) -> list[Point]:
    """One for each visit: a history can have two."""
    visits = {row["visit"]: row for row in rows}
    return [
        Point(
            name,
            row["midpointMjdTai"],
            "LSST",
            row["band"],
            row["psfFlux"],
            row["psfFluxErr"],
            forced=forced,
        )
        for row in visits.values()
    ]
