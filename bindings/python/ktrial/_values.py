"""Records and verdicts, and their JSON."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class NewRecord:
    """A record to write. A `(key, value)` pair will do in its place."""

    key: bytes | str | None = None
    value: bytes | str | None = None
    headers: Sequence[tuple[str, bytes | str]] = ()
    partition: int | None = None
    timestamp: int | None = None


@dataclass(frozen=True, kw_only=True)
class Record:
    """A stored record."""

    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


@dataclass(frozen=True, kw_only=True, repr=False)
class Verdict:
    """Whether the promises held: `assert verdict.held, verdict`."""

    outcome: Literal["held", "broken", "inconclusive"]
    findings: list[dict[str, Any]]
    promises: list[dict[str, Any]]
    doubts: list[str]
    text: str = field(compare=False)

    @property
    def held(self) -> bool:
        return self.outcome == "held"

    def __repr__(self) -> str:
        return self.text


Writable = NewRecord | tuple[bytes | str | None, bytes | str | None]


def record_to_json(given: Writable) -> dict[str, object]:
    record = given if isinstance(given, NewRecord) else NewRecord(key=given[0], value=given[1])
    return {
        "key": _encode(record.key),
        "value": _encode(record.value),
        "headers": [(name, _encode(value)) for name, value in record.headers],
        "partition": record.partition,
        "timestamp": record.timestamp,
    }


def record_from_json(fields: dict[str, Any]) -> Record:
    return Record(
        partition=fields["partition"],
        offset=fields["offset"],
        timestamp=fields["timestamp"],
        key=_decode(fields["key"]),
        value=_decode(fields["value"]),
        headers=[(name, _decode(value)) for name, value in fields["headers"]],
    )


def _encode(part: bytes | str | None) -> object:
    return {"base64": base64.b64encode(part).decode()} if isinstance(part, bytes) else part


def _decode(part: str | dict[str, str] | None) -> bytes | None:
    if isinstance(part, dict):
        return base64.b64decode(part["base64"])
    return None if part is None else part.encode()
