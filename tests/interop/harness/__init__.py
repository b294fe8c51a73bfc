"""What the scenarios stand on: brokers, client programs and an observer."""

from pathlib import Path

SUITE = Path(__file__).resolve().parents[1]
REPOSITORY = SUITE.parents[1]

# No passing test waits this out, so it can be long enough for a JVM on a crowded machine.
DEADLINE_S = 120
