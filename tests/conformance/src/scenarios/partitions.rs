//! A partition whose brokers stop and start: its in-sync set, its high watermark and its epochs.

use serde_json::json;

use super::acts::Act::*;
use super::scenarios;
use super::steps::*;
use super::transactions::Producer;
use crate::records::EPOCH;

const TWO_IN_SYNC: &[(&str, &str)] = &[("min.insync.replicas", "2")];
const THREE_IN_SYNC: &[(&str, &str)] = &[("min.insync.replicas", "3")];

scenarios! {
    async fn followers_leave_the_in_sync_set_and_return(stage) {
        stage.create(&[&[1, 2, 3]], &[]).await?;
        for act in [ThirdStopped, SecondStopped, ThirdBack, SecondBack] {
            stage.reach(act).await?;
            stage.ask(metadata(1)).await?;
            stage.ask(produce(1, &["a"])).await?;
        }
        stage.read_up_to(2, 4).await?;
    }

    async fn each_new_leader_writes_in_an_epoch_of_its_own(stage) {
        stage.create(&[&[3, 2, 1]], &[]).await?;
        for (act, leader) in [(AllUp, 3), (ThirdStopped, 2), (SecondStopped, 1), (SecondBack, 1)] {
            stage.reach(act).await?;
            stage.ask(metadata(1)).await?;
            stage.ask(produce(leader, &["a", "b"])).await?;
        }
        stage.read_up_to(1, 8).await?;
        for epoch in -1..=3 {
            stage.ask(end_of_epoch(1, epoch)).await?;
        }
    }

    async fn an_epoch_without_records_is_passed_over(stage) {
        stage.create(&[&[3, 2, 1]], &[]).await?;
        stage.ask(produce(3, &["a"])).await?;
        stage.reach(SecondStopped).await?;
        for epoch in 0..=2 {
            stage.ask(end_of_epoch(1, epoch)).await?;
        }
        stage.ask(list_offsets(1, LATEST)).await?;
    }

    async fn requests_from_another_epoch_are_fenced(stage) {
        stage.create(&[&[3, 2, 1]], &[]).await?;
        stage.reach(ThirdStopped).await?;
        stage.ask(metadata(1)).await?;
        let field = format!("{PARTITION}/current_leader_epoch");
        for (broker, epoch) in [(2, 0), (2, 1), (2, 2), (1, 0), (1, 1), (1, 2)] {
            let by_id = fetch(broker, 0).with("/topics/0/topic_id", TOPIC_ID).in_version(17);
            for request in [fetch(broker, 0), by_id, list_offsets(broker, LATEST), end_of_epoch(broker, 0)] {
                stage.ask(request.with(&field, epoch)).await?;
            }
        }
    }

    async fn a_lookup_by_time_gives_the_records_epoch(stage) {
        stage.create(&[&[3, 2, 1]], &[]).await?;
        for (act, leader, time) in [(AllUp, 3, 10), (ThirdStopped, 2, 30), (SecondStopped, 1, 20)] {
            stage.reach(act).await?;
            stage.ask(produce(leader, &["a"]).with(&format!("{BATCH}/time"), time)).await?;
        }
        for timestamp in [EARLIEST, LATEST, -3, EPOCH, EPOCH + 15, EPOCH + 31] {
            stage.ask(list_offsets(1, timestamp)).await?;
        }
    }

    async fn a_partition_is_offline_while_its_only_replica_is(stage) {
        stage.create(&[&[3]], &[]).await?;
        stage.ask(produce(3, &["a"])).await?;
        stage.reach(ThirdStopped).await?;
        for request in [metadata(1), produce(1, &["b"]), fetch(1, 0), list_offsets(1, LATEST)] {
            stage.ask(request).await?;
        }
        stage.reach(ThirdBack).await?;
        stage.ask(metadata(1)).await?;
        stage.ask(produce(3, &["c"])).await?;
        stage.read_up_to(3, 2).await?;
    }

    async fn acks_all_needs_the_minimum_in_sync(stage) {
        stage.create(&[&[1, 2, 3]], TWO_IN_SYNC).await?;
        for act in [ThirdStopped, SecondStopped, ThirdBack] {
            stage.reach(act).await?;
            stage.ask(produce(1, &["a"])).await?;
        }
        stage.read_up_to(1, 2).await?;
    }

    async fn a_minimum_of_three_bears_no_stopped_broker(stage) {
        stage.create(&[&[1, 2, 3]], THREE_IN_SYNC).await?;
        for act in [AllUp, ThirdStopped, ThirdBack, SecondBack] {
            stage.reach(act).await?;
            stage.ask(produce(1, &["a"])).await?;
        }
    }

    async fn a_minimum_above_the_replicas_asks_for_all_of_them(stage) {
        stage.create(&[&[1, 3]], THREE_IN_SYNC).await?;
        stage.ask(produce(1, &["a"])).await?;
        stage.reach(ThirdStopped).await?;
        stage.ask(produce(1, &["b"])).await?;
    }

    async fn acks_1_is_hidden_below_the_minimum(stage) {
        stage.create(&[&[1, 2, 3]], TWO_IN_SYNC).await?;
        stage.ask(produce(1, &["a"])).await?;
        stage.reach(SecondStopped).await?;
        stage.ask(produce(1, &["b", "c"]).with("/acks", 1).with(&format!("{BATCH}/time"), 50)).await?;
        wait_a_while().await;
        for offset in 0..=4 {
            stage.ask(fetch(1, offset)).await?;
        }
        for request in [list_offsets(1, LATEST), list_offsets(1, EPOCH + 50), end_of_epoch(1, 0), delete_records(1, 2)] {
            stage.ask(request).await?;
        }
        stage.reach(ThirdBack).await?;
        stage.read_up_to(1, 3).await?;
    }

    async fn a_lower_minimum_lets_the_high_watermark_move(stage) {
        stage.create(&[&[1, 3]], TWO_IN_SYNC).await?;
        stage.reach(ThirdStopped).await?;
        stage.ask(produce(1, &["a"]).with("/acks", 1)).await?;
        stage.ask(fetch(1, 0)).await?;
        stage.configure(&[("min.insync.replicas", "1")]).await?;
        stage.ask(produce(1, &["b"])).await?;
        stage.read_up_to(1, 2).await?;
    }

    async fn a_waiting_fetch_ends_when_a_follower_returns(stage) {
        stage.create(&[&[1, 3]], TWO_IN_SYNC).await?;
        stage.reach(SecondStopped).await?;
        let waiting = stage.begin(fetch(1, 0).with("/min_bytes", 1).with("/max_wait_ms", 3_600_000)).await?;
        stage.ask(produce(1, &["a"]).with("/acks", 1)).await?;
        stage.reach(ThirdBack).await?;
        stage.finish(waiting).await?;
    }

    async fn a_waiting_fetch_ends_on_time(stage) {
        stage.create(&[&[2, 1]], &[]).await?;
        stage.ask(produce(2, &["a"])).await?;
        stage.ask(fetch(2, 0).with("/min_bytes", 1000).with("/max_wait_ms", 2000)).await?;
    }

    async fn a_fetch_ends_in_part_of_a_batch(stage) {
        stage.create(&[&[2, 1]], &[]).await?;
        for value in ["a", "b"] {
            stage.ask(produce(2, &[value])).await?;
        }
        for limit in [1, 69, 70, 137, 138] {
            stage.ask(fetch(2, 0).with(&format!("{PARTITION}/partition_max_bytes"), limit)).await?;
            stage.ask(fetch(2, 0).with("/max_bytes", limit)).await?;
        }
    }

    async fn a_new_leader_recognises_a_retry(stage) {
        stage.create(&[&[3, 2, 1]], &[]).await?;
        let mut producer = Producer::idempotent(stage).await?;
        let first = producer.produce(3, 0, &["a", "b"]);
        stage.ask(first.clone()).await?;
        stage.reach(ThirdStopped).await?;
        stage.ask(first.sent_to(2)).await?;
        stage.ask(producer.produce(2, 0, &["c"])).await?;
        stage.ask(producer.produce(2, 0, &["d"]).with(&format!("{BATCH}/sequence"), json!(9))).await?;
        stage.ask(describe_producers(2)).await?;
    }
}
