"""Looking schemas up in the background, so that a silent registry holds up only its own source."""

from __future__ import annotations

import threading
from concurrent.futures import Future, wait

from broker_module.avro.registry import RegistryUnavailable, SchemaFinder
from broker_module.settings.sections import Schemas, reveal

_FIRST_TRY_SECONDS = 3.0
_RETRY_SECONDS = 0.2


class BackgroundFinder(SchemaFinder):
    """A look-up that takes too long raises `RegistryUnavailable`; a later call collects it."""

    def __init__(self, schemas: Schemas) -> None:
        super().__init__(schemas.folder, reveal(schemas.registry_url), schemas.wait_seconds)
        self._lookups: dict[int, Future[bytes]] = {}
        self._outage: str | None = None  # how the last look-up failed

    def find(self, schema_id: int) -> bytes:
        if schema_id not in self._lookups:
            self._lookups[schema_id] = Future()
            arguments = (schema_id, self._lookups[schema_id])
            threading.Thread(target=self._look_up, args=arguments, daemon=True).start()
        seconds = _RETRY_SECONDS if self._outage else _FIRST_TRY_SECONDS
        if not wait([self._lookups[schema_id]], seconds).done:
            self._outage = self._outage or "the schema registry has not answered"
            raise RegistryUnavailable(self._outage)
        lookup = self._lookups.pop(schema_id)
        error = lookup.exception()
        self._outage = str(error) if isinstance(error, RegistryUnavailable) else None
        return lookup.result()

    def _look_up(self, schema_id: int, lookup: Future[bytes]) -> None:
        try:
            lookup.set_result(super().find(schema_id))
        except Exception as error:  # `find` raises it in the worker's thread
            lookup.set_exception(error)
