//! The commands that act on a running cluster.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::control::API_VERSIONS;
use crate::server::{Server, ktrial};

/// Gives the exit status, and all that the command printed.
fn run(server: &Server, command: &str) -> (i32, String) {
    let mut ktrial = ktrial();
    ktrial.args(command.split(' ')).env("KTRIAL_CONTROL_URL", &server.control_url);
    let output = ktrial.output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), printed)
}

#[test]
fn a_rule_is_added_awaited_released_and_removed() {
    let server = Server::start(&[]);
    let rule = "api=ApiVersions,action=hold";
    assert_eq!(run(&server, &format!("fault add {rule}")), (0, "1\n".to_owned()));
    let unfired = format!("error: fault rule 1 never fired: {rule}\n");
    assert_eq!(run(&server, "fault check"), (1, unfired));

    let mut connection = TcpStream::connect(&server.bootstrap).unwrap();
    connection.write_all(API_VERSIONS).unwrap();
    assert_eq!(run(&server, "wait until=fault_hit,id=1").0, 0);

    assert_eq!(run(&server, "fault check").0, 0);
    assert!(run(&server, "fault list").1.ends_with(&format!("1     1     1     {rule}\n")));
    assert_eq!(run(&server, "fault release 1"), (0, "1\n".to_owned()));
    connection.read_exact(&mut [0; 8]).unwrap();
    assert_eq!(run(&server, "fault remove 1").0, 0);
    assert_eq!(server.get("/faults"), json!({"faults": []}));
}

#[test]
fn an_operations_arguments_get_their_own_types() {
    let server = Server::start(&["--brokers", "2"]);

    assert_eq!(run(&server, "perform stop_broker broker=2").0, 0);
    assert_eq!(run(&server, "perform cut_off client_id=7").0, 0);

    let state = server.get("/state");
    assert_eq!(state["brokers"][1]["running"], false);
    assert_eq!(state["cut_off"], json!(["7"]));
    assert_eq!(run(&server, "reset").0, 0);
    assert_eq!(server.get("/state")["cut_off"], json!([]));
}

#[test]
fn the_verdict_is_in_the_exit_status() {
    let server = Server::start(&["--topic", "orders", "--topic", "invoices"]);
    let write = |topic| {
        server.post(&format!("/topics/{topic}/records"), json!({"records": [{"key": "a"}]}));
    };
    assert_eq!(run(&server, "promise exactly_once=orders:invoices").0, 0);

    write("orders");
    assert_eq!(run(&server, "verdict").0, 3);
    write("invoices");
    assert_eq!(run(&server, "verdict").0, 0);
    write("invoices");
    let (status, printed) = run(&server, "verdict");
    assert_eq!(status, 1);
    assert!(printed.contains("error[duplicated]"), "{printed}");
}

#[test]
fn wrong_arguments_are_told_from_refusals() {
    let server = Server::start(&["--topic", "orders"]);
    for (command, expected, hint) in [
        ("fault add api=EndTx,action=hold", 2, r#"the nearest is "EndTxn""#),
        ("perform stop_brokr broker=1", 2, "stop_broker"),
        ("perform stop_broker", 2, r#"field "broker": it is missing"#),
        ("perform stop_broker broker=one", 2, r#"field "broker""#),
        ("perform stop_broker broker=1 broker=1", 2, "given twice"),
        ("perform stop_broker broker=2", 3, "there is no broker"),
        ("fault release 9", 3, "there is no fault rule"),
        ("wait until=records_committed,topic=orders,records=1,timeout_ms=0", 3, "gave up"),
    ] {
        let (status, printed) = run(&server, command);
        assert_eq!(status, expected, "{command}: {printed}");
        assert!(printed.contains(hint), "{command}: {printed}");
    }
}
