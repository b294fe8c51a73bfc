//! Starting and stopping `ktrial serve`.

use std::net::{TcpListener, TcpStream};

use crate::server::{Server, ktrial};

#[test]
fn prints_each_brokers_address_and_then_the_control_url() {
    let server = Server::start(&["--brokers", "3"]);

    let addresses: Vec<_> = server.bootstrap.split(',').collect();
    assert_eq!(addresses.len(), 3);
    for address in addresses {
        assert!(address.starts_with("127.0.0.1:"), "{address}");
        TcpStream::connect(address).unwrap();
    }
    assert!(server.control_url.starts_with("http://127.0.0.1:"), "{}", server.control_url);
}

#[test]
fn prints_the_advertised_address() {
    let server = Server::start(&["--advertised-host", "kafka", "--advertised-port", "29092"]);

    assert_eq!(server.bootstrap, "kafka:29092");
}

#[cfg(unix)]
#[test]
fn stops_cleanly_on_a_signal() {
    for signal in ["INT", "TERM"] {
        let mut server = Server::start(&[]);
        // `wait` would close it, which also stops the server.
        let _input = server.process.stdin.take();

        let kill = format!("kill -{signal} {}", server.process.id());
        std::process::Command::new("sh").args(["-c", &kill]).status().unwrap();

        assert_eq!(server.process.wait().unwrap().code(), Some(0), "{signal}");
    }
}

#[test]
fn stops_when_its_input_closes_if_asked_to() {
    let mut server = Server::start(&[]);

    drop(server.process.stdin.take());

    assert_eq!(server.process.wait().unwrap().code(), Some(0));
}

#[test]
fn says_what_to_do_when_a_port_is_taken() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();

    let message = refusal(&["--port", &port]);
    assert!(message.contains(&format!("cannot listen on 127.0.0.1:{port}")), "{message}");
    assert!(message.contains("choose another"), "{message}");

    let message = refusal(&["--port", "0", "--control-port", &port]);
    assert!(message.contains("choose another with --control-port"), "{message}");
}

#[test]
fn wrong_flags_are_explained() {
    for (flag, value, explanation) in [
        ("--topic", "orders:many", "as in orders:3"),
        ("--topic", "orders:0", "as in orders:3"),
        ("--topic", "no spaces:1", "INVALID_TOPIC_EXCEPTION"),
        ("--set", "num.partitions", "as in num.partitions=3"),
        ("--set", "num.partition=3", r#"the nearest is "num.partitions""#),
        ("--set", "num.partitions=few", "not a valid value for num.partitions"),
        ("--brokers", "0", "1 to 100 brokers"),
    ] {
        let message = refusal(&["--port", "0", flag, value]);
        assert!(message.contains(explanation), "{flag} {value}: {message}");
    }
}

#[test]
fn completions_know_the_flags() {
    let output = ktrial().args(["completions", "bash"]).output().unwrap();

    assert!(String::from_utf8(output.stdout).unwrap().contains("--advertised-host"));
}

#[track_caller]
fn refusal(flags: &[&str]) -> String {
    let output = ktrial().args(["serve", "--stop-on-eof"]).args(flags).output().unwrap();
    assert_eq!((output.status.code(), &*output.stdout), (Some(2), &[][..]), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}
