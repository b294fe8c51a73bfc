//! Failures of consumers, and of the offsets that they commit.

use ktrial::verdict::{Blame, Kind, Outcome};
use ktrial::{Api, Cluster, Rule, Until};
use ktrial_wire::Outcome::{Abort, Commit};
use ktrial_wire::{Compression, ErrorCode, Marker};

use crate::support::Protocol::V1;
use crate::support::*;

fn bill(writer: &mut Writer, member: &Member, orders: &[&str], next_offset: i64) {
    writer.append(INVOICES, orders).unwrap();
    writer.send_offset(member, next_offset).unwrap();
    writer.end(Commit).unwrap();
}

/// kafka-go 1332.
mod aborted_records_reach_the_application {
    use super::*;

    fn bill_one_fetch(heed_aborted_list: bool) -> Cluster {
        let cluster = shop_with_orders(&[]);
        let mut upstream = Writer::start(&cluster, "upstream", V1);
        upstream.compression = Compression::Gzip;
        for (order, outcome) in [("a", Commit), ("b", Abort), ("c", Commit)] {
            upstream.append(ORDERS, &[order]).unwrap();
            upstream.end(outcome).unwrap();
        }

        let served = Connection::open(&cluster).fetch("orders", 0, 0).unwrap();
        let aborted = served.aborted_transactions.as_deref().unwrap();
        assert_eq!(aborted.iter().map(|txn| txn.first_offset).collect::<Vec<_>>(), [2]);
        let orders: Vec<_> = batches(&served)
            .iter()
            .filter(|batch| Marker::from_batch(batch).is_none())
            .filter(|batch| {
                !heed_aborted_list || batch.header().base_offset != aborted[0].first_offset
            })
            .flat_map(values)
            .collect();
        let orders: Vec<_> = orders.iter().map(String::as_str).collect();
        bill(&mut Writer::start(&cluster, "t", V1), &Member::join(&cluster), &orders, 6);
        cluster
    }

    #[test]
    fn filtering_is_left_to_the_client() {
        let cluster = bill_one_fetch(false);

        assert_eq!(committed(&cluster, "invoices"), ["a", "b", "c"]);
        let [dirty] = findings(&cluster, [Kind::AbortedInput]);
        assert_eq!(places(&dirty), ["b orders@2", "b invoices@1"]);
        assert!(dirty.advice.contains("The client must drop them"), "{dirty}");
    }

    #[test]
    fn healthy_the_client_drops_them() {
        assert_held_without_findings(&bill_one_fetch(true));
    }
}

/// kafkajs pull request 1256.
mod a_fetch_of_only_markers_stalls_the_consumer {
    use super::*;

    fn poll_twenty_times(step_over_markers: bool) -> Cluster {
        let cluster = shop().start().unwrap();
        let mut writer = Writer::start(&cluster, "t", V1);
        writer.add_partitions("orders", &[0]).unwrap();
        writer.end(Abort).unwrap();

        let (mut consumer, mut position) = (Connection::open(&cluster), 0);
        for _ in 0..20 {
            for batch in batches(&consumer.fetch("orders", 0, position).unwrap()) {
                assert_eq!(Marker::from_batch(&batch).unwrap().outcome, Abort);
                position += i64::from(step_over_markers);
            }
        }
        cluster
    }

    #[test]
    fn the_marker_is_written_although_no_record_was() {
        let [stalled] = findings(&poll_twenty_times(false), [Kind::StalledConsumer]);

        assert!(stalled.summary.contains("orders-0 at offset 0"), "{stalled}");
    }

    #[test]
    fn healthy_the_consumer_steps_over_it() {
        findings(&poll_twenty_times(true), []);
    }
}

/// spring-kafka 1587.
mod lag_stays_at_1 {
    use super::*;

    /// The end offset less the committed one, and the lag in the state.
    fn lags_at(offset: i64) -> (i64, u64) {
        let cluster = shop().start().unwrap();
        cluster.write_committed("orders", [("a", "a"), ("b", "b")]).unwrap();
        Member::join(&cluster).commit(offset).unwrap();
        let end = Connection::open(&cluster).fetch("orders", 0, 0).unwrap().high_watermark;
        let lag = cluster.state().groups[0].offsets[0].lag;

        let drained = Until::group_drained(GROUP, "orders").timeout(std::time::Duration::ZERO);
        assert_eq!(cluster.wait(drained).is_ok(), lag == 0);
        findings(&cluster, []);
        (end - offset, lag)
    }

    #[test]
    fn the_end_offset_counts_the_marker_and_the_state_does_not() {
        assert_eq!(lags_at(2), (1, 0));
    }

    #[test]
    fn healthy_an_unread_record_is_lag() {
        assert_eq!(lags_at(1), (2, 1));
    }
}

/// KIP-447 and aiokafka 844.
mod a_zombie_commits_after_a_rebalance {
    use super::*;

    fn wake_a_zombie(with_member_data: bool) -> (Cluster, Result<(), ErrorCode>) {
        let cluster = shop_with_orders(&["a"]);
        let (member, mut zombie) = (Member::join(&cluster), Writer::start(&cluster, "zombie", V1));
        zombie.append(INVOICES, &["a"]).unwrap();
        let pause = strand(&cluster, &zombie.add_offsets_request(), 3);
        cluster.evict_group(GROUP).unwrap();
        bill(&mut Writer::start(&cluster, "successor", V1), &Member::join(&cluster), &["a"], 1);

        pause.release().unwrap();
        let named = if with_member_data { member } else { Member::outsider(&cluster) };
        let result = zombie.send_offset(&named, 1);
        zombie.end(if result.is_ok() { Commit } else { Abort }).unwrap();
        (cluster, result)
    }

    #[test]
    fn without_member_data_it_is_accepted() {
        let (cluster, result) = wake_a_zombie(false);

        assert_eq!(result, Ok(()));
        let [twice, unfenced] = findings(&cluster, [Kind::Duplicated, Kind::CommitWithoutMember]);
        assert_eq!(places(&twice), ["a orders@0", "a invoices@0", "a invoices@1"]);
        assert_eq!((twice.blame, twice.advice), (Blame::Application, unfenced.advice));
    }

    #[test]
    fn healthy_with_member_data_it_is_refused() {
        let (cluster, result) = wake_a_zombie(true);

        assert_eq!(result, Err(ErrorCode::UnknownMemberId));
        assert_held_without_findings(&cluster);
    }
}

/// jepsen-io/redpanda commit fd61714.
mod no_rewind_after_an_abort {
    use super::*;

    fn abort_then_bill(orders: &[&str]) -> Cluster {
        let cluster = shop_with_orders(&["a", "b"]);
        cluster.add_fault(Rule::error("UNKNOWN_MEMBER_ID").api(Api::TxnOffsetCommit)).unwrap();
        let (member, mut writer) = (Member::join(&cluster), Writer::start(&cluster, "t", V1));
        writer.append(INVOICES, &["a"]).unwrap();
        assert_eq!(writer.send_offset(&member, 1), Err(ErrorCode::UnknownMemberId));
        writer.end(Abort).unwrap();
        bill(&mut writer, &member, orders, 2);
        cluster
    }

    #[test]
    fn the_next_commit_passes_the_aborted_input() {
        let cluster = abort_then_bill(&["b"]);

        let [lost] = findings(&cluster, [Kind::Lost]);
        assert_eq!((places(&lost), lost.blame), (vec!["a orders@0".into()], Blame::Application));
        assert!(lost.advice.contains("seek back"), "{lost}");
        let steps: Vec<_> = lost.steps.iter().map(|step| &step.text).collect();
        assert_eq!(
            steps,
            [
                "Produce #1 invoices-0@0",
                "TxnOffsetCommit #1 \"billing\" orders-0 to 1 (answered UNKNOWN_MEMBER_ID, and not applied)",
                "EndTxn #1 abort",
                "TxnOffsetCommit #2 \"billing\" orders-0 to 2",
                "EndTxn #2 commit",
            ]
        );
    }

    #[test]
    fn healthy_the_input_is_read_again() {
        assert_held_without_findings(&abort_then_bill(&["a", "b"]));
    }
}

/// librdkafka 1122.
mod offsets_are_committed_before_processing {
    use super::*;

    fn die_with_the_output_unsent(commit_first: bool) -> Cluster {
        let cluster = shop_with_orders(&["a"]);
        let output = produce_request("invoices", 0, batch(&["a"]).to_bytes());
        let unsent = strand(&cluster, &output, 11);
        if commit_first {
            assert_eq!(Member::join(&cluster).commit(1), Ok(()));
        }
        unsent.remove().unwrap();
        cluster
    }

    #[test]
    fn a_kill_loses_the_record() {
        let [lost] = findings(&die_with_the_output_unsent(true), [Kind::Lost]);

        assert_eq!(places(&lost), ["a orders@0"]);
        assert!(lost.advice.contains("committed before the output"), "{lost}");
    }

    #[test]
    fn healthy_the_successor_finds_it_unread() {
        let cluster = die_with_the_output_unsent(false);
        assert_eq!(cluster.verdict().outcome, Outcome::Inconclusive);

        let mut successor = Member::join(&cluster);
        assert_eq!(successor.stable_offset(), Ok(-1));
        successor.connection.produce("invoices", 0, &batch(&["a"])).unwrap();
        successor.commit(1).unwrap();
        assert_held_without_findings(&cluster);
    }
}
