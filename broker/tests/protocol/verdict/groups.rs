//! Whose offsets say that an input is done with, and when they do not say so yet.

use ktrial::verdict::Kind;
use ktrial::{Identity, Promise};
use ktrial_wire::Outcome::Commit;

use super::steps::*;
use crate::support::Protocol::V2;
use crate::support::*;

#[test]
fn another_groups_offsets_do_not_make_a_loss() {
    let cluster = shop().start().unwrap();
    cluster.write("orders", [("a", "a")]).unwrap();
    cluster.promise(Promise::exactly_once("orders", "invoices").group("other")).unwrap();

    Member::join(&cluster).commit(1).unwrap();

    assert_doubts(&cluster, "still lacks");
}

#[test]
fn a_group_that_has_yet_to_commit_is_waited_for_whatever_another_has_read() {
    let cluster = shop_with_orders(&["a"]);
    let mut worker = Member::join(&cluster);
    worker.stable_offset().unwrap();

    commit_as(&cluster, "audit", "orders", 1);
    assert_doubts(&cluster, r#"not all of the groups "audit", "billing" have passed"#);
    worker.commit(1).unwrap();
    findings(&cluster, [Kind::Lost]);
}

#[test]
fn an_offset_says_nothing_of_input_that_was_written_after_it() {
    let cluster = shop_with_orders(&["a"]);
    let mut member = Member::join(&cluster);
    invoice(&cluster, &["a"]);
    member.commit(2).unwrap();

    cluster.write("orders", [("b", "b")]).unwrap();
    assert_doubts(&cluster, "still lacks 1");
    member.commit(2).unwrap();
    findings(&cluster, [Kind::Lost]);
}

#[test]
fn input_that_waits_between_two_stages_is_not_lost() {
    let cluster = shop_with_orders(&["a"]);
    cluster.create_topic("repartition", 1).unwrap();
    commit_as(&cluster, GROUP, "repartition", 0);
    let (member, mut writer) = (Member::join(&cluster), Writer::start(&cluster, "t", V2));

    writer.append(("repartition", 0), &["a"]).unwrap();
    writer.send_offset(&member, 1).unwrap();
    writer.end(Commit).unwrap();
    assert_doubts(&cluster, "have not reached the end of repartition");
    cluster.evict_group(GROUP).unwrap();
    commit_as(&cluster, GROUP, "repartition", 1);
    findings(&cluster, [Kind::Lost]);
}

#[test]
fn listed_records_are_not_lost_before_the_consumer_has_fetched_anything() {
    let cluster = shop_promising(&["a"], Identity::key());
    cluster.write("orders", [("a", "a")]).unwrap();
    let mut member = Member::join(&cluster);

    member.stable_offset().unwrap();

    assert_doubts(&cluster, "have not reached the end of orders");
}

#[test]
fn a_topic_that_is_read_without_offsets_does_not_hide_the_loss_of_a_listed_record() {
    let cluster = shop_promising(&["a", "b"], Identity::key());
    cluster.create_topic("changelog", 1).unwrap();
    for topic in ["orders", "changelog", "invoices"] {
        cluster.write(topic, [("a", "a")]).unwrap();
        Connection::open(&cluster).fetch(topic, 0, 0).unwrap();
    }

    Member::join(&cluster).commit(1).unwrap();

    findings(&cluster, [Kind::Lost]);
}

#[test]
fn listed_records_are_due_once_the_group_that_writes_them_has_read_everything() {
    let cluster = shop_promising(&["a", "b"], Identity::key());
    cluster.write("orders", [("a", "a"), ("b", "b")]).unwrap();
    let (mut member, mut writer) = (Member::join(&cluster), Writer::start(&cluster, "t", V2));
    resume_as(&cluster, "audit");
    fetch(&cluster, 0);

    bill(&mut writer, &member, &["a"], Some(1));
    assert_doubts(&cluster, "have not reached the end of orders");
    member.commit(2).unwrap();
    findings(&cluster, [Kind::Lost]);
}

#[test]
fn unread_input_or_an_unread_fixture_does_not_hide_a_loss() {
    let cluster = shop_with_orders(&["a"]);
    cluster.create_topic("prices", 1).unwrap();
    cluster.write("prices", [("coffee", "3.50")]).unwrap();
    commit_as(&cluster, GROUP, "prices", 0);
    Connection::open(&cluster).produce("orders", 0, &batch(&["b"])).unwrap();

    commit_as(&cluster, GROUP, "orders", 1);

    let [lost] = findings(&cluster, [Kind::Lost]);
    assert_eq!(places(&lost), ["a orders@0"]);
}
