"""Correct, exactly once: it goes on only after UNKNOWN_MEMBER_ID, as the rejoin rewinds it.

Until it has rejoined, the group refuses all of its offsets. Any other error ends the process.
"""

import billing
from confluent_kafka import KafkaError, KafkaException

producer = billing.transactional_producer()
consumer = billing.new_consumer()
consumer.subscribe(["orders"])
while True:
    if (order := billing.poll(consumer)) is None:
        continue
    try:
        billing.transact(producer, consumer, [order])
    except KafkaException as failure:
        if failure.args[0].code() != KafkaError.UNKNOWN_MEMBER_ID:
            raise
        producer.abort_transaction()
