//! What the cluster keeps running totals and indexes of, beside what it would find by looking.

use std::task::{Context, Waker};

use ktrial::{Cluster, NewRecord, Topic, Until};
use ktrial_wire::Outcome::{Abort, Commit};
use ktrial_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use ktrial_wire::messages::{ConsumerGroupHeartbeatRequest, ListOffsetsRequest};

use crate::support::*;

#[test]
fn the_lag_from_any_offset_is_what_a_consumer_would_get() {
    let orders = Topic::new("orders", 1).set("cleanup.policy", "compact,delete");
    let cluster = Cluster::builder().start().unwrap();
    cluster.create_topic_with(orders).unwrap();
    let mut member = Member::outsider(&cluster);
    let mut writers = ["one", "two"].map(|id| Writer::start(&cluster, id, Protocol::V2));
    let mut check = || {
        let records = cluster.committed_records("orders").unwrap();
        for offset in 0..=cluster.state().topics[0].partitions[0].end_offset {
            member.commit(offset).unwrap();
            let left = records.iter().filter(|record| record.offset >= offset).count();
            assert_eq!(cluster.state().groups[0].offsets[0].lag, left as u64, "from {offset}");
        }
    };

    for outcomes in [[Commit, Abort], [Abort, Commit], [Commit, Commit]] {
        for turn in [0, 1, 0] {
            writers[turn].append(ORDERS, &["a", "b"]).unwrap();
        }
        for (writer, outcome) in writers.iter_mut().zip(outcomes) {
            writer.end(outcome).unwrap();
            check();
        }
    }
    delete_records(&cluster, "orders", 1);
    check();
    cluster.clean_topic("orders").unwrap();
    check();
}

#[test]
fn a_pending_wait_counts_the_records_of_every_partition() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let _entered = runtime.enter();
    let cluster = cluster();
    let until = Until::records_committed("orders", 3);
    let mut wait = std::pin::pin!(cluster.wait_async(until));
    let mut is_over = || wait.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready();
    let to = |partition| [NewRecord::new().partition(partition)];

    assert!(!is_over());
    cluster.write("orders", to(0)).unwrap();
    cluster.write_aborted("orders", to(1)).unwrap();
    let open = cluster.write_open("orders", to(1)).unwrap();
    cluster.write("orders", to(1)).unwrap();
    assert!(!is_over());
    open.commit().unwrap();
    assert!(is_over());
}

#[test]
fn a_timestamp_is_found_among_others_that_are_out_of_order() {
    let cluster = shop().start().unwrap();
    let stamps = [50, 10, 30, 20, 40];
    cluster.write("orders", stamps.map(|ms| NewRecord::new().timestamp(TIMESTAMP + ms))).unwrap();
    let find = |timestamp| {
        let wanted = ListOffsetsPartition::default().with_timestamp(timestamp);
        let topic =
            ListOffsetsTopic::default().with_name(text("orders")).with_partitions(vec![wanted]);
        let request = ListOffsetsRequest::default().with_topics(vec![topic]);
        Connection::open(&cluster).call(&request, 7).topics[0].partitions[0].offset
    };
    let wanted = [TIMESTAMP + 15, TIMESTAMP + 35, TIMESTAMP + 45, /* the greatest */ -3];

    assert_eq!(wanted.map(find), [0, 0, 0, 0]);
    delete_records(&cluster, "orders", 1);
    assert_eq!(wanted.map(find), [2, 4, -1, 4]);
}

/// A debug build also compares each join's targets with those of a whole assignment.
#[test]
fn members_that_join_one_by_one_end_with_even_shares() {
    const MEMBERS: usize = 24;

    for partitions in [1, 7, 24, 60, 200] {
        let cluster = Cluster::builder().topic("orders", partitions).start().unwrap();
        let mut connection = Connection::open(&cluster);
        let mut epochs = [0; MEMBERS];
        // In each heartbeat a member says that it owns nothing, so none holds up another.
        for member in (0..MEMBERS).cycle().take(3 * MEMBERS) {
            let request = ConsumerGroupHeartbeatRequest::default()
                .with_group_id(text(GROUP))
                .with_member_id(text(&format!("member-{member}")))
                .with_member_epoch(epochs[member])
                .with_rebalance_timeout_ms(60_000)
                .with_subscribed_topic_names(Some(vec![text("orders")]))
                .with_topic_partitions(Some(Vec::new()));
            let response = connection.call(&request, 1);
            checked(response.error_code).unwrap();
            epochs[member] = response.member_epoch;
        }

        let group = cluster.state().groups.remove(0);
        let shares: Vec<_> = group.members.iter().map(|member| member.partitions.len()).collect();
        let least = partitions as usize / MEMBERS;
        assert_eq!((&*group.state, shares.iter().sum()), ("Stable", partitions as usize));
        assert!(shares.iter().all(|share| (least..=least + 1).contains(share)), "{shares:?}");
    }
}

#[test]
fn a_long_fixture_is_one_transaction() {
    let cluster = cluster();
    let records = || vec![NewRecord::new(); 5000];

    cluster.write_aborted("orders", records()).unwrap();
    cluster.write_committed("orders", records()).unwrap();

    assert_eq!(cluster.committed_records("orders").unwrap().len(), 5000);
    assert_eq!(cluster.state().transactions.len(), 2);
}
