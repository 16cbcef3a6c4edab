"""A source's pages on other services. Only the visitor's browser ever follows them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from broker_module.schema.surveys import SURVEY_NAMED

_TNS = "https://www.wis-tns.org/search?ra={ra:.6f}&decl={dec:.6f}&radius=5&coords_unit=arcsec"
_FINDER_CHART = (
    "https://irsa.ipac.caltech.edu/applications/finderchart/servlet/api"
    "?mode=getResult&locstr={ra:.6f}%20{dec:.6f}&subsetsize=5"
)


def links_of(packet: Mapping[str, Any], names: Sequence[str]) -> list[dict[str, str]]:
    """The brokers' pages for one id of each survey, the alert's own first; TNS; a finder chart."""
    ids = {packet["survey"]: packet["object_id"]}
    for name in names:
        survey, _, object_id = name.partition(":")
        ids.setdefault(survey, object_id)
    links = [
        {
            "name": f"{broker} ({SURVEY_NAMED[survey].label})" if len(ids) > 1 else broker,
            "url": url.format(quote(object_id, safe="")),
        }
        for survey, object_id in ids.items()
        if survey in SURVEY_NAMED
        for broker, url in SURVEY_NAMED[survey].pages.items()
    ]
    by_position = {"TNS": _TNS, "Finder chart": _FINDER_CHART}
    return links + [{"name": k, "url": url.format_map(packet)} for k, url in by_position.items()]
