//! What happens to the cluster while the scenarios are played.

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::sleep;

use super::stage::{Request, items};
use crate::link::Broker;
use crate::transcript::error_codes;

const INTERNAL_TOPICS: [&str; 2] = ["__consumer_offsets", "__transaction_state"];
pub(super) const INTERNAL_PARTITIONS: usize = 12;
/// The replicas of their partitions, in turn, as ktrial places them.
const PLACEMENT: [[usize; 3]; 3] = [[1, 2, 3], [2, 3, 1], [3, 1, 2]];
/// Long enough for Kafka's followers to learn the high watermark, and its brokers to act on metadata.
const BREATHER: Duration = Duration::from_secs(3);

/// The states of the cluster, in order. Broker 1 is Kafka's controller, and never stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Act {
    AllUp,
    /// Broker 1 takes over as coordinator from broker 3.
    ThirdStopped,
    /// Broker 1 coordinates everything, and can commit nothing, as that needs two replicas.
    SecondStopped,
    ThirdBack,
    SecondBack,
    /// The coordinators return to where they began, with all brokers running.
    CoordinatorsBack,
}

impl Act {
    const LATER: [Self; 5] = [
        Self::ThirdStopped,
        Self::SecondStopped,
        Self::ThirdBack,
        Self::SecondBack,
        Self::CoordinatorsBack,
    ];

    pub(super) fn running(self) -> &'static [usize] {
        match self {
            Self::ThirdStopped => &[1, 2],
            Self::SecondStopped => &[1],
            Self::ThirdBack => &[1, 3],
            Self::AllUp | Self::SecondBack | Self::CoordinatorsBack => &[1, 2, 3],
        }
    }

    async fn bring_about(self, cluster: &Broker) -> Result<()> {
        match self {
            Self::AllUp => Ok(()),
            Self::ThirdStopped => set_running(cluster, 3, false).await,
            Self::SecondStopped => set_running(cluster, 2, false).await,
            Self::ThirdBack => set_running(cluster, 3, true).await,
            Self::SecondBack => set_running(cluster, 2, true).await,
            Self::CoordinatorsBack => {
                let moved = Vec::from_iter((0..INTERNAL_PARTITIONS).filter(|index| index % 3 != 0));
                let topics = INTERNAL_TOPICS.map(|it| json!({"topic": it, "partitions": moved}));
                let elect = Request::new(1, "ElectLeaders", 2, json!({"topic_partitions": topics}));
                succeed(cluster, elect).await
            }
        }
    }
}

/// Makes the internal topics of both clusters alike, so that an id has the same coordinator on each.
pub(super) async fn prepare(cluster: &Broker) -> Result<()> {
    const TOPIC: i8 = 2;
    for name in INTERNAL_TOPICS {
        if let Broker::Kafka(_) = cluster {
            let assignments = (0..INTERNAL_PARTITIONS).zip(PLACEMENT.into_iter().cycle());
            let assignments =
                assignments.map(|(it, ids)| json!({"partition_index": it, "broker_ids": ids}));
            let topic = json!({
                "name": name, "num_partitions": -1, "replication_factor": -1,
                "assignments": Vec::from_iter(assignments),
                "configs": [{"name": "cleanup.policy", "value": "compact"}],
            });
            succeed(cluster, Request::new(1, "CreateTopics", 4, json!({"topics": [topic]})))
                .await?;
        }
        let configs = json!([{"name": "min.insync.replicas", "value": "2"}]);
        let resources =
            json!([{"resource_type": TOPIC, "resource_name": name, "configs": configs}]);
        let alter = Request::new(1, "IncrementalAlterConfigs", 1, json!({"resources": resources}));
        succeed(cluster, alter).await?;
    }
    settle(cluster, Act::AllUp).await
}

/// Begins each act once every scenario has finished or waits for a later one than the present.
pub(super) async fn conduct(
    cluster: &Broker,
    present: watch::Sender<Act>,
    mut awaited: Vec<watch::Receiver<Act>>,
) -> Result<()> {
    for act in Act::LATER {
        let mut is_wanted = false;
        for scenario in &mut awaited {
            is_wanted |= scenario.wait_for(|awaited| *awaited >= act).await.is_ok();
        }
        if !is_wanted {
            break;
        }
        sleep(BREATHER).await;
        act.bring_about(cluster).await?;
        settle(cluster, act).await?;
        present.send_replace(act);
    }
    Ok(())
}

async fn set_running(cluster: &Broker, id: i32, running: bool) -> Result<()> {
    match cluster {
        Broker::Ktrial(cluster) if running => cluster.start_broker(id)?,
        Broker::Ktrial(cluster) => cluster.stop_broker(id)?,
        Broker::Kafka(_) => {
            let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../kafka.sh"));
            script.arg(if running { "start" } else { "stop" }).arg(id.to_string());
            let status = tokio::task::spawn_blocking(move || script.status()).await??;
            ensure!(status.success(), "broker {id} could not be stopped or started");
        }
    }
    Ok(())
}

/// Waits until each running broker has heard of the act, and every replica that can is in sync.
async fn settle(cluster: &Broker, act: Act) -> Result<()> {
    let is_running = |id: &&Value| act.running().iter().any(|running| *id == running);
    let is_in_sync = |partition: &Value| {
        let running = items(&partition["replica_nodes"]).iter().filter(is_running);
        partition["leader_id"] == -1 || running.count() == items(&partition["isr_nodes"]).len()
    };
    let is_settled = |metadata: &Value| {
        let mut partitions =
            items(&metadata["topics"]).iter().flat_map(|it| items(&it["partitions"]));
        items(&metadata["brokers"]).len() == act.running().len() && partitions.all(is_in_sync)
    };
    for &broker in act.running() {
        let metadata = Request::new(broker, "Metadata", 12, json!({"topics": null}));
        let answer = metadata.poll(cluster, is_settled).await?;
        ensure!(is_settled(&answer), "the cluster did not settle in {act:?}: {answer}");
        // This fetches the broker's block of producer ids, and uses up id 0, which has no symbol.
        let warm_up = Request::new(broker, "InitProducerId", 0, json!({"transactional_id": null}));
        succeed(cluster, warm_up).await?;
    }
    sleep(BREATHER).await;
    Ok(())
}

async fn succeed(cluster: &Broker, request: Request) -> Result<()> {
    let answer = request.poll(cluster, |_| true).await?;
    ensure!(error_codes(&answer).is_empty(), "{request} failed: {answer}");
    Ok(())
}
