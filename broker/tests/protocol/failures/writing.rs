//! Failures of single writes.

use ktrial::verdict::{Blame, Kind, Outcome};
use ktrial::{Api, Cluster, Fault, Rule};
use ktrial_wire::ErrorCode;
use ktrial_wire::Outcome::{Abort, Commit};

use crate::support::Protocol::{V1, V2};
use crate::support::*;

/// KIP-890 and KIP-664.
mod a_late_produce_hangs_a_transaction_or_joins_the_next {
    use super::*;

    fn abort_ahead_of_a_write(verify: &str, protocol: Protocol) -> (Cluster, Writer, Fault) {
        let cluster =
            shop().set("transaction.partition.verification.enable", verify).start().unwrap();
        let mut writer = Writer::start(&cluster, "t", protocol);
        writer.append(INVOICES, &["first"]).unwrap();
        let request = writer.produce_request(INVOICES, 1, &["late"]);
        let late = strand(&cluster, &request, protocol.produce_version());
        writer.end(Abort).unwrap();
        (cluster, writer, late)
    }

    #[test]
    fn without_verification_it_hangs() {
        let (cluster, _, late) = abort_ahead_of_a_write("false", V1);

        late.release().unwrap();
        cluster.advance_clock(std::time::Duration::from_secs(3600));
        cluster.write("invoices", [("behind", "behind")]).unwrap();

        assert!(committed(&cluster, "invoices").is_empty());
        let state = cluster.state();
        let log =
            &state.topics.iter().find(|topic| topic.name == "invoices").unwrap().partitions[0];
        assert!(log.stable_offset == 2 && log.held_by.as_ref().unwrap().hanging, "{state}");
        let [hanging] = findings(&cluster, [Kind::HangingTransaction]);
        assert_eq!(places(&hanging), ["late invoices@2"]);
        assert_eq!(hanging.blame, Blame::Protocol);
    }

    #[test]
    fn once_the_partition_is_added_again_it_joins_the_next() {
        let (cluster, mut writer, late) = abort_ahead_of_a_write("true", V1);

        writer.add_partitions("invoices", &[0]).unwrap();
        late.release().unwrap();
        writer.end(Commit).unwrap();

        assert_eq!(committed(&cluster, "invoices"), ["late"]);
        let [misplaced] = findings(&cluster, [Kind::MisplacedWrite]);
        assert_eq!(places(&misplaced), ["late invoices@2"]);
        assert_eq!(misplaced.blame, Blame::Protocol);
        assert!(misplaced.advice.contains("KAFKA-17754"), "{misplaced}");
    }

    #[test]
    fn healthy_verification_refuses_it_between_transactions() {
        let (cluster, _, late) = abort_ahead_of_a_write("true", V1);

        late.release().unwrap();

        assert!(cluster.history().to_string().contains("TRANSACTION_ABORTABLE (applied late)"));
        findings(&cluster, []);
    }

    #[test]
    fn healthy_version_2_refuses_it_in_the_next() {
        let (cluster, mut writer, late) = abort_ahead_of_a_write("true", V2);

        writer.append(INVOICES, &["next"]).unwrap();
        late.release().unwrap();
        writer.end(Commit).unwrap();

        assert_eq!(committed(&cluster, "invoices"), ["next"]);
        findings(&cluster, []);
    }
}

/// redpanda 3039.
mod a_retry_is_written_twice {
    use super::*;

    fn retry_with_a_new_leader(epoch: i16) -> (Cluster, Result<i64, ErrorCode>) {
        let cluster = shop().brokers(2).start().unwrap();
        let first = idempotent_batch((7, 0), 0, &["a"]);
        send_unheard(&cluster, &produce_request("orders", 0, first.to_bytes()), 11);
        cluster.move_leader("orders", 0, 2).unwrap();
        let retry = idempotent_batch((7, epoch), 0, &["a"]);
        let result = Connection::to_broker(&cluster, 2).produce("orders", 0, &retry);
        (cluster, result)
    }

    #[test]
    fn a_new_epoch_makes_it_a_new_write() {
        let (cluster, result) = retry_with_a_new_leader(1);

        assert_eq!(result, Ok(1));
        assert_eq!(committed(&cluster, "orders"), ["a", "a"]);
        let [resent] = findings(&cluster, [Kind::ResentRecords]);
        assert_eq!(places(&resent), ["a orders@0", "a orders@1"]);
    }

    #[test]
    fn healthy_the_new_leader_recognises_the_same_numbers() {
        let (cluster, result) = retry_with_a_new_leader(0);

        assert_eq!(result, Ok(0));
        assert_eq!(committed(&cluster, "orders"), ["a"]);
        findings(&cluster, []);
    }
}

/// franz-go 1217.
mod a_reused_sequence_swallows_new_data {
    use super::*;

    fn after_a_timeout_send(value: &str) -> Cluster {
        let cluster = shop().start().unwrap();
        cluster.add_fault(Rule::error_after_apply("REQUEST_TIMED_OUT").api(Api::Produce)).unwrap();
        let mut connection = Connection::open(&cluster);
        let mut send =
            |value| connection.produce("orders", 0, &idempotent_batch((7, 0), 0, &[value]));

        assert_eq!(send("a"), Err(ErrorCode::RequestTimedOut));
        assert_eq!(send(value), Ok(0));
        assert_eq!(committed(&cluster, "orders"), ["a"]);
        cluster
    }

    #[test]
    fn it_is_acknowledged_and_not_stored() {
        let cluster = after_a_timeout_send("b");

        let [swallowed] = findings(&cluster, [Kind::SwallowedWrite]);
        assert_eq!(places(&swallowed), ["b orders@0"]);
        assert_eq!(swallowed.blame, Blame::Application);
        assert_eq!(cluster.verdict().outcome, Outcome::Broken, "this needs no promise");
    }

    #[test]
    fn healthy_the_same_records_are_a_repeat() {
        findings(&after_a_timeout_send("a"), []);
    }
}
