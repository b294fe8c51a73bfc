"""Workers written as users write them, and the verdict that `ktrial explore` owes each.

Most turn `orders` into `invoices`. Each one's source says why it is correct or flawed.
`python -m harness.workers NAME` builds one and prints its command; with no name, it lists them.
"""

import argparse
import os
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from harness import builds, postgres
from harness.catalog import KAFKA_VERSION

Verdict = Literal[
    "held",
    "lost",
    "duplicated",
    "stuck",
    "aborted_input",
    "reordered_records",
    "out_of_order",
    "wrong_value",
]
Program = Callable[[], builds.Command]

DATA = builds.WORKERS / "data"

EXACTLY_ONCE = ("--exactly-once", "orders:invoices")
AT_LEAST_ONCE = ("--at-least-once", "orders:invoices")
# An outbox relay reads no topic.
OUTBOX_SENT = ("--at-least-once", "invoices")
SAME_TOTALS = ("--exactly-once", "invoices", "--by", "value")


@dataclass(frozen=True)
class Worker:
    name: str
    # A function, so that a worker is built only when a test needs it.
    command: Program
    promise: tuple[str, ...]
    expected: Verdict
    # A single fault exposes each flaw of set 1. Set 2 pairs each flaw with its correction.
    # Set 3 does something other than copy one topic to another.
    set: Literal[1, 2, 3] = 1
    # Another finding that is just as true, and that another fault may bring first.
    alternative: Verdict | None = None
    # How many orders are generated. A worker that brings its own input needs none.
    records: int = 6


def _python(script: str, *options: str) -> Program:
    return lambda: [*builds.python(f"{script}.py", builds.WORKERS), *options]


def _go(name: str) -> Program:
    return lambda: builds.go(name, builds.WORKERS)


def _node(script: str) -> Program:
    return lambda: builds.node(f"{script}.js", builds.WORKERS)


def _java(main_class: str, *options: str) -> Program:
    return lambda: [*builds.java_worker(main_class, f"kafka.version={KAFKA_VERSION}"), *options]


def _spring(main_class: str, *options: str) -> Program:
    versions = "spring.boot.version=3.5.6", "spring.kafka.version=3.3.10"
    return lambda: [*builds.spring_worker(main_class, *versions), *options]


def _with_postgres(program: Program) -> Program:
    def command() -> builds.Command:
        postgres.start()
        return program()

    return command


def _data(flag: str, name: str, file: str) -> tuple[str, str]:
    return flag, f"{name}:{DATA / file}"


def _table(tables: str) -> tuple[str, ...]:
    """Gives each run a schema with the tables of a file, and calls its invoices `db`."""
    psql = 'psql -qAt -v ON_ERROR_STOP=1 -v "run=$KTRIAL_RUN_ID"'
    return (
        *("--setup", f"{psql} -f {shlex.quote(str(DATA / tables))}"),
        *("--sink", f"db={psql} -f {shlex.quote(str(DATA / 'billed_orders.sql'))}"),
    )


def _with_twin(flawed: Worker) -> tuple[Worker, Worker]:
    return flawed, replace(
        flawed,
        name=f"{flawed.name}-fixed",
        command=lambda: [*flawed.command(), "--fixed"],
        expected="held",
    )


_SET_1 = (
    Worker("franz-go-session", _go("transact-session"), EXACTLY_ONCE, "held"),
    Worker("sarama", _go("sarama"), AT_LEAST_ONCE, "held"),
    Worker("aiokafka", _python("aiokafka_transactional"), EXACTLY_ONCE, "held"),
    Worker("kafka-python-retries", _python("kafka_python_retries"), AT_LEAST_ONCE, "held"),
    Worker("kafkajs", _node("transactional"), EXACTLY_ONCE, "held"),
    Worker("long-transaction", _python("long_transaction"), EXACTLY_ONCE, "held"),
    Worker("rejoins", _python("rejoins"), EXACTLY_ONCE, "held"),
    Worker("assigned", _python("assigned"), EXACTLY_ONCE, "held"),
    Worker("outbox-relay", _python("outbox_relay"), OUTBOX_SENT, "held"),
    Worker("inbox-outbox", _python("inbox_outbox"), AT_LEAST_ONCE, "held"),
    Worker("two-phase", _go("two-phase"), EXACTLY_ONCE, "held"),
    Worker("streams-pass-through", _java("StreamsPassThrough"), EXACTLY_ONCE, "held"),
    Worker("batch-job", _python("batch_job"), EXACTLY_ONCE, "held"),
    Worker("periodic-flush", _python("periodic_flush"), EXACTLY_ONCE, "duplicated"),
    Worker("streams-count", _java("StreamsCount", "invoices"), EXACTLY_ONCE, "duplicated"),
    Worker("sleeps-after-failure", _python("sleeps_after_failure"), EXACTLY_ONCE, "stuck"),
    Worker("stale-pid-file", _python("stale_pid_file"), EXACTLY_ONCE, "stuck"),
    Worker("outbox-marks-first", _python("outbox_relay", "--mark-first"), OUTBOX_SENT, "lost"),
    Worker("aborts-without-rewind", _java("AbortsWithoutRewind"), EXACTLY_ONCE, "lost"),
    Worker("first-partition", _go("first-partition"), AT_LEAST_ONCE, "lost"),
    Worker("running-total", _python("running_total"), SAME_TOTALS, "lost", 1, "duplicated"),
)

_BILLED_AND_AUDITED = (*AT_LEAST_ONCE, "--at-least-once", "orders:audit")

_FLAWS_OF_SET_2 = (
    Worker("auto-commit", _python("auto_commit"), AT_LEAST_ONCE, "lost"),
    Worker("ignored-delivery-error", _python("ignored_delivery_error"), AT_LEAST_ONCE, "lost"),
    Worker("commits-on-delivery", _python("commits_on_delivery"), AT_LEAST_ONCE, "lost"),
    Worker("leader-ack", _python("leader_ack"), AT_LEAST_ONCE, "lost"),
    Worker("unfenced-zombie", _python("unfenced_zombie"), EXACTLY_ONCE, "duplicated"),
    Worker("unknown-commit", _python("unknown_commit"), EXACTLY_ONCE, "duplicated"),
    Worker("kept-buffer", _python("kept_buffer"), EXACTLY_ONCE, "duplicated"),
    Worker("commits-on-revoke", _python("commits_on_revoke"), AT_LEAST_ONCE, "lost"),
    Worker("gives-up-quietly", _python("gives_up_quietly"), AT_LEAST_ONCE, "lost"),
    Worker("last-result-only", _python("last_result_only"), _BILLED_AND_AUDITED, "lost"),
    Worker("unchecked-last-flush", _python("unchecked_last_flush"), AT_LEAST_ONCE, "lost"),
    Worker("careless-shutdown", _python("careless_shutdown"), AT_LEAST_ONCE, "lost"),
    Worker("reordering", _python("reordering"), AT_LEAST_ONCE, "reordered_records"),
    Worker("fragile-recovery", _python("fragile_recovery"), AT_LEAST_ONCE, "lost"),
    Worker("uncommitted-input", _go("uncommitted-input"), AT_LEAST_ONCE, "aborted_input"),
    Worker("last-partition-only", _python("last_partition_only"), EXACTLY_ONCE, "duplicated"),
    # Some of the same mistakes on another client. A Go program costs far less to explore.
    Worker("go-auto-commit", _go("auto-commit"), AT_LEAST_ONCE, "lost"),
    Worker("go-ignored-delivery-error", _go("ignored-delivery-error"), AT_LEAST_ONCE, "lost"),
    Worker("go-kept-buffer", _go("kept-buffer"), EXACTLY_ONCE, "duplicated"),
    Worker("go-careless-shutdown", _go("careless-shutdown"), AT_LEAST_ONCE, "lost"),
    Worker("go-fragile-recovery", _go("fragile-recovery"), AT_LEAST_ONCE, "lost"),
)

_SET_2 = tuple(
    worker for flawed in _FLAWS_OF_SET_2 for worker in _with_twin(replace(flawed, set=2))
)

_ROW_FOR_EACH = ("--exactly-once", "orders:db", *_table("tables.sql"))
_ROW_AT_LEAST = ("--at-least-once", "orders:db", *_table("tables.sql"))
_KEYED_ROW_FOR_EACH = ("--exactly-once", "orders:db", *_table("keyed_table.sql"))
_OUTBOX_EXPECTED = (*OUTBOX_SENT, *_data("--expect", "invoices", "outbox.jsonl"))
_BILLED_OR_DEAD = (
    *("--at-least-once", "orders:invoices,orders-dlt"),
    *_data("--input", "orders", "poisoned_orders.jsonl"),
)
_FINAL_COUNTS = ("--final", "counts", *_data("--input", "orders", "repeated_keys.jsonl"))
_AVRO_BY_ID = (
    *(*EXACTLY_ONCE, "--by", "json:/id"),
    *_data("--schema", "orders-value", "order.avsc"),
    *_data("--input", "orders", "orders.jsonl"),
)
_PROTOBUF_ORDERS = (
    *EXACTLY_ONCE,
    *("--setup", shlex.join(map(str, _python("protobuf_orders")()))),
)

_INSERT, _UPSERT, _OFFSETS = (
    _with_postgres(_go(f"postgres-{form}")) for form in ("insert", "upsert", "offsets")
)
_MARKS_FIRST = _python("outbox_relay", "--mark-first")
_DROPS_POISON = _spring("DeadLetters", "--billing.dead-letters=false")
_UNAWAITED_SEND = _spring("DeadLetters", "--billing.await-send=false")

_WITH_GENERATED_ORDERS = (
    Worker("postgres-insert", _INSERT, _ROW_FOR_EACH, "duplicated"),
    Worker("postgres-insert-at-least-once", _INSERT, _ROW_AT_LEAST, "held"),
    *_with_twin(Worker("postgres-upsert", _UPSERT, _KEYED_ROW_FOR_EACH, "lost")),
    *_with_twin(Worker("postgres-offsets", _OFFSETS, _ROW_FOR_EACH, "duplicated")),
    *_with_twin(
        Worker("ordered-copy", _go("ordered-copy"), (*AT_LEAST_ONCE, "--ordered"), "out_of_order")
    ),
)

_WITH_THEIR_OWN_INPUT = (
    Worker("outbox-expected", _python("outbox_relay"), _OUTBOX_EXPECTED, "held"),
    Worker("outbox-expected-marks-first", _MARKS_FIRST, _OUTBOX_EXPECTED, "lost"),
    Worker("spring-dead-letters", _spring("DeadLetters"), _BILLED_OR_DEAD, "held"),
    Worker("spring-drops-poison", _DROPS_POISON, _BILLED_OR_DEAD, "lost"),
    Worker("spring-unawaited-send", _UNAWAITED_SEND, _BILLED_OR_DEAD, "lost"),
    *_with_twin(
        Worker("streams-final-count", _java("StreamsCount", "counts"), _FINAL_COUNTS, "wrong_value")
    ),
    *_with_twin(Worker("avro", _python("avro_invoices"), _AVRO_BY_ID, "duplicated")),
    Worker("protobuf", _python("protobuf_invoices"), _PROTOBUF_ORDERS, "held"),
)

_SET_3 = (
    *(replace(worker, set=3) for worker in _WITH_GENERATED_ORDERS),
    *(replace(worker, set=3, records=0) for worker in _WITH_THEIR_OWN_INPUT),
)

WORKERS = {worker.name: worker for worker in _SET_1 + _SET_2 + _SET_3}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", choices=WORKERS, metavar="NAME")
    if name := parser.parse_args().name:
        # tests/interop/run keeps the virtual environment in the cache.
        os.environ.setdefault("KTRIAL_CACHE", str(Path(sys.prefix).parent))
        print(shlex.join(map(str, WORKERS[name].command())))
    else:
        for worker in WORKERS.values():
            flags = shlex.join(worker.promise)
            print(f"{worker.name:30}{worker.set}  {worker.expected:15}{flags}")


if __name__ == "__main__":
    main()
