"""`ktrial serve` as a client sees it. These tests have no counterpart on Apache Kafka."""

from harness.observer import Observer


def test_topics_given_as_flags_are_ready_with_the_address(ktrial):
    server = ktrial("--topic", "orders:3", "--set", "auto.create.topics.enable=false")
    observer = Observer(server.bootstrap)

    observer.write("orders", [("a", "1"), ("b", "2")])

    assert observer.end_offsets("orders") == {0: 1, 1: 1, 2: 0}
