"""The newest release of each client and framework, under a worker that is meant to be correct.

Where the default settings break the promise, the second side has the settings that keep it.
"""

from functools import partial

from cases import Case, Side
from harness import builds
from harness.workers import AT_LEAST_ONCE, EXACTLY_ONCE, WORKERS, Program
from releases import HERE, flink, flume, franz_go, kafka_clients, python_package, spring_4

_FRAMEWORKS, _PYTHON_WORKERS = HERE / "frameworks", builds.WORKERS / "python"
_CONFLUENT_KAFKA = partial(
    python_package, "confluent-kafka==2.16.2", HERE / "python" / "transactional.py"
)
_SPRING = partial(spring_4, "4.2.1", "TransactionalListener")
_FASTSTREAM = partial(
    python_package, "faststream[kafka]==0.7.8", _FRAMEWORKS / "faststream_billing.py"
)
_QUIX = partial(python_package, "quixstreams==3.28.1", _FRAMEWORKS / "quix_billing.py")


def _kcat_mirror() -> builds.Command:
    """Copies the whole topic, and fails unless all of it was written."""
    kcat = f'{builds.system_program("kcat")} -b "$KAFKA_BOOTSTRAP_SERVERS" -K :'
    return ["bash", "-o", "pipefail", "-c", f"{kcat} -C -t orders -e | {kcat} -P -t invoices"]


def _sound(name: str, flags: tuple[str, ...], version: str, command: Program) -> Case:
    return Case(name, flags, None, Side(version, command))


NEWEST = (
    _sound(
        "aiokafka",
        EXACTLY_ONCE,
        "0.15.0",
        partial(python_package, "aiokafka==0.15.0", _PYTHON_WORKERS / "aiokafka_transactional.py"),
    ),
    Case(
        "confluent-kafka",
        EXACTLY_ONCE,
        Side("2.16.2", _CONFLUENT_KAFKA),
        Side("2.16.2, with a watchdog", partial(_CONFLUENT_KAFKA, "--watchdog")),
    ),
    Case(
        "faststream",
        AT_LEAST_ONCE,
        Side("0.7.8", _FASTSTREAM),
        Side("0.7.8, careful", partial(_FASTSTREAM, "--careful")),
    ),
    # The connector has no release for Flink 2.3.
    Case(
        "flink",
        (*EXACTLY_ONCE, "--by", "value"),
        Side("2.2.1", partial(flink, "2.2.1", "5.0.0-2.2")),
        None,
    ),
    _sound("flume", AT_LEAST_ONCE, "1.11.0", partial(flume, "1.11.0")),
    _sound("franz-go", EXACTLY_ONCE, "1.22.5", partial(franz_go, "1.22.5", "transactional")),
    _sound("java", EXACTLY_ONCE, "4.4.0", partial(kafka_clients, "4.4.0", "Transactional")),
    _sound(
        "kafka-python",
        AT_LEAST_ONCE,
        "3.0.13",
        partial(
            python_package, "kafka-python==3.0.13", _PYTHON_WORKERS / "kafka_python_retries.py"
        ),
    ),
    _sound(
        "kafka-streams",
        EXACTLY_ONCE,
        "4.4.0",
        partial(builds.java_worker, "StreamsPassThrough", "kafka.version=4.4.0"),
    ),
    _sound("kafkajs", EXACTLY_ONCE, "2.2.4", WORKERS["kafkajs"].command),
    _sound("kcat", AT_LEAST_ONCE, "1.7.1", _kcat_mirror),
    Case(
        "quix",
        EXACTLY_ONCE,
        Side("3.28.1", partial(_QUIX, "at-least-once")),
        Side("3.28.1, exactly-once", partial(_QUIX, "exactly-once")),
    ),
    _sound("sarama", AT_LEAST_ONCE, "1.62.0", WORKERS["sarama"].command),
    Case(
        "spring",
        EXACTLY_ONCE,
        Side("4.2.1", _SPRING),
        Side("4.2.1, careful", partial(_SPRING, "--billing.careful=true")),
    ),
)
