//! A simulation repeats, although its stages use real files on other threads.
#![cfg(test)]
#![cfg(unix)]

use std::fs;
use std::time::Duration;

use futures_util::future::join_all;
use ktrial::{Cluster, Until};
use ktrial_client::Client;
use ktrial_pipeline::{ChannelProcessor, Format, KafkaInlet, Runner, Taildir};
use tempfile::TempDir;

const SOURCES: usize = 4;

/// The sources race to write to one partition. One has a crowded folder, which is slow to scan.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn order_of_arrival(slow_source: usize) -> Vec<String> {
    let cluster = Cluster::builder().topic("lines", 1).simulate().unwrap();
    let client = Client::simulated(cluster.network());
    let folders = [(); SOURCES].map(|()| TempDir::new().unwrap());
    for number in 0..200 {
        fs::write(folders[slow_source].path().join(number.to_string()), "").unwrap();
    }
    let producers = join_all(folders.iter().map(|_| client.producer().connect())).await;

    let mut runner = Runner::new();
    for (number, producer) in producers.into_iter().enumerate() {
        let folder = folders[number].path();
        fs::write(folder.join("app.log"), format!("{number}\n")).unwrap();
        let inlet = KafkaInlet::new(producer.unwrap(), "lines").format(Format::Body);
        let processor = ChannelProcessor::new("kafka", inlet);
        let source = Taildir::open(folder.join("positions.json"), processor).unwrap();
        runner.source(number.to_string(), source.follow(folder, r"app\.log").unwrap());
    }
    cluster.wait_async(Until::records_committed("lines", SOURCES as u64)).await.unwrap();
    runner.stop(Duration::ZERO).await.unwrap();

    let records = cluster.committed_records("lines").unwrap();
    records.iter().map(|record| record.value_text().into()).collect()
}

#[test]
fn the_speed_of_the_disk_does_not_change_a_run() {
    let first = order_of_arrival(0);

    for round in 1..2 * SOURCES {
        assert_eq!(order_of_arrival(round % SOURCES), first);
    }
}
