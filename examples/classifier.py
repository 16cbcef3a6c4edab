"""A downstream classifier: the paper's random forest, trained on packets and fed by a topic.

    python examples/classifier.py train packets.parquet labels.csv forest.joblib
    python examples/classifier.py score forest.joblib packets.parquet labels.csv
    python examples/classifier.py serve forest.joblib localhost:9092 rainbow classes

`labels.csv` has the columns object_id and label. Needs scikit-learn.
"""

import csv
import json

import click
import joblib
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from confluent_kafka import Producer
from sklearn.ensemble import RandomForestClassifier

import broker_module as rb

# The paper's nine, t0 apart: a date says nothing, so it is counted from the first detection.
FEATURES = ("amplitude", "t_rise", "t_fall", "temp_min", "temp_delta", "k_sig", "chi2", "flux_norm")
FILE = click.Path(exists=True, dir_okay=False)


def features(packets):
    """A row for each packet, and which of the rows are whole: those that have a fit."""

    def column(name):
        return np.asarray(packets[name], float)  # nulls become NaN

    rows = np.column_stack([*map(column, FEATURES), column("t0") - column("first_detection_mjd")])
    return rows, np.isfinite(rows).all(axis=1)


def labelled(packets_path, labels_path):
    """The packets of the objects that have a label, and those labels."""
    with open(labels_path, newline="", encoding="utf-8-sig") as file:  # noqa: PTH123
        labels = {row["object_id"]: row["label"] for row in csv.DictReader(file)}
    packets = pq.read_table(packets_path)
    found = np.array([labels.get(name, "") for name in packets["object_id"].to_pylist()])
    if not (found != "").any():
        raise click.ClickException(f"no object of {packets_path} is in {labels_path}")
    return packets.filter(pa.array(found != "")), found[found != ""]


def classify(forest, packets):
    """A message for each packet. Its probabilities are null if the packet has no fit."""
    rows, fitted = features(packets)
    probabilities = iter(forest.predict_proba(rows[fitted]).tolist() if fitted.any() else ())
    names = (packets[name].to_pylist() for name in ("survey", "object_id", "alert_id", "status"))
    for survey, object_id, alert_id, status, has_fit in zip(*names, fitted):
        yield {
            "survey": survey,
            "object_id": object_id,
            "alert_id": str(alert_id),  # many readers of JSON round a number this long
            "status": status,
            "probabilities": dict(zip(forest.classes_, next(probabilities))) if has_fit else None,
        }


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("packets", type=FILE)
@click.argument("labels", type=FILE)
@click.argument("forest")
def train(packets, labels, forest):
    """Train on the labelled objects' packets, and save the forest."""
    packets, truth = labelled(packets, labels)
    rows, fitted = features(packets)
    joblib.dump(RandomForestClassifier(random_state=0).fit(rows[fitted], truth[fitted]), forest)
    click.echo(f"Trained on {fitted.sum():,} packets.")


@main.command()
@click.argument("forest", type=FILE)
@click.argument("packets", type=FILE)
@click.argument("labels", type=FILE)
def score(forest, packets, labels):
    """Print, as JSON, how often the likeliest class is right among the packets with a fit."""
    packets, truth = labelled(packets, labels)
    rows, fitted = features(packets)
    truth = truth[fitted]
    right = joblib.load(forest).predict(rows[fitted]) == truth
    classes, counts = np.unique(truth, return_counts=True)
    recalls = [right[truth == name].mean() for name in classes]
    scores = {
        "packets": len(fitted),
        "fitted": len(truth),
        "accuracy": round(right.mean(), 3),
        "commonest_class": round(counts.max() / len(truth), 3),
        "mean_recall": round(np.mean(recalls), 3),
        "right": {name: f"{right[truth == name].sum()}/{n}" for name, n in zip(classes, counts)},
    }
    click.echo(json.dumps(scores))


@main.command()
@click.argument("forest", type=FILE)
@click.argument("servers")
@click.argument("topic")
@click.argument("output_topic")
@click.option("--group", default="rainbow-classifier", show_default=True)
@click.option("--to-end", is_flag=True, help="Stop after the packets that are in the topic now.")
def serve(forest, servers, topic, output_topic, group, to_end):
    """Publish class probabilities, as JSON, for each packet of TOPIC."""
    forest = joblib.load(forest)
    failures = []
    producer = Producer({"bootstrap.servers": servers, "enable.idempotence": True})

    def delivered(error, _):
        if error:
            failures.append(error)

    with rb.subscribe(servers, topic, group=group, follow=not to_end) as subscription:
        for packets in subscription.batches():
            for answer in classify(forest, packets):
                key = f"{answer['survey']}:{answer['object_id']}"
                producer.produce(output_topic, json.dumps(answer), key, on_delivery=delivered)
            # Asking for the next batch commits this one, so its answers must be safe first.
            producer.flush()
            if failures:
                raise click.ClickException(f"could not publish: {failures[0].str()}")


if __name__ == "__main__":
    try:
        main()
    except rb.RainbowError as error:
        raise SystemExit(f"Error: {error}") from None
