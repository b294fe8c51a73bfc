//! The client at work, through a relay that sees every frame and may change the responses.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use ktrial::Cluster;
use ktrial_client::{
    Client, Compression, GroupProtocol, Isolation, NewTopic, OffsetReset, Position, Record,
    TopicPartition, TransactionVersion,
};
use ktrial_wire::{FrameReader, Simulation};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use crate::stage::{COMPACTED, GROUP, ORDERS, TRANSACTIONAL_ID};

type Outcome = Result<(), Box<dyn std::error::Error>>;
type Tap = Arc<dyn Fn(Bytes) -> Bytes + Send + Sync>;

const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) fn relayed_client(cluster: &Cluster, requests: Tap, responses: Tap) -> Client {
    let network = cluster.network();
    let client = Client::simulated(network.clone());
    client.request_timeout(PATIENCE).operation_timeout(PATIENCE).connector(move |address| {
        let stream = network.dial(&address).map(|far| {
            let (near, middle) = tokio::io::duplex(1 << 16);
            let (from_client, to_client) = tokio::io::split(middle);
            let (from_broker, to_broker) = tokio::io::split(far);
            tokio::spawn(relay(from_client, requests.clone(), to_broker));
            tokio::spawn(relay(from_broker, responses.clone(), to_client));
            near
        });
        std::future::ready(stream)
    })
}

async fn relay(from: impl AsyncRead + Unpin, tap: Tap, mut to: impl AsyncWrite + Unpin) {
    let mut frames = FrameReader::new(from, usize::MAX);
    while let Ok(Some(frame)) = frames.next().await {
        let frame = tap(frame);
        let size = (frame.len() as u32).to_be_bytes();
        if to.write_all_buf(&mut size.chain(frame)).await.is_err() {
            break;
        }
    }
    _ = to.shutdown().await;
}

#[derive(Clone, Copy, Debug, arbitrary::Arbitrary)]
pub(crate) enum Workload {
    Produce,
    Administer,
    Seek,
    ProcessWithRange,
    ProcessWithSticky,
    ProcessWithKip848,
}

impl Workload {
    pub(crate) const ALL: [Self; 6] = [
        Self::Produce,
        Self::Administer,
        Self::Seek,
        Self::ProcessWithRange,
        Self::ProcessWithSticky,
        Self::ProcessWithKip848,
    ];

    pub(crate) async fn run(self, cluster: &Cluster, client: &Client) -> Outcome {
        use TransactionVersion::{V1, V2};

        cluster.write_aborted(ORDERS, [("a", "1")]).unwrap();
        cluster.write_committed(ORDERS, [("a", "2"), ("b", "3"), ("d", "4")]).unwrap();
        let work = async {
            match self {
                Self::Produce => produce(client).await,
                Self::Administer => administer(client).await,
                Self::Seek => seek(client).await,
                Self::ProcessWithRange => process(client, GroupProtocol::Range, V1).await,
                Self::ProcessWithSticky => {
                    process(client, GroupProtocol::CooperativeSticky, V2).await
                }
                Self::ProcessWithKip848 => process(client, GroupProtocol::Consumer, V2).await,
            }
        };
        timeout(5 * PATIENCE, work).await?
    }
}

async fn produce(client: &Client) -> Outcome {
    let producer = client.producer().compression(Compression::Lz4).connect().await?;
    producer.send(Record::to(ORDERS).value("unkeyed")).await?.await?;
    for key in ["a", "b", "d"] {
        producer.send(Record::to(ORDERS).key(key).header("h", "v")).await?;
    }
    Ok(producer.close().await?)
}

async fn administer(client: &Client) -> Outcome {
    let admin = client.admin();
    admin.create_topic(NewTopic::new("new", 1).set("retention.ms", "5")).await?;
    admin.list_topics().await?;
    admin.start_offsets(ORDERS).await?;
    let ends = admin.end_offsets(ORDERS, Isolation::ReadCommitted).await?;
    admin.set_group_offsets(GROUP, &ends).await?;
    admin.group_offsets(GROUP).await?;
    admin.list_groups().await?;
    for listed in admin.list_transactions().await? {
        admin.describe_transaction(&listed.transactional_id).await?;
    }
    Ok(admin.delete_topic("new").await?)
}

async fn seek(client: &Client) -> Outcome {
    let partition = TopicPartition::new(ORDERS, 0);
    let mut consumer = client.consumer().assign([partition.clone()]).await?;
    for position in [Position::Earliest, Position::Timestamp(1), Position::Offset(1)] {
        consumer.seek(&partition, position)?;
        consumer.poll().await?;
    }
    Ok(())
}

async fn process(client: &Client, protocol: GroupProtocol, version: TransactionVersion) -> Outcome {
    let consumer = client.consumer().group(GROUP).offset_reset(OffsetReset::Earliest);
    let mut consumer = consumer.protocol(protocol).subscribe([ORDERS]).await?;
    let producer = client.producer().transaction_version(version);
    let mut producer = producer.connect_transactional(TRANSACTIONAL_ID).await?;
    consumer.poll().await?;
    client.admin().describe_group(GROUP).await?;
    for commit in [false, true] {
        let mut transaction = producer.begin().await?;
        transaction.send(Record::to(COMPACTED).key("k").value("v")).await?;
        transaction.send_offsets(&consumer.positions(), &consumer.group_metadata()?).await?;
        transaction.flush().await?;
        if commit { transaction.commit().await } else { transaction.abort().await }?;
    }
    consumer.commit().await?;
    Ok(consumer.close().await?)
}
