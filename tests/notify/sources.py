"""Packets that pass the default selection."""

from tests.targets.packets import packet


def rising(name, ago=0.0, **fields):
    return packet(name, ago, peak_in=5, **{"mag": 18.0, **fields})


def many(count):
    return [rising(f"ztf:ZTF27a{number:06}", ra=number / 10) for number in range(count)]
