"""Where a message points: to the observer's own page if there is one, else to a broker's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from broker_module.errors import InputError
from broker_module.targets.request import Request
from broker_module.web.links import links_of

OUR_PAGE = "Page"
_MAX_CHARACTERS = 500  # only an id that no survey gives makes a longer link
# The page shows a source for the same night and telescope as the message does.
_NIGHT = {"site", "night", "band", "max_airmass", "twilight", "mag_limit"}


class Links:
    """`page` is the address at which the message's readers reach `serve`."""

    def __init__(self, page: str | None, request: Request) -> None:
        if page and not page.startswith(("http://", "https://")):
            raise InputError("--page must start with http:// or https://")
        self._page = page and urlsplit(page)
        self._choices = request.model_dump(mode="json", exclude_defaults=True)

    def of_source(self, row: Mapping[str, Any]) -> dict[str, str]:
        """By name. A chat service may fetch a link, so a private source has none to a broker."""
        links = {}
        if self._page:
            night = {name: value for name, value in self._choices.items() if name in _NIGHT}
            links[OUR_PAGE] = self._on_page({"source": row["id"], **night})
        if row["public"] and row["survey"]:
            broker = links_of(row, row["matched_ids"])[0]
            links[broker["name"]] = broker["url"]
        return {name: url for name, url in links.items() if len(url) <= _MAX_CHARACTERS}

    def of_list(self) -> str | None:
        """The whole list on the page."""
        return self._on_page(self._choices) if self._page else None

    def _on_page(self, query: Mapping[str, Any]) -> str:
        assert self._page
        text = urlencode(query, doseq=True, quote_via=quote)
        return self._page._replace(path=self._page.path or "/", query=text).geturl()
