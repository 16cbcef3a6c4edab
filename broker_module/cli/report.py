"""What commands say on standard error: progress while they work, and a summary at the end."""

from __future__ import annotations

import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Callable

_LINE_SECONDS = 30.0


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each further count: a bar on a terminal, else a rare line."""
    if not sys.stderr.isatty():
        yield _lines(description, total)
        return
    from rich import progress as bars
    from rich.console import Console

    columns = ("{task.description}", bars.BarColumn(), bars.MofNCompleteColumn())
    clock = bars.TimeElapsedColumn() if total is None else bars.TimeRemainingColumn()
    console = Console(stderr=True)
    with bars.Progress(
        *columns, clock, console=console, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda count: bar.advance(task, count)


def _lines(description: str, total: int | None) -> Callable[[int], None]:
    done = 0
    due = time.monotonic() + _LINE_SECONDS

    def advance(count: int) -> None:
        nonlocal done, due
        done += count
        if time.monotonic() >= due:
            due = time.monotonic() + _LINE_SECONDS
            print(f"{description}: {done:,}" + (f" of {total:,}" if total else ""), file=sys.stderr)

    return advance


def counted(count: int, noun: str) -> str:
    """Such as `1 alert` or `1,200 alerts`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def summary(statuses: Mapping[str, int], rejected: int = 0, noun: str = "packet") -> str:
    """Such as `120 packets: 100 ok, 20 too_few_points; 0 rejected`."""
    tally = ", ".join(f"{n:,} {status}" for status, n in Counter(statuses).most_common() if n)
    total = counted(sum(statuses.values()), noun)
    made = f"{total}: {tally}" if tally else total
    return f"{made}; {rejected:,} rejected"


def printable(text: str) -> str:
    """Text from a file or message, with its control characters spelled out."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
