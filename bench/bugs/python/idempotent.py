"""At least once: an order is committed after its invoice has been acknowledged."""

from confluent_kafka import KafkaException, Message, Producer

from orders import CLUSTER, each_order, offset_after, subscribe


def raise_if_undelivered(error: object, _invoice: Message) -> None:
    if error:
        raise KafkaException(error)


producer = Producer(
    {
        **CLUSTER,
        "enable.idempotence": True,
        # It hears of new partitions soon, and fails at once if the topic does not exist.
        "topic.metadata.refresh.interval.ms": 500,
        "topic.metadata.propagation.max.ms": 0,
    }
)
consumer = subscribe()
for order in each_order(consumer):
    producer.produce("invoices", order.value(), order.key(), on_delivery=raise_if_undelivered)
    producer.flush()
    consumer.commit(offsets=offset_after(order), asynchronous=False)
