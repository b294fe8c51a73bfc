"""The table of invoices that wait to be sent. Each statement commits by itself."""

import os
import sqlite3
from pathlib import Path


class Outbox:
    def __init__(self) -> None:
        path = Path(os.environ["KTRIAL_RUN_DIR"]) / "outbox.db"
        self._database = sqlite3.connect(path, isolation_level=None)
        self._database.execute(
            "CREATE TABLE IF NOT EXISTS outbox"
            " (id TEXT PRIMARY KEY, key BLOB, value BLOB, sent INTEGER DEFAULT 0)"
        )

    def add(self, row_id: str, key: bytes, value: bytes) -> None:
        """Does nothing if the row has been added before."""
        self._database.execute(
            "INSERT OR IGNORE INTO outbox (id, key, value) VALUES (?, ?, ?)", (row_id, key, value)
        )

    def unsent(self) -> list[tuple[str, bytes, bytes]]:
        query = "SELECT id, key, value FROM outbox WHERE NOT sent ORDER BY rowid"
        return self._database.execute(query).fetchall()

    def mark_sent(self, row_id: str) -> None:
        self._database.execute("UPDATE outbox SET sent = 1 WHERE id = ?", (row_id,))
