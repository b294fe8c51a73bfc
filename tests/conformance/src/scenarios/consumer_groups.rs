//! Groups of five under the consumer protocol of KIP-848.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::acts::Act::*;
use super::scenarios;
use super::stage::{Request, Stage, items, number};
use super::steps::*;

const LONG_TIMEOUT_MS: i32 = 1_800_000;
const SHORT_TIMEOUT_MS: i32 = 10_000;
const LEAVING_EPOCH: i32 = -1;

struct Group {
    id: String,
    coordinator: usize,
    assignor: &'static str,
    members: BTreeMap<usize, Member>,
}

struct Member {
    epoch: i64,
    owned: Value,
}

impl Group {
    /// Creates a topic of seven partitions, and has five members share them. The group is in
    /// `partition` of its log.
    async fn of_five(
        stage: &mut Stage<'_>,
        partition: usize,
        assignor: &'static str,
    ) -> Result<Self> {
        stage.create(&[&[1][..]; 7], &[]).await?;
        // The coordinator hears of a topic a little after its broker does.
        wait_a_while().await;
        let (id, coordinator) = (stage.id_in(partition, "g"), partition % 3 + 1);
        let mut group = Self { id, coordinator, assignor, members: BTreeMap::new() };
        for member in 0..5 {
            group.send(stage, member, group.join(member)).await?;
        }
        group.reconcile(stage).await.map(|()| group)
    }

    /// In three rounds, members hear what to give up, give it up, and get what the others gave up.
    async fn reconcile(&mut self, stage: &mut Stage<'_>) -> Result<()> {
        for member in Vec::from_iter(self.members.keys().copied()).repeat(3) {
            self.send(stage, member, self.heartbeat(member)).await?;
        }
        stage.ask(self.describe()).await.map(drop)
    }

    async fn send(&mut self, stage: &mut Stage<'_>, member: usize, request: Request) -> Result<()> {
        let answer = stage.ask(request).await?;
        if succeeds(&answer) {
            let member =
                self.members.entry(member).or_insert(Member { epoch: 0, owned: json!([]) });
            member.epoch = number(&answer["member_epoch"]);
            if let Some(assignment) = answer.get("assignment") {
                member.owned = items(&assignment["topic_partitions"]).into();
            }
        }
        Ok(())
    }

    fn request(&self, member: usize) -> Request {
        let fields = json!({"group_id": self.id, "member_id": format!("m{member}")});
        Request::new(self.coordinator, "ConsumerGroupHeartbeat", 1, fields)
    }

    fn join(&self, member: usize) -> Request {
        self.request(member)
            .with("/rebalance_timeout_ms", LONG_TIMEOUT_MS)
            .with("/server_assignor", self.assignor)
            .with("/subscribed_topic_names", json!([TOPIC]))
            .with("/topic_partitions", json!([]))
    }

    fn heartbeat(&self, member: usize) -> Request {
        let Member { epoch, owned } = &self.members[&member];
        self.request(member).with("/member_epoch", *epoch).with("/topic_partitions", owned.clone())
    }

    fn leave(&self, member: usize) -> Request {
        self.request(member).with("/member_epoch", LEAVING_EPOCH)
    }

    fn commit(&self, member: usize, offset: i64) -> Request {
        commit_offset(self.coordinator, &self.id, offset)
            .with("/member_id", format!("m{member}"))
            .with("/generation_id_or_member_epoch", self.members[&member].epoch)
    }

    fn describe(&self) -> Request {
        Request::new(self.coordinator, "ConsumerGroupDescribe", 1, json!({"group_ids": [self.id]}))
    }
}

async fn lose_one_of_five(stage: &mut Stage<'_>, assignor: &'static str) -> Result<()> {
    let mut group = Group::of_five(stage, 1, assignor).await?;
    stage.ask(group.leave(1)).await?;
    group.members.remove(&1);
    group.reconcile(stage).await
}

scenarios! {
    async fn five_consumers_share_by_range(stage) {
        lose_one_of_five(stage, "range").await?;
    }

    async fn five_consumers_share_uniformly(stage) {
        lose_one_of_five(stage, "uniform").await?;
    }

    async fn five_consumers_get_new_partitions(stage) {
        let mut group = Group::of_five(stage, 2, "range").await?;
        let fields = json!({"topics": [{"name": TOPIC, "count": 10, "assignments": null}], "timeout_ms": 60_000});
        stage.ask(Request::new(1, "CreatePartitions", 3, fields)).await?;
        stage.wait_until(metadata(3), |it| items(&it["topics"][0]["partitions"]).len() == 10).await?;
        wait_a_while().await;
        group.reconcile(stage).await?;
    }

    async fn five_consumers_outlive_their_coordinator_in_a_rebalance(stage) {
        let mut group = Group::of_five(stage, 2, "range").await?;
        stage.ask(group.leave(0)).await?;
        group.members.remove(&0);
        group.send(stage, 2, group.heartbeat(2)).await?;
        stage.reach(ThirdStopped).await?;
        group.coordinator = 1;
        stage.ask(group.describe()).await?;
        stage.ask(group.commit(3, 7)).await?;
        group.reconcile(stage).await?;
    }

    async fn a_consumer_that_does_not_revoke_in_time_is_removed(stage) {
        let mut group = Group::of_five(stage, 0, "range").await?;
        stage.ask(group.leave(0)).await?;
        let slow = group.heartbeat(2).with("/rebalance_timeout_ms", SHORT_TIMEOUT_MS);
        stage.ask(slow).await?;
        stage.ask_until(group.describe(), |it| items(&it["groups"][0]["members"]).len() == 3).await?;
        stage.ask(group.heartbeat(2)).await?;
        stage.ask(group.commit(2, 7)).await?;
        group.members.retain(|member, _| ![0, 2].contains(member));
        group.reconcile(stage).await?;
    }

    async fn consumers_join_and_leave_only_with_the_minimum_in_sync(stage) {
        let mut group = Group::of_five(stage, 9, "range").await?;
        stage.reach(SecondStopped).await?;
        for request in [group.heartbeat(0), group.join(5), group.leave(4), group.commit(0, 7), group.describe()] {
            stage.ask(request).await?;
        }
        stage.reach(ThirdBack).await?;
        group.send(stage, 5, group.join(5)).await?;
        group.reconcile(stage).await?;
    }
}
