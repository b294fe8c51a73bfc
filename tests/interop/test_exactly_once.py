"""A consume-transform-produce worker is killed inside a transaction, and started again."""

from collections import Counter

import pytest

from harness.catalog import LIBRARIES, using
from harness.observer import UNCOMMITTED, unique

INPUT = {f"key{n:02}": f"value{n:02}" for n in range(30)}


@pytest.mark.scenario("killed worker")
@using(*LIBRARIES)
def test_killed_worker_under_the_classic_protocol(start_driver, observer):
    kill_and_restart_worker(start_driver, observer, "classic")


@pytest.mark.full
@pytest.mark.scenario("killed worker (KIP-848)")
@using(*(library for library in LIBRARIES if library.has_consumer_protocol))
def test_killed_worker_under_the_consumer_protocol(start_driver, observer):
    kill_and_restart_worker(start_driver, observer, "consumer")


def kill_and_restart_worker(start_driver, observer, group_protocol):
    source, sink = observer.create_topic(partitions=3), observer.create_topic(partitions=2)
    transactional_id, group = unique("worker"), unique("group")
    observer.write(source, INPUT.items())

    worker = start_driver()
    worker.work(transactional_id, group, source, group_protocol)
    done = []
    for _ in range(2):
        done += worker.relay(sink)
        worker.commit()
    interrupted = worker.relay(sink)
    worker.kill()

    worker = start_driver()
    worker.work(transactional_id, group, source, group_protocol)
    while len(done) < len(INPUT):
        done += worker.relay(sink)
        worker.commit()

    output = sorted((record.key, record.value) for record in observer.read(sink))
    assert output == [(key, value.upper()) for key, value in INPUT.items()]
    assert observer.group_offsets(group, source) == {0: 10, 1: 10, 2: 10}
    # The kill did leave records behind, so it is their abort that made the output exact.
    written = Counter(record.key for record in observer.read(sink, UNCOMMITTED))
    assert written == Counter([*INPUT, *interrupted])

    description = observer.admin.describe_consumer_groups([group])[group].result()
    assert description.type.name == group_protocol.upper()
