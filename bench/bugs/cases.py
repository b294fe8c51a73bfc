"""The bugs and mistakes that are measured. docs/bugs.md says what sets each off."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from harness.builds import Command
from harness.workers import AT_LEAST_ONCE, EXACTLY_ONCE, WORKERS, Program
from releases import confluent_kafka, franz_go, kafka_clients, kafkajs, spring


@dataclass(frozen=True)
class Side:
    label: str
    command: Program


@dataclass(frozen=True)
class Case:
    name: str
    flags: tuple[str, ...]
    # A client lacks the first if nothing has been found in it, and the second if no fix is known.
    buggy: Side | None
    fixed: Side | None


def _releases(install: Callable[[str, str], Command], worker: str, *versions: str) -> list[Side]:
    return [Side(version, partial(install, version, worker)) for version in versions]


_CONFLUENT_KAFKA_2_16 = partial(confluent_kafka, "2.16.1", "transactional.py")
_SPRING_BOOT_3_5 = partial(spring, "3.5.6", "3.3.10", "TransactionalListener")

BUGS = (
    Case(
        "librdkafka-failed-commit",
        EXACTLY_ONCE,
        *_releases(confluent_kafka, "transactional.py", "1.5.0", "1.6.0"),
    ),
    Case(
        "librdkafka-aborted-read",
        EXACTLY_ONCE,
        *_releases(confluent_kafka, "transactional.py", "1.6.1", "1.7.0"),
    ),
    Case(
        "librdkafka-missing-topic",
        AT_LEAST_ONCE,
        *_releases(confluent_kafka, "idempotent.py", "1.8.2", "1.9.0"),
    ),
    Case(
        "librdkafka-rebootstrap",
        EXACTLY_ONCE,
        Side("2.16.1", _CONFLUENT_KAFKA_2_16),
        Side("2.16.1, with a watchdog", partial(_CONFLUENT_KAFKA_2_16, "--watchdog")),
    ),
    Case(
        "kafkajs-concurrent-sends",
        AT_LEAST_ONCE,
        *_releases(kafkajs, "idempotent.mjs", "1.16.0", "2.0.0"),
    ),
    Case(
        "kafkajs-lost-reply",
        AT_LEAST_ONCE,
        Side("2.2.4", partial(kafkajs, "2.2.4", "idempotent.mjs")),
        Side("2.2.4, in turn", partial(kafkajs, "2.2.4", "idempotent.mjs", "--in-turn")),
    ),
    Case(
        "franz-go-retry-limit",
        AT_LEAST_ONCE,
        *_releases(franz_go, "idempotent", "1.20.6", "1.20.7"),
    ),
    Case(
        "franz-go-unconfirmed-commit",
        EXACTLY_ONCE,
        *_releases(franz_go, "transactional", "1.21.5", "1.21.6"),
    ),
    Case(
        "java-close-hangs",
        EXACTLY_ONCE,
        *_releases(kafka_clients, "Transactional", "3.7.0", "3.7.1"),
    ),
    Case(
        "spring-partial-commit",
        AT_LEAST_ONCE,
        *_releases(partial(spring, "3.2.3"), "BatchListener", "3.1.2", "3.1.3"),
    ),
    Case(
        "spring-fenced",
        EXACTLY_ONCE,
        Side("3.5.6", _SPRING_BOOT_3_5),
        Side("3.5.6, careful", partial(_SPRING_BOOT_3_5, "--billing.careful=true")),
    ),
)

MISTAKES = tuple(
    Case(
        worker.name,
        worker.promise,
        Side("flawed", worker.command),
        Side("corrected", WORKERS[f"{worker.name}-fixed"].command),
    )
    for worker in WORKERS.values()
    if worker.set == 2 and worker.expected != "held"
)
