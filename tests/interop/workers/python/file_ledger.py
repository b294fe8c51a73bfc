"""Appends each order to a file. Its one argument says how it remembers where it was.

commit: it commits to Kafka after the write, so it is correct at least once and no more.
count: it resumes after the orders that the file holds, so it is correct exactly once.
position: it keeps its position in a second file, which a crash can leave behind the first.
"""

import os
import sys
import time
from pathlib import Path

import billing

MODE = sys.argv[1]
FOLDER = Path(os.environ["KTRIAL_RUN_DIR"])
LEDGER, POSITION = FOLDER / "ledger", FOLDER / "position"


def append(path: Path, line: str) -> None:
    with path.open("a") as file:
        file.write(f"{line}\n")
    # This stands for the round trip to a disk or a database.
    time.sleep(0.001)


consumer = billing.new_consumer()
partitions = billing.all_partitions(consumer)
if MODE != "commit":
    done = LEDGER if MODE == "count" else POSITION
    lines = done.read_text().splitlines() if done.exists() else []
    for partition in partitions:
        partition.offset = max(
            (
                int(at) + 1
                for _, own, at in map(str.split, lines)
                if int(own) == partition.partition
            ),
            default=0,
        )
consumer.assign(partitions)
while True:
    if (order := billing.poll(consumer)) is None:
        continue
    entry = f"{order.key().decode()} {order.partition()} {order.offset()}"
    append(LEDGER, entry)
    if MODE == "commit":
        billing.commit(consumer, [order])
    elif MODE == "position":
        append(POSITION, entry)
