//! N transactions one after another, and N that are open at once.

use anyhow::Result;
use ktrial::{Api, Cluster, Promise, Rule, Until};
use ktrial_raw_client::{
    GroupMember, Partition, Producer, Protocol, find_coordinator_request, text,
};
use ktrial_wire::messages::*;
use ktrial_wire::{BatchBuilder, Outcome};

use super::{Results, Scene, connect, pending};
use crate::writer::Writer;

pub(super) async fn measure(size: usize, results: &mut Results) -> Result<()> {
    in_turn(size, results, "", usize::MAX >> 1).await?;
    in_turn(size, results, ", past the history's limit", 0).await?;
    at_once(&mut Scene::start(Cluster::builder().topic("orders", 1), size, results).await?).await
}

async fn in_turn(size: usize, results: &mut Results, note: &str, history: usize) -> Result<()> {
    let builder = Cluster::builder().topic("orders", 1).set("ktrial.max.history.bytes", history);
    let scene = &mut Scene::start(builder, size, results).await?;
    let cluster = scene.cluster.clone();
    cluster.promise(Promise::exactly_once("orders", "invoices"))?;
    cluster.write("orders", [("key", "value")])?;
    let idle_rule = cluster.add_fault(Rule::hold().api(Api::DeleteGroups))?;
    let _waiting = pending(
        &cluster,
        [
            Until::records_committed("orders", size as u64),
            Until::group_drained("billing", "orders"),
            Until::group_stable("billing", 1),
            Until::transaction_open("other"),
            Until::transaction_ended("other"),
            idle_rule.hit(),
        ],
    )?;
    let mut writer = Writer::start(connect(&cluster).await?, ("orders", "t"), Protocol::V2).await?;
    let work = async |_: &mut Scene<'_>| {
        writer.repeat(Outcome::Abort, size / 2).await?;
        writer.repeat(Outcome::Commit, size / 2).await
    };
    scene.requests(&format!("transactions, a wait of each kind pending{note}"), work).await?;
    scene.reports(&format!("N transactions{note}"))
}

async fn at_once(scene: &mut Scene<'_>) -> Result<()> {
    let (orders, member) = (Partition::new("orders", 0), GroupMember::new("billing"));
    let id = |number| format!("writer-{number}");
    let mut producers = Vec::from_iter((0..scene.size).map(|it| Producer::new(Some(&id(it)))));
    scene.each("FindCoordinator", 3, |it| find_coordinator_request(&id(it))).await?;
    let granted = scene.each("InitProducerId", 4, |it| producers[it].init_request()).await?;
    for (producer, granted) in producers.iter_mut().zip(granted) {
        producer.adopt(granted.producer_id.0, granted.producer_epoch);
    }
    let add = |it: usize| producers[it].add_partitions_request(text("orders"), &[0]);
    scene.each("AddPartitionsToTxn", 3, add).await?;
    let produce = |it: usize| {
        let mut batch = BatchBuilder::new();
        batch.push(-1, None, None, &[]);
        let batch = batch.finish(|header| producers[it].stamp(header, 0));
        producers[it].produce_request(&orders, &batch)
    };
    scene.each("Produce in N open transactions", 9, produce).await?;
    scene.each("AddOffsetsToTxn", 3, |it| producers[it].add_offsets_request("billing")).await?;
    let commit = |it: usize| producers[it].offset_commit_request(&member, &orders, it as i64);
    scene.each("TxnOffsetCommit", 3, commit).await?;
    let describe =
        |it| DescribeTransactionsRequest::default().with_transactional_ids(vec![text(&id(it))]);
    scene.each("DescribeTransactions", 0, describe).await?;
    scene.listing("ListTransactions", 0, ListTransactionsRequest::default()).await?;
    let topic = describe_producers_request::TopicRequest::default().with_name(text("orders"));
    let topics = vec![topic.with_partition_indexes(vec![0])];
    scene
        .listing("DescribeProducers", 0, DescribeProducersRequest::default().with_topics(topics))
        .await?;
    scene.reports("N open transactions")?;
    scene.each("EndTxn", 3, |it| producers[it].end_request(Outcome::Abort)).await?;
    let mark = |it: usize| {
        let topic = write_txn_markers_request::WritableTxnMarkerTopic::default();
        let marker = write_txn_markers_request::WritableTxnMarker::default()
            .with_producer_id(producers[it].id.into())
            .with_producer_epoch(producers[it].epoch)
            .with_topics(vec![topic.with_name(text("orders")).with_partition_indexes(vec![0])]);
        WriteTxnMarkersRequest::default().with_markers(vec![marker])
    };
    scene.each("WriteTxnMarkers", 1, mark).await.map(drop)
}
