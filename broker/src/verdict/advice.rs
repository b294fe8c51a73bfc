//! What each finding tells its reader to do.

pub(super) const BROKER: &str =
    "This is a bug in ktrial. Please report it, with the printed history of the cluster.";

pub(super) const LATE_REQUEST: &str = "Transaction version 1 cannot tell a late request from a \
    new one (KAFKA-17754). Version 2 can: it needs Kafka 4 and a client that speaks it, such as \
    Java's from 4.0.";

pub(super) const HANGING: &str = "Keep transaction.partition.verification.enable on, so that the \
    broker refuses such a write. `kafka-transactions.sh abort` ends one that is stored.";

pub(super) const UNKNOWN_OUTCOME: &str = "A commit that times out or loses its connection may \
    have succeeded. Repeat the commit until it is answered, or exit and resume from the committed \
    offsets. Do not abort and send the records again.";

pub(super) const TIMEOUT: &str = "Set transaction.timeout.ms above the longest time that a \
    transaction can stay open, restarts included, and process the input again when a commit is \
    fenced.";

pub(super) const EMPTY_COMMIT: &str = "Kafka knows of a transaction only from its first record or \
    offset. Skip the commit when there is neither.";

pub(super) const ZOMBIE_RETURNED: &str = "Exit when the producer is fenced or gets \
    INVALID_PRODUCER_ID_MAPPING: initialising again fences the instance that took over. An id that \
    is idle for transactional.id.expiration.ms forgets whom it had fenced.";

pub(super) const REUSED_SEQUENCE: &str = "A write that timed out may have been stored. The client \
    must send the same batch again, or take a new epoch before it uses those numbers for others.";

pub(super) const RESENT: &str = "Kafka recognises a retry only under the same producer id, epoch \
    and sequence. Set enable.idempotence=true and let the client retry, or write in a transaction.";

pub(super) const STALLED: &str = "Markers and aborted records take offsets too. The client must \
    move on to the offset after the last batch, even when it has nothing to deliver.";

pub(super) const NO_MEMBER_DATA: &str = "Pass the consumer's group metadata, not just its group \
    id, with the offsets (KIP-447). Otherwise an instance that has lost its partitions can still \
    commit, unless each input partition has a transactional id of its own.";

pub(super) const BACKWARDS: &str = "The records between the two offsets will be read again. \
    Unless that is meant, commit only as a member of the group, and never retry an older commit.";

pub(super) const OUTPUT_OUTSIDE: &str = "The output is not written in a transaction, so it stays \
    when its input is read again. Idempotence covers only the client's own retries: write the \
    output and the offsets in one transaction.";

pub(super) const OFFSETS_OUTSIDE: &str = "The offsets are not committed in the transaction that \
    holds the output, so one can succeed without the other. Send them to the transaction, and \
    turn enable.auto.commit off.";

pub(super) const OFF_BY_ONE: &str = "The transaction committed the offset of the last record that \
    it processed. Commit the offset of the next record to read, which is one more.";

pub(super) const OFFSETS_BEHIND: &str = "The first transaction held output for a record that its \
    offsets had not passed. Commit all of a record's output together with its offset.";

pub(super) const READ_AGAIN: &str = "The input was processed again although its offset had been \
    committed. After an error, a restart or a rebalance, resume from the committed offsets, and \
    fetch them with isolation.level=read_committed.";

pub(super) const NO_REWIND: &str = "The output was aborted, and the consumer went on from where it \
    was. After an abort, seek back to the committed offsets, and forget anything that was kept \
    outside Kafka about the aborted records.";

pub(super) const COMMIT_FIRST: &str = "The offset was committed before the output was safely \
    stored. Turn enable.auto.commit off, and commit once the output is acknowledged or in its \
    transaction.";

pub(super) const SKIPPED: &str = "The transaction that passed the record held no output for it. \
    Look for state outside Kafka that outlives an abort, a failed send that was ignored, or a \
    consumer that was not rewound.";

pub(super) const READ_UNCOMMITTED: &str = "Set isolation.level=read_committed on the consumer. \
    Kafka's Java client reads uncommitted records unless told.";

pub(super) const UNFILTERED: &str = "Kafka serves aborted records to a read-committed consumer \
    too, with a list of the aborted transactions. The client must drop them.";

pub(super) const UNEXPECTED: &str = "If the identity holds a time, a counter or a random id, match \
    the records by a part that is the same in every run.";

pub(super) const FORGOTTEN: &str = "Kafka had forgotten the offsets or the producer. Keep \
    offsets.retention.minutes and producer.id.expiration.ms above the longest outage.";
