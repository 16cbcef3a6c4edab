"""The tables that these scripts write into the manual."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    top, *body = (f"| {' | '.join(map(str, line))} |" for line in (header, *rows))
    return "\n".join([top, "|---" * len(header) + "|", *body])


def publish(page: Path, texts: Mapping[str, str]) -> None:
    """Put each text between the marks `<!-- its name -->` and `<!-- end -->` on the page."""
    marked = re.compile(r"(<!-- (\w+) -->\n)(.*?)(<!-- end -->)", re.DOTALL)
    text = marked.sub(
        lambda m: f"{m[1]}{texts[m[2]]}\n{m[4]}" if m[2] in texts else m[0], page.read_text("utf-8")
    )
    page.write_text(text, "utf-8")
