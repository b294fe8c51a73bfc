import pytest
from confluent_kafka import Producer


@pytest.mark.kafka_cluster(topics={"orders": 1, "invoices": 1})
def test_a_lost_reply_does_not_repeat_an_invoice(kafka_cluster):
    kafka_cluster.write("orders", [("order-1", "two coffees")])
    kafka_cluster.promise(exactly_once="orders:invoices")
    kafka_cluster.add_fault(api="Produce", action="drop_response")

    servers = kafka_cluster.bootstrap_servers
    producer = Producer({"bootstrap.servers": servers, "transactional.id": "billing"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce("invoices", key="order-1", value="7.00")
    producer.commit_transaction()

    verdict = kafka_cluster.verdict()
    assert verdict.held, verdict
