"""`rainbow-broker retry`: the rejected messages, through the worker again."""

from __future__ import annotations

from typing import Any

import click

from broker_module.cli.run import serve
from broker_module.cli.worker_options import load_settings, worker_options


@click.command()
@worker_options
def retry(**flags: Any) -> None:
    """Send the rejected messages through again, once their cause is mended.

    Give it the settings and flags of `run`, which may keep running. Each rejection is taken once;
    one that fails again goes back to the rejected or the private topic, for the next time.
    """
    from broker_module.worker.rejections import retry_settings

    serve(retry_settings(load_settings(**flags)), to_end=True)
