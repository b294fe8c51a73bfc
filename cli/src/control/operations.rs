//! Routes for the failures that are not tied to a request.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::routing::post;
use ktrial::Cluster;
use serde::Deserialize;

use super::body::Body;
use super::{Routes, done};

/// Gives each route a body with the fields in its parentheses, and no others.
macro_rules! routes {
    ($cluster:ident; $($path:literal ($($field:ident: $type:ty),*) => $call:expr,)*) => {
        Routes::new()$(.route($path, {
            #[derive(Deserialize)]
            #[serde(deny_unknown_fields)]
            struct Fields { $($field: $type),* }

            post(async |$cluster: State<Arc<Cluster>>, Body(Fields { $($field),* })| {
                $call;
                done()
            })
        }))*
    };
}

/// An operation and its fields are named as the library's method and its parameters are.
pub(super) fn routes() -> Routes {
    routes! {
        cluster;
        "/reset"() => cluster.reset()?,
        "/clock/advance"(ms: u64) => cluster.advance_clock(Duration::from_millis(ms)),
        "/operations/expire_transaction"(transactional_id: String)
            => cluster.expire_transaction(&transactional_id)?,
        "/operations/expire_transactional_id"(transactional_id: String)
            => cluster.expire_transactional_id(&transactional_id)?,
        "/operations/expire_producer"(producer_id: i64) => cluster.expire_producer(producer_id)?,
        "/operations/expire_offsets"(group: String) => cluster.expire_offsets(&group)?,
        "/operations/evict_member"(group: String, member_id: String)
            => cluster.evict_member(&group, &member_id)?,
        "/operations/evict_group"(group: String) => cluster.evict_group(&group)?,
        "/operations/evict_client"(client_id: String) => cluster.evict_client(&client_id),
        "/operations/clean_topic"(topic: String) => cluster.clean_topic(&topic)?,
        "/operations/note"(text: String) => cluster.note(text),
        "/operations/cut_off"(client_id: String) => cluster.cut_off(&client_id),
        "/operations/heal"(client_id: String) => cluster.heal(&client_id)?,
        "/operations/stop_broker"(broker: i32) => cluster.stop_broker(broker)?,
        "/operations/start_broker"(broker: i32) => cluster.start_broker(broker)?,
        "/operations/move_leader"(topic: String, partition: i32, to: i32)
            => cluster.move_leader(&topic, partition, to)?,
        "/operations/move_transaction_coordinator"(transactional_id: String, to: i32)
            => cluster.move_transaction_coordinator(&transactional_id, to)?,
        "/operations/move_group_coordinator"(group: String, to: i32)
            => cluster.move_group_coordinator(&group, to)?,
        "/operations/crash_transaction_coordinator"(transactional_id: String)
            => cluster.crash_transaction_coordinator(&transactional_id)?,
        "/operations/crash_group_coordinator"(group: String)
            => cluster.crash_group_coordinator(&group)?,
    }
}
