//! Groups of five under the classic protocol, and their offsets.

use std::ops::Range;

use anyhow::Result;
use serde_json::{Value, json};

use super::acts::Act::*;
use super::scenarios;
use super::stage::{Request, Stage, items};
use super::steps::*;

const LONG_TIMEOUT_MS: i32 = 1_800_000;
const SHORT_TIMEOUT_MS: i32 = 20_000;
/// Version 0 of the consumer protocol's subscription, to a topic named `y`.
const SUBSCRIPTION: &str = "000000000001000179ffffffff";

/// Its first member leads it. Kafka's choice of another would depend on the members' random ids.
struct Group {
    id: String,
    coordinator: usize,
    generation: Value,
    members: [Member; 5],
    rebalance_timeout_ms: i32,
}

struct Member {
    id: Value,
    instance_id: Option<String>,
    session_timeout_ms: i32,
}

impl Group {
    fn new(stage: &Stage<'_>, coordinator: usize) -> Self {
        let member =
            |()| Member { id: "".into(), instance_id: None, session_timeout_ms: LONG_TIMEOUT_MS };
        Self {
            id: stage.id_on(coordinator, "g"),
            coordinator,
            generation: Value::Null,
            members: [(); 5].map(member),
            rebalance_timeout_ms: LONG_TIMEOUT_MS,
        }
    }

    async fn of_five(stage: &mut Stage<'_>, coordinator: usize) -> Result<Self> {
        let mut group = Self::new(stage, coordinator);
        group.gather(stage).await?;
        group.sync_all(stage, 0..5).await.map(|()| group)
    }

    /// The first member joins alone, and joins again once the others are waiting.
    async fn gather(&mut self, stage: &mut Stage<'_>) -> Result<()> {
        self.join_all(stage, 0..1).await?;
        let mut waiting = Vec::new();
        for member in 1..5 {
            waiting.push((member, stage.begin(self.join(member)).await?));
        }
        stage
            .wait_until(self.describe(), |it| items(&it["groups"][0]["members"]).len() == 5)
            .await?;
        self.join_all(stage, 0..1).await?;
        for (member, join) in waiting {
            self.learn(member, &stage.finish(join).await?);
        }
        Ok(())
    }

    async fn join_all(&mut self, stage: &mut Stage<'_>, members: Range<usize>) -> Result<()> {
        let mut waiting = Vec::new();
        for member in members {
            waiting.push((member, stage.begin(self.join(member)).await?));
        }
        for (member, join) in waiting {
            self.learn(member, &stage.finish(join).await?);
        }
        Ok(())
    }

    async fn sync_all(&self, stage: &mut Stage<'_>, members: Range<usize>) -> Result<()> {
        for member in members {
            stage.ask(self.sync(member)).await?;
        }
        Ok(())
    }

    /// Once the group has dropped its last member, the others make a generation without it.
    async fn go_on_as_four(&mut self, stage: &mut Stage<'_>) -> Result<()> {
        stage.ask_until(self.heartbeat(0), |answer| !succeeds(answer)).await?;
        self.join_all(stage, 0..4).await?;
        self.sync_all(stage, 0..4).await?;
        stage.ask(self.heartbeat(4)).await?;
        stage.ask(self.describe()).await.map(drop)
    }

    fn learn(&mut self, member: usize, joined: &Value) {
        if succeeds(joined) {
            self.members[member].id = joined["member_id"].clone();
            self.generation = joined["generation_id"].clone();
        }
    }

    fn request(&self, member: usize, api: &'static str, version: i16) -> Request {
        let Member { id, instance_id, .. } = &self.members[member];
        let fields =
            json!({"group_id": self.id, "member_id": id, "group_instance_id": instance_id});
        Request::new(self.coordinator, api, version, fields).sent_by(&format!("m{member}"))
    }

    /// In these versions a new member is taken at once, without first being sent back with an id.
    fn join(&self, member: usize) -> Request {
        let Member { instance_id, session_timeout_ms, .. } = &self.members[member];
        self.request(member, "JoinGroup", if instance_id.is_some() { 9 } else { 3 })
            .with("/session_timeout_ms", *session_timeout_ms)
            .with("/rebalance_timeout_ms", self.rebalance_timeout_ms)
            .with("/protocol_type", "consumer")
            .with("/protocols", json!([{"name": "range", "metadata": SUBSCRIPTION}]))
    }

    fn sync(&self, member: usize) -> Request {
        let assignments = self.members.iter().enumerate().filter(|_| member == 0);
        let assignments = assignments
            .map(|(index, it)| json!({"member_id": it.id, "assignment": format!("0{index}")}));
        self.request(member, "SyncGroup", 4)
            .with("/generation_id", self.generation.clone())
            .with("/assignments", Vec::from_iter(assignments))
    }

    fn heartbeat(&self, member: usize) -> Request {
        self.request(member, "Heartbeat", 4).with("/generation_id", self.generation.clone())
    }

    fn leave(&self, member: usize) -> Request {
        let members = json!([{"member_id": self.members[member].id}]);
        Request::new(
            self.coordinator,
            "LeaveGroup",
            5,
            json!({"group_id": self.id, "members": members}),
        )
    }

    fn commit(&self, member: usize, offset: i64) -> Request {
        commit_offset(self.coordinator, &self.id, offset)
            .with("/member_id", self.members[member].id.clone())
            .with("/generation_id_or_member_epoch", self.generation.clone())
    }

    fn describe(&self) -> Request {
        Request::new(self.coordinator, "DescribeGroups", 5, json!({"groups": [self.id]}))
    }
}

scenarios! {
    async fn one_of_five_leaves(stage) {
        let mut group = Group::of_five(stage, 2).await?;
        stage.ask(group.describe()).await?;
        stage.ask(group.leave(4)).await?;
        group.go_on_as_four(stage).await?;
    }

    async fn the_session_of_one_of_five_ends(stage) {
        let mut group = Group::new(stage, 3);
        group.members[4].session_timeout_ms = SHORT_TIMEOUT_MS;
        group.gather(stage).await?;
        group.sync_all(stage, 0..5).await?;
        group.go_on_as_four(stage).await?;
    }

    async fn one_of_five_does_not_sync_in_time(stage) {
        let mut group = Group { rebalance_timeout_ms: SHORT_TIMEOUT_MS, ..Group::new(stage, 1) };
        group.gather(stage).await?;
        group.sync_all(stage, 0..4).await?;
        group.go_on_as_four(stage).await?;
    }

    async fn one_of_five_does_not_rejoin_in_time(stage) {
        let mut group = Group { rebalance_timeout_ms: SHORT_TIMEOUT_MS, ..Group::new(stage, 2) };
        group.gather(stage).await?;
        group.sync_all(stage, 0..5).await?;
        let leader = stage.begin(group.join(0)).await?;
        stage.ask_until(group.heartbeat(1), |answer| !succeeds(answer)).await?;
        group.join_all(stage, 1..4).await?;
        stage.finish(leader).await?;
        stage.ask(group.heartbeat(4)).await?;
    }

    async fn a_group_of_five_outlives_its_coordinator(stage) {
        stage.create(&[&[1]], &[]).await?;
        let mut group = Group::of_five(stage, 3).await?;
        stage.ask(group.commit(2, 7)).await?;
        stage.reach(ThirdStopped).await?;
        group.coordinator = 1;
        for request in [group.describe(), group.heartbeat(3), fetch_offset(1, &group.id), group.commit(4, 8), group.sync(2)] {
            stage.ask(request).await?;
        }
    }

    async fn a_generation_that_was_not_synced_is_lost_with_its_coordinator(stage) {
        let mut group = Group::of_five(stage, 3).await?;
        let logged = group.generation.clone();
        stage.ask(group.leave(4)).await?;
        group.join_all(stage, 0..4).await?;
        stage.reach(ThirdStopped).await?;
        group.coordinator = 1;
        stage.ask(group.heartbeat(0)).await?;
        stage.ask(group.heartbeat(4).with("/generation_id", logged)).await?;
        stage.ask(group.describe()).await?;
    }

    async fn a_waiting_join_ends_when_its_coordinator_moves(stage) {
        let mut group = Group::of_five(stage, 2).await?;
        stage.reach(SecondBack).await?;
        group.coordinator = 1;
        let waiting = stage.begin(group.join(0)).await?;
        stage.ask_until(group.heartbeat(1), |answer| !succeeds(answer)).await?;
        stage.reach(CoordinatorsBack).await?;
        stage.finish(waiting).await?;
        stage.ask(group.heartbeat(1)).await?;
        stage.ask(group.heartbeat(1).sent_to(2)).await?;
    }

    async fn a_static_member_of_five_is_replaced_at_a_new_coordinator(stage) {
        let mut group = Group::new(stage, 3);
        for (index, member) in group.members.iter_mut().enumerate() {
            member.instance_id = Some(format!("i{index}"));
        }
        group.gather(stage).await?;
        group.sync_all(stage, 0..5).await?;
        stage.reach(ThirdStopped).await?;
        group.coordinator = 1;
        let from_the_replaced = group.heartbeat(2);
        let joined = stage.ask(group.join(2).with("/member_id", "")).await?;
        group.learn(2, &joined);
        for request in [group.sync(2), from_the_replaced, group.heartbeat(0)] {
            stage.ask(request).await?;
        }
    }

    async fn an_assignment_needs_the_minimum_in_sync(stage) {
        let mut group = Group { id: stage.id_in(3, "g"), ..Group::new(stage, 1) };
        group.gather(stage).await?;
        group.sync_all(stage, 0..5).await?;
        stage.reach(SecondStopped).await?;
        stage.ask(group.heartbeat(0)).await?;
        stage.ask(group.leave(4)).await?;
        group.join_all(stage, 0..4).await?;
        stage.ask(group.sync(0)).await?;
        stage.reach(ThirdBack).await?;
        group.go_on_as_four(stage).await?;
    }

    async fn an_assignment_must_fit_in_a_batch(stage) {
        // Encoding it holds up the other scripts, so it waits until none is racing a timer.
        stage.reach(SecondBack).await?;
        let mut group = Group::new(stage, 1);
        group.gather(stage).await?;
        stage.ask(group.sync(0).with("/assignments/0/assignment", "00".repeat(1_100_000))).await?;
        stage.ask(group.heartbeat(1)).await?;
    }

    async fn offsets_need_the_minimum_in_sync(stage) {
        stage.create(&[&[1]], &[]).await?;
        let group = stage.id_in(6, "g");
        for (act, offset) in [(ThirdStopped, 1), (SecondStopped, 2), (ThirdBack, 3)] {
            stage.reach(act).await?;
            stage.ask(fetch_offset(1, &group)).await?;
            stage.ask(commit_offset(1, &group, offset)).await?;
            stage.ask(fetch_offset(1, &group)).await?;
            stage.ask(fetch_offset(1, &group).with("/require_stable", false)).await?;
        }
    }

    async fn offsets_keep_their_leader_epoch_from_one_coordinator_to_the_next(stage) {
        stage.create(&[&[1]], &[]).await?;
        let group = stage.id_in(4, "g");
        stage.ask(commit_offset(2, &group, 7).with(&format!("{PARTITION}/committed_leader_epoch"), 4)).await?;
        for (act, coordinator) in [(SecondStopped, 1), (CoordinatorsBack, 2)] {
            stage.reach(act).await?;
            stage.ask(fetch_offset(coordinator, &group)).await?;
        }
    }

    async fn an_offset_expires(stage) {
        stage.create(&[&[1]], &[]).await?;
        let group = stage.id_on(3, "g");
        stage.ask(commit_offset(3, &group, 7).in_version(2).with("/retention_time_ms", 2000)).await?;
        stage.ask_until(fetch_offset(3, &group), |it| first_partition(it)["committed_offset"] == -1).await?;
        wait_a_while().await;
        stage.ask(Request::new(3, "DescribeGroups", 6, json!({"groups": [group]}))).await?;
    }
}
