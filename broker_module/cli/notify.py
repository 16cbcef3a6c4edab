"""`rainbow-broker notify`: a message when a source first becomes a target."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from broker_module.cli.list_options import list_options, wanted_by
from broker_module.cli.options import config_option, servers_option
from broker_module.cli.report import counted
from broker_module.cli.targets import origin
from broker_module.errors import RainbowError

if TYPE_CHECKING:
    from broker_module.notify.notifier import Notifier
    from broker_module.notify.services import Service
    from broker_module.notify.stored import Query

_LOOKS_LIKE_URL = re.compile(r"\w\w+:/")


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1, type=Path)
@click.option(
    "--to",
    "urls",
    multiple=True,
    metavar="URL",
    help="Where to send, as apprise writes it. Repeat it for more. Other users of the machine can "
    "see a command line, so prefer --to-file or the variable RAINBOW_NOTIFY_URLS.",
)
@click.option("--to-file", type=Path, metavar="FILE", help="A file with a URL on each line.")
@click.option("--state", type=Path, metavar="FILE", help="Remembers what has been announced.")
@click.option("--page", metavar="URL", help="Link to `serve` at this address.")
@click.option(
    "--burst",
    default=5,
    show_default=True,
    type=click.IntRange(1),
    metavar="N",
    help="More than N sources at once become one digest.",
)
@click.option("--no-attachments", is_flag=True, help="Send no light curves or tables.")
@click.option("--dry-run", is_flag=True, help="Print the messages. Send and remember nothing.")
@click.option("--test", "is_test", is_flag=True, help="Send one test message, and do no more.")
@click.option("--to-end", is_flag=True, help="Stop after what is in the topic now.")
@click.option(
    "--patience",
    default=90.0,
    show_default=True,
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="With FILEs or --to-end, leave a failing service's messages to the next run after this.",
)
@config_option
@servers_option
@click.option("--topic", metavar="NAME", help="The topic to follow, when no FILE is given.")
@click.option("--group", metavar="NAME", help="The Kafka group.  [default: one of its own]")
@list_options
@click.option("--at", metavar="WHEN", help="Choose as of this time, as `targets` does.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the list's first N rows.")
def notify(
    files: tuple[Path, ...],
    config: Path | None,
    servers: str | None,
    topic: str | None,
    at: str | None,
    limit: int | None,
    urls: tuple[str, ...],
    to_file: Path | None,
    state: Path | None,
    page: str | None,
    burst: int,
    no_attachments: bool,
    dry_run: bool,
    is_test: bool,
    to_end: bool,
    patience: float,
    group: str | None,
    **choices: Any,
) -> None:
    """Send a message when a source first becomes a target.

    It follows a topic until Ctrl-C, or reads FILEs once, and chooses as `targets` does. Each source
    is announced once, to Slack, Mattermost, Discord, e-mail, plain JSON or any other service that
    apprise knows.

    \b
      rainbow-broker notify --to-file urls.txt --test
      rainbow-broker notify --servers localhost:9092 --site palomar \\
          --to-file urls.txt --state notify.state
    """
    from broker_module.kafka.signals import stop_signals
    from broker_module.notify.following import Stream
    from broker_module.notify.running import Sending, announce_topic, delivering
    from broker_module.notify.services import Service
    from broker_module.notify.stored import Query
    from broker_module.notify.urls import addresses_of

    if any(_LOOKS_LIKE_URL.match(str(path)) for path in (*files, state)):  # no error may quote it
        raise click.UsageError("a URL stands where a file is expected: put --to before each URL")
    services = list(map(Service, addresses_of(urls, to_file)))
    if not (services or dry_run):
        raise click.UsageError("say where to send with --to, --to-file or RAINBOW_NOTIFY_URLS")
    if is_test:
        if dry_run:
            raise click.UsageError("choose --test, which sends a message, or --dry-run")
        _send_test(services)
        return
    if not (state or dry_run):
        raise click.UsageError("give --state FILE, which keeps a source from being announced twice")
    cluster = origin(files, config, servers, topic)
    request, catalogue, private = wanted_by(choices)
    query = Query(request, at, catalogue, limit, private)
    sending = Sending(services, state, dry_run, burst, not no_attachments, page)

    with _logging(quiet=dry_run), delivering(sending, query) as notifier:
        if not cluster:
            _announce_files(notifier, query, files)
        with stop_signals() as stop:
            if cluster:
                announce_topic(notifier, sending, query, Stream(cluster, group, to_end), stop)
            notifier.finish(patience, stop)
    _report(notifier, stop.is_set())


def _announce_files(notifier: Notifier, query: Query, files: Sequence[Path]) -> None:
    from broker_module.cli.target_table import account
    from broker_module.notify.files import FileListing
    from broker_module.targets.inputs import batches_of
    from broker_module.targets.planning import make_plan

    plan = make_plan(batches_of(files), *query)
    click.echo(". ".join(account(plan, query.request)) + ".", err=True)
    notifier.announce(FileListing(plan.table, files))


def _send_test(services: Sequence[Service]) -> None:
    from broker_module.notify.messages import TEST

    failed = []
    for service in services:
        if failure := service.send(TEST):
            failed.append(f"could not tell {service.label}: {failure.reason}")
        else:
            click.echo(f"Sent a test message to {service.label}.", err=True)
    if failed:
        raise RainbowError("; ".join(failed))


def _report(notifier: Notifier, was_stopped: bool) -> None:
    waiting = []
    for courier in notifier.couriers:
        label = courier.destination.label
        sent = f"{counted(courier.n_sources, 'source')} in {counted(courier.n_messages, 'message')}"
        click.echo(f"Told {label} of {sent}.", err=True)
        if courier.n_waiting:
            waiting.append(f"{counted(courier.n_waiting, 'source')} for {label}")
    left = f"Kept for the next run: {'; '.join(waiting)}."
    if waiting and not was_stopped:
        raise RainbowError(left)
    if waiting:
        click.echo(left, err=True)


@contextmanager
def _logging(quiet: bool) -> Iterator[None]:
    """Our own log alone: a library's may quote a URL."""
    logger = logging.getLogger("broker_module")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    level = logger.level
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
