//! Promises as they are typed, and verdicts as they are printed.

use ktrial::verdict::Kind;
use ktrial::{Identity, Promise, Row};

use super::steps::*;
use crate::support::*;

#[test]
fn what_clients_send_cannot_steer_the_terminal() {
    let cluster = shop_with_orders(&["\u{1b}[2J"]);
    let mut connection = Connection::open(&cluster).named("\u{1b}]0;title\u{7}");
    connection.produce("invoices", 0, &batch(&["\u{1b}[2J", "\u{1b}[2J"])).unwrap();
    cluster.note("\u{9b}31m");

    let printed = format!("{}{}", cluster.verdict(), cluster.history());

    assert!(printed.contains(r#""\u{1b}[2J" at orders-0@0"#), "{printed}");
    assert!(!printed.contains(|letter: char| letter.is_control() && letter != '\n'));
}

#[test]
fn a_promise_that_cannot_be_checked_is_refused() {
    for (text, problem) in [
        ("exactly_once=orders", "name two topics"),
        ("exactly_once=orders:orders", "must be different"),
        ("exactly_once=orders:in voices", "not a valid topic name"),
        ("at_least_once=a:b,by=id", "give key, value, header:NAME or json:POINTER"),
        ("at_least_once=a:b,by=header:", "give key, value, header:NAME or json:POINTER"),
        ("at_least_once=a:b,by=json:id", "starts with a slash"),
        ("at_least_once=a:b,exactly_once=a:b", "does not take it"),
        ("exactlyonce=a:b", "the nearest is \"exactly_once\""),
    ] {
        let error = text.parse::<Promise>().unwrap_err().to_string();
        assert!(error.contains(problem), "{text}: {error}");
    }
}

#[test]
fn a_kind_is_parsed_by_its_name() {
    assert_eq!("aborted_input".parse::<Kind>().unwrap(), Kind::AbortedInput);
    let error = "duplicate".parse::<Kind>().unwrap_err().to_string();
    assert!(error.contains(r#"the nearest is "duplicated""#), "{error}");
}

#[test]
fn a_promise_is_read_with_its_identity_and_its_group() {
    let plain = || Promise::exactly_once("a", "b");
    for (rest, built) in [
        ("by=key", plain()),
        ("by=header:order", plain().by(Identity::header("order"))),
        ("group=billing", plain().group("billing")),
    ] {
        assert_eq!(format!("exactly_once=a:b,{rest}").parse::<Promise>().unwrap(), built);
    }
}

#[test]
fn final_values_take_no_order_and_no_other_identity() {
    let cluster = shop().start().unwrap();
    let finals = || Promise::final_values([("alice", "3")], "invoices");

    for promise in [finals().ordered(), finals().by(Identity::value())] {
        let error = cluster.promise(promise).unwrap_err().to_string();
        assert!(error.contains("matched by key, and have no order"), "{error}");
    }
}

#[test]
fn a_row_gives_its_key_and_its_value() {
    assert_eq!(Row::from(("alice", "3")).content(), (Some(&b"alice"[..]), Some(&b"3"[..])));
}

#[test]
fn a_verdict_that_held_says_what_was_checked_and_no_more() {
    let cluster = shop_with_orders(&["a", "b"]);

    invoice(&cluster, &["a", "b"]);

    assert_eq!(
        cluster.verdict().to_string(),
        "verdict: held\n  exactly-once from orders to invoices, by key: 2 inputs, 2 outputs"
    );
}

#[test]
fn a_finding_names_five_records_and_says_if_there_are_more() {
    let printed = |orders: &[&str]| shop_with_orders(orders).final_verdict().to_string();

    let (five, six) =
        (printed(&["1", "2", "3", "4", "5"]), printed(&["1", "2", "3", "4", "5", "6"]));

    assert!(five.contains(r#""5" at orders-0@4"#) && !five.contains("and more"), "{five}");
    assert!(six.contains("orders-0@4\n          | and more\n"), "{six}");
}

#[test]
fn a_finding_says_how_often_it_happened_if_that_was_more_than_once() {
    let cluster = shop().start().unwrap();
    let weak = produce_request("invoices", 0, batch(&["a"]).to_bytes()).with_acks(1);

    let headlines = [(); 2].map(|()| {
        Connection::open(&cluster).call(&weak, 11);
        cluster.verdict().to_string().lines().next().unwrap().to_owned()
    });

    let once = r#"warning[weak_acks]: "test" writes with acks=1"#;
    assert_eq!(headlines, [once.to_owned(), format!("{once} (2 times)")]);
}

#[test]
fn advice_is_wrapped_at_88_columns() {
    let cluster = shop().start().unwrap();
    let widths = |words: [usize; 2]| {
        let mut verdict = cluster.verdict();
        let advice = words.map(|letters| "x".repeat(letters)).join(" ");
        verdict.add_stuck(&cluster.history(), "it stands still".into(), advice);
        let printed = verdict.findings[0].to_string();
        printed.lines().filter(|line| line.contains("xx")).map(str::len).collect::<Vec<_>>()
    };

    assert_eq!(widths([37, 38]), [88]);
    assert_eq!(widths([38, 38]), [50, 50]);
}

#[test]
fn each_kind_of_surplus_has_its_own_words() {
    let unmatched = shop_with_orders(&["a", "a", "b"]);
    unmatched.write_aborted("orders", [("c", "c")]).unwrap();
    unmatched.write("invoices", [("a", "1"), ("a", "2"), ("b", ""), ("c", ""), ("d", "")]).unwrap();
    let unlisted = shop_promising(&["a"], Identity::key());
    invoice(&unlisted, &["a", "b"]);

    for (cluster, kind, words) in [
        (&unmatched, Kind::AbortedInput, "invoices has 1 record from uncommitted input"),
        (&unmatched, Kind::Unexpected, "invoices has 1 record whose key no input has"),
        (&unmatched, Kind::AmbiguousIdentity, "the key does not tell 2 records apart"),
        (&unlisted, Kind::Unexpected, "invoices has 1 record that it should not have"),
    ] {
        let summary = finding(cluster, kind).summary;
        assert!(summary.starts_with(words), "{summary}");
    }
}
