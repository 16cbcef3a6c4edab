"""The worker's log: JSON lines for machines, plain ones for a terminal."""

from __future__ import annotations

import json
import logging
import sys
from datetime import datetime, timezone

from broker_module.settings.sections import Monitoring


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, timezone.utc)
        line = {
            "time": time.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "pid": record.process,
            "message": record.getMessage(),
            **getattr(record, "about", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        about = getattr(record, "about", {})
        place = "  ({topic} [{partition}] @{offset})".format(**about) if "offset" in about else ""
        return super().formatMessage(record) + place


def wants_json(monitoring: Monitoring) -> bool:
    chosen = monitoring.log_format
    return chosen == "json" or (chosen == "auto" and not sys.stderr.isatty())


def configure(monitoring: Monitoring) -> None:
    """Send our log, and other libraries' warnings, to standard error. For commands only."""
    handler = logging.StreamHandler()
    plain = _Text("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S")
    handler.setFormatter(_Json() if wants_json(monitoring) else plain)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("broker_module").setLevel(monitoring.log_level.upper())
