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
    r"^.*?(\\tablehead|\\begin\{tabular\*?\}\S*)|\\(enddata|end\{tabular).*": "",
    r"\\\\(\[\w*\])?|\\startdata": "\n",
    r"\\pm": "±",
    r"\\mu\b *": "u",
    r"\\[a-zA-Z]+|\\[,;! ]|[\\${}~]": "",
    "&": "\t",
}
_HTML = {r"\s+": " ", r"(?i)^.*?<table|</table.*": "<", "(?i)</t[dh]>": "\t", "(?i)</tr>": "\n"}
_HTML["<[^<>]*>?"] = ""
START = re.compile(r"\\begin\{(tabular|deluxetable)|<(table|TABLE)[ >]")


def without_markup(text: str) -> str:
    is_latex = "\\begin{" in text
    if len(START.findall(text)) > 1:
        raise InputError("it holds several tables: give each a file of its own")
    for pattern, plain in (_LATEX if is_latex else _HTML).items():
        text = re.sub(pattern, plain, text)
    return html.unescape(text)
