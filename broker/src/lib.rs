//! An in-process Kafka emulator.
