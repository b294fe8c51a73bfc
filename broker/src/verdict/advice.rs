//! What a finding tells its reader to do. Each piece is given only where the history bears it out.

use super::finding::Blame;
use super::ledger::ForgottenOffset;

/// The history does not show the cause, so the steps must speak for themselves.
pub(super) const NONE: &str = "";

pub(super) const BROKER: &str =
    "This is a bug in ktrial. Please report it, with the printed history of the cluster.";

pub(super) const STEPS_DROPPED: &str = "The history has dropped the steps that would show the \
    cause, and so who is to blame. Raise ktrial.max.history.bytes to see them.";

// Transactions.

pub(super) const LATE_REQUEST: &str = "Transaction version 1 cannot tell a late request from a \
    new one (KAFKA-17754). Version 2 can: it needs Kafka 4 and a client that speaks it, such as \
    Java's from 4.0.";

pub(super) const HANGING: &str = "Keep transaction.partition.verification.enable on, so that the \
    broker refuses such a write. `kafka-transactions.sh abort` ends one that is stored.";

pub(super) const UNKNOWN_OUTCOME: &str = "A commit that times out or loses its connection may \
    have succeeded, and this one did. Repeat the commit until it is answered. Do not abort, or \
    send the records again, before you know.";

pub(super) const TIMEOUT: &str = "Set transaction.timeout.ms above the longest time that a \
    transaction can stay open, restarts included.";

pub(super) const EMPTY_COMMIT: &str = "Kafka knows of a transaction only from its first record or \
    offset. Skip the commit when there is neither.";

pub(super) const INITIALISED_AGAIN: &str = "Exit when the producer is fenced. Initialising it \
    again fences the instance that took over.";

pub(super) const ID_EXPIRED: &str = "The transactional id had expired, and so had forgotten which \
    instance it had fenced. Exit on INVALID_PRODUCER_ID_MAPPING, and keep \
    transactional.id.expiration.ms above the longest time that a producer is idle.";

// Producers.

pub(super) const REUSED_SEQUENCE: &str = "A write that timed out may have been stored, and this \
    one was. The client must send the same batch again, or take a new epoch before it uses those \
    sequence numbers for other records.";

pub(super) const ENABLE_IDEMPOTENCE: &str = "The client retried a write, and without a producer id \
    Kafka cannot recognise a retry. Set enable.idempotence=true.";

pub(super) const RENUMBERED: &str = "Kafka recognises a retry only under the same producer id, \
    epoch and sequence number, and the client changed them. Writing in a transaction covers that \
    case too.";

pub(super) const PRODUCER_FORGOTTEN: &str = "The partition had forgotten the producer, so it did \
    not recognise the retry. Keep producer.id.expiration.ms above delivery.timeout.ms.";

pub(super) const FIRST_BATCH_OVERTAKEN: &str = "A partition accepts any sequence number from a \
    producer that it does not know, and then refuses the earlier ones for good (KAFKA-14359). \
    Writing in a transaction avoids this, and so does max.in.flight.requests.per.connection=1.";

pub(super) const REORDERED: &str = "Without idempotence, a batch that is retried lands behind \
    those that were sent after it. Set enable.idempotence=true, or \
    max.in.flight.requests.per.connection=1.";

pub(super) const WEAK_ACKS: &str = "Set acks=all. With less, a write counts as done before the \
    replicas have it, and is lost if its leader fails just then.";

pub(super) const UNCLEAN_ELECTION: &str = "An unclean election made a replica the leader that \
    lacked committed records, and no client can guard against that. Keep \
    unclean.leader.election.enable off, and wait for a replica that was in sync.";

// Consumers.

pub(super) const STALLED: &str = "Markers and aborted records take offsets too. The client must \
    move on to the offset after the last batch, even when it has nothing to deliver.";

pub(super) const NO_MEMBER_DATA: &str = "Pass the consumer's group metadata, not just its group \
    id, with the offsets (KIP-447). Otherwise an instance that has lost its partitions can still \
    commit, unless each input partition has a transactional id of its own.";

pub(super) const LATE_COMMIT: &str = "An older commit arrived after a newer one, and Kafka keeps \
    whichever arrives last. A consumer that starts from it reads the records in between again.";

const OFFSETS_EXPIRED: &str = "The group's committed offset had expired, so the consumer started \
    where auto.offset.reset says. Keep offsets.retention.minutes above the longest outage, or set \
    auto.offset.reset to fail (none in Java, error in librdkafka).";

const OFFSETS_DELETED: &str = "A client had deleted the group's committed offset, so the consumer \
    started where auto.offset.reset says.";

pub(super) fn for_forgotten(offset: &ForgottenOffset<'_>) -> (Blame, &'static str) {
    match offset.deletion {
        Some(_) => (Blame::Application, OFFSETS_DELETED),
        None => (Blame::Fault, OFFSETS_EXPIRED),
    }
}

// Duplicates.

pub(super) const OUTPUT_OUTSIDE: &str = "The output is not written in a transaction, so it stayed \
    when its input was read again. Write the output and the offsets in one transaction, or promise \
    at-least-once.";

pub(super) const OFFSETS_OUTSIDE: &str = "The offsets are not committed in the transaction that \
    holds the output, so one can succeed without the other. Send them to the transaction, and do \
    not commit them through the consumer.";

pub(super) const OFF_BY_ONE: &str = "The transaction committed the offset of the last record that \
    it processed. Commit the offset of the next record to read, which is one more.";

pub(super) const OFFSETS_BEHIND: &str = "The first transaction held output for a record that its \
    offsets had not passed. Commit all of a record's output together with its offset.";

pub(super) const UNSTABLE_OFFSETS: &str = "The consumer asked for the group's offsets while a \
    transaction was committing new ones, and was given the old ones. It must ask for stable \
    offsets (KIP-447), which librdkafka does under isolation.level=read_committed.";

pub(super) const READ_AGAIN: &str = "The input was fetched and processed again although its offset \
    had been committed. After an error, a restart or a rebalance, resume from the committed \
    offsets.";

// Losses.

pub(super) const NO_REWIND: &str = "A transaction was aborted, and the consumer went on from where \
    it was. After an abort, seek back to the committed offsets.";

pub(super) const REMEMBERED: &str = "The record's first output was aborted or failed. The record \
    was fetched again, and this time nothing was written for it. Look for state outside Kafka that \
    still counts it as done.";

pub(super) const COMMIT_FIRST: &str = "The offset was committed before the output was stored. \
    Commit an offset only once Kafka has acknowledged the output of the records before it, or in \
    the same transaction as that output.";

pub(super) const FAILED_SEND: &str = "Kafka refused the write that held the record, and the \
    application carried on without it. A record must not count as done until its send has \
    succeeded.";

pub(super) const UNANSWERED_SEND: &str = "The record was sent with acks=0, so the client was never \
    told that it had not been stored. Set acks=all, and wait for the acknowledgement.";

pub(super) const STARTED_AT_END: &str = "The group had no committed offset, so the consumer \
    started at the end of the partition. Set auto.offset.reset=earliest.";

pub(super) const NEVER_FETCHED: &str = "No consumer ever fetched the record, yet an offset beyond \
    it was committed. Commit only the offset that follows the last record that was processed.";

// Sinks.

pub(super) const REPEATED_IN_SINK: &str = "The input was read again after it had reached the sink, \
    which Kafka's transactions do not cover. Make the write idempotent, such as with an upsert on a \
    unique key. Or keep the offsets in the sink, in the same transaction as the write, and resume \
    from there.";

pub(super) const COMMITTED_AHEAD_OF_SINK: &str = "The offset was committed, and the record is not \
    in the sink. Commit an offset only once the sink has durably stored the records before it.";

pub(super) const RESUMED_AHEAD_OF_SINK: &str = "The record was fetched and is not in the sink, yet \
    the consumer resumed from beyond it. If it keeps its own offsets, save them in the same \
    transaction as the write.";

// Other output.

pub(super) const APPLIED_TWICE: &str = "Some input was read again, and the output is not written in \
    a transaction, so an update may have been applied twice. Commit the state, the output and the \
    offsets together, as Kafka Streams does under exactly_once_v2.";

pub(super) const STATE_NOT_RESTORED: &str = "The output was as expected until a restart, and \
    differs after it. If it depends on earlier input, as a running total does, then that state was \
    not restored to match the committed offsets.";

pub(super) const READ_UNCOMMITTED: &str = "The consumer fetched uncommitted records. Set \
    isolation.level=read_committed on it.";

pub(super) const UNFILTERED: &str = "Kafka serves aborted records to a read-committed consumer \
    too, with a list of the aborted transactions. The client must drop them.";

pub(super) const AMBIGUOUS: &str = "Only the number of outputs could be checked. To check each \
    record, match by something that is unique to it, such as a header or a part of its value.";

// Connections.
