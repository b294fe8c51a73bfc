//! What an offset that expired excuses, and what it does not.

use std::time::Duration;

use ktrial::verdict::{Blame, Kind};
use ktrial::{Api, Cluster, Identity, Promise};
use ktrial_wire::ErrorCode;
use ktrial_wire::Outcome::Abort;
use ktrial_wire::messages::DeleteGroupsRequest;

use super::steps::*;
use crate::support::Protocol::V2;
use crate::support::*;

/// Bills an order, has `lose` take the group's offset, and starts again from the earliest.
fn restart_from_earliest(lose: impl FnOnce(&Cluster)) -> Cluster {
    let cluster = shop().set("offsets.retention.minutes", 60).start().unwrap();
    cluster.promise(Promise::exactly_once("orders", "invoices")).unwrap();
    cluster.write("orders", [("a", "a"), ("b", "b")]).unwrap();
    let mut member = Member::outsider(&cluster);
    fetch(&cluster, 0);
    bill(&mut Writer::start(&cluster, "t", V2), &member, &["a", "b"], Some(2));

    lose(&cluster);
    member = Member::outsider(&cluster);
    member.stable_offset().unwrap();
    fetch(&cluster, 0);
    bill(&mut Writer::start(&cluster, "t", V2), &member, &["a"], Some(1));
    cluster
}

#[test]
fn offsets_that_expired_are_named_whether_by_the_clock_or_by_an_operation() {
    let by_clock =
        restart_from_earliest(|cluster| cluster.advance_clock(Duration::from_secs(7200)));
    let by_operation = restart_from_earliest(|cluster| cluster.expire_offsets(GROUP).unwrap());

    for cluster in [by_clock, by_operation] {
        for finding in findings(&cluster, [Kind::Duplicated, Kind::OffsetsMovedBackwards]) {
            assert_advises(
                &finding,
                Blame::Fault,
                "had expired, so the consumer started where auto.offset.reset",
            );
        }
    }
}

#[test]
fn offsets_that_are_there_or_were_deleted_have_not_expired() {
    let kept = restart_from_earliest(|cluster| cluster.advance_clock(Duration::from_secs(60)));

    assert_advises(&finding(&kept, Kind::Duplicated), Blame::Application, "had been committed");
    assert_no_advice(&finding(&kept, Kind::OffsetsMovedBackwards));
    let deleted = finding(&restart_from_earliest(delete_group), Kind::Duplicated);
    assert_advises(&deleted, Blame::Application, "had deleted the group's committed offset");
}

#[test]
fn an_expiry_excuses_one_repeat_of_the_input_that_it_had_passed_and_no_more() {
    let expire = |cluster: &Cluster| cluster.expire_offsets(GROUP).unwrap();
    let (third_copy, later_input) = (restart_from_earliest(expire), restart_from_earliest(expire));

    send(&third_copy, &["a"]);
    later_input.write("orders", [("c", "c")]).unwrap();
    send(&later_input, &["c", "c"]);

    for cluster in [third_copy, later_input] {
        assert_eq!(finding(&cluster, Kind::Duplicated).blame, Blame::Application);
    }
}

#[test]
fn an_expiry_excuses_a_loss_only_if_the_consumer_then_went_to_the_end() {
    let restarted_at = |position| {
        let cluster = shop().set("offsets.retention.minutes", 60).start().unwrap();
        cluster.promise(Promise::exactly_once("orders", "invoices")).unwrap();
        cluster.write("orders", [("a", "a"), ("b", "b")]).unwrap();
        send(&cluster, &["a"]);
        Member::outsider(&cluster).commit(1).unwrap();

        cluster.advance_clock(Duration::from_secs(7200));
        let mut member = Member::outsider(&cluster);
        assert_eq!(member.stable_offset(), Ok(-1));
        seek_to_end(&cluster);
        cluster.write("orders", [("c", "c")]).unwrap();
        fetch(&cluster, position);
        send(&cluster, &["c"]);
        member.commit(3).unwrap();
        finding(&cluster, Kind::Lost)
    };

    assert_advises(
        &restarted_at(2),
        Blame::Fault,
        "had expired, so the consumer started where auto.offset.reset",
    );
    assert_no_advice(&restarted_at(1));
}

/// Has a group commit an offset, and then find that it has expired.
fn forget(cluster: &Cluster, group: &str, offset: i64) {
    commit_as(cluster, group, "orders", offset);
    cluster.expire_offsets(group).unwrap();
    resume_as(cluster, group);
}

#[track_caller]
fn blame(cluster: &Cluster, kind: Kind) -> Blame {
    finding(cluster, kind).blame
}

#[test]
fn an_expiry_excuses_a_listed_record_too_and_shows_both_copies() {
    let cluster = shop_promising(&["a"], Identity::key());
    send(&cluster, &["a"]);

    forget(&cluster, GROUP, 1);
    send(&cluster, &["a"]);

    let twice = finding(&cluster, Kind::Duplicated);
    assert_advises(&twice, Blame::Fault, "had expired");
    assert_eq!(requests(&twice, Api::Produce), ["Produce #1", "Produce #2"]);
}

#[test]
fn an_expiry_does_not_excuse_a_repeat_that_came_before_it_or_would_have_come_anyway() {
    let earlier = shop_with_orders(&["a"]);
    send(&earlier, &["a", "a"]);
    forget(&earlier, GROUP, 1);

    let not_passed = shop_with_orders(&["a", "b"]);
    send(&not_passed, &["a", "b"]);
    forget(&not_passed, GROUP, 1);
    send(&not_passed, &["b"]);

    for cluster in [earlier, not_passed] {
        assert_eq!(blame(&cluster, Kind::Duplicated), Blame::Application);
    }
}

#[test]
fn another_groups_expiry_excuses_nothing() {
    let cluster = shop().start().unwrap();
    cluster.promise(Promise::exactly_once("orders", "invoices").group(GROUP)).unwrap();
    cluster.write("orders", [("a", "a")]).unwrap();
    send(&cluster, &["a"]);

    forget(&cluster, "audit", 1);
    send(&cluster, &["a"]);

    assert_eq!(blame(&cluster, Kind::Duplicated), Blame::Application);
}

#[test]
fn an_offset_that_was_aborted_has_not_expired() {
    let cluster = shop_with_orders(&["a"]);
    let mut writer = Writer::start(&cluster, "t", V2);
    send(&cluster, &["a"]);
    writer.send_offset(&Member::outsider(&cluster), 1).unwrap();
    writer.end(Abort).unwrap();

    resume_as(&cluster, GROUP);
    send(&cluster, &["a"]);

    assert_eq!(blame(&cluster, Kind::Duplicated), Blame::Application);
}

#[test]
fn a_deletion_that_was_refused_did_not_take_the_offset() {
    let cluster = restart_from_earliest(|cluster| {
        let _member = Member::join(cluster);
        let request = DeleteGroupsRequest::default().with_groups_names(vec![text(GROUP)]);
        let refused = Connection::open(cluster).call(&request, 2).results[0].error_code;
        assert_eq!(checked(refused), Err(ErrorCode::NonEmptyGroup));
        cluster.evict_group(GROUP).unwrap();
        cluster.expire_offsets(GROUP).unwrap();
    });

    assert_eq!(blame(&cluster, Kind::Duplicated), Blame::Fault);
}

#[test]
fn a_jump_to_the_end_does_not_excuse_a_loss_before_it_or_after_it() {
    let before = shop_with_orders(&["a"]);
    forget(&before, GROUP, 1);
    seek_to_end(&before);

    let after = shop_with_orders(&["a"]);
    forget(&after, GROUP, 0);
    seek_to_end(&after);
    after.write("orders", [("b", "b")]).unwrap();
    commit_as(&after, GROUP, "orders", 2);

    for cluster in [before, after] {
        assert_eq!(blame(&cluster, Kind::Lost), Blame::Application);
    }
}
