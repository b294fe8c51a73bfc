"""Flink's KafkaSource and its exactly-once KafkaSink."""

import pytest

from harness.catalog import FLINK, using
from harness.observer import UNCOMMITTED, unique
from harness.process import Process


# To abort what a failure left open, INCREMENTING probes ids in turn and POOLING lists them.
@pytest.mark.scenario("failure and restore from a checkpoint")
@pytest.mark.parametrize("naming", ["INCREMENTING", "POOLING"])
@using(FLINK)
def test_restoring_a_checkpoint_repeats_nothing(client, broker, observer, tmp_path, naming):
    source, sink = observer.create_topic(), observer.create_topic()

    def write_values(*values):
        observer.write(source, [("key", value) for value in values])

    with Process(*client.command(), broker, unique("job"), source, sink, naming, tmp_path) as job:
        write_values("a", "b")
        # The sink commits only what a completed checkpoint covers.
        observer.wait_for(sink, lambda records: "1-b" in values(records))
        write_values("c", "poison", "d")
        assert job.read_line() == "stalled"
        observer.wait_for(sink, lambda records: "3-poison" in values(records), UNCOMMITTED)
        job.write_line("fail")
        assert job.read_line() == "restored"
        observer.wait_for(sink, lambda records: any(v.endswith("-d") for v in values(records)))

        assert values(observer.read(sink)) == ["0-a", "1-b", "2-c", "3-poison", "4-d"]
        assert values(observer.read(sink, UNCOMMITTED)).count("3-poison") == 2


def values(records):
    return [record.value for record in records]
