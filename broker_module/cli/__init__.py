"""The `rainbow-broker` command.

Each subcommand is a module here with a click command of its own name. They import the heavy
libraries inside the command, so that `--help` answers at once.
"""

from __future__ import annotations

import importlib
import signal
import sys
from typing import Any

import click

from broker_module.errors import RainbowError
from broker_module.version import __version__

COMMANDS = [
    *("demo", "run", "retry", "replay", "tail"),  # the stream
    *("targets", "serve", "notify"),  # a night at the telescope
    *("enrich", "simulate", "data"),  # files of alerts
    "history",  # what is remembered of them
    *("fit", "plot"),  # light curves
    *("score", "train"),  # the forecast
]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        # A terminated command unwinds like an interrupted one, and so removes its partial files.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of our output has gone
        except (RainbowError, OSError) as error:
            raise click.ClickException(" ".join(str(error).split())) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Rainbow black-body fits and peak forecasts for ZTF and Rubin alerts."""
