"""A source's pages on other services. Only the visitor's browser ever follows them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from broker_module.schema.surveys import SURVEY_NAMED

_TNS = "https://www.wis-tns.org/search?ra={ra:.6f}&decl={dec:.6f}&radius=5&coords_unit=arcsec"


def links_of(packet: Mapping[str, Any], names: Sequence[str]) -> list[dict[str, str]]:
    """The brokers' pages for one id of each survey, the alert's own first, and a search of TNS."""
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
    return [*links, {"name": "TNS", "url": _TNS.format_map(packet)}]
