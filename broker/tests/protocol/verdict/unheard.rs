//! What a client never heard is no evidence of what it knew, and not every join is a restart.

use ktrial::Cluster;
use ktrial::verdict::{Blame, Finding, Kind};

use super::steps::*;
use crate::support::*;

/// The duplicate that comes of a write that is sent again, with `between` the two attempts.
fn retried(before: fn(&Cluster), between: fn(&Cluster)) -> Finding {
    let cluster = shop_with_orders(&["a"]);
    before(&cluster);
    send_unacknowledged(&cluster, &batch(&["a"]));
    between(&cluster);
    send(&cluster, &["a"]);
    finding(&cluster, Kind::Duplicated)
}

#[track_caller]
fn assert_put_down_to_the_retry(finding: &Finding) {
    assert_advises(finding, Blame::Application, "enable.idempotence=true");
}

#[test]
fn a_fetch_that_went_unheard_read_nothing_again() {
    assert_put_down_to_the_retry(&retried(
        |cluster| fetch(cluster, 0),
        |cluster| send_unheard(cluster, &fetch_request("orders", 0, 0), FETCH_VERSION),
    ));
}

#[test]
fn an_offset_that_went_unheard_resumed_nothing() {
    let unheard = |cluster: &Cluster| send_unheard(cluster, &offset_request(GROUP), 7);

    assert_put_down_to_the_retry(&retried(|_| {}, unheard));
}

#[test]
fn an_end_that_went_unheard_was_not_started_from() {
    let cluster = shop_with_orders(&["a"]);
    resume_as(&cluster, GROUP);

    send_unheard(&cluster, &end_offset_request(), 5);
    commit_as(&cluster, GROUP, "orders", 1);

    assert_no_advice(&finding(&cluster, Kind::Lost));
}

#[test]
fn a_groups_first_member_is_no_sign_of_a_restart_and_its_successor_is() {
    let join = |cluster: &Cluster| _ = Member::join(cluster);
    let succeed = |cluster: &Cluster| {
        cluster.evict_group(GROUP).unwrap();
        Member::join(cluster);
    };

    assert_put_down_to_the_retry(&retried(|_| {}, join));
    assert_no_advice(&retried(join, succeed));
}
