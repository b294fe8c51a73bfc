"""Workers written as users write them, and the verdict that `ktrial explore` owes each.

Each turns the six records of `orders` into `invoices`. Its source says why it is correct or flawed.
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

from harness import builds
from harness.catalog import KAFKA_VERSION

Verdict = Literal["held", "lost", "duplicated", "stuck", "aborted_input", "reordered_records"]
Program = Callable[[], builds.Command]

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
    set: Literal[1, 2] = 1
    # Another finding that is just as true, and that another fault may bring first.
    alternative: Verdict | None = None


def _python(script: str, *options: str) -> Program:
    return lambda: [*builds.python(f"{script}.py", builds.WORKERS), *options]


def _go(name: str) -> Program:
    return lambda: builds.go(name, builds.WORKERS)


def _node(script: str) -> Program:
    return lambda: builds.node(f"{script}.js", builds.WORKERS)


def _java(main_class: str) -> Program:
    return lambda: builds.java_worker(main_class, f"kafka.version={KAFKA_VERSION}")


def _with_twin(flawed: Worker) -> tuple[Worker, Worker]:
    flawed = replace(flawed, set=2)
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
    Worker("streams-count", _java("StreamsCount"), EXACTLY_ONCE, "duplicated"),
    Worker("sleeps-after-failure", _python("sleeps_after_failure"), EXACTLY_ONCE, "stuck"),
    Worker("stale-pid-file", _python("stale_pid_file"), EXACTLY_ONCE, "stuck"),
    Worker("outbox-marks-first", _python("outbox_relay", "--mark-first"), OUTBOX_SENT, "lost"),
    Worker("aborts-without-rewind", _java("AbortsWithoutRewind"), EXACTLY_ONCE, "lost"),
    Worker("running-total", _python("running_total"), SAME_TOTALS, "lost", 1, "duplicated"),
)

_FLAWS_OF_SET_2 = (
    Worker("auto-commit", _python("auto_commit"), AT_LEAST_ONCE, "lost"),
    Worker("ignored-delivery-error", _python("ignored_delivery_error"), AT_LEAST_ONCE, "lost"),
    Worker("unfenced-zombie", _python("unfenced_zombie"), EXACTLY_ONCE, "duplicated"),
    Worker("unknown-commit", _python("unknown_commit"), EXACTLY_ONCE, "duplicated"),
    Worker("kept-buffer", _python("kept_buffer"), EXACTLY_ONCE, "duplicated"),
    Worker("careless-shutdown", _python("careless_shutdown"), AT_LEAST_ONCE, "lost"),
    Worker("reordering", _python("reordering"), AT_LEAST_ONCE, "reordered_records"),
    Worker("fragile-recovery", _python("fragile_recovery"), AT_LEAST_ONCE, "lost"),
    Worker("uncommitted-input", _go("uncommitted-input"), AT_LEAST_ONCE, "aborted_input"),
    Worker("last-partition-only", _python("last_partition_only"), EXACTLY_ONCE, "duplicated"),
)

_SET_2 = tuple(worker for flawed in _FLAWS_OF_SET_2 for worker in _with_twin(flawed))

WORKERS = {worker.name: worker for worker in _SET_1 + _SET_2}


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
