"""A source's pages on other services. Only the visitor's browser ever follows them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

_BROKERS = {
    "ztf": {
        "Fink": "https://ztf.fink-portal.org/{}",
        "ALeRCE": "https://alerce.online/object/{}",
        "Lasair": "https://lasair-ztf.lsst.ac.uk/objects/{}/",
    },
    "lsst": {
        "Fink": "https://lsst.fink-portal.org/{}",
        "ALeRCE": "https://lsst.alerce.online/object/{}?survey=lsst",
        "Lasair": "https://lasair.lsst.ac.uk/objects/{}/",
    },
}
_TNS = "https://www.wis-tns.org/search?ra={ra:.6f}&decl={dec:.6f}&radius=5&coords_unit=arcsec"


def links_of(packet: Mapping[str, Any]) -> list[dict[str, str]]:
    """The brokers' pages for one id of each survey, the alert's own first, and a search of TNS."""
    ids = {packet["survey"]: packet["object_id"]}
    for name in packet["matched_ids"]:
        survey, _, object_id = name.partition(":")
        ids.setdefault(survey, object_id)
    links = [
        {
            "name": f"{broker} ({survey.upper()})" if len(ids) > 1 else broker,
            "url": url.format(quote(object_id, safe="")),
        }
        for survey, object_id in ids.items()
        for broker, url in _BROKERS.get(survey, {}).items()
    ]
    return [*links, {"name": "TNS", "url": _TNS.format_map(packet)}]
