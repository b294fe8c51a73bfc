//! N members of one group, under each protocol, on a topic of N partitions.

use anyhow::Result;
use ktrial::{Cluster, Until};
use ktrial_raw_client::{GroupMember, checked, text};
use ktrial_wire::messages::*;

use super::{Results, Scene, connect, pending};

const PATIENCE_MS: i32 = 1_800_000;

pub(super) async fn measure(size: usize, results: &mut Results) -> Result<()> {
    let builder = Cluster::builder().topic("orders", size as i32);
    let builder = builder.set("max.connections", i32::MAX).set("message.max.bytes", i32::MAX);
    // Members join one by one, so the first must not expire while the others linger or wait for CPU.
    let builder = builder
        .set("group.coordinator.append.linger.ms", 0)
        .set("group.consumer.session.timeout.ms", PATIENCE_MS)
        .set("group.consumer.max.session.timeout.ms", PATIENCE_MS);
    consumers(&mut Scene::start(builder.clone(), size, results).await?).await?;
    classic(&mut Scene::start(builder, size, results).await?).await
}

async fn consumers(scene: &mut Scene<'_>) -> Result<()> {
    let cluster = scene.cluster.clone();
    let _waiting = pending(&cluster, [Until::group_stable("billing", scene.size + 1)])?;
    let heartbeat = |number, epoch| {
        ConsumerGroupHeartbeatRequest::default()
            .with_group_id(text("billing"))
            .with_member_id(text(&format!("member-{number}")))
            .with_member_epoch(epoch)
            .with_rebalance_timeout_ms(PATIENCE_MS)
            .with_subscribed_topic_names(Some(vec![text("orders")]))
            .with_topic_partitions(Some(Vec::new()))
    };
    let joined = scene.each("ConsumerGroupHeartbeat, to join", 1, |it| heartbeat(it, 0)).await?;
    let follow = |it: usize| heartbeat(it, joined[it].member_epoch);
    scene.each("ConsumerGroupHeartbeat, to take partitions", 1, follow).await?;
    let describe = ConsumerGroupDescribeRequest::default().with_group_ids(vec![text("billing")]);
    scene.listing("ConsumerGroupDescribe", 0, describe).await?;
    scene.reports("N members")?;
    scene.each("ConsumerGroupHeartbeat, to leave", 1, |it| heartbeat(it, -1)).await.map(drop)
}

async fn classic(scene: &mut Scene<'_>) -> Result<()> {
    let join = |member: &GroupMember| member.join_request(PATIENCE_MS, PATIENCE_MS);
    let newcomer = GroupMember::new("billing");
    let identity = |joined: JoinGroupResponse| GroupMember {
        id: joined.member_id,
        generation: joined.generation_id,
        ..newcomer.clone()
    };
    let leader =
        identity(scene.session.call(&join(&newcomer), 3, |it| checked(it.error_code)).await?);
    let mut sessions = Vec::new();
    for _ in 1..scene.size {
        sessions.push(connect(&scene.cluster).await?);
    }
    let rebalance = async |scene: &mut Scene<'_>| {
        for session in &mut sessions {
            session.send(&join(&newcomer), 3).await?;
        }
        // The rebalance ends when the leader joins again, so it lets all the others go first.
        while scene.cluster.state().groups[0].members.len() < scene.size {
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
        let again = scene.session.call(&join(&leader), 3, |it| checked(it.error_code)).await?;
        let mut members = vec![identity(again)];
        for session in &mut sessions {
            members.push(identity(session.receive::<JoinGroupRequest>(3).await?));
        }
        Ok(members)
    };
    let members = scene.requests("JoinGroup", rebalance).await?;
    scene.each("SyncGroup", 3, |it| members[it].sync_request()).await?;
    scene.each("Heartbeat", 3, |it| members[it].heartbeat_request()).await?;
    let leave = |it: usize| {
        let GroupMember { group, id, .. } = members[it].clone();
        LeaveGroupRequest::default().with_group_id(group).with_member_id(id)
    };
    scene.each("LeaveGroup", 2, leave).await.map(drop)
}
