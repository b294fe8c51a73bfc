//! N groups, each with an offset in one of a topic's N partitions.

use anyhow::Result;
use ktrial::Cluster;
use ktrial_raw_client::{GroupMember, Partition, text};
use ktrial_wire::messages::*;

use super::{Results, Scene};

pub(super) async fn measure(size: usize, results: &mut Results) -> Result<()> {
    let builder = Cluster::builder().topic("orders", size as i32);
    let scene = &mut Scene::start(builder, size, results).await?;
    let member = |number| GroupMember::new(&format!("group-{number}"));
    let commit = |it| member(it).commit_request(&Partition::new("orders", it as i32), 0);
    scene.each("OffsetCommit, a partition to a group", 8, commit).await?;
    let fetch =
        |it| OffsetFetchRequest::default().with_group_id(member(it).group).with_topics(None);
    scene.each("OffsetFetch", 7, fetch).await?;
    let describe = |it| DescribeGroupsRequest::default().with_groups(vec![member(it).group]);
    scene.each("DescribeGroups", 5, describe).await?;
    scene.listing("ListGroups", 4, ListGroupsRequest::default()).await?;
    scene.reports("N groups on N partitions")?;
    let forget = |it| {
        let partition = offset_delete_request::OffsetDeleteRequestPartition::default();
        let topic = offset_delete_request::OffsetDeleteRequestTopic::default()
            .with_name(text("orders"))
            .with_partitions(vec![partition.with_partition_index(it as i32)]);
        OffsetDeleteRequest::default().with_group_id(member(it).group).with_topics(vec![topic])
    };
    scene.each("OffsetDelete", 0, forget).await?;
    let delete = |it| DeleteGroupsRequest::default().with_groups_names(vec![member(it).group]);
    scene.each("DeleteGroups", 2, delete).await.map(drop)
}
