"""Why a service did not take a message, in words that hold nothing of its URL.

apprise says only whether it did, and its log can quote a URL. So that log is silenced, and we note
for ourselves the status of each HTTP answer and the kind of each exception, thread by thread.
"""

from __future__ import annotations

import logging
import socket
import sys
import threading
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from functools import cache
from http import HTTPStatus
from typing import Any, Callable, NamedTuple

import requests

# With these answers, a service objects to the message itself, and not to us or to the moment.
_OBJECTIONS = (400, 413, 415, 422)
# With these answers and errors, it would have taken no message at all.
_OUTAGES = (429, 502, 503, 504)
_NO_CONNECTION = (ConnectionRefusedError, socket.gaierror)
_STATUS_WORDS = {status.value: status.phrase for status in HTTPStatus}

_noted = threading.local()


class Failure(NamedTuple):
    """One attempt that failed."""

    reason: str
    retry_after: float = 0.0  # the seconds that the service asks us to wait
    objects_to_message: bool = False
    is_outage: bool = False  # it is down or busy, and has taken no part of the message


def attempt(send: Callable[[], bool]) -> Failure | None:
    """Call a function of apprise's that sends. None if it succeeded."""
    listen()
    _noted.answer = None
    _noted.exception = None
    _noted.took_a_part = False
    try:
        if send():
            return None
        failure = _noted.answer or _noted.exception or Failure("it did not take the message")
    except Exception as error:  # each of apprise's services has its own
        failure = _failure_from(error)
    return failure._replace(is_outage=False) if _noted.took_a_part else failure


@cache
def listen() -> None:
    """Take over the libraries' logs, and see every HTTP answer. Once for the process."""
    logging.getLogger("urllib3").setLevel(logging.CRITICAL)  # it logs nothing so grave
    logging.getLogger("apprise").setLevel(logging.DEBUG)
    logging.getLogger("apprise").addFilter(_note_and_drop)
    send = requests.Session.send

    def send_and_note(session: Any, request: Any, **options: Any) -> requests.Response:
        response = send(session, request, **options)
        if response.status_code >= HTTPStatus.MULTIPLE_CHOICES:
            _noted.answer = _failure_in(response)
        else:
            _noted.took_a_part = True
        return response

    requests.Session.send = send_and_note  # type: ignore[method-assign, assignment]


def _note_and_drop(record: logging.LogRecord) -> bool:
    """apprise logs while it handles an exception, and does not raise that again."""
    if error := sys.exc_info()[1]:
        _noted.exception = _failure_from(error)
    return False


def _failure_from(error: BaseException) -> Failure:
    first = error
    while first.__context__:
        first = first.__context__
    if isinstance(first, _NO_CONNECTION):
        return Failure(f"it cannot be reached ({type(first).__name__})", is_outage=True)
    return Failure(type(error).__name__)


def _failure_in(response: requests.Response) -> Failure:
    status = response.status_code
    reason = f"it answered {status} {_STATUS_WORDS.get(status, '')}".strip()
    retry_after = _seconds_to_wait(response.headers.get("Retry-After", ""))
    return Failure(reason, retry_after, status in _OBJECTIONS, status in _OUTAGES)


def _seconds_to_wait(header: str) -> float:
    """Retry-After gives seconds or a date."""
    try:
        return max(0.0, float(header))
    except ValueError:
        try:
            return (parsedate_to_datetime(header) - datetime.now(timezone.utc)).total_seconds()
        except (TypeError, ValueError):
            return 0.0
