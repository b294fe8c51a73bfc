"""Looks at stored batches, since a client that doubts its broker stops compressing in silence."""

import socket
import struct

from harness import DEADLINE_S

_CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
_CODEC_MASK = 0x07
_CONTROL_FLAG = 0x20
_MAX_BYTES = 1 << 20


def stored_codecs(bootstrap: str, topic: str) -> list[str]:
    """The codec of each batch of data in partition 0 of a topic, on a cluster of one broker."""
    batches = _fetch(bootstrap, topic.encode())
    codecs = []
    while batches:
        length, attributes = struct.unpack_from(">8xi9xh", batches)
        if not attributes & _CONTROL_FLAG:
            codecs.append(_CODECS[attributes & _CODEC_MASK])
        batches = batches[12 + length :]
    return codecs


def _fetch(bootstrap: str, topic: bytes) -> bytes:
    """Sends Fetch version 10, the first that may return zstd, and returns the records."""
    request = b"".join(
        [
            struct.pack(">hhih", 1, 10, 0, -1),  # key, version, correlation id, no client id
            struct.pack(">iiiib", -1, 0, 0, _MAX_BYTES, 0),  # no wait, read_uncommitted
            struct.pack(">ii", 0, -1),  # no session
            struct.pack(">ih", 1, len(topic)) + topic,
            struct.pack(">iiiqqi", 1, 0, -1, 0, -1, _MAX_BYTES),  # partition 0 from offset 0
            struct.pack(">i", 0),  # no topics to forget
        ]
    )
    host, port = bootstrap.rsplit(":", 1)
    with socket.create_connection((host, int(port)), DEADLINE_S) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        with connection.makefile("rb") as stream:
            response = stream.read(int.from_bytes(stream.read(4)))

    # With one partition and no aborted transactions, all before the records has a fixed size.
    before_records = struct.Struct(f">{28 + len(topic)}xh28xi")
    error, length = before_records.unpack_from(response)
    records = response[before_records.size :]
    assert (error, length) == (0, len(records))
    return records
