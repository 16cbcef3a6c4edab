"""Tables in LaTeX and HTML, as text with tabs.

astropy reads neither the cells that papers have, such as `$>20.3$`, nor the units that it writes.
"""

from __future__ import annotations

import html
import re

from broker_module.errors import InputError

# Each pattern, in this order, and what takes its place.
_LATEX = {
    r"(?<!\\)%.*|\\(tablenotemark|textsuperscript)\{\w*\}|\^\{?\\?[a-z*]+\}?": "",  # and footnotes
    r"\s+": " ",
    r"^.*?(\\tablehead|\\begin\{tabular\*?\}(\{([^{}]|\{[^{}]*\})*\})*)": "",
    r"\\(enddata|end\{tabular).*": "",
    r"\\\\(\[\w*\])?|\\startdata": "\n",
    r"\\pm": "±",
    r"\\mu\b *": "u",
    r"\\[a-zA-Z]+|\\[,;! ]|[\\${}~]": "",
    "&": "\t",
}
_HTML = {
    r"\s+": " ",
    "(?i)</t[dh]>": "\t",
    "(?i)</tr>": "\n",
    "(?is)^.*?<table[^>]*>|</table.*|<[a-z/][^<>]*>": "",
}
_START = re.compile(r"\\begin\{(tabular|deluxetable)|<(table|TABLE)[ >]")


def is_marked_up(start: str) -> bool:
    return start.lstrip().startswith(("<", "\\", "%")) and bool(_START.search(start))


def without_markup(text: str) -> str:
    is_latex = "\\begin{" in text
    if len(_START.findall(text)) > 1:
        raise InputError("it holds several tables: give each a file of its own")
    for pattern, plain in (_LATEX if is_latex else _HTML).items():
        text = re.sub(pattern, plain, text)
    return html.unescape(text)
