//! The steps of a history. Each changes the cluster by one request or operation, at most.

use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;
use ktrial::{Cluster, Operation};
use ktrial_raw_client::{GroupMember, Partition, produced, text};
use ktrial_wire::messages::ConsumerGroupHeartbeatRequest;
use ktrial_wire::{BatchBuilder, Outcome};

use crate::client::{Answer, Client, Exchange, GROUP};
use crate::{admin, look};

/// The last comes and goes.
pub(crate) const TOPICS: [&str; 3] = ["orders", "table", "brief"];
pub(crate) const INTERNAL_TOPICS: [&str; 2] = ["__consumer_offsets", "__transaction_state"];
/// Where the simulation's clock starts, and where a client's stays when it is moved.
const UNMOVED_MS: i64 = 1_735_689_600_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Start,
    Reset,
    AdvanceClock,
    Initialise,
    Produce,
    SendOffset,
    EndTransaction,
    Member,
    Clean,
    Expire,
    Replicas,
    Administer,
    Look,
    WriteBulk,
    DropBulk,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub(crate) kind: Kind,
    /// The milliseconds of a move of the clock. For other kinds, the seed of their details.
    number: u64,
}

impl Step {
    pub(crate) const START: Self = Self { kind: Kind::Start, number: 0 };

    pub(crate) fn random(random: &mut Rng) -> Self {
        let kind = match random.u8(..100) {
            0 => Kind::Reset,
            1..9 => Kind::AdvanceClock,
            9..12 => Kind::Initialise,
            12..44 => Kind::Produce,
            44..47 => Kind::SendOffset,
            47..56 => Kind::EndTransaction,
            56..62 => Kind::Member,
            62..67 => Kind::Clean,
            67..70 => Kind::Expire,
            70..85 => Kind::Replicas,
            85.. => Kind::Administer,
        };
        Self::new(kind, random)
    }

    pub(crate) fn new(kind: Kind, random: &mut Rng) -> Self {
        match kind {
            Kind::AdvanceClock => Self::advance_clock(1 << random.u8(10..31)),
            _ => Self { kind, number: random.u64(..) },
        }
    }

    pub(crate) fn advance_clock(ms: u64) -> Self {
        Self { kind: Kind::AdvanceClock, number: ms }
    }

    pub(crate) fn move_ms(self) -> u64 {
        if self.kind == Kind::AdvanceClock { self.number } else { 0 }
    }
}

impl Client {
    pub(crate) async fn take(&mut self, cluster: &Cluster, step: Step) -> Vec<Answer> {
        let random = &mut Rng::with_seed(step.number);
        let mut exchange = Exchange { cluster, answers: Vec::new() };
        match step.kind {
            Kind::Start => cluster.restart_in_place().unwrap(),
            Kind::Reset => cluster.reset().unwrap(),
            Kind::AdvanceClock => {
                cluster.advance_clock(Duration::from_millis(step.number));
                exchange.note(step.number);
            }
            Kind::Initialise | Kind::Produce | Kind::SendOffset | Kind::EndTransaction => {
                self.act_as_producer(&mut exchange, step.kind, random).await;
            }
            Kind::Member => _ = self.act_as_member(&mut exchange, random).await,
            Kind::Clean | Kind::Expire | Kind::Replicas => {
                let operation = self.operation(step.kind, random);
                exchange.note((&operation, cluster.perform(operation.clone())));
            }
            Kind::Administer => admin::administer(&mut exchange, random).await,
            Kind::WriteBulk => exchange.note(cluster.write("bulk", [("key", vec![0; 1 << 16])])),
            Kind::DropBulk => cluster.clean_topic("bulk").unwrap(),
            Kind::Look => look::look(&mut exchange, random).await,
        }
        exchange.answers
    }

    async fn act_as_producer(
        &mut self,
        exchange: &mut Exchange<'_>,
        kind: Kind,
        random: &mut Rng,
    ) -> Option<()> {
        let cluster = exchange.cluster;
        let is_for_any = matches!(kind, Kind::Initialise | Kind::Produce);
        let producer = &mut self.producers[random.usize(..if is_for_any { 3 } else { 2 })];
        let coordinator = leader(cluster, &Partition::new(INTERNAL_TOPICS[1], 0));
        if kind == Kind::Initialise || producer.id < 0 {
            producer.adopt(-1, -1);
            let granted = exchange.call(coordinator, producer.init_request(), 5).await?;
            producer.adopt(granted.producer_id.0, granted.producer_epoch);
            if producer.transactional_id.is_none() && producer.id >= 0 {
                self.newest_producer_id = Some(producer.id);
            }
        } else if kind == Kind::Produce {
            let partition = any_partition(random);
            let now = cluster.now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64;
            let timestamp = random.choice([now, now, UNMOVED_MS, -1]).unwrap();
            let mut records = BatchBuilder::new();
            for _ in 0..2 {
                let value = (random.u8(..4) > 0).then_some(b"value".as_slice());
                records.push(timestamp, Some(&[random.u8(..3)]), value, &[]);
            }
            let is_retry = random.u8(..8) == 0;
            let sequence = (producer.sequence(&partition) - 2 * i32::from(is_retry)).max(0);
            let batch = records.finish(|header| producer.stamp(header, sequence));
            let request = producer.produce_request(&partition, &batch).with_acks(1);
            produced(&exchange.call(leader(cluster, &partition), request, 12).await?).ok()?;
            producer.acknowledge(&partition, sequence, 2);
        } else if kind == Kind::SendOffset {
            let (member, partition) = (GroupMember::new(GROUP), any_partition(random));
            let request = producer.offset_commit_request(&member, &partition, random.i64(0..9));
            exchange.ask(group_coordinator(cluster), request, 5).await;
        } else {
            let request = producer.end_request(Outcome::from_committed(random.bool()));
            let next = exchange.call(coordinator, request, 5).await?;
            producer.adopt(next.producer_id.0, next.producer_epoch);
        }
        Some(())
    }

    async fn act_as_member(&mut self, exchange: &mut Exchange<'_>, random: &mut Rng) -> Option<()> {
        let (member, coordinator) = (&mut self.member, group_coordinator(exchange.cluster));
        match random.u8(..5) {
            0 => {
                member.id = text("");
                let joined = exchange.call(coordinator, member.join_request(9000, 9000), 3).await?;
                (member.id, member.generation) = (joined.member_id, joined.generation_id);
            }
            1 => _ = exchange.ask(coordinator, member.sync_request(), 3).await,
            2 => {
                member.id = text(random.choice(["first", "second"]).unwrap());
                let request = ConsumerGroupHeartbeatRequest::default()
                    .with_group_id(text(GROUP))
                    .with_member_id(member.id.clone())
                    .with_rebalance_timeout_ms(9000)
                    .with_subscribed_topic_names(Some(TOPICS.map(text).into()))
                    .with_topic_partitions(Some(Vec::new()));
                member.generation = exchange.call(coordinator, request, 1).await?.member_epoch;
            }
            _ => {
                let request = member.commit_request(&any_partition(random), random.i64(0..9));
                exchange.ask(coordinator, request, 9).await;
            }
        }
        Some(())
    }

    fn operation(&self, kind: Kind, random: &mut Rng) -> Operation {
        let topic = match random.u8(..4) {
            0 => random.choice(INTERNAL_TOPICS).unwrap().to_owned(),
            _ => any_partition(random).topic.to_string(),
        };
        let broker = random.i32(1..=3);
        match (kind, random.u8(..12)) {
            (Kind::Clean, _) => Operation::CleanTopic { topic },
            (Kind::Expire, choice) if choice < 8 => {
                Operation::ExpireProducer { producer_id: self.producers[random.usize(..3)].id }
            }
            (Kind::Expire, 10) => Operation::ExpireTransaction { transactional_id: "t".into() },
            (Kind::Expire, _) => Operation::ExpireOffsets { group: GROUP.into() },
            (_, 0..5) => Operation::HoldFollower { broker, topic: Some(topic), partition: None },
            (_, 11) => Operation::ReleaseFollower { broker, topic: None, partition: None },
            (_, 5..8) => Operation::LoseTail { topic, partition: 0 },
            (_, 8) => Operation::MoveLeader { topic, partition: 0, to: broker },
            (_, 9) => Operation::StopBroker { broker },
            _ => Operation::StartBroker { broker },
        }
    }
}

pub(crate) fn any_partition(random: &mut Rng) -> Partition {
    let topic = TOPICS[random.usize(..5) / 2];
    Partition::new(topic, (random.u8(..10) == 0).into())
}

/// Broker 1 if the partition has no leader, or does not exist.
pub(crate) fn leader(cluster: &Cluster, partition: &Partition) -> i32 {
    cluster.leader_of(&partition.topic, partition.index).unwrap_or(1)
}

fn group_coordinator(cluster: &Cluster) -> i32 {
    leader(cluster, &Partition::new(INTERNAL_TOPICS[0], 0))
}
