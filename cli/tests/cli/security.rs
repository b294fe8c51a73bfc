//! `--tls` and `--user`, with the Rust client. tests/interop/test_security.py has the others.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use ktrial_client::{Client, Error, Record, Sasl, Tls};
use tempfile::tempdir;

use crate::server::{Server, ktrial};

fn serve(folder: &Path, flags: &[&str]) -> Server {
    Server::start(&[&["--topic=orders", "--tls", folder.to_str().unwrap()], flags].concat())
}

fn trusting(folder: &Path) -> Tls {
    Tls::trusting(folder.join("ca.pem")).unwrap()
}

/// A client that gives up after its first failure.
fn hasty(server: &Server) -> Client {
    Client::new(&server.bootstrap).operation_timeout(Duration::ZERO)
}

async fn topics(client: Client) -> Result<usize, Error> {
    Ok(client.admin().list_topics().await?.len())
}

/// The text of the verdict, once the broker has closed every connection.
async fn verdict(server: &Server) -> String {
    while server.get("/state")["connections"] != 0 {
        tokio::task::yield_now().await;
    }
    server.get("/verdict")["text"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_transaction_larger_than_any_buffer_goes_over_tls_with_scram() {
    let folder = tempdir().unwrap();
    let server = serve(folder.path(), &["--user=alice:se:cret", "--brokers=2"]);
    let client = Client::new(&server.bootstrap).tls(trusting(folder.path()));
    let client = client.sasl(Sasl::scram_sha_512("alice", "se:cret"));

    let mut producer = client.producer().connect_transactional("shop").await.unwrap();
    let mut transaction = producer.begin().await.unwrap();
    transaction.send(Record::to("orders").value(vec![7; 900_000])).await.unwrap();
    transaction.commit().await.unwrap();

    let consumer = client.consumer().offset_reset(ktrial_client::OffsetReset::Earliest);
    let partition = ktrial_client::TopicPartition::new("orders", 0);
    let message = consumer.assign([partition]).await.unwrap().recv().await.unwrap();
    assert_eq!(message.value().unwrap().len(), 900_000);
}

#[tokio::test]
async fn clusters_that_start_together_share_one_authority_whose_keys_are_private() {
    let parent = tempdir().unwrap();
    let folder = parent.path().join("new");

    let servers = std::thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(|| serve(&folder, &[]))).map(|it| it.join().unwrap())
    });

    for server in &servers {
        topics(hasty(server).tls(trusting(&folder))).await.unwrap();
    }
    let files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let keys =
        files.filter(|it| String::from_utf8_lossy(&fs::read(it).unwrap()).contains("PRIVATE KEY"));
    let modes = keys.map(|key| key.metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(Vec::from_iter(modes), [0o600; 3]);
}

#[test]
fn files_that_are_not_ktrials_are_left_alone() {
    for (name, problem) in [("client.key", "no ca.pem"), ("ca.pem", "cannot read a PEM")] {
        let folder = tempdir().unwrap();
        fs::write(folder.path().join(name), "precious").unwrap();

        let mut run = ktrial();
        let output = run.args(["run", "--tls"]).arg(folder.path()).args(["--", "true"]).output();
        let output = output.unwrap();

        let printed = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && printed.contains(problem), "{printed}");
        assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), "precious");
    }
}

#[tokio::test]
async fn a_client_certificate_is_demanded_only_if_asked() {
    let (folder, other) = (tempdir().unwrap(), tempdir().unwrap());
    drop(serve(other.path(), &[]));
    let with_certificate = |from: &Path| {
        trusting(folder.path()).identity(from.join("client.pem"), from.join("client.key")).unwrap()
    };

    for (setting, takes_none) in [("required", false), ("requested", true)] {
        let server = serve(folder.path(), &["--set", &format!("ssl.client.auth={setting}")]);
        topics(hasty(&server).tls(with_certificate(folder.path()))).await.unwrap();
        topics(hasty(&server).tls(with_certificate(other.path()))).await.unwrap_err();
        assert_eq!(topics(hasty(&server).tls(trusting(folder.path()))).await.is_ok(), takes_none);
    }
}

#[tokio::test]
async fn a_certificates_subject_is_the_principal() {
    let folder = tempdir().unwrap();
    let acl = "--acl=allow=User:CN=client,operation=describe,topic=orders";
    let server = serve(folder.path(), &[acl, "--set=ssl.client.auth=requested"]);
    let [certificate, key] = ["client.pem", "client.key"].map(|name| folder.path().join(name));
    let anonymous = trusting(folder.path());
    let known = anonymous.clone().identity(certificate, key).unwrap();

    assert_eq!(topics(hasty(&server).tls(known)).await, Ok(1));
    assert_eq!(topics(hasty(&server).tls(anonymous)).await, Ok(0));
}

#[tokio::test]
async fn each_wrong_client_is_named() {
    let (folder, other) = (tempdir().unwrap(), tempdir().unwrap());
    drop(serve(other.path(), &[]));
    let server = serve(folder.path(), &["--user=alice:secret"]);

    topics(hasty(&server)).await.unwrap_err();
    let plain = verdict(&server).await;
    assert!(plain.contains("speaks plain Kafka, and") && plain.contains("=SASL_SSL"), "{plain}");

    topics(hasty(&server).tls(trusting(folder.path()))).await.unwrap_err();
    assert!(verdict(&server).await.contains("does not log in"));

    let distrust = topics(hasty(&server).tls(trusting(other.path()))).await.unwrap_err();
    assert!(matches!(distrust, Error::Untrusted { .. }), "{distrust}");
    assert!(verdict(&server).await.contains("could not complete a TLS handshake"));
}

#[test]
fn a_connection_counts_and_can_be_closed_before_its_handshake() {
    let folder = tempdir().unwrap();
    let server = serve(folder.path(), &["--set=max.connections=1"]);
    let mut first = TcpStream::connect(&server.bootstrap).unwrap();
    first.write_all(b"\x16\x03").unwrap();
    let is_closed = |mut stream: TcpStream| !matches!(stream.read(&mut [0]), Ok(1));

    assert!(is_closed(TcpStream::connect(&server.bootstrap).unwrap()));
    server.post("/operations/stop_broker", serde_json::json!({"broker": 1}));
    assert!(is_closed(first));
}

#[test]
fn the_program_is_told_of_the_folder_and_its_output_loses_the_passwords() {
    let folder = tempdir().unwrap();
    let script =
        r#"cd / && test -f "$KTRIAL_TLS_DIR/ca.pem" && echo "found it, with hunter2"; exit 1"#;
    let flags = ["--tls=certs", "--user=alice:hunter2", "--exactly-once=orders:invoices"];
    let reports = ["--json=r.json", "--html=r.html", "--junit=r.xml"];

    let mut explore = ktrial();
    explore.current_dir(folder.path()).env("KTRIAL_LOG", "trace").arg("explore");
    let output =
        explore.args(flags).args(reports).args(["--", "sh", "-c", script]).output().unwrap();

    let written = ["r.json", "r.html", "r.xml"].map(|it| fs::read(folder.path().join(it)).unwrap());
    let all = String::from_utf8([output.stdout, output.stderr, written.concat()].concat()).unwrap();
    assert!(all.contains("found it, with ********") && !all.contains("hunter2"), "{all}");
}

#[test]
fn a_user_without_a_name_is_refused_and_not_quoted() {
    let output = ktrial().args(["run", "--user", ":hunter2", "--", "true"]).output().unwrap();

    let printed = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(printed.contains("a name and a password") && !printed.contains("hunter2"), "{printed}");
}
