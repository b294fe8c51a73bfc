//! N batches in one partition, and a batch in each of N partitions.

use anyhow::Result;
use ktrial::{Cluster, Until};
use ktrial_raw_client::{GroupMember, Partition, text};
use ktrial_wire::BatchBuilder;
use ktrial_wire::messages::*;

use super::{Results, Scene, pending};

const GREATEST_TIMESTAMP: i64 = -3;

pub(super) async fn measure(size: usize, results: &mut Results) -> Result<()> {
    let builder = Cluster::builder().topic("long", 1).topic("wide", size as i32);
    let scene = &mut Scene::start(builder.set("log.retention.ms", -1), size, results).await?;
    let produce = |topic, index: usize, timestamp: usize| {
        let mut batch = BatchBuilder::new();
        batch.push(timestamp as i64, None, Some(b"value"), &[]);
        Partition::new(topic, index as i32).produce_request(batch.finish(|_| {}).to_bytes())
    };
    scene.each("Produce", 9, |number| produce("long", 0, number)).await?;
    let long = Partition::new("long", 0);
    scene.each("Fetch", 11, |offset| long.fetch_request(offset as i64, 1)).await?;
    let list = |timestamp| {
        let partition = list_offsets_request::ListOffsetsPartition::default();
        let topic = list_offsets_request::ListOffsetsTopic::default()
            .with_name(text("long"))
            .with_partitions(vec![partition.with_timestamp(timestamp)]);
        ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic])
    };
    scene.each("ListOffsets by timestamp", 7, |number| list(number as i64)).await?;
    scene.each("ListOffsets of the greatest timestamp", 7, |_| list(GREATEST_TIMESTAMP)).await?;
    let topic = offset_for_leader_epoch_request::OffsetForLeaderTopic::default();
    let topic = topic.with_topic(text("long")).with_partitions(vec![Default::default()]);
    let epoch_end = OffsetForLeaderEpochRequest::default().with_topics(vec![topic]);
    scene.each("OffsetForLeaderEpoch", 3, |_| epoch_end.clone()).await?;
    let delete = |offset| {
        let partition = delete_records_request::DeleteRecordsPartition::default();
        let topic = delete_records_request::DeleteRecordsTopic::default()
            .with_name(text("long"))
            .with_partitions(vec![partition.with_offset(offset as i64)]);
        DeleteRecordsRequest::default().with_topics(vec![topic])
    };
    scene.each("DeleteRecords", 1, delete).await?;

    let cluster = scene.cluster.clone();
    let waiting = pending(&cluster, [Until::records_committed("wide", u64::MAX)])?;
    let name = "Produce to N partitions, `records_committed` pending";
    scene.each(name, 9, |index| produce("wide", index, 0)).await?;
    drop(waiting);
    let _waiting = pending(&cluster, [Until::group_drained("billing", "wide")])?;
    let member = GroupMember::new("billing");
    let commit = |index| member.commit_request(&Partition::new("wide", index as i32), 1);
    scene.each("OffsetCommit for N partitions, `group_drained` pending", 8, commit).await?;
    scene.reports("N batches and N partitions")
}
