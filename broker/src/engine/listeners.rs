//! Further ports for the same brokers. As in Kafka, a client is told only of its own listener's.

use crate::core::api::Response;
use crate::core::brokers::Broker;
use crate::core::types::{BrokerId, ListenerId};

/// The brokers as each listener but the cluster's own advertises them.
#[derive(Debug, Default)]
pub(super) struct Listeners(Vec<Vec<Broker>>);

impl Listeners {
    pub(super) fn add(&mut self, brokers: Vec<Broker>) -> ListenerId {
        self.0.push(brokers);
        self.0.len()
    }

    /// Puts a listener's ports in the place of the cluster's own.
    pub(super) fn readdress(&self, listener: ListenerId, response: &mut Response) {
        let Some(brokers) = listener.checked_sub(1).and_then(|index| self.0.get(index)) else {
            return;
        };
        let port_of = |id: BrokerId| Some(brokers.iter().find(|broker| broker.id == id)?.port);
        let readdress = |id: BrokerId, port: &mut i32| *port = port_of(id).map_or(*port, i32::from);
        match response {
            Response::Metadata(metadata) => {
                for broker in &mut metadata.brokers {
                    readdress(broker.node_id.0, &mut broker.port);
                }
            }
            Response::DescribeCluster(cluster) => {
                for broker in &mut cluster.brokers {
                    readdress(broker.broker_id.0, &mut broker.port);
                }
            }
            Response::FindCoordinator(found) => {
                readdress(found.node_id.0, &mut found.port);
                for coordinator in &mut found.coordinators {
                    readdress(coordinator.node_id.0, &mut coordinator.port);
                }
            }
            Response::Produce(results) => {
                for leader in &mut results.node_endpoints {
                    readdress(leader.node_id.0, &mut leader.port);
                }
            }
            Response::Fetch(reply) => {
                for leader in &mut reply.new_leaders {
                    leader.port = port_of(leader.id).unwrap_or(leader.port);
                }
            }
            _ => {}
        }
    }
}
