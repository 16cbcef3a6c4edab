"""Finding the schema behind a Confluent schema id: a folder, `lsst-alert-packet`, a registry."""

from __future__ import annotations

import base64
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from broker_module.avro.limits import MAX_SCHEMA_BYTES, BadMessageError
from broker_module.errors import InputError, RainbowError

TIMEOUT_SECONDS = 10.0
RETRY_MISSING_SECONDS = 60.0
_REMEMBERED_MISSING = 1024
_SCHEMA_NOT_FOUND = 40403  # Confluent's `error_code`. A proxy's or a wrong path's 404 lacks it
_NOT_JSON = (ValueError, LookupError, TypeError, RecursionError)  # or not of the expected shape
_MAX_ANSWER_BYTES = 4 * MAX_SCHEMA_BYTES  # the schema is quoted inside it


class RegistryUnavailable(RainbowError):  # noqa: N818
    """The schema registry gave no answer. Nothing is wrong with the message: try it again."""


class SchemaFinder:
    """Looks for each id in the user's folder, then in `lsst-alert-packet`, then in the registry.

    `wait_seconds` is as for `Registry`.
    """

    def __init__(
        self, folder: str | os.PathLike[str] | None, registry: str | None, wait_seconds: float = 0
    ) -> None:
        if folder is not None and not Path(folder).is_dir():
            raise InputError(f"the schema folder {folder} does not exist")
        self._folder = None if folder is None else Path(folder)
        self._registry = Registry(registry, wait_seconds) if registry else None
        self._files: dict[str, Path] | None = None

    def find(self, schema_id: int) -> bytes:
        """The schema as JSON that is complete in itself."""
        if self._files is None:
            self._files = self._list_files()
        major, minor = divmod(schema_id, 100)
        for name in (f"{schema_id}.avsc", f"{schema_id}.json", f"lsst.v{major}_{minor}.alert.avsc"):
            if name in self._files:
                return _load(self._files[name])
        if self._registry:
            return self._registry.schema(schema_id)
        raise BadMessageError(
            f"schema id {schema_id} is unknown: name a schema registry or folder, "
            "or install the `rubin` extra"
        )

    def _list_files(self) -> dict[str, Path]:
        from importlib import metadata  # importing the package itself fails on Python 3.9

        try:
            files = metadata.files("lsst-alert-packet") or ()
        except metadata.PackageNotFoundError:
            files = ()
        paths = [Path(str(file.locate())) for file in files if file.name.endswith(".alert.avsc")]
        if self._folder:
            paths += sorted(self._folder.rglob("*"))
        return {path.name: path for path in paths if path.suffix in (".avsc", ".json")}


def _load(path: Path) -> bytes:
    """A schema file, with the types that it names read from the files beside it."""
    from fastavro.schema import load_schema

    try:
        schema = json.loads(path.read_bytes())
        if isinstance(schema.get("schema"), str):  # a registry's answer, saved as it came
            return schema["schema"].encode()
        if path.name.startswith("lsst."):
            schema = load_schema(str(path))
        return json.dumps({key: schema[key] for key in schema if not key.startswith("__")}).encode()
    except Exception as error:  # fastavro's errors share no base
        # The fault is the operator's, so it must not cost the message a rejection.
        raise InputError(f"cannot read the schema file {path}: {error}") from error


class Registry:
    """A Confluent schema registry. A user and password in its URL are sent, and never shown.

    Rubin empties and refills its registry to update it. So for `wait_seconds`, an id that the
    registry says it lacks counts as an outage and not as a fault of the message.
    """

    def __init__(self, url: str, wait_seconds: float = 0) -> None:
        scheme, _, rest = url.strip().partition("://")
        credentials, _, address = rest.rpartition("@")
        try:
            parts = urlsplit(f"{scheme}://{address}")
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise InputError("the schema registry's address must be an http:// or https:// URL")
        self._name = f"the schema registry at {parts.netloc}"
        self._base = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
        self._query = f"?{parts.query}" if parts.query else ""
        self._credentials = base64.b64encode(unquote(credentials).encode()).decode()
        self._wait_seconds = wait_seconds
        self._missing: dict[int, float] = {}  # for each absent id, when to ask for it again
        self._awaited: dict[int, float] = {}  # for each id that may yet appear, when to give up
        self._no_waiting_until = 0.0

    def schema(self, schema_id: int) -> bytes:
        """The schema with this id. One that is absent is not asked for again for a minute."""
        # A registry's ids are positive Java ints.
        if 0 < schema_id < 2**31 and time.monotonic() >= self._missing.get(schema_id, 0.0):
            status, schema = self._ask(f"schemas/ids/{schema_id}", None, "schema", str)
            if status == 200:
                self._awaited.pop(schema_id, None)
                return schema.encode(errors="replace")
            if status != _SCHEMA_NOT_FOUND:
                hint = "; check the path in its URL" if status == 404 else ""
                raise RegistryUnavailable(f"{self._name} answered HTTP {status}{hint}")
            if self._may_yet_appear(schema_id):
                raise RegistryUnavailable(f"{self._name} has no schema id {schema_id} yet")
            if len(self._missing) >= _REMEMBERED_MISSING:
                self._missing.clear()
            self._missing[schema_id] = time.monotonic() + RETRY_MISSING_SECONDS
        raise BadMessageError(f"schema id {schema_id} is not in {self._name}")

    def register(self, subject: str, schema: str) -> int:
        """Add a schema to a subject, unless it is there already, and return its id."""
        path = f"subjects/{quote(subject, safe='')}/versions"
        status, schema_id = self._ask(path, json.dumps({"schema": schema}).encode(), "id", int)
        if status == 200:
            return schema_id
        error = (
            InputError if 400 <= status < 500 and status not in (408, 429) else RegistryUnavailable
        )
        raise error(f"{self._name} answered HTTP {status} to the schema of {subject}")

    def _may_yet_appear(self, schema_id: int) -> bool:
        """After a wait in vain there is none for a while, so corrupt ids cannot stall a stream."""
        now = time.monotonic()
        if schema_id not in self._awaited:
            if schema_id in self._missing or now < self._no_waiting_until:
                return False
            self._awaited[schema_id] = now + self._wait_seconds
        if now < self._awaited[schema_id]:
            return True
        del self._awaited[schema_id]
        self._no_waiting_until = now + 2 * self._wait_seconds
        return False

    def _ask(self, path: str, body: bytes | None, key: str, kind: type) -> tuple[int, Any]:
        """The HTTP status, or Confluent's code for an absent schema, and the value for `key`."""
        from http.client import HTTPException
        from urllib.error import HTTPError, URLError
        from urllib.request import Request, urlopen

        request = Request(f"{self._base}/{path}{self._query}", body)
        if body:
            request.add_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        if self._credentials:
            request.add_unredirected_header("Authorization", f"Basic {self._credentials}")
        try:
            with urlopen(request, timeout=TIMEOUT_SECONDS) as response:
                answer = response.read(_MAX_ANSWER_BYTES)
        except HTTPError as error:
            with error, suppress(OSError, HTTPException, *_NOT_JSON):
                if json.loads(error.read(_MAX_ANSWER_BYTES))["error_code"] == _SCHEMA_NOT_FOUND:
                    return _SCHEMA_NOT_FOUND, None
            return error.code, None
        except OSError as error:
            cause = error.reason if isinstance(error, URLError) else error
            raise RegistryUnavailable(f"cannot reach {self._name}: {cause}") from None
        except (HTTPException, ValueError):  # their texts can quote the URL
            raise RegistryUnavailable(f"{self._name} gave no HTTP answer") from None
        if len(answer) == _MAX_ANSWER_BYTES:
            raise BadMessageError(f"the answer of {self._name} is over the limit on schemas")
        with suppress(*_NOT_JSON):
            if isinstance(value := json.loads(answer)[key], kind):
                return 200, value
        raise RegistryUnavailable(f"{self._name} did not answer as a registry does")
