"""The words of a message: about one source, or a digest of many."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from broker_module.notify import wording
from broker_module.notify.inert import inert_row
from broker_module.notify.links import Links
from broker_module.notify.notices import File, Message, Notice
from broker_module.notify.pictures import picture_of
from broker_module.targets.exports import as_csv

_RESERVE = 100  # characters for the title, which some services count with the body
_CUT = ", ..."

TEST = Message("rainbow-broker", "This is a test. New targets will be announced here.", [])


class Composer:
    """Turns notices into a message. Only if it `attaches` is there a picture or a table."""

    def __init__(self, links: Links, attaches: bool = True) -> None:
        self.attaches = attaches
        self._links = links

    def compose(self, notices: Sequence[Notice], max_characters: int, with_file: bool) -> Message:
        """For a service that takes so many characters."""
        if len(notices) == 1:
            return _about_one(notices[0], with_file)
        return self._digest(notices, max_characters, with_file)

    def _digest(self, notices: Sequence[Notice], max_characters: int, with_file: bool) -> Message:
        """A line for each source while there is room for the others' names, and then those."""
        ending = [f"The list: {link}"] if (link := self._links.of_list()) else []
        if with_file:
            ending.insert(0, "The attached table has every one.")
        more = f"And {len(notices):,} more: "
        room = max_characters - _RESERVE - len("\n".join([more, *ending]))
        rows = [inert_row(notice.row) for notice in notices]
        names = [wording.name(row) for row in rows]
        for_names = sum(len(name) + len(", ") for name in names)
        all_fit = for_names <= room
        for_lines = room - for_names if all_fit else room // 2

        lines: list[str] = []
        for row, name in zip(rows, names):
            line = wording.digest_line(row)
            size = len(line) + len("\n")
            for_lines -= size - (len(name) + len(", ") if all_fit else 0)
            if for_lines < 0:
                break
            lines.append(line)
            room -= size
        if others := names[len(lines) :]:
            lines.append(f"And {len(others):,} more: {_listed(others, room)}")

        table = None
        if with_file:
            table = File("targets.csv", "text/csv", as_csv(n.row for n in notices).encode())
        title = f"{len(notices):,} new targets for the night of {rows[-1]['night']}"
        return Message(title, "\n".join(lines + ending), list(map(_as_data, notices)), table)


def _about_one(notice: Notice, with_picture: bool) -> Message:
    row = inert_row(notice.row)
    lines = wording.details(row)
    lines += [f"{name}: {url}" for name, url in notice.links.items()]
    picture = picture_of(notice, wording.name(row)) if with_picture else None
    return Message(wording.headline(row), "\n".join(lines), [_as_data(notice)], picture)


def _as_data(notice: Notice) -> dict[str, Any]:
    return {**notice.row, "links": notice.links}


def _listed(names: Sequence[str], room: int) -> str:
    text = ", ".join(names)
    if len(text) <= room:
        return text
    whole_names, _, _ = text[: max(room - len(_CUT), 0)].rpartition(",")
    return whole_names + _CUT
