"""Rewrite docs/reference.md from the docstrings of the public names."""

import inspect
import re
import textwrap
from pathlib import Path

import broker_module as rb

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
INTRODUCTION = """# Python reference

Each of these is a name in `broker_module`, which the manual imports as `rb`. The attributes of
`Result` and `Packet` are [the packet's fields](packets.md#fields). `scripts/reference.py` writes
this page from the docstrings, which also give each argument's type. Ambiguous or inconsistent input
raises `InputError`, which names the cause."""
_BUILT_IN_ONLY = ("self", "form", "tabulate", "reported_as")  # arguments that users never give


def page():
    blocks = [INTRODUCTION]
    public = {name: getattr(rb, name) for name in rb.__all__ if name != "__version__"}
    for name, value in sorted(public.items(), key=lambda item: inspect.isclass(item[1])):
        blocks += [f"## {name}", *entry(f"rb.{name}", value)]
        for member, method in inspect.getmembers(value) if name in ("Result", "Packet") else ():
            if callable(method) and not member.startswith("_"):
                blocks += entry(f"{name.lower()}.{member}", method)
    return "\n\n".join(blocks) + "\n"


def entry(name, value):
    """How to call it, unless users never do, and then its docstring."""
    made_by_users = value in (rb.Model, rb.Parameter, rb.Passband, rb.RainbowFit, rb.Term)
    call = [f"`{name}({arguments(value)})`"] if inspect.isroutine(value) or made_by_users else []
    summary, *sections = re.split(r"\n+(\w+)\n-{3,}\n", inspect.getdoc(value))
    listed = "\n".join(
        section(title, text)
        for title, text in zip(sections[::2], sections[1::2])
        if not text.startswith("InputError")  # the introduction says it once
    )
    return [*call, summary, *([listed] if listed else [])]


def arguments(function):
    signature = inspect.signature(function)
    shown = [
        parameter.replace(annotation=parameter.empty, default=default(parameter.default))
        for parameter in signature.parameters.values()
        if parameter.name not in _BUILT_IN_ONLY
    ]
    return str(inspect.Signature(shown))[1:-1]


def default(value):
    if repr(value) == "<factory>":
        return {}
    return "default" if isinstance(value, rb.Model) else value


def section(title, text):
    """One of NumPy's sections, whose items are each a line with an indented text below it."""
    items = []
    for heading, body in re.findall(r"^(\S.*)\n?((?:(?: .*)?\n?)*)", text, re.MULTILINE):
        item = f"`{heading.partition(' : ')[0]}`: {' '.join(body.split())}".rstrip(": ")
        start = f"{title} " if title in ("Returns", "Raises") else ""
        items.append(
            textwrap.fill(
                start + item,
                100,
                initial_indent="- ",
                subsequent_indent="  ",
                break_on_hyphens=False,
            )
        )
    return "\n".join(items)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
