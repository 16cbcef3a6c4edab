"""The compiled encoder, byte for byte against fastavro."""

import itertools

import fastavro
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from broker_module.alerts.files import read_batches
from broker_module.avro.writer import encode
from broker_module.history.store import open_store
from broker_module.model.rainbow import Model
from broker_module.packets.schema import ARROW_SCHEMA, avro_type
from broker_module.pipeline import Pipeline
from broker_module.schema.arrow_types import field
from tests.alerts.samples import schemaless
from tests.packets.samples import simulated

LEAVES = {
    pa.float64(): st.floats(allow_nan=False),
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.int32(): st.integers(-(2**31), 2**31 - 1),
    pa.bool_(): st.booleans(),
    pa.string(): st.text() | st.text(min_size=64, max_size=200),
}
NAMES = (f"f{number}" for number in itertools.count())  # Avro's records need distinct names


def structs(kinds):
    members = st.lists(st.tuples(kinds, st.booleans()), min_size=1, max_size=4)
    return members.map(
        lambda pairs: pa.struct([field(next(NAMES), kind, "", null) for kind, null in pairs])
    )


KINDS = st.recursive(
    st.sampled_from(list(LEAVES)), lambda inner: inner.map(pa.list_) | structs(inner), max_leaves=6
)


def values_of(kind, nullable=False):
    if nullable:
        return st.none() | values_of(kind)
    if pa.types.is_list(kind):
        return st.lists(values_of(kind.value_type), max_size=4)
    if pa.types.is_struct(kind):
        members = st.tuples(*(values_of(member.type, member.nullable) for member in kind))
        return members.map(lambda values: dict(zip((member.name for member in kind), values)))
    return LEAVES[kind]


def assert_as_fastavro_writes(batch):
    schema = fastavro.parse_schema(avro_type(pa.struct(batch.schema), "top"))
    expected = [schemaless(schema, record) for record in batch.to_pylist()]
    assert list(map(bytes, encode(batch).records())) == expected


@settings(max_examples=150)
@given(structs(KINDS), st.data())
def test_generated_schemas_and_records_whole_and_sliced(kind, data):
    records = data.draw(st.lists(values_of(kind), max_size=12))
    batch = pa.RecordBatch.from_pylist(records, schema=pa.schema(kind))
    assert_as_fastavro_writes(batch)
    assert_as_fastavro_writes(batch[data.draw(st.integers(0, len(records))) :])


def test_the_packet_of_every_public_alert(data):
    with open_store() as store:
        batches = read_batches([data / "ztf_alerts", data / "rubin_alerts"])
        packets = [Pipeline(store).process(decoded.alerts) for decoded in batches]
    assert sum(map(len, packets)) == len(batches) > 700
    for batch in packets:
        assert_as_fastavro_writes(batch)


def test_packets_with_a_list_of_parameters():
    packets = Pipeline(None, Model.named("sigmoid+constant+baselines")).process(
        simulated()[1].alerts
    )
    assert len(packets.column("parameters").flatten()) > 0
    assert_as_fastavro_writes(packets)


def test_no_packets():
    assert encode(pa.RecordBatch.from_pylist([], schema=ARROW_SCHEMA)).records() == []
