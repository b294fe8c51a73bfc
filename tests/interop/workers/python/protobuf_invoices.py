"""Correct, exactly once: its orders and invoices are in Protobuf, with a transaction for each."""

import os

import billing
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from shop_messages import Invoice, Order, Price

POSTAGE_CENTS = 500

registry = SchemaRegistryClient({"url": os.environ["SCHEMA_REGISTRY_URL"]})
deserialize = ProtobufDeserializer(Order, schema_registry_client=registry)
serialize = ProtobufSerializer(Invoice, registry)

producer = billing.transactional_producer()
consumer = billing.new_consumer()
consumer.subscribe(["orders"])
while True:
    if (message := billing.poll(consumer)) is None:
        continue
    order = deserialize(message.value(), SerializationContext("orders", MessageField.VALUE))
    invoice = Invoice(due=Price(cents=order.price.cents + POSTAGE_CENTS))
    value = serialize(invoice, SerializationContext("invoices", MessageField.VALUE))
    producer.begin_transaction()
    producer.produce("invoices", value, message.key())
    billing.commit_with_offsets(producer, consumer, [message])
