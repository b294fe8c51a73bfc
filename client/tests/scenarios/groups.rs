use std::sync::{Arc, Mutex};
use std::time::Duration;

use ktrial_client::{Consumer, ConsumerBuilder, Event, GroupProtocol, Rebalance, Record};

use crate::stage::{Stage, soon, take};

/// Makes a test for each group protocol from each of the functions named.
macro_rules! under_every_protocol {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            use super::{GroupProtocol, soon, $scenario};

            #[tokio::test]
            async fn range() {
                soon($scenario(GroupProtocol::Range)).await;
            }

            #[tokio::test]
            async fn cooperative_sticky() {
                soon($scenario(GroupProtocol::CooperativeSticky)).await;
            }

            #[tokio::test]
            async fn consumer() {
                soon($scenario(GroupProtocol::Consumer)).await;
            }
        }
    )*};
}
pub(crate) use under_every_protocol;

under_every_protocol!(
    members_share_partitions_and_take_over_from_one_that_leaves,
    a_revoked_partition_is_committed_before_it_moves,
    a_member_that_stops_polling_loses_its_partitions,
    a_topic_created_after_subscribing_is_assigned,
    a_static_member_hands_its_partitions_to_its_successor,
);

async fn join(stage: &Stage, member: ConsumerBuilder) -> Consumer {
    member.subscribe([&*stage.name]).await.unwrap()
}

/// Polls the members, ignoring messages, until each has `share` partitions.
async fn settle(members: [&mut Consumer; 2], share: usize) {
    let [first, second] = members;
    while first.assignment().len() != share || second.assignment().len() != share {
        tokio::select! {
            event = first.next_event() => event.unwrap(),
            event = second.next_event() => event.unwrap(),
        };
    }
}

async fn members_share_partitions_and_take_over_from_one_that_leaves(protocol: GroupProtocol) {
    let stage = Stage::new(4).await;
    let changes = Arc::new(Mutex::new(Vec::new()));
    let log = changes.clone();
    let first = stage.member().protocol(protocol);
    let first = first.on_rebalance(move |change| log.lock().unwrap().push(change.clone()));
    let mut first = join(&stage, first).await;
    while first.assignment().len() < 4 {
        first.next_event().await.unwrap();
    }

    let mut second = join(&stage, stage.member().protocol(protocol)).await;
    settle([&mut first, &mut second], 2).await;
    assert!(first.assignment().iter().all(|partition| !second.assignment().contains(partition)));
    let revoked = changes.lock().unwrap().iter().find_map(|change| match change {
        Rebalance::Revoked(partitions) => Some(partitions.len()),
        _ => None,
    });
    assert_eq!(revoked, Some(if protocol == GroupProtocol::Range { 4 } else { 2 }));

    let group = stage.admin.describe_group(&stage.name).await.unwrap();
    let id = second.group_metadata().unwrap().member_id().to_owned();
    let mut described = group.members.into_iter().find(|it| it.member_id == id).unwrap().assignment;
    described.sort();
    assert_eq!(described, second.assignment());

    let orphan = second.assignment()[0].partition();
    second.close().await.unwrap();
    stage.write(orphan, ["orphan"]).await;
    assert_eq!(take(&mut first, 1).await, ["orphan"]);
}

async fn a_revoked_partition_is_committed_before_it_moves(protocol: GroupProtocol) {
    let stage = Stage::new(2).await;
    stage.write(0, ["a"]).await;
    stage.write(1, ["b"]).await;
    let member = stage.member().protocol(protocol).auto_commit(Duration::from_secs(3600));
    let mut first = join(&stage, member.clone()).await;
    take(&mut first, 2).await;

    let mut second = join(&stage, member).await;
    settle([&mut first, &mut second], 1).await;
    let moved = second.assignment().remove(0);
    assert_eq!(stage.committed_offset(moved.partition()).await, 1);
    assert_eq!(second.position(&moved).await, Ok(1));
}

async fn a_member_that_stops_polling_loses_its_partitions(protocol: GroupProtocol) {
    let stage = Stage::new(1).await;
    stage.write(0, ["a"]).await;
    let slow = stage.member().protocol(protocol).max_poll_interval(Duration::from_secs(1));
    let mut slow = join(&stage, slow).await;
    take(&mut slow, 1).await;
    while !stage.admin.describe_group(&stage.name).await.unwrap().members.is_empty() {
        // Asking costs a request, so ask at the pace of the heartbeats.
        tokio::time::sleep(Duration::from_millis(50)).await;
    }

    assert_eq!(slow.commit().await.unwrap_err().code().unwrap(), "UNKNOWN_MEMBER_ID");
    let lost = Rebalance::Lost(vec![stage.partition(0)]);
    assert_eq!(slow.next_event().await, Ok(Event::Rebalance(lost)));
    assert_eq!(take(&mut slow, 1).await, ["a"]);
}

async fn a_topic_created_after_subscribing_is_assigned(protocol: GroupProtocol) {
    let stage = Stage::new(1).await;
    let member = stage.member().protocol(protocol).subscribe([format!("{}-late", stage.name)]);
    let mut member = member.await.unwrap();
    assert_eq!(member.next_event().await, Ok(Event::Rebalance(Rebalance::Assigned(vec![]))));

    let late = stage.another_topic("late", 1).await;
    let producer = stage.client.producer().connect().await.unwrap();
    producer.send(Record::to(late).value("at last")).await.unwrap();
    assert_eq!(take(&mut member, 1).await, ["at last"]);
}

async fn a_static_member_hands_its_partitions_to_its_successor(protocol: GroupProtocol) {
    let stage = Stage::new(1).await;
    stage.write(0, ["a", "b"]).await;
    let member = stage.member().protocol(protocol).instance_id("only");
    let mut first = join(&stage, member.clone()).await;
    take(&mut first, 1).await;
    first.commit().await.unwrap();
    first.close().await.unwrap();
    let group = stage.admin.describe_group(&stage.name).await.unwrap();
    assert_eq!(group.members[0].instance_id.as_deref(), Some("only"));

    assert_eq!(take(&mut join(&stage, member).await, 1).await, ["b"]);
}

#[tokio::test]
async fn a_pattern_subscribes_to_the_topics_that_match() {
    let stage = Stage::new(1).await;
    let matching = stage.another_topic("yes", 1).await;
    let member = stage.member().server_assignor("range");
    let mut member = member.subscribe_matching(format!("{}-y.*", stage.name)).await.unwrap();
    while member.assignment().is_empty() {
        soon(member.next_event()).await.unwrap();
    }
    assert_eq!(member.assignment(), stage.admin.partitions(&matching).await.unwrap());
    assert_eq!(stage.admin.describe_group(&stage.name).await.unwrap().assignor, "range");
}

#[tokio::test]
async fn a_member_that_the_group_refuses_reports_why_at_every_poll() {
    let stage = Stage::new(1).await;
    let mut first = join(&stage, stage.member()).await;
    soon(first.next_event()).await.unwrap();
    let mut misfit = join(&stage, stage.member().protocol(GroupProtocol::CooperativeSticky)).await;
    for _ in 0..2 {
        let error = soon(misfit.poll()).await.unwrap_err();
        assert_eq!(error.code().unwrap(), "INCONSISTENT_GROUP_PROTOCOL");
    }
}
