"""The examples of the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks_of(page):
    """Each block's language, the file to save it as if it names one, and its text."""
    pattern = r'^```(\w*)(?: title="(.*?)")?\n(.*?)^```'
    for language, title, text in re.findall(pattern, page.read_text("utf-8"), re.M | re.S):
        named = re.match(r"# (\w+\.py)\n", text)
        yield language, named[1] if named else title, text


def examples_of(page):
    """The Python blocks of a page under docs/."""
    return [text for language, _, text in blocks_of(ROOT / "docs" / page) if language == "python"]


def run_examples(page, replacements=None, **names):
    """Run a page's Python examples in order, given `names`; returns the names that they leave."""
    examples = examples_of(page)
    assert examples
    for example in examples:
        for old, new in (replacements or {}).items():
            example = example.replace(old, new)
        exec(example, names)
    return names
