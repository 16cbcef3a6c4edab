"""The Python examples of the manual."""

import re
from pathlib import Path


def run_examples(page, replacements=None, **names):
    """Run a page's examples in order, given `names`; returns the names that they leave."""
    text = (Path(__file__).parents[1] / "docs" / page).read_text(encoding="utf-8")
    examples = re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert examples
    for example in examples:
        for old, new in (replacements or {}).items():
            example = example.replace(old, new)
        exec(example, names)
    return names
