"""Two workers through a long run of faults, on three Kafka nodes and PostgreSQL.

uv run python -m validation.soak
"""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from broker_module.settings.sections import Settings
from tests.kafka import Cluster
from tests.postgres import running_server
from tests.worker.faults import FAULTS, endure, plan


@click.command(help=__doc__)
@click.option("--alerts", default=200_000, show_default=True)
@click.option("--faults", default=30, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--logs", type=Path, help="Keep the logs of Kafka and the workers in this folder.")
def main(alerts, faults, seed, logs):
    batch_size = Settings.model_fields["batch_size"].default
    with ExitStack() as stack:
        folder = (
            logs.resolve() if logs else Path(stack.enter_context(tempfile.TemporaryDirectory()))
        )
        kafka = stack.enter_context(Cluster(folder / "kafka", nodes=3))
        database = stack.enter_context(running_server())
        chosen = plan(list(FAULTS), faults, seed)
        outcome = endure(
            folder, kafka, database, alerts, chosen, seed=seed, batch_size=batch_size, consumer={}
        )

    print("\n| Fault | Times | Packets repeated | Most at once | Allowed at once |")
    print("|---|---|---|---|---|")
    for fault, batches in FAULTS.items():
        counts = [count for name, count in outcome.repeats if name == fault]
        most, allowed = max(counts, default=0), batches * batch_size
        print(f"| {fault} | {len(counts)} | {sum(counts):,} | {most} | {allowed:,} |")
    print(
        f"\n{alerts:,} alerts: {outcome.missing} missing, {outcome.rejected} rejected. "
        f"{outcome.differing_histories} of {outcome.objects:,} histories differ from an "
        "undisturbed run's."
    )
    if breaches := outcome.breaches(batch_size):
        raise SystemExit(f"The guarantee was broken: {breaches}")


if __name__ == "__main__":
    main()
