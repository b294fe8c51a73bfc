"""Each library's transactions. Expected offsets are exact: every marker takes one."""

import pytest

from harness.batches import stored_codecs
from harness.catalog import LIBRARIES, using
from harness.driver import ClientError
from harness.observer import COMMITTED, UNCOMMITTED, unique

pytestmark = using(*LIBRARIES)


@pytest.mark.scenario("commit")
def test_commit_publishes_to_every_topic(start_driver, observer):
    orders, payments = observer.create_topic(), observer.create_topic(partitions=2)
    producer = start_driver()
    producer.init(unique("shop"))

    producer.begin()
    assert producer.send(orders, "a", "ordered") == 0
    assert producer.send(orders, "b", "ordered") == 1
    assert producer.send(payments, "a", "paid", partition=1) == 0
    producer.commit()
    producer.begin()
    assert producer.send(orders, "c", "ordered") == 3
    producer.commit()

    assert observer.read(orders) == [(0, "a", "ordered"), (1, "b", "ordered"), (3, "c", "ordered")]
    assert observer.read(payments) == [(0, "a", "paid")]
    assert observer.end_offsets(payments) == {0: 0, 1: 2}


@pytest.mark.scenario("abort")
def test_abort_hides_records_and_the_producer_goes_on(start_driver, observer):
    topic = observer.create_topic()
    producer = start_driver()
    producer.init(unique("shop"))

    producer.begin()
    producer.send(topic, "a", "aborted")
    producer.abort()
    producer.begin()
    producer.send(topic, "b", "committed")
    producer.commit()

    assert observer.read(topic) == [(2, "b", "committed")]
    assert observer.read(topic, UNCOMMITTED) == [(0, "a", "aborted"), (2, "b", "committed")]


@pytest.mark.scenario("read committed")
def test_read_committed_stops_at_an_open_transaction(start_driver, observer):
    topic = observer.create_topic()
    producer, consumer = start_driver(), start_driver()
    producer.init(unique("shop"))
    producer.begin()
    producer.send(topic, "a", "committed")
    producer.commit()
    producer.begin()
    producer.send(topic, "b", "open")
    observer.write(topic, [("c", "plain")])

    producer.assign(topic, UNCOMMITTED)
    assert producer.poll_until("c") == [(0, "a", "committed"), (2, "b", "open"), (3, "c", "plain")]

    # A broker that ignored the open transaction would have sent it along with the first record.
    consumer.assign(topic, COMMITTED)
    assert consumer.poll() == [(0, "a", "committed")]
    assert observer.end_offsets(topic, COMMITTED) == {0: 2}

    producer.abort()
    producer.begin()
    producer.send(topic, "d", "committed")
    producer.commit()
    assert consumer.poll_until("d") == [(3, "c", "plain"), (5, "d", "committed")]


@pytest.fixture
def takeover(start_driver, observer):
    """Two producers with one transactional id, each of which has written in a transaction."""
    topic, transactional_id = observer.create_topic(), unique("shop")
    zombie, successor = start_driver(), start_driver()
    for producer, key in [(zombie, "zombie"), (successor, "successor")]:
        producer.init(transactional_id)
        producer.begin()
        producer.send(topic, key, "first")
    return topic, zombie, successor


@pytest.mark.scenario("fencing")
def test_zombie_cannot_commit(client, takeover, observer):
    topic, zombie, successor = takeover

    with pytest.raises(ClientError, match=f"^{client.fenced_commit}$"):
        zombie.commit()
    successor.commit()

    assert observer.read(topic) == [(2, "successor", "first")]


@pytest.mark.scenario("fencing")
def test_zombie_cannot_write(client, takeover, observer):
    topic, zombie, successor = takeover

    # First, because kafka-python answers a refused write by taking its transactional id back.
    successor.commit()
    with pytest.raises(ClientError, match=f"^{client.fenced_send}$"):
        zombie.send(topic, "zombie", "second")

    assert observer.read(topic, UNCOMMITTED) == [(0, "zombie", "first"), (2, "successor", "first")]


@pytest.mark.scenario("compression")
def test_every_codec_round_trips(client, broker, start_driver, observer):
    topic = observer.create_topic()
    driver = start_driver()
    # Long enough to shrink, or a client would send the batch as it is.
    expected = [(2 * index, codec, codec * 500) for index, codec in enumerate(client.codecs)]
    for _, codec, value in expected:
        driver.init(unique("shop"), codec)
        driver.begin()
        driver.send(topic, codec, value)
        driver.commit()

    driver.assign(topic, COMMITTED)
    assert driver.poll_until(client.codecs[-1]) == expected
    assert observer.read(topic) == expected
    assert stored_codecs(broker, topic) == list(client.codecs)
