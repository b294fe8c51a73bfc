"""Writes the six orders that protobuf_invoices.py reads, as the service upstream of it would."""

import os

import billing
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from shop_messages import Order, Price

registry = SchemaRegistryClient({"url": os.environ["SCHEMA_REGISTRY_URL"]})
serialize = ProtobufSerializer(Order, registry)

producer = billing.new_producer()
for number in range(1, 7):
    order = Order(price=Price(cents=100 * number))
    value = serialize(order, SerializationContext("orders", MessageField.VALUE))
    producer.produce("orders", value, f"order-{number}", on_delivery=billing.raise_if_undelivered)
    producer.flush()
