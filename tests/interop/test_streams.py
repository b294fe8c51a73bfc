"""Kafka Streams with exactly_once_v2 and a state store."""

import pytest

from harness.catalog import KAFKA_STREAMS, using
from harness.observer import UNCOMMITTED, unique
from harness.process import Process


@pytest.mark.scenario("word count killed and restarted")
@using(KAFKA_STREAMS)
def test_counts_survive_a_kill(client, broker, observer, tmp_path):
    source, sink = observer.create_topic(partitions=2), observer.create_topic()
    word_count = [*client.command(), broker, unique("count"), tmp_path, source, sink]

    def write_words(*words):
        observer.write(source, [("line", word) for word in words])

    with Process(*word_count, "5") as application:
        write_words(*["ant", "bee"] * 3)
        observer.wait_for(sink, lambda records: len(records) >= 6)
        write_words("ant", "ant")
        assert application.read_line() == "stalled"
        observer.wait_for(sink, lambda records: ("ant", "5") in counts(records), UNCOMMITTED)
        application.kill()

    # The store on disk is now ahead of what was committed, so it must come from the changelog.
    with Process(*word_count):
        write_words("ant", "bee")
        observer.wait_for(sink, lambda records: {("ant", "6"), ("bee", "4")} <= {*counts(records)})
        output = counts(observer.read(sink))

    assert [count for word, count in output if word == "ant"] == ["1", "2", "3", "4", "5", "6"]
    assert [count for word, count in output if word == "bee"] == ["1", "2", "3", "4"]
    assert counts(observer.read(sink, UNCOMMITTED)).count(("ant", "5")) == 2


def counts(records):
    return [(record.key, record.value) for record in records]
