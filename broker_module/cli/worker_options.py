"""The flags of the commands that run the worker, and the settings that they add up to."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from broker_module.cli.options import config_option, galaxies_option, source_name

if TYPE_CHECKING:
    from broker_module.settings.sections import Settings

_OPTIONS = [
    config_option,
    click.option("--servers", metavar="HOST:PORT", help="The alerts' cluster; the output's too."),
    click.option("--topic", "topics", multiple=True, metavar="NAME", help="Of alerts. Repeatable."),
    click.option(
        "--pattern", metavar="REGEX", help="Also every topic, now or later, that fits this."
    ),
    click.option("--group", metavar="NAME", help="The consumer group.  [default: rainbow-broker]"),
    click.option("--source", metavar="NAME", help="Which source the four flags above belong to."),
    click.option("--output-servers", metavar="HOST:PORT", help="Write to this cluster instead."),
    click.option("--output-topic", metavar="NAME", help="[default: rainbow]"),
    click.option("--framing", type=click.Choice(["container", "confluent", "fink"])),
    click.option(
        "--full", is_flag=True, help="Send the whole alert, with a `rainbow` field added."
    ),
    click.option(
        "--filter",
        "routes",
        type=(str, str),
        multiple=True,
        metavar="FILTER TOPIC",
        help="Send TOPIC what passes rising[:DAYS], young[:DAYS], fast[:P], odd[:X], "
        "class:NAME[:P], tde-like, tides, module:function or file.py:function. Repeatable.",
    ),
    click.option(
        "--history",
        metavar="FILE|URL",
        help="SQLite file or postgresql:// database.  [default: rainbow-history.sqlite]",
    ),
    click.option("--model", metavar="NAME", help="Such as sigmoid+constant."),
    galaxies_option,
    click.option(
        "--workers", type=int, metavar="N", help="Processes on this machine.  [default: 1]"
    ),
    click.option("--port", type=int, help="Serve /metrics, /health and /ready on this port."),
    click.option(
        "--set",
        "assignments",
        multiple=True,
        metavar="KEY=VALUE",
        help="Any other setting, such as schemas.folder=DIR. Repeatable.",
    ),
]


def worker_options(command: Any) -> Any:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def load_settings(
    config: Path | None,
    source: str | None,
    routes: tuple[tuple[str, str], ...],
    assignments: tuple[str, ...],
    **flags: Any,
) -> Settings:
    from broker_module.settings.loading import assign, assign_flags, read_values, validated
    from broker_module.settings.sections import Settings

    values = read_values(config)
    given = flags.get
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise click.UsageError("--set takes KEY=VALUE")
        assign(values, key.strip().split("."), value.strip())
    own = {name: given(name) for name in ("servers", "topics", "pattern", "group")}
    if any(own.values()):
        own["topics"] = ",".join(flags["topics"]) or None
        assign_flags(values, ["sources", source_name(values, source)], own)
    if "sources" not in values:
        raise click.UsageError("name the alerts with --servers and --topic, or in a --config file")

    output = {"servers": given("output_servers"), "topic": given("output_topic")}
    output |= {"framing": given("framing"), "full": given("full") or None}
    assign_flags(values, ["output"], output)
    if given("servers") and isinstance(values.setdefault("output", {}), dict):
        values["output"].setdefault("servers", given("servers"))
    if history := given("history"):
        assign(values, ["history", "url" if "://" in history else "path"], history)
    assign_flags(values, ["filters"], {topic: spec for spec, topic in routes})
    if len({topic for _, topic in routes}) < len(routes):
        raise click.UsageError("each --filter needs a topic of its own")
    assign_flags(values, ["monitoring"], {"port": given("port")})
    assign_flags(values, [], {name: given(name) for name in ("model", "galaxies", "workers")})
    return validated(Settings, values)
