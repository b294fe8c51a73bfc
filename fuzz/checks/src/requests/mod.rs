//! Sequences of requests, faults and operations, with the core's invariants checked after each.

mod invariants;
mod member;
mod writer;

use std::time::Duration;

use arbitrary::{Arbitrary, Unstructured};
use ktrial::{Api, Cluster, Rule};
use ktrial_raw_client::{Producer, text};
use ktrial_wire::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use ktrial_wire::messages::{DeleteGroupsRequest, DeleteRecordsRequest};
use ktrial_wire::protocol::Request;

use self::invariants::Invariants;
use self::member::{Member, MemberStep};
use self::writer::WriterStep;
use crate::link::{Link, NoAnswer};
use crate::stage::{COMPACTED, GROUP, ORDERS, TRANSACTIONAL_ID, check_aftermath, simulate};

const MAX_STEPS: usize = 64;
const PARTITIONS: [(&str, i32); 3] = [(ORDERS, 0), (ORDERS, 1), (COMPACTED, 0)];

#[derive(Arbitrary, Debug)]
enum Step {
    Writer(u8, WriterStep),
    Member(u8, MemberStep),
    Operator(OperatorStep),
}

#[derive(Arbitrary, Debug)]
enum OperatorStep {
    /// By this power of two, in milliseconds.
    AdvanceClock(u8),
    AddFault {
        api: u8,
        action: u8,
    },
    ReleaseFaults,
    CrashCoordinators,
    RestartBroker,
    ExpireTransaction,
    ExpireTransactionalId,
    ExpireProducer(u8),
    ExpireOffsets,
    EvictGroup,
    DeleteGroup,
    DeleteRecords {
        partition: u8,
        offset: u8,
    },
    Compact,
}

pub fn check(input: &[u8]) {
    let Ok(steps) = Vec::<Step>::arbitrary_take_rest(Unstructured::new(input)) else { return };
    simulate(async |cluster| {
        let (mut cast, mut invariants) = (Cast::new(cluster), Invariants::default());
        for step in steps.into_iter().take(MAX_STEPS) {
            cast.play(step).await;
            invariants.check(cluster);
        }
        invariants::check_at_rest(cluster).await;
        check_aftermath(cluster);
    });
}

pub fn seeds() -> Vec<Vec<u8>> {
    crate::noise(600)
}

/// Ordinary requests to both coordinators, for the targets that have first led the cluster astray.
pub(crate) async fn follow_up(cluster: &Cluster) {
    let mut cast = Cast::new(cluster);
    if let Some(known) = cluster.state().groups.iter().find_map(|group| group.members.first()) {
        cast.members[1].identity.id = text(&known.id);
    }
    let members = [1, 0].map(|who| MemberStep::USUAL.map(|step| Step::Member(who, step)));
    let writer = WriterStep::USUAL.map(|step| Step::Writer(0, step));
    for step in members.into_iter().flatten().chain(writer) {
        cast.play(step).await;
    }
}

struct Cast<'a> {
    cluster: &'a Cluster,
    writers: [Producer; 4],
    members: [Member; 3],
}

impl<'a> Cast<'a> {
    fn new(cluster: &'a Cluster) -> Self {
        // Two instances that share an id, a third with its own, and one that is only idempotent.
        let ids = [Some(TRANSACTIONAL_ID), Some(TRANSACTIONAL_ID), Some("u"), None];
        Self { cluster, writers: ids.map(Producer::new), members: Default::default() }
    }

    async fn play(&mut self, step: Step) {
        let Self { cluster, writers, members } = self;
        match step {
            Step::Writer(who, step) => {
                _ = step.play(cluster, &mut writers[usize::from(who) % 4], members).await;
            }
            Step::Member(who, step) => _ = members[usize::from(who) % 3].play(cluster, step).await,
            Step::Operator(step) => operate(cluster, step).await,
        }
        for member in members {
            member.hear_join().await;
        }
    }
}

/// An operation may be refused, as when there is nothing to expire.
async fn operate(cluster: &Cluster, step: OperatorStep) {
    match step {
        OperatorStep::AdvanceClock(power) => {
            cluster.advance_clock(Duration::from_millis(1 << (power % 31)));
        }
        OperatorStep::AddFault { api, action } => {
            use Api::*;
            let api = pick(&[Produce, EndTxn, InitProducerId, TxnOffsetCommit, JoinGroup], api);
            let rules = [
                Rule::hold().api(api),
                Rule::drop_response().api(api),
                Rule::delay(Duration::from_secs(1)).api(api),
                Rule::error_after_apply("REQUEST_TIMED_OUT").api(api),
                Rule::hold_markers_after(1),
            ];
            cluster.add_fault(pick(&rules, action)).unwrap();
        }
        OperatorStep::ReleaseFaults => release_faults(cluster),
        OperatorStep::CrashCoordinators => invariants::check_recovery(cluster),
        OperatorStep::RestartBroker => {
            cluster.stop_broker(1).and_then(|()| cluster.start_broker(1)).unwrap();
        }
        OperatorStep::ExpireTransaction => _ = cluster.expire_transaction(TRANSACTIONAL_ID),
        OperatorStep::ExpireTransactionalId => {
            _ = cluster.expire_transactional_id(TRANSACTIONAL_ID);
        }
        OperatorStep::ExpireProducer(id) => _ = cluster.expire_producer((id % 4).into()),
        OperatorStep::ExpireOffsets => _ = cluster.expire_offsets(GROUP),
        OperatorStep::EvictGroup => _ = cluster.evict_group(GROUP),
        OperatorStep::DeleteGroup => {
            let request = DeleteGroupsRequest::default().with_groups_names(vec![text(GROUP)]);
            call(cluster, &request, 2).await;
        }
        OperatorStep::DeleteRecords { partition, offset } => {
            let partition = DeleteRecordsPartition::default()
                .with_partition_index((partition % 2).into())
                .with_offset((offset % 16).into());
            let topic = DeleteRecordsTopic::default()
                .with_name(text(ORDERS))
                .with_partitions(vec![partition]);
            call(cluster, &DeleteRecordsRequest::default().with_topics(vec![topic]), 2).await;
        }
        OperatorStep::Compact => {
            for topic in [COMPACTED, "__consumer_offsets", "__transaction_state"] {
                cluster.clean_topic(topic).unwrap();
            }
        }
    }
}

fn release_faults(cluster: &Cluster) {
    for status in cluster.faults() {
        let fault = cluster.fault(status.id).unwrap();
        fault.release().and_then(|_| fault.remove()).unwrap();
    }
}

/// Asks on a new connection. Only a fault may make the broker hang up on a well-formed request.
async fn call<R: Request>(cluster: &Cluster, request: &R, version: i16) -> Option<R::Response> {
    let answer = Link::open(cluster, "fuzz").call(request, version).await;
    assert!(answer.as_ref().err() != Some(&NoAnswer::Closed) || !cluster.faults().is_empty());
    answer.ok()
}

fn pick<T: Clone>(choices: &[T], choice: u8) -> T {
    choices[usize::from(choice) % choices.len()].clone()
}

/// How a number in a request departs from the right one. Mostly it does not.
#[derive(Arbitrary, Clone, Copy, Debug)]
struct Slip(u8);

impl Slip {
    const NONE: Self = Self(0);

    fn apply(self, right: i64, greatest: i64) -> i64 {
        match self.0 {
            ..224 => right,
            224..232 => right.saturating_sub(1),
            232..240 => right.saturating_add(1).min(greatest),
            240..248 => -1,
            248..252 => greatest - 1,
            252.. => greatest,
        }
    }
}
