//! What a request costs ktrial as the cluster around it grows.

use anyhow::Result;
use futures_util::future::try_join_all;
use ktrial_raw_client::Protocol;
use ktrial_wire::Outcome;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::brokers::new_name;
use crate::peer::{Peer, Running};
use crate::session::{FETCH_VERSION, Session, fetch_request};
use crate::table::Table;
use crate::writer::Writer;

const TOPIC: &str = "orders";

#[derive(Clone, Copy)]
enum Burden {
    Partitions,
    TransactionalIds,
    AbortedTransactions,
    WaitingFetches,
}

const BURDENS: [(Burden, &str, usize); 4] = [
    (Burden::Partitions, "10,000 partitions", 10_000),
    (Burden::TransactionalIds, "100,000 transactional ids", 100_000),
    (Burden::AbortedTransactions, "1,000,000 aborted transactions", 1_000_000),
    (Burden::WaitingFetches, "1,000 waiting fetches", 1000),
];

pub(crate) fn allow_many_files() -> Result<u64> {
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
    Ok(most_files)
}

pub(crate) async fn measure(rounds: usize) -> Result<()> {
    allow_many_files()?;
    let mut table = Table::new("Broker CPU, µs", ["none", "a tenth", "all"]);
    for (burden, name, size) in BURDENS {
        let mut stages = Vec::new();
        for size in [0, size / 10, size] {
            let broker = Peer::Ktrial.start()?;
            let waiting = burden.lay_on(&broker, size).await?;
            stages.push((broker, waiting));
        }
        for (column, (broker, _)) in (0..rounds).flat_map(|_| stages.iter().enumerate()) {
            let rows = ["a transaction", "a fetch"].map(|job| format!("{name}: {job}"));
            table.add(column, rows, probe(broker).await);
        }
    }
    println!("{table}");
    Ok(())
}

impl Burden {
    /// Gives the connections that have to stay open.
    async fn lay_on(self, broker: &Running, size: usize) -> Result<Vec<Session>> {
        const WRITERS: usize = 10;

        let mut session = broker.connect().await?;
        let partitions = if let Self::Partitions = self { size.max(2) } else { 2 };
        session.create_topic(TOPIC, partitions as i32).await?;
        let mut waiting = Vec::new();
        match self {
            Self::Partitions => {}
            Self::TransactionalIds => {
                for _ in 0..size {
                    let mut writer =
                        Writer::start(session, (TOPIC, &new_name()), Protocol::V2).await?;
                    writer.transact(Outcome::Commit).await?;
                    session = writer.session;
                }
            }
            Self::AbortedTransactions => {
                let writers = (0..WRITERS).map(async |_| {
                    let session = broker.connect().await?;
                    let mut writer =
                        Writer::start(session, (TOPIC, &new_name()), Protocol::V2).await?;
                    writer.repeat(Outcome::Abort, size / WRITERS).await
                });
                try_join_all(writers).await?;
            }
            Self::WaitingFetches => {
                let request = fetch_request(TOPIC, 1, 0, 1).with_max_wait_ms(i32::MAX);
                for _ in 0..size {
                    let mut session = broker.connect().await?;
                    session.send(&request, FETCH_VERSION).await?;
                    waiting.push(session);
                }
            }
        }
        Ok(waiting)
    }
}

/// The cost of a one-record transaction, and of a read-committed fetch of one batch. Many clients
/// keep the broker awake, since the cost of waking it would drown the rest.
async fn probe(broker: &Running) -> Result<[f64; 2]> {
    const CLIENTS: u32 = 32;
    const TIMES: u32 = 500;

    let mut writers = Vec::new();
    for client in 0..CLIENTS {
        let (session, id) = (broker.connect().await?, format!("probe-{client}"));
        writers.push(Writer::start(session, (TOPIC, &id), Protocol::V2).await?);
    }
    let before = broker.cpu()?;
    try_join_all(writers.iter_mut().map(|writer| writer.repeat(Outcome::Commit, TIMES as usize)))
        .await?;
    let between = broker.cpu()?;
    let readers = writers.iter_mut().map(async |writer| {
        for offset in 0..TIMES {
            writer.session.fetch(&fetch_request(TOPIC, 0, offset.into(), 1)).await?;
        }
        anyhow::Ok(())
    });
    try_join_all(readers).await?;
    let costs = [between - before, broker.cpu()? - between];
    Ok(costs.map(|cpu| cpu * 1e6 / f64::from(CLIENTS * TIMES)))
}
