"""The bugs that Apache Flume still has, shown on ktrial with none but Flume's own parts.

Each test asserts the wrong result, and has the name of its file in pipeline/tests/regressions.
"""

import os

import pytest

from harness.driver import ClientError
from harness.flume import Agent
from harness.observer import until

pytestmark = pytest.mark.full


@pytest.fixture
def flume():
    with Agent() as agent:
        yield agent


@pytest.fixture
def server(ktrial):
    return ktrial("--topic", "events:1", "--topic", "sharded:2")


@pytest.fixture
def channel(flume, server):
    return flume.channel("kafka", kafka_channel(server, "events"))


def test_interceptor_mutation(flume, server):
    stamp = {"type": "search_replace", "searchPattern": "^", "replaceString": "stamped:"}
    interceptor = {f"interceptors.stamp.{name}": value for name, value in stamp.items()}

    _, clogged = refuse_one_record(flume, server, 1, {"interceptors": "stamp", **interceptor})

    assert clogged == ["stamped:stamped:ada"]


def test_flooded_channel(flume, server):
    healthy, clogged = refuse_one_record(flume, server, 3, {})

    assert (healthy, clogged) == (["ada"] * 4, ["ada"])


def test_endless_rewrite(flume, tmp_path):
    channel = flume.memory_channel("clogged")
    with channel.transaction():
        for number in range(5):
            channel.put(str(number), **({} if number == 4 else {"timestamp": 0}))
    files = {"path": f"{tmp_path.as_uri()}/%Y", "fileType": "DataStream", "rollCount": 4}
    flume.sink(channel, {"type": "hdfs", **{f"hdfs.{name}": it for name, it in files.items()}})

    for _ in range(3):
        with pytest.raises(ClientError, match="EventDeliveryException"):
            flume.step_sink()

    # The third attempt's file is still open, so its lines may not have reached the disk.
    rolled = [file.read_text().split() for file in tmp_path.glob("*/FlumeData.*[0-9]")]
    assert rolled == [["0", "1", "2", "3"]] * 2
    assert len(channel.drain()) == 5


def test_replay_order(channel):
    fill(channel, "12345")

    for count in (5, 2):
        with channel.transaction("rollback"):
            channel.take(count)

    with channel.transaction():
        assert channel.take(5) == list("34512")


def test_replay_after_rebalance(flume, server, channel):
    fill(channel, "123")
    with channel.transaction("rollback"):
        channel.take(3)

    server.control("/operations/evict_group", {"group": "flume"})
    new_owner = flume.channel("new", kafka_channel(server, "events"))

    for owner in (new_owner, channel):
        with owner.transaction():
            assert owner.take(3) == list("123")


def test_partial_put(flume, server):
    settings = {"partitionIdHeader": "shard", "parseAsFlumeEvent": "false"}
    channel = flume.channel("kafka", kafka_channel(server, "sharded") | settings)
    refusal = {"api": "Produce", "partition": 1, "action": "error", "error": "INVALID_RECORD"}
    server.control("/faults", refusal)

    def put_both():
        with channel.transaction():
            channel.put("a", shard=0)
            channel.put("b", shard=1)

    with pytest.raises(ClientError, match="ChannelException"):
        put_both()
    put_both()

    with channel.transaction():
        assert sorted(channel.take(3)) == ["a", "a", "b"]


def test_poison_record(server, channel):
    fill(channel, "1")
    server.control("/topics/events/records", {"records": [{"value": "garbage"}]})
    fill(channel, "2")

    with channel.transaction():
        channel.take(1)
    with pytest.raises(ClientError, match="ChannelException"), channel.transaction():
        channel.take(1)
    with channel.transaction():
        assert channel.take(1) == ["2"]

    assert committed_offsets(server) == [3]


def test_mixed_transaction_on_a_commit(channel):
    fill(channel, "1")

    with channel.transaction():
        channel.put("2")
        channel.take(1)

    fill(channel, "3")
    with channel.transaction():
        assert channel.take(1) == ["3"]


def test_mixed_transaction_on_a_rollback(server, channel):
    fill(channel, "12")

    def take_and_put():
        with channel.transaction("rollback"):
            assert channel.take(1) == ["1"]
            channel.put("3")

    # Rolling a put back also throws, unless its commit was tried first.
    with pytest.raises(ClientError, match="IllegalStateException"):
        take_and_put()

    with channel.transaction():
        assert channel.take(1) == ["2"]
    assert committed_offsets(server) == [2]


def test_swallowed_commit_error(server, channel):
    fill(channel, "1")
    refusal = {"api": "OffsetCommit", "action": "error", "error": "UNKNOWN_SERVER_ERROR"}
    server.control("/faults", refusal)

    with channel.transaction():
        channel.take(1)

    assert committed_offsets(server) == []


@pytest.mark.parametrize(("limit", "starves"), [({}, True), ({"maxBatchCount": 1}, False)])
def test_starved_file(flume, tmp_path, limit, starves):
    busy = tmp_path / "busy.log"
    busy.write_text("busy\n" * 50)
    os.utime(busy, (0, 0))
    (tmp_path / "quiet.log").write_text("quiet\n")
    channel = flume.channel("lines", {"type": "memory", "capacity": 5, "transactionCapacity": 5})
    flume.source([channel], taildir(tmp_path) | {"batchSize": 5} | limit, runs=True)

    lines = []
    with busy.open("a", buffering=1) as writer:
        for _ in range(200):
            with channel.transaction():
                lines += channel.take(1)
            writer.write("busy\n")

    assert ("quiet" not in lines) == starves


def test_renamed_file(flume, tmp_path):
    channel, log = flume.memory_channel("lines"), tmp_path / "app.log"
    log.write_text("line\n" * 10)
    flume.source([channel], taildir(tmp_path))
    flume.step_source()

    log.rename(tmp_path / "app.1.log")
    flume.step_source()

    assert channel.drain() == ["line"] * 20


def test_regrown_file(flume, tmp_path):
    channel = flume.memory_channel("lines")
    flume.source([channel], taildir(tmp_path))

    for text in ("1\n", "2\n3\n"):
        (tmp_path / "app.log").write_text(text)
        flume.step_source()

    assert channel.drain() == ["1", "3"]


def refuse_one_record(flume, server, times, settings):
    """Has a full channel refuse a record, and makes room. Returns what each channel then got."""
    healthy, clogged = flume.memory_channel("healthy"), flume.memory_channel("clogged", capacity=2)
    fill(clogged, "xy")
    server.control("/topics/events/records", {"records": [{"value": "ada"}]})
    source = {
        "type": "org.apache.flume.source.kafka.KafkaSource",
        "kafka.bootstrap.servers": server.bootstrap,
        "kafka.topics": "events",
        "kafka.consumer.auto.offset.reset": "earliest",
    }
    flume.source([healthy, clogged], source | settings)

    copies = []
    for _ in until(lambda: len(copies) == times, "the source to be refused"):
        flume.step_source()
        copies.extend(healthy.drain())
    with clogged.transaction():
        clogged.take(2)
    flume.step_source()

    assert committed_offsets(server) == [1]
    return copies + healthy.drain(), clogged.drain()


def kafka_channel(server, topic):
    return {
        "type": "org.apache.flume.channel.kafka.KafkaChannel",
        "kafka.bootstrap.servers": server.bootstrap,
        "kafka.topic": topic,
    }


def taildir(folder):
    return {
        "type": "taildir",
        "filegroups": "logs",
        "filegroups.logs": folder / ".*log",
        "positionFile": folder / "positions.json",
        # The cache goes by the folder's modification time, which may be too coarse for a test.
        "cachePatternMatching": "false",
    }


def fill(channel, bodies):
    with channel.transaction():
        for body in bodies:
            channel.put(body)


def committed_offsets(server):
    return [each["offset"] for each in server.control("/groups/flume/offsets")["offsets"]]
