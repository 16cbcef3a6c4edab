"""`rainbow-broker run`: the worker, Kafka to Kafka."""

from __future__ import annotations

import logging
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import click

from broker_module.cli.report import counted, summary
from broker_module.cli.worker_options import load_settings, worker_options

if TYPE_CHECKING:
    from broker_module.settings.sections import Settings

log = logging.getLogger(__name__)


@click.command()
@worker_options
@click.option("--to-end", is_flag=True, help="Stop after the alerts that are in the topics now.")
@click.option("--check", is_flag=True, help="Only check and show the settings; connect to nothing.")
def run(to_end: bool, check: bool, **flags: Any) -> None:
    """Read alerts from Kafka, and write a packet for each.

    Flags override RAINBOW_* variables, which override the settings file. SIGTERM or Ctrl-C stops
    it after the batch in hand, and the next start goes on from there.

    \b
      rainbow-broker run --servers localhost:9092 --topic alerts
      rainbow-broker run --config settings.toml --workers 4
    """
    settings = load_settings(**flags)
    if check:
        from broker_module.worker.loop import check_settings

        check_settings(settings)
        click.echo(settings.model_dump_json(indent=2, exclude_none=True))
    else:
        serve(settings, to_end)


def serve(settings: Settings, to_end: bool) -> None:
    """Run the workers until they end or a signal comes, and sum up."""
    from broker_module.kafka.signals import stop_signals
    from broker_module.worker import logs
    from broker_module.worker.endpoint import serving
    from broker_module.worker.monitor import Monitor
    from broker_module.worker.processes import WorkerPool

    monitor = Monitor(settings)
    monitoring = settings.monitoring
    logs.configure(monitoring)
    with ExitStack() as stack:
        stop = stack.enter_context(stop_signals())
        if monitoring.port:
            stack.enter_context(serving(monitor, monitoring.host, monitoring.port))
        pool = stack.enter_context(WorkerPool(settings, monitor, to_end))
        while pool.take_reports(0.2):
            if stop.is_set():
                log.info("stopping after the batch in hand")
                break

    rejected = sum(monitor.counts("rejections").values())
    errors = monitor.counts("filter_errors")
    lines = [f"{summary(monitor.statuses, rejected)}."]
    if missed := sum(monitor.counts("missed_alerts").values()):
        lines.append(f"The source removed {counted(missed, 'alert')} unread.")
    for topic, count in monitor.counts("routed").items():
        raised = f"; its filter raised an error on {errors[topic]:,}" if errors[topic] else ""
        lines.append(f"{counted(count, 'packet')} went to {topic}{raised}.")
    about = {"statuses": monitor.statuses, "rejected": rejected, "missed": missed}
    if private := [counted(count, f"private {kind}") for kind, count in (+monitor.private).items()]:
        private_topic = settings.output.private_topic
        fate = f"Sent to {private_topic}" if private_topic else "Withheld"
        lines.append(f"{fate}: {' and '.join(private)}.")
        about["private" if private_topic else "withheld"] = sum(monitor.private.values())
    log.info("%s", " ".join(lines), extra={"about": about})
