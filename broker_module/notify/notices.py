"""What is to be said of a source, and what is sent."""

from __future__ import annotations

from typing import Any, NamedTuple


class Notice(NamedTuple):
    """A source that has become a target."""

    row: dict[str, Any]  # as `targets` lists it
    links: dict[str, str]  # its pages, by name
    packet: dict[str, Any] | None = None  # to draw its light curve from; not kept in a burst


class File(NamedTuple):
    """An attachment."""

    name: str
    media_type: str
    content: bytes


class Message(NamedTuple):
    """Plain text for people, and the same sources as data for programs."""

    title: str
    body: str
    targets: list[dict[str, Any]]
    file: File | None = None
