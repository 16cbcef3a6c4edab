"""Finding sources by an id, a part of a name, a name in the catalogue, or a position."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from broker_module.schema.surveys import ALERT_SURVEYS
from broker_module.tables.angles import position_in
from broker_module.targets.catalogue import Catalogue
from broker_module.targets.positions import in_circle
from broker_module.targets.selection import Sky
from broker_module.web.database import IN_LIST, Database, json_of
from broker_module.web.past import Past

MAX_NAMES_FOUND = 5000
# An id that has sent no packet goes with an object that it was matched to.
_NAMED = """SELECT id, source FROM objects WHERE id IN (
    SELECT id FROM objects WHERE name {0} UNION ALL
    SELECT object FROM matches WHERE other {0}
    AND NOT EXISTS (SELECT 1 FROM objects WHERE name = other) LIMIT ?2)"""


class Search(NamedTuple):
    """Among the sources of one time. It gives their rows in the `sky`."""

    database: Database
    sky: Sky
    past: Past
    catalogue: Catalogue | None

    def by_id(self, name: str) -> int | None:
        """The source with this id, whose survey may be left out."""
        names = json_of([name, *(f"{survey}:{name}" for survey in ALERT_SURVEYS)])
        found = self._sources(self.database.execute(_NAMED.format(IN_LIST), (names, 1)))
        return found[0] if found else None

    def by_text(self, text: str, arcsec: float) -> list[int]:
        """The sources around a position, or with this name, or else with this in a name."""
        rows = self.sky.rows
        if position := position_in(text):
            inside = in_circle(self.sky.summaries["direction"], *position, arcsec / 3600)
            return rows[inside[rows]].tolist()
        if (source := self.by_id(text)) is not None:
            return [source]
        literal = "".join(f"\\{letter}" if letter in "\\%_" else letter for letter in text)
        pattern = f"%{''.join(literal.split())}%"
        query = _NAMED.format(r"LIKE ?1 ESCAPE '\'")
        found = self._sources(self.database.execute(query, (pattern, MAX_NAMES_FOUND)))
        if self.catalogue and (named := self.catalogue.named(text)):
            for some in np.array_split(rows, len(rows) // 100_000 + 1):
                found += some[named.holds(self.sky.summaries["direction"][some])].tolist()
        return found

    def _sources(self, objects: Iterable[tuple[int, int]]) -> list[int]:
        sources = (self.past.source_of(number, present) for number, present in objects)
        return [source for source in sources if source is not None]
