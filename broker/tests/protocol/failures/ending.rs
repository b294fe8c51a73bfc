//! Failures around the end of a transaction.

use std::time::Duration;

use ktrial::verdict::{Blame, Kind};
use ktrial::{Cluster, Rule};
use ktrial_wire::ErrorCode;
use ktrial_wire::Outcome::{Abort, Commit};

use crate::support::Protocol::{V1, V2};
use crate::support::*;

/// KAFKA-17754.
mod a_late_end_txn_ends_the_next_transaction {
    use super::*;

    /// The first abort is delayed until halfway through the next transaction.
    fn run(protocol: Protocol) -> Cluster {
        let cluster = shop_with_orders(&["a", "b"]);
        let (member, mut writer) = (Member::join(&cluster), Writer::start(&cluster, "t", protocol));
        writer.append(INVOICES, &["a"]).unwrap();
        let late = strand(&cluster, &writer.end_request(Abort), protocol.end_txn_version());
        writer.end(Abort).unwrap();

        writer.append(INVOICES, &["a"]).unwrap();
        late.release().unwrap();
        writer.append(INVOICES, &["b"]).unwrap();
        writer.send_offset(&member, 2).unwrap();
        writer.end(Commit).unwrap();
        cluster
    }

    #[test]
    fn version_1_commits_half_of_it() {
        let cluster = run(V1);

        assert_eq!(committed(&cluster, "invoices"), ["b"]);
        let [lost, torn] = findings(&cluster, [Kind::Lost, Kind::TornTransaction]);
        assert_eq!((lost.blame, torn.blame), (Blame::Protocol, Blame::Protocol));
        assert_eq!(places(&lost), ["a orders@0"]);
        assert_eq!(places(&torn), ["a invoices@2"]);
        let faults = torn.steps.iter().filter(|step| step.injected).map(|step| &step.text);
        assert!(faults.eq(["EndTxn #1 abort (held)", "EndTxn #1 abort (applied late)"]), "{torn}");
    }

    #[test]
    fn healthy_version_2_fences_it() {
        let cluster = run(V2);

        assert_eq!(committed(&cluster, "invoices"), ["a", "b"]);
        assert!(cluster.history().to_string().contains("abort: PRODUCER_FENCED (applied late)"));
        assert_held_without_findings(&cluster);
    }
}

/// franz-go 1207.
mod the_commit_succeeded_but_the_client_saw_an_error {
    use super::*;

    fn commit_unheard(protocol: Protocol) -> (Cluster, Member, Writer) {
        let cluster = shop_with_orders(&["a"]);
        let (member, mut writer) = (Member::join(&cluster), Writer::start(&cluster, "t", protocol));
        writer.append(INVOICES, &["a"]).unwrap();
        writer.send_offset(&member, 1).unwrap();
        send_unheard(&cluster, &writer.end_request(Commit), protocol.end_txn_version());
        (cluster, member, writer)
    }

    #[test]
    fn aborting_is_refused_and_sending_again_duplicates() {
        for protocol in [V1, V2] {
            let (cluster, member, mut writer) = commit_unheard(protocol);

            assert_eq!(writer.end(Abort), Err(ErrorCode::InvalidTxnState));
            let [abort] = findings(&cluster, [Kind::AbortAfterCommit]);
            assert_eq!(places(&abort), ["a invoices@0"]);

            let mut writer = Writer::start(&cluster, "t", protocol);
            writer.append(INVOICES, &["a"]).unwrap();
            writer.send_offset(&member, 1).unwrap();
            writer.end(Commit).unwrap();
            let [twice, _] = findings(&cluster, [Kind::Duplicated, Kind::AbortAfterCommit]);
            assert_eq!(places(&twice), ["a orders@0", "a invoices@0", "a invoices@2"]);
            assert_eq!((twice.blame, twice.advice), (Blame::Application, abort.advice));
        }
    }

    #[test]
    fn healthy_repeating_the_commit_succeeds() {
        for protocol in [V1, V2] {
            let (cluster, _, mut writer) = commit_unheard(protocol);

            assert_eq!(writer.end(Commit), Ok(()));
            assert_held_without_findings(&cluster);
        }
    }
}

/// apache/kafka pull request 21176.
mod the_coordinator_fails_between_markers {
    use super::*;

    /// Gives each partition's number of markers.
    fn commit_three_partitions(crash_after: Option<usize>) -> Vec<i64> {
        let cluster = Cluster::builder().topic("orders", 3).start().unwrap();
        let mut writer = Writer::start(&cluster, "t", V2);
        for (partition, value) in (0..).zip(["a", "b", "c"]) {
            writer.append(("orders", partition), &[value]).unwrap();
        }
        if let Some(written) = crash_after {
            cluster.add_fault(Rule::hold_markers_after(written)).unwrap();
        }
        writer.end(Commit).unwrap();
        if let Some(written) = crash_after {
            assert_eq!(committed(&cluster, "orders").len(), written);
            assert_eq!(writer.connection.transaction_state("t").unwrap(), "PrepareCommit");
            cluster.crash_transaction_coordinator("t").unwrap();
        }

        assert_eq!(committed(&cluster, "orders"), ["a", "b", "c"]);
        assert_eq!(writer.connection.transaction_state("t").unwrap(), "CompleteCommit");
        findings(&cluster, []);
        cluster.state().topics[0].partitions.iter().map(|log| log.end_offset - 1).collect()
    }

    #[test]
    fn its_successor_writes_them_all_again() {
        assert_eq!(commit_three_partitions(Some(0)), [1, 1, 1]);
        assert_eq!(commit_three_partitions(Some(1)), [2, 1, 1]);
        assert_eq!(commit_three_partitions(Some(2)), [2, 2, 1]);
        assert_eq!(commit_three_partitions(Some(3)), [2, 2, 2]);
    }

    #[test]
    fn healthy_each_partition_gets_one() {
        assert_eq!(commit_three_partitions(None), [1, 1, 1]);
    }
}

/// apache/flink pull request 5030.
mod a_checkpoint_outlives_the_transaction_timeout {
    use super::*;

    fn commit_after(ms: i32, protocol: Protocol) -> (Cluster, Result<(), ErrorCode>) {
        let cluster = shop().start().unwrap();
        let mut writer = Writer::start(&cluster, "t", protocol);
        writer.append(INVOICES, &["a"]).unwrap();
        cluster.advance_clock(Duration::from_millis(ms as u64));
        let result = writer.twin(&cluster, 1).end(Commit);
        (cluster, result)
    }

    #[test]
    fn the_saved_id_and_epoch_cannot_commit() {
        // Under version 2 the old epoch looks like a retry, of an end that went the other way.
        for (protocol, error) in [(V1, ErrorCode::ProducerFenced), (V2, ErrorCode::InvalidTxnState)]
        {
            let (cluster, result) = commit_after(TRANSACTION_TIMEOUT_MS + 1, protocol);

            assert_eq!(result, Err(error));
            assert!(committed(&cluster, "invoices").is_empty());
            let [late] = findings(&cluster, [Kind::CommitAfterTimeout]);
            assert_eq!((places(&late), late.blame), (vec!["a invoices@0".into()], Blame::Fault));
        }
    }

    #[test]
    fn healthy_they_can_within_the_timeout() {
        let (cluster, result) = commit_after(TRANSACTION_TIMEOUT_MS / 2, V1);

        assert_eq!(result, Ok(()));
        assert_eq!(committed(&cluster, "invoices"), ["a"]);
        findings(&cluster, []);
    }
}

/// micronaut-kafka 542.
mod an_idle_transactional_id_expires {
    use super::*;

    fn replaced_instance() -> (Cluster, Writer, Writer) {
        let cluster = shop().start().unwrap();
        let zombie = Writer::start(&cluster, "t", V1);
        let successor = Writer::start(&cluster, "t", V1);
        (cluster, zombie, successor)
    }

    #[test]
    fn the_instance_that_it_had_fenced_can_come_back() {
        let (cluster, mut zombie, mut successor) = replaced_instance();
        cluster.expire_transactional_id("t").unwrap();

        assert_eq!(successor.append(INVOICES, &["a"]), Err(ErrorCode::InvalidProducerIdMapping));
        assert_eq!(zombie.initialise(), Ok(()));
        assert!(zombie.id > successor.id && zombie.epoch == 0);
        assert_eq!(zombie.append(INVOICES, &["b"]), Ok(0));
        let [returned] = findings(&cluster, [Kind::ZombieReturned]);
        assert!(returned.steps.iter().any(|step| step.text.ends_with("was expired")), "{returned}");
    }

    #[test]
    fn healthy_a_live_id_keeps_it_out_and_the_owner_may_start_over() {
        let (cluster, mut zombie, mut successor) = replaced_instance();

        assert_eq!(zombie.initialise(), Err(ErrorCode::ProducerFenced));
        cluster.expire_transactional_id("t").unwrap();
        assert_eq!(successor.initialise(), Ok(()));
        findings(&cluster, []);
    }
}

/// rust-rdkafka 349.
mod committing_nothing_is_fatal {
    use super::*;

    #[test]
    fn the_coordinator_knows_of_no_transaction() {
        for protocol in [V1, V2] {
            let cluster = shop().start().unwrap();

            let result = Writer::start(&cluster, "t", protocol).end(Commit);

            assert_eq!(result, Err(ErrorCode::InvalidTxnState));
            let [empty] = findings(&cluster, [Kind::EmptyCommit]);
            assert_eq!(empty.blame, Blame::Application);
            assert!(empty.advice.contains("Skip the commit"), "{empty}");
        }
    }

    #[test]
    fn healthy_offsets_alone_are_enough() {
        let cluster = shop().start().unwrap();
        let mut writer = Writer::start(&cluster, "t", V1);
        writer.send_offset(&Member::join(&cluster), 0).unwrap();

        assert_eq!(writer.end(Commit), Ok(()));
        findings(&cluster, []);
    }
}
