//! The faults of a schedule, and how each is brought about.

use std::time::Duration;

use ktrial::{Api, Operation, Rule};
use proptest::prelude::*;
use proptest::sample::select;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::actors::{BILLING, READERS, Role};
use crate::checks;
use crate::world::{TOPICS, World};

/// A number that picks an actor, partition or broker is taken modulo how many there are.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Mishap {
    LostRequest {
        api: Api,
        nth: u64,
    },
    LostReply {
        api: Api,
        nth: u64,
    },
    LateRequest {
        api: Api,
        nth: u64,
        ms: u64,
    },
    LateReply {
        api: Api,
        nth: u64,
        ms: u64,
    },
    Throttle {
        api: Api,
        nth: u64,
        ms: u64,
    },
    /// For a while, one partition of a request fails, and the others do not.
    UnknownPartition {
        api: Api,
        topic: usize,
        partition: i32,
        ms: u64,
    },
    RetriableError {
        api: Api,
        nth: u64,
    },
    /// The request takes effect, and its client is told to retry.
    ErrorAfterApply {
        api: Api,
        nth: u64,
    },
    AbortableError {
        nth: u64,
    },
    Crash {
        actor: usize,
    },
    /// A worker pauses in its next transaction and is evicted. A successor may take its id.
    Zombie {
        worker: usize,
        ms: u64,
        replaced: bool,
    },
    CutOff {
        actor: usize,
        ms: u64,
    },
    Rebalance,
    TransactionTimeout,
    LeaderMove {
        topic: usize,
        partition: i32,
        to: i32,
    },
    BrokerOutage {
        broker: i32,
        ms: u64,
    },
    CrashBetweenMarkers {
        nth: u64,
        written: usize,
    },
    CoordinatorCrash,
    /// For a while, a broker copies nothing of one of the [`LOGS`], or of any.
    LaggingFollower {
        broker: i32,
        log: Option<usize>,
        ms: u64,
    },
    /// For a while no follower copies one of the [`LOGS`], and then each of its leaders fails.
    LostTail {
        log: usize,
        ms: u64,
    },
}

const LOGS: [&str; 5] =
    [TOPICS[0], TOPICS[1], TOPICS[2], "__consumer_offsets", "__transaction_state"];

const APIS: &[Api] = &[
    Api::Produce,
    Api::Produce,
    Api::EndTxn,
    Api::EndTxn,
    Api::TxnOffsetCommit,
    Api::AddPartitionsToTxn,
    Api::AddOffsetsToTxn,
    Api::InitProducerId,
    Api::Fetch,
    Api::OffsetFetch,
    Api::OffsetCommit,
    Api::JoinGroup,
    Api::SyncGroup,
    Api::ConsumerGroupHeartbeat,
];

const APIS_WITH_PARTITIONS: &[Api] = &[
    Api::Metadata,
    Api::Produce,
    Api::Fetch,
    Api::ListOffsets,
    Api::AddPartitionsToTxn,
    Api::TxnOffsetCommit,
    Api::OffsetCommit,
];

pub(crate) fn mishaps() -> impl Strategy<Value = Mishap> {
    let request = || (select(APIS), 1..4u64);
    // Longer than a request's timeout, a session's, or a transaction's.
    let span = || select(&[50, 1100, 1300, 2500, 4500u64][..]);
    prop_oneof![
        2 => request().prop_map(|(api, nth)| Mishap::LostRequest { api, nth }),
        4 => request().prop_map(|(api, nth)| Mishap::LostReply { api, nth }),
        4 => (request(), span()).prop_map(|((api, nth), ms)| Mishap::LateRequest { api, nth, ms }),
        3 => (request(), span()).prop_map(|((api, nth), ms)| Mishap::LateReply { api, nth, ms }),
        1 => (request(), span()).prop_map(|((api, nth), ms)| Mishap::Throttle { api, nth, ms }),
        2 => (select(APIS_WITH_PARTITIONS), 0..TOPICS.len(), 0..3, span())
            .prop_map(|(api, topic, partition, ms)| Mishap::UnknownPartition { api, topic, partition, ms }),
        2 => request().prop_map(|(api, nth)| Mishap::RetriableError { api, nth }),
        2 => (select(&APIS[..5]), 1..4u64).prop_map(|(api, nth)| Mishap::ErrorAfterApply { api, nth }),
        1 => (1..3u64).prop_map(|nth| Mishap::AbortableError { nth }),
        3 => (0..6usize).prop_map(|actor| Mishap::Crash { actor }),
        2 => (0..3usize, span(), any::<bool>())
            .prop_map(|(worker, ms, replaced)| Mishap::Zombie { worker, ms, replaced }),
        1 => (0..6usize, span()).prop_map(|(actor, ms)| Mishap::CutOff { actor, ms }),
        1 => Just(Mishap::Rebalance),
        2 => Just(Mishap::TransactionTimeout),
        2 => (0..TOPICS.len(), 0..3, 0..3)
            .prop_map(|(topic, partition, to)| Mishap::LeaderMove { topic, partition, to }),
        1 => (0..3, span()).prop_map(|(broker, ms)| Mishap::BrokerOutage { broker, ms }),
        2 => (1..3u64, 0..3usize).prop_map(|(nth, written)| Mishap::CrashBetweenMarkers { nth, written }),
        1 => Just(Mishap::CoordinatorCrash),
        3 => (0..3, proptest::option::of(0..LOGS.len()), span())
            .prop_map(|(broker, log, ms)| Mishap::LaggingFollower { broker, log, ms }),
        5 => (0..LOGS.len(), select(&[10, 50, 300, 1100u64][..]))
            .prop_map(|(log, ms)| Mishap::LostTail { log, ms }),
    ]
}

impl Mishap {
    pub(crate) fn name(&self) -> String {
        format!("{self:?}").split(' ').next().unwrap().to_owned()
    }

    /// Runs until the mishap is over, and says whether it struck anything.
    pub(crate) async fn befall(self, world: &World) -> bool {
        let cluster = &world.cluster;
        let broker = |number: i32| number % i32::from(world.schedule.brokers) + 1;
        let pause = |ms| tokio::time::sleep(Duration::from_millis(ms));
        let stall = async |rule: fn(Duration) -> Rule, api, nth, ms| {
            let hit = strike(world, rule(Duration::from_millis(ms)), api, nth).await;
            pause(if hit { ms } else { 0 }).await;
            hit
        };
        match self {
            Self::LostRequest { api, nth } => strike(world, Rule::drop_request(), api, nth).await,
            Self::LostReply { api, nth } => strike(world, Rule::drop_response(), api, nth).await,
            Self::LateRequest { api, nth, ms } => stall(Rule::delay, api, nth, ms).await,
            Self::LateReply { api, nth, ms } => stall(Rule::delay_response, api, nth, ms).await,
            Self::Throttle { api, nth, ms } => stall(Rule::throttle, api, nth, ms).await,
            Self::UnknownPartition { api, topic, partition, ms } => {
                let rule = Rule::error("UNKNOWN_TOPIC_OR_PARTITION").api(api).topic(TOPICS[topic]);
                let rule = rule.partition(partition % world.schedule.partitions);
                let fault = cluster.add_fault(rule.until_removed()).unwrap();
                pause(ms).await;
                let hit = fault.hits() > 0;
                fault.remove().unwrap();
                hit
            }
            Self::RetriableError { api, nth } => {
                let error = match api {
                    Api::Produce | Api::Fetch => "NOT_LEADER_OR_FOLLOWER",
                    _ => "NOT_COORDINATOR",
                };
                strike(world, Rule::error(error), api, nth).await
            }
            Self::ErrorAfterApply { api, nth } => {
                let error = if api == Api::Produce {
                    "REQUEST_TIMED_OUT"
                } else {
                    "COORDINATOR_NOT_AVAILABLE"
                };
                strike(world, Rule::error_after_apply(error), api, nth).await
            }
            Self::AbortableError { nth } => {
                strike(world, Rule::error("UNKNOWN_MEMBER_ID"), Api::TxnOffsetCommit, nth).await
            }
            Self::Crash { actor } => world.crash(world.victim(actor)),
            Self::Zombie { worker, ms, replaced } => {
                let role = Role::Worker(worker % world.schedule.workers);
                let freeze = world.freeze(role, Instant::now() + Duration::from_millis(ms));
                if !world.while_faults_last(freeze).await {
                    return false;
                }
                cluster.evict_client(&role.name());
                if replaced {
                    world.start(role);
                }
                pause(ms).await;
                true
            }
            Self::CutOff { actor, ms } => {
                let name = world.victim(actor).name();
                cluster.cut_off(&name);
                pause(ms).await;
                // An overlapping cut may have healed it.
                _ = cluster.heal(&name);
                true
            }
            Self::Rebalance => {
                cluster.evict_group(BILLING).is_ok() | cluster.evict_group(READERS).is_ok()
            }
            Self::TransactionTimeout => {
                let state = cluster.state();
                let mut ids = state.transactions.iter().map(|txn| &txn.transactional_id);
                ids.any(|id| cluster.expire_transaction(id).is_ok())
            }
            Self::LeaderMove { topic, partition, to } => {
                let partition = partition % world.schedule.partitions;
                cluster.move_leader(TOPICS[topic], partition, broker(to)).is_ok()
            }
            Self::BrokerOutage { broker: number, ms } => {
                let stopped = cluster.stop_broker(broker(number)).is_ok();
                if stopped {
                    pause(ms).await;
                    cluster.start_broker(broker(number)).unwrap();
                }
                stopped
            }
            Self::CrashBetweenMarkers { nth, written } => {
                let fault = cluster.add_fault(Rule::hold_markers_after(written).nth(nth)).unwrap();
                let hit = world.while_faults_last(cluster.wait_async(fault.hit())).await;
                if hit {
                    pause(10).await;
                    checks::crash_coordinators(world);
                }
                fault.remove().unwrap();
                hit
            }
            Self::CoordinatorCrash => {
                checks::crash_coordinators(world);
                true
            }
            Self::LaggingFollower { broker: number, log, ms } => {
                let (broker, topic) = (broker(number), log.map(|log| LOGS[log].to_owned()));
                let hold =
                    Operation::HoldFollower { broker, topic: topic.clone(), partition: None };
                let held = cluster.perform(hold).is_ok();
                pause(ms).await;
                // An overlapping mishap may have released it, or made it the leader.
                _ = cluster.perform(Operation::ReleaseFollower { broker, topic, partition: None });
                held
            }
            Self::LostTail { log, ms } => {
                let (topic, brokers) = (LOGS[log], 1..=i32::from(world.schedule.brokers));
                // Each is refused where there is no such follower or partition.
                brokers.clone().for_each(|broker| _ = cluster.hold_follower(broker, topic));
                pause(ms).await;
                let failed =
                    (0..3).filter(|&index| cluster.lose_tail(topic, index).is_ok()).count();
                brokers.for_each(|broker| _ = cluster.release_follower(broker, topic));
                failed > 0
            }
        }
    }
}

async fn strike(world: &World, rule: Rule, api: Api, nth: u64) -> bool {
    let rule = if api == Api::Fetch { rule.nonempty() } else { rule.api(api) };
    let fault = world.cluster.add_fault(rule.nth(nth)).unwrap();
    world.while_faults_last(world.cluster.wait_async(fault.hit())).await;
    let hit = fault.hits() > 0;
    fault.remove().unwrap();
    hit
}
