"""Flawed: it commits its offsets after the transaction, so a crash in between bills again.

With --fixed it is correct, exactly once: the offsets are part of the transaction. Orders and
invoices are in Avro, and have the customer as their key.
"""

import json
import os
import sys

import billing
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

FIXED = "--fixed" in sys.argv
INVOICE = {
    "type": "record",
    "name": "Invoice",
    "fields": [{"name": "due", "type": "double"}, {"name": "id", "type": "long"}],
}

registry = SchemaRegistryClient({"url": os.environ["SCHEMA_REGISTRY_URL"]})
deserialize = AvroDeserializer(registry)
serialize = AvroSerializer(registry, json.dumps(INVOICE))

producer = billing.transactional_producer()
consumer = billing.new_consumer()
consumer.subscribe(["orders"])
while True:
    if (message := billing.poll(consumer)) is None:
        continue
    order = deserialize(message.value(), SerializationContext("orders", MessageField.VALUE))
    invoice = {"id": order["id"], "due": order["cents"] / (200 if order["coupon"] else 100)}
    value = serialize(invoice, SerializationContext("invoices", MessageField.VALUE))
    producer.begin_transaction()
    producer.produce("invoices", value, message.key())
    if FIXED:
        billing.commit_with_offsets(producer, consumer, [message])
    else:
        producer.commit_transaction()
        billing.commit(consumer, [message])
