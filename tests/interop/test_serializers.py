"""Confluent's serializers against the schema registry, and against `--input` and `--expect`."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from harness import DEADLINE_S
from harness.brokers import ktrial_binary
from harness.process import Process

ORDERS, INVOICES = (SerializationContext(it, MessageField.VALUE) for it in ("orders", "invoices"))
PRICE = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
LINE = {"type": "record", "name": "Line", "fields": [{"name": "price", "type": PRICE}]}
ORDER = {
    "type": "record",
    "name": "Order",
    "namespace": "shop",
    "fields": [
        {"name": "placed", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "size", "type": {"type": "enum", "name": "Size", "symbols": ["S", "M"]}},
        {"name": "lines", "type": {"type": "array", "items": LINE}},
        {"name": "refund", "type": ["null", "Line"]},
        {"name": "tags", "type": {"type": "map", "values": "bytes"}},
        {"name": "note", "type": ["null", "string"], "default": None},
    ],
}
ORDER_AS_JSON = {
    "placed": 86_400_000,
    "size": "M",
    "lines": [{"price": "1.28"}, {"price": 200}],
    "refund": {"price": "-1.29"},
    "tags": {"seal": "\u00ff"},
}
ORDER_IN_PYTHON = {
    "placed": datetime(1970, 1, 2, tzinfo=UTC),
    "size": "M",
    "lines": [{"price": Decimal("1.28")}, {"price": Decimal("200.00")}],
    "refund": {"price": Decimal("-1.29")},
    "tags": {"seal": b"\xff"},
    "note": None,
}
JSON_SCHEMA = {"title": "Order", "type": "object", "properties": {"id": {"type": "integer"}}}


class Run:
    """A `ktrial run` whose command only waits, so that the test can be the program on trial."""

    def __init__(self, process):
        self.process = process
        bootstrap, url = process.read_line().split()
        self.kafka = {"bootstrap.servers": bootstrap}
        self.registry = SchemaRegistryClient({"url": url})

    def first_order(self):
        consumer = Consumer(self.kafka | {"group.id": "billing", "enable.auto.commit": False})
        consumer.assign([TopicPartition("orders", 0, 0)])
        order = consumer.poll(DEADLINE_S)
        consumer.close()
        return order.value()

    def verdict_on(self, invoice):
        producer = Producer(self.kafka)
        producer.produce("invoices", invoice, "a")
        assert producer.flush(DEADLINE_S) == 0
        self.process.write_line("")
        lines = [self.process.read_line()]
        while not lines[-1].startswith("verdict:"):
            lines.append(self.process.read_line())
        return "\n".join(lines)


@pytest.fixture
def start_run(tmp_path):
    """The one order is also the one expected invoice, and both topics have the schema."""
    processes = []

    def start(file, schema, order):
        records = tmp_path / "records.jsonl"
        records.write_text(json.dumps({"key": "a", "value": order}))
        (tmp_path / file).write_text(json.dumps(schema, indent=2))
        flags = [f"--schema={topic}-value:{tmp_path / file}" for topic in ("orders", "invoices")]
        flags += [f"--input=orders:{records}", f"--expect=invoices:{records}"]
        script = "echo $KAFKA_BOOTSTRAP_SERVERS $SCHEMA_REGISTRY_URL; read line"
        processes.append(Process(ktrial_binary(), "run", *flags, "--", "sh", "-c", script))
        return Run(processes[-1])

    yield start
    for process in processes:
        with process:
            process.terminate()


@pytest.mark.parametrize(
    ("change", "said"), [({}, "verdict: held"), ({"lines": []}, '"a" is {"lines":[],')]
)
def test_avro(start_run, change, said):
    run = start_run("order.avsc", ORDER, ORDER_AS_JSON)
    serialize = AvroSerializer(
        run.registry, json.dumps(ORDER), conf={"auto.register.schemas": False}
    )

    assert AvroDeserializer(run.registry)(run.first_order(), ORDERS) == ORDER_IN_PYTHON
    assert said in run.verdict_on(serialize(ORDER_IN_PYTHON | change, INVOICES))


def test_json_schema(start_run):
    run = start_run("order.json", JSON_SCHEMA, {"id": 1})
    latest = {"auto.register.schemas": False, "use.latest.version": True}
    serialize = JSONSerializer(None, run.registry, conf=latest)
    deserialize = JSONDeserializer(None, schema_registry_client=run.registry)

    assert deserialize(run.first_order(), ORDERS) == {"id": 1}
    assert "verdict: held" in run.verdict_on(serialize({"id": 1}, INVOICES))


def test_a_client_reads_the_registrys_errors(ktrial):
    registry = SchemaRegistryClient({"url": f"{ktrial().control_url}/registry"})

    with pytest.raises(SchemaRegistryError) as refusal:
        registry.get_latest_version("orders-value")

    assert (refusal.value.http_status_code, refusal.value.error_code) == (404, 40401)
