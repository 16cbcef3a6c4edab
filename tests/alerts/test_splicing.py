import pytest

from broker_module.alerts.decoder import Decoder
from broker_module.avro.splicing import without_field
from tests.alerts.samples import container, forced, limit, schemaless, ztf_alert, ztf_schema


@pytest.mark.parametrize("name", ["objectId", "prv_candidates", "cutoutScience", "absent"])
def test_the_rest_is_as_if_the_field_had_never_been_written(name):
    alert, schema = ztf_alert(previous=[limit(-1)] * 3, forced=[forced(-1)]), ztf_schema()
    decoded = Decoder().decode([container([alert])])
    schema["fields"] = [field for field in schema["fields"] if field["name"] != name]
    assert without_field(decoded.schema(0), decoded.record(0), name) == schemaless(schema, alert)
