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
this page from the docstrings."""


def page():
    blocks = [INTRODUCTION]
    public = {name: getattr(rb, name) for name in rb.__all__ if name != "__version__"}
    for name, value in sorted(public.items(), key=lambda item: inspect.isclass(item[1])):
        blocks += [f"## {name}", *entry(f"rb.{name}", value)]
        for member, method in inspect.getmembers(value) if name in ("Result", "Packet") else ():
            if callable(method) and not member.startswith("_"):
                blocks += [f"### {name}.{member}", *entry(member, method)]
    return "\n\n".join(blocks) + "\n"


def entry(name, value):
    """How to call it, unless users never do, and then its docstring."""
    made_by_users = value in (rb.Model, rb.Parameter, rb.Passband, rb.Term)
    call = [f"`{name}({arguments(value)})`"] if inspect.isroutine(value) or made_by_users else []
    summary, *sections = re.split(r"\n+(\w+)\n-{3,}\n", inspect.getdoc(value))
    return [*call, summary, *map(section, sections[::2], sections[1::2])]


def arguments(function):
    signature = inspect.signature(function)
    shown = [
        parameter.replace(annotation=parameter.empty, default=default(parameter.default))
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(shown))[1:-1]


def default(value):
    return "default" if isinstance(value, rb.Model) else value


def section(title, text):
    """One of NumPy's sections, whose items are each a line with an indented text below it."""
    if title in ("Notes", "Examples"):
        return text if title == "Notes" else f"```pycon\n{text}\n```"
    items = []
    for heading, body in re.findall(r"^(\S.*)\n?((?:(?: .*)?\n?)*)", text, re.MULTILINE):
        name, _, kind = heading.partition(" : ")
        item = f"`{name}`{f' ({kind})' if kind else ''}: {' '.join(body.split())}".rstrip(": ")
        items.append(textwrap.fill(item, 100, initial_indent="- ", subsequent_indent="  "))
    return "\n".join([f"{title}:\n", *items])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
