//! The applications. Each returns on an error, and is started again.
//!
//! ```text
//! loggers ── events ── reader
//! shops ── orders ── workers ── invoices      an auditor reads both
//! ```

use std::convert::Infallible;
use std::error::Error;
use std::time::Duration;

use ktrial_client::{
    Client, ConsumerBuilder, DeliveryError, GroupProtocol, Message, OffsetReset, Processor,
    ProducerBuilder, Record, TopicPartition, TransactionError, TransactionalProducer,
};
use tokio::time::sleep;

use crate::journal::{Belief, SaleEntry};
use crate::schedule::{Protocol, Sale};
use crate::world::World;

pub(crate) const BILLING: &str = "billing";
pub(crate) const READERS: &str = "readers";

/// The time that one record's work takes, so that mishaps find transactions open.
const WORK: Duration = Duration::from_millis(4);

type Exit = Result<(), Box<dyn Error>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Worker(usize),
    Shop(usize),
    Reader,
    Logger(usize),
    Auditor,
}

impl Role {
    /// Its client id, and its transactional id if it has one.
    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase().replace('(', "-").replace(')', "")
    }

    pub(crate) async fn play(self, world: &World) -> Exit {
        let client = Client::simulated(world.cluster.network())
            .client_id(self.name())
            .request_timeout(Duration::from_secs(1))
            .operation_timeout(Duration::from_secs(3));
        match self {
            Self::Logger(number) => log(world, &client, number).await,
            Self::Reader => read(world, &client).await,
            Self::Shop(number) => sell(world, &client, number).await,
            Self::Worker(_) => bill(world, &client, self).await,
            Self::Auditor => audit(world, &client).await,
        }
    }
}

fn producer(client: &Client) -> ProducerBuilder {
    let producer = client.producer().linger(Duration::ZERO);
    producer.delivery_timeout(Duration::from_secs(2)).transaction_timeout(Duration::from_secs(4))
}

fn consumer(client: &Client) -> ConsumerBuilder {
    client.consumer().offset_reset(OffsetReset::Earliest).fetch_max_wait(Duration::from_secs(5))
}

fn member(world: &World, client: &Client, group: &str) -> ConsumerBuilder {
    let protocol = match world.schedule.protocol {
        Protocol::Range => GroupProtocol::Range,
        Protocol::Cooperative => GroupProtocol::CooperativeSticky,
        Protocol::Consumer => GroupProtocol::Consumer,
    };
    consumer(client)
        .group(group)
        .protocol(protocol)
        .max_poll_records(2)
        .heartbeat_interval(Duration::from_millis(500))
        .session_timeout(Duration::from_secs(2))
        .max_poll_interval(Duration::from_secs(4))
}

fn key(message: &Message) -> String {
    String::from_utf8(message.key().unwrap().to_vec()).unwrap()
}

async fn log(world: &World, client: &Client, logger: usize) -> Exit {
    let producer = producer(client).connect().await?;
    let mut deliveries = Vec::new();
    for number in 0..world.schedule.loggers[logger] {
        let key = format!("event-{logger}-{number}");
        deliveries.push((key.clone(), producer.send(Record::to("events").key(key)).await));
        // Bursts fill the window of requests in flight.
        sleep(if number % 4 == 3 { 10 * WORK } else { WORK / 4 }).await;
    }
    for (key, delivery) in deliveries {
        let fate = match delivery {
            Ok(queued) => queued.await,
            Err(refused) => Err(DeliveryError::NotWritten(refused)),
        };
        world.journal.borrow_mut().events.entry(logger).or_default().push((key, fate));
    }
    Ok(())
}

async fn read(world: &World, client: &Client) -> Exit {
    let mut consumer = member(world, client, READERS).subscribe(["events"]).await?;
    loop {
        for event in consumer.poll().await? {
            sleep(WORK).await;
            world.journal.borrow_mut().events_read.insert(key(&event));
        }
        // The next commit that succeeds covers these too, but there may be no next.
        consumer.commit().await?;
    }
}

async fn sell(world: &World, client: &Client, shop: usize) -> Exit {
    let mut producer = producer(client).connect_transactional(Role::Shop(shop).name()).await?;
    for (number, &sale) in world.schedule.shops[shop].iter().enumerate() {
        if !world.journal.borrow().sales.contains_key(&(shop, number))
            && let Err(error @ TransactionError::Fatal(_)) =
                make_sale(world, &mut producer, (shop, number), sale).await
        {
            return Err(error.into());
        }
    }
    Ok(producer.close().await?)
}

async fn make_sale(
    world: &World,
    producer: &mut TransactionalProducer,
    id @ (shop, number): (usize, usize),
    sale: Sale,
) -> Result<(), TransactionError> {
    let (Sale::Commit(size) | Sale::Abort(size)) = sale;
    let orders: Vec<_> = (0..size).map(|line| format!("order-{shop}-{number}-{line}")).collect();
    let entry = SaleEntry { orders: orders.clone(), belief: Belief::NotCommitted };
    world.journal.borrow_mut().sales.insert(id, entry);
    let believe = |belief| world.journal.borrow_mut().sales.get_mut(&id).unwrap().belief = belief;

    let mut transaction = producer.begin().await?;
    for order in orders {
        transaction.send(Record::to("orders").key(order)).await?;
        sleep(2 * WORK).await;
    }
    if let Sale::Abort(_) = sale {
        return transaction.abort().await;
    }
    believe(Belief::Unknown);
    let mut result = transaction.commit().await;
    let mut was_unknown = false;
    while let Err(TransactionError::OutcomeUnknown(_)) = result {
        sleep(WORK).await;
        (was_unknown, result) = (true, producer.complete_commit().await);
    }
    believe(match result {
        Ok(()) => Belief::Committed,
        Err(TransactionError::Fatal(_)) if was_unknown => Belief::Unknown,
        Err(_) => Belief::NotCommitted,
    });
    result
}

async fn bill(world: &World, client: &Client, role: Role) -> Exit {
    let invoices = producer(client).connect_transactional(role.name()).await?;
    let orders = member(world, client, BILLING).subscribe(["orders"]).await?;
    let invoice = async |order: Message| {
        sleep(WORK).await;
        world.pause_if_frozen(role).await;
        let source = format!("{}@{}", order.partition().partition(), order.offset());
        Ok::<_, Infallible>([Record::to("invoices").key(key(&order)).value(source)])
    };
    let Err(error) = Processor::new(orders, invoices)?.run(invoice).await;
    Err(error.into())
}

async fn audit(world: &World, client: &Client) -> Exit {
    let partitions = ["orders", "invoices"].into_iter().flat_map(|topic| {
        (0..world.schedule.partitions).map(move |number| TopicPartition::new(topic, number))
    });
    world.journal.borrow_mut().audited.clear();
    let mut consumer = consumer(client).assign(partitions).await?;
    loop {
        let message = consumer.recv().await?;
        let (topic, key) = (message.partition().topic(), key(&message));
        let mut journal = world.journal.borrow_mut();
        if journal.belief_about(&key) == Some(Belief::NotCommitted) {
            journal
                .breaches
                .push(format!("isolation: {key} was read in {topic} before any commit"));
        }
        journal.audited.entry(topic.to_owned()).or_default().push(key);
    }
}
