"""A cluster. Its methods are named as the Rust library's are, and their arguments as in HTTP."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from ktrial._operations import Operations
from ktrial._server import Server, cluster_flags
from ktrial._values import Record, Verdict, Writable, record_from_json, record_to_json

Action = Literal[
    "error",
    "error_after_apply",
    "drop_request",
    "drop_response",
    "delay",
    "delay_response",
    "throttle",
    "hold",
    "hold_response",
    "hold_markers",
]


class Fault:
    """A rule that is in force."""

    def __init__(self, server: Server, id: int) -> None:
        self._server = server
        self.id = id

    @property
    def hits(self) -> int:
        """How many requests it has struck."""
        return int(self._server.call("GET", "faults", self.id)["hits"])

    def wait(self, hits: int = 1, *, timeout_ms: int | None = None) -> None:
        """Returns once it has struck that many."""
        until = {"until": "fault_hit", "id": self.id, "hits": hits, "timeout_ms": timeout_ms}
        self._server.call("POST", "wait", **until)

    def release(self) -> int:
        """Lets go of what it holds, and says how many things that was."""
        return int(self._server.call("POST", "faults", self.id, "release")["released"])

    def remove(self) -> None:
        """Takes it out of force. The requests and responses that it holds are lost."""
        self._server.call("DELETE", "faults", self.id)


class OpenTransaction:
    """A fixture's transaction that has not ended."""

    def __init__(self, server: Server, transactional_id: str) -> None:
        self._server = server
        self.transactional_id = transactional_id

    def commit(self) -> None:
        """Commits it. Fails if it has timed out."""
        self._server.call("POST", "transactions", self.transactional_id, "commit")

    def abort(self) -> None:
        """Aborts it. Fails if it has timed out."""
        self._server.call("POST", "transactions", self.transactional_id, "abort")


class Cluster(Operations):
    """A cluster in a process of its own, on free ports. Stop it, or use it in a `with`."""

    def __init__(
        self,
        *,
        brokers: int = 1,
        topics: Mapping[str, int] | None = None,
        settings: Mapping[str, object] | None = None,
        flags: Sequence[str] = (),
    ) -> None:
        """`topics` gives each one's number of partitions. `settings` take Kafka's names, and
        `flags` are further ones of `ktrial serve`.
        """
        self._server = Server([*cluster_flags(brokers, topics, settings), *flags])
        self._has_unchecked_promise = False
        self.bootstrap_servers: str = self._server.bootstrap_servers
        self.control_url: str = self._server.control_url
        self.schema_registry_url: str = f"{self.control_url}/registry"

    def stop(self) -> None:
        """Ends its process, and with it its data."""
        self._server.stop()

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def reset(self) -> None:
        """Returns it to how it started, on the same ports.

        Close its clients first: a consumer that lives through this keeps its position, and so
        skips records or reads them out of order.
        """
        self._server.call("POST", "reset")
        self._has_unchecked_promise = False

    def create_topic(
        self,
        name: str,
        partitions: int = 1,
        *,
        replicas: int | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        topic = {"name": name, "partitions": partitions, "replicas": replicas}
        self._server.call("POST", "topics", **topic, settings=dict(settings or {}))

    def write(self, topic: str, records: Iterable[Writable]) -> None:
        """Writes records outside any transaction. Fault rules do not strike fixtures."""
        self._write(topic, records, None)

    def write_committed(self, topic: str, records: Iterable[Writable]) -> None:
        """Writes records in a transaction, and commits it."""
        self._write(topic, records, "committed")

    def write_aborted(self, topic: str, records: Iterable[Writable]) -> None:
        """Writes records in a transaction, and aborts it."""
        self._write(topic, records, "aborted")

    def write_open(self, topic: str, records: Iterable[Writable]) -> OpenTransaction:
        """Writes records in a transaction that holds back read-committed consumers."""
        return OpenTransaction(
            self._server, self._write(topic, records, "open")["transactional_id"]
        )

    def committed_records(self, topic: str) -> list[Record]:
        """What a read-committed consumer would get now, by partition and then offset."""
        records = self._server.call("GET", "topics", topic, "records")["records"]
        return [record_from_json(record) for record in records]

    def group_offsets(self, group: str) -> dict[tuple[str, int], int]:
        """A group's committed offsets, by topic and partition."""
        offsets = self._server.call("GET", "groups", group, "offsets")["offsets"]
        return {(at["topic"], at["partition"]): at["offset"] for at in offsets}

    def add_fault(
        self,
        *,
        action: Action,
        error: str | None = None,
        ms: int | None = None,
        after: int | None = None,
        api: str | None = None,
        client_id: str | None = None,
        transactional_id: str | None = None,
        group: str | None = None,
        topic: str | None = None,
        partition: int | None = None,
        broker: int | None = None,
        nonempty: bool | None = None,
        nth: int | None = None,
        times: int | Literal["forever"] | None = None,
        **fields: str | int | bool,
    ) -> Fault:
        """Adds a rule, such as `add_fault(api="EndTxn", nth=2, action="drop_response")`."""
        effect = {"action": action, "error": error, "ms": ms, "after": after}
        sender = {"client_id": client_id, "transactional_id": transactional_id, "group": group}
        subject = {"api": api, "topic": topic, "partition": partition, "broker": broker}
        count = {"nonempty": nonempty, "nth": nth, "times": times}
        added = self._server.call(
            "POST", "faults", **effect, **sender, **subject, **count, **fields
        )
        return Fault(self._server, added["id"])

    def wait_for_transaction_open(
        self, transactional_id: str, *, timeout_ms: int | None = None
    ) -> None:
        """Returns once the id has a transaction open."""
        self.wait("transaction_open", transactional_id=transactional_id, timeout_ms=timeout_ms)

    def wait_for_transaction_ended(
        self, transactional_id: str, *, timeout_ms: int | None = None
    ) -> None:
        """Returns once the id's latest transaction has ended, and its markers are written."""
        self.wait("transaction_ended", transactional_id=transactional_id, timeout_ms=timeout_ms)

    def wait_for_records_committed(
        self, topic: str, records: int, *, timeout_ms: int | None = None
    ) -> None:
        """Returns once a read-committed consumer would get at least that many records."""
        self.wait("records_committed", topic=topic, records=records, timeout_ms=timeout_ms)

    def wait_for_group_stable(
        self, group: str, members: int, *, timeout_ms: int | None = None
    ) -> None:
        """Returns once the group has exactly that many members, and is not rebalancing."""
        self.wait("group_stable", group=group, members=members, timeout_ms=timeout_ms)

    def wait_for_group_drained(
        self, group: str, topic: str, *, timeout_ms: int | None = None
    ) -> None:
        """Returns once the group's offsets have passed every committed record of the topic."""
        self.wait("group_drained", group=group, topic=topic, timeout_ms=timeout_ms)

    def wait(self, until: str, **fields: str | int | None) -> None:
        """Waits for a condition, such as `wait("group_drained", group="g", topic="orders")`."""
        self._server.call("POST", "wait", until=until, **fields)

    def perform(self, operation: str, **arguments: str | int) -> None:
        """Performs an operation, such as `perform("evict_group", group="billing")`."""
        self._server.call("POST", "operations", operation, **arguments)

    def promise(
        self,
        *,
        exactly_once: str | None = None,
        at_least_once: str | None = None,
        by: str | None = None,
        group: str | None = None,
        ordered: bool = False,
    ) -> None:
        """Adds a promise, such as `promise(exactly_once="orders:invoices", by="value")`."""
        kind = {"exactly_once": exactly_once, "at_least_once": at_least_once}
        self._server.call("POST", "promises", **kind, by=by, group=group, ordered=ordered or None)
        self._has_unchecked_promise = True

    def set_sink(self, name: str, rows: Iterable[str | Writable]) -> None:
        """Says which identities or records a place outside Kafka holds now.

        Its name can be a promise's output.
        """
        encoded = [row if isinstance(row, str) else record_to_json(row) for row in rows]
        self._server.call("PUT", "sinks", name, rows=encoded)

    def verdict(self) -> Verdict:
        """Judges what has happened so far."""
        given = self._server.call("GET", "verdict")
        self._has_unchecked_promise = False
        return Verdict(**{field.name: given[field.name] for field in dataclasses.fields(Verdict)})

    def state(self) -> dict[str, Any]:
        """The topics, groups, transactions and rules. Print its `"text"` to read it."""
        return self._server.call("GET", "state")

    def check(self) -> None:
        """Raises `AssertionError` if a rule never fired, or if a promise whose verdict nobody
        asked for did not hold. The `kafka_cluster` fixture calls this after each test.
        """
        for fault in self._server.call("GET", "faults")["faults"]:
            if fault["hits"] == 0:
                rule = {name: fault[name] for name in fault if name not in ("id", "hits", "held")}
                raise AssertionError(f"fault rule {fault['id']} never fired: {rule}")
        if self._has_unchecked_promise and not (verdict := self.verdict()).held:
            raise AssertionError(f"the verdict on the promise is {verdict.outcome}")

    def _write(
        self, topic: str, records: Iterable[Writable], transaction: str | None
    ) -> dict[str, Any]:
        body = {"records": list(map(record_to_json, records)), "transaction": transaction}
        return self._server.call("POST", "topics", topic, "records", **body)
