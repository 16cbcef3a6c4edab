"""What an object's `group` in a data set says of its class."""

from __future__ import annotations

from broker_module.schema.classes import CLASS_TABLE, VARIABLES

_CLASS_OF_GROUP = {entry.short_label: entry.name for entry in CLASS_TABLE}


def class_of(group: str) -> str:
    """The class's name, such as `ia` for `Ia`; empty for `other` and `unknown`."""
    return _CLASS_OF_GROUP.get(group, "")


def is_variable(group: str) -> bool:
    """Whether its sources have no peak, as stars and AGN have none."""
    return class_of(group) in VARIABLES
