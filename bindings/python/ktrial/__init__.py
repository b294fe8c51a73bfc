"""A Kafka emulator that puts exactly-once programs on trial.

Under pytest, ask for the `kafka_cluster` fixture. Elsewhere, use `with Cluster() as cluster`.
"""

from ktrial._cluster import Cluster, Fault, OpenTransaction
from ktrial._explore import Report, explore
from ktrial._server import Error
from ktrial._values import NewRecord, Record, Verdict

__all__ = [
    "Cluster",
    "Error",
    "Fault",
    "NewRecord",
    "OpenTransaction",
    "Record",
    "Report",
    "Verdict",
    "explore",
]
