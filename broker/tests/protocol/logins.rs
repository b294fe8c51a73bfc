//! SASL logins, and the requests that manage SCRAM users.

use std::time::{Duration, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ktrial::verdict::Kind;
use ktrial::{Api, Builder, Cluster, Rule};
use ktrial_wire::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use ktrial_wire::messages::describe_user_scram_credentials_request::UserName;
use ktrial_wire::messages::*;
use ktrial_wire::scram::{ClientFirst, Hash};
use ktrial_wire::{ErrorCode, StrBytes};
use serde_json::{Value, json};

use crate::support::*;

const PASSWORD: &str = "tea:for,two=";
const MINUTE: Duration = Duration::from_secs(60);

/// A session's lifetime in milliseconds, or what the client was told.
type Outcome = Result<i64, String>;

fn guarded() -> Builder {
    Cluster::builder().topic("orders", 1).user("alice", PASSWORD)
}

fn handshake(client: &mut Connection, mechanism: &str) -> Result<(), ErrorCode> {
    let request = SaslHandshakeRequest::default().with_mechanism(text(mechanism));
    checked(client.call(&request, 1).error_code)
}

fn authenticate(
    client: &mut Connection,
    message: &str,
) -> Result<SaslAuthenticateResponse, String> {
    let request = SaslAuthenticateRequest::default().with_auth_bytes(message.to_owned().into());
    let response = client.call(&request, 2);
    match checked(response.error_code) {
        Ok(()) => Ok(response),
        Err(ErrorCode::SaslAuthenticationFailed) => {
            Err(response.error_message.unwrap().to_string())
        }
        Err(other) => panic!("{other:?}"),
    }
}

fn plain(client: &mut Connection, user: &str, password: &str) -> Outcome {
    handshake(client, "PLAIN").unwrap();
    Ok(authenticate(client, &format!("\0{user}\0{password}"))?.session_lifetime_ms)
}

fn scram(client: &mut Connection, hash: Hash, user: &str, password: &str) -> Outcome {
    handshake(client, hash.mechanism()).unwrap();
    let first = ClientFirst::new(user, "nonce".to_owned());
    let challenge = authenticate(client, &first.message())?.auth_bytes;
    let proof = first.prove(hash, password, &challenge).unwrap();
    let last = authenticate(client, &proof.message)?;
    assert!(proof.is_confirmed_by(&last.auth_bytes));
    Ok(last.session_lifetime_ms)
}

fn can_log_in(cluster: &Cluster, hash: Hash, user: &str, password: &str) -> bool {
    scram(&mut Connection::open(cluster), hash, user, password).is_ok()
}

fn alice(cluster: &Cluster) -> Connection {
    let mut client = Connection::open(cluster);
    plain(&mut client, "alice", PASSWORD).unwrap();
    client
}

#[track_caller]
fn assert_served(client: &mut Connection) {
    assert_eq!(client.call(&MetadataRequest::default(), 12).brokers.len(), 1);
}

#[track_caller]
fn assert_not_served(mut client: Connection) {
    client.send(&MetadataRequest::default(), 12);
    client.expect_close();
}

#[test]
fn each_mechanism_lets_in_the_right_password() {
    let cluster = guarded().start().unwrap();

    assert_served(&mut alice(&cluster));
    for hash in Hash::ALL {
        let mut client = Connection::open(&cluster);
        assert_eq!(scram(&mut client, hash, "alice", PASSWORD), Ok(0));
        assert_served(&mut client);
    }
    findings(&cluster, []);
}

#[test]
fn a_wrong_password_or_name_is_told_so_and_hung_up_on() {
    let cluster = guarded().start().unwrap();

    for (user, password) in [("alice", "coffee"), ("mallory", PASSWORD)] {
        let mut client = Connection::open(&cluster);
        let told = plain(&mut client, user, password).unwrap_err();
        assert_eq!(told, "Authentication failed: Invalid username or password");
        client.expect_close();

        let mut client = Connection::open(&cluster);
        let told = scram(&mut client, Hash::Sha512, user, password).unwrap_err();
        assert!(told.ends_with("invalid credentials with SASL mechanism SCRAM-SHA-512"), "{told}");
        client.expect_close();
    }
    let [refused] = findings(&cluster, [Kind::SecurityMismatch]);
    assert!(refused.advice.contains("name and password"), "{refused}");
    let reports =
        format!("{cluster:?}{}{}{}", cluster.history(), cluster.state(), cluster.verdict());
    assert!(!reports.contains(PASSWORD) && !reports.contains("coffee"), "{reports}");
}

#[test]
fn acls_apply_to_the_user_who_logged_in() {
    let builder = guarded().user("bob", "other");
    let cluster =
        builder.acl("allow=User:alice,operation=alter,cluster=kafka-cluster").start().unwrap();
    let mut bob = Connection::open(&cluster);
    scram(&mut bob, Hash::Sha256, "bob", "other").unwrap();
    let carol = || vec![upsertion("carol", Hash::Sha256, "new")];

    assert_eq!(alter(&mut bob, vec![], carol()), [Err(ErrorCode::ClusterAuthorizationFailed)]);
    assert_eq!(alter(&mut alice(&cluster), vec![], carol()), [Ok(())]);
}

#[test]
fn nobody_may_act_as_another_user() {
    let cluster = guarded().user("bob", "other").start().unwrap();

    for (mechanism, message) in [
        ("PLAIN", format!("bob\0alice\0{PASSWORD}")),
        ("SCRAM-SHA-256", "n,a=bob,n=alice,r=nonce".to_owned()),
    ] {
        let mut client = Connection::open(&cluster);
        handshake(&mut client, mechanism).unwrap();
        assert!(authenticate(&mut client, &message).unwrap_err().contains("authorization id"));
    }
}

/// A request in which every field is zero, empty or null. Each kind and version has one.
fn blank_request(key: i16, version: i16) -> Vec<u8> {
    let header = [key, version, 0, 7, -1].map(i16::to_be_bytes).concat();
    let is_flexible = ApiKey::try_from(key).unwrap().request_header_version(version) > 1;
    let frame = [header, vec![0; usize::from(is_flexible) + 128]].concat();
    [&(frame.len() as u32).to_be_bytes(), &frame[..]].concat()
}

#[test]
fn no_kind_of_request_is_served_before_the_login() {
    let cluster = guarded().start().unwrap();
    let advertised = Connection::open(&cluster).call(&ApiVersionsRequest::default(), 0).api_keys;
    let login = [ApiKey::ApiVersions as i16, ApiKey::SaslHandshake as i16];
    let others: Vec<_> = advertised.iter().filter(|api| !login.contains(&api.api_key)).collect();

    let mut sent = 0;
    for api in others {
        for version in [api.min_version, api.max_version] {
            let mut client = Connection::open(&cluster);
            client.send_bytes(&blank_request(api.api_key, version));
            client.expect_close();
            sent += 1;
        }
    }

    assert_eq!(Vec::from_iter(cluster.state().requests.into_keys()), [Api::ApiVersions]);
    // So each was turned away for want of a login, and not for being malformed.
    let [missing] = findings(&cluster, [Kind::SecurityMismatch]);
    assert_eq!(missing.times, sent);
    assert!(missing.advice.contains("security.protocol=SASL_PLAINTEXT"), "{missing}");
}

#[test]
fn a_request_in_the_middle_of_a_login_is_refused_and_not_applied() {
    let cluster = guarded().start().unwrap();
    let mut client = Connection::open(&cluster);
    handshake(&mut client, "SCRAM-SHA-256").unwrap();
    authenticate(&mut client, "n,,n=alice,r=nonce").unwrap();

    let delete = DeleteTopicsRequest::default().with_topic_names(vec![text("orders")]);
    let response = client.call(&delete, 4);

    assert_eq!(checked(response.responses[0].error_code), Err(ErrorCode::IllegalSaslState));
    client.expect_close();
    assert_eq!(cluster.state().topics.len(), 1);
}

#[test]
fn the_limits_hold_before_the_login() {
    let cluster = guarded().set("max.connections", 1).start().unwrap();
    let mut first = Connection::open(&cluster);
    handshake(&mut first, "PLAIN").unwrap();

    Connection::open(&cluster).expect_close();
    first.send_bytes(&(512 * 1024 + 1_u32).to_be_bytes());
    first.expect_close();

    let mut client = alice(&cluster);
    let large = SaslAuthenticateRequest::default().with_auth_bytes(vec![0; 600_000].into());
    assert_eq!(checked(client.call(&large, 2).error_code), Err(ErrorCode::IllegalSaslState));
    assert_served(&mut client);
}

#[test]
fn a_mechanism_that_is_not_enabled_is_answered_with_those_that_are() {
    let cluster = guarded().set("sasl.enabled.mechanisms", "GSSAPI,SCRAM-SHA-512").start().unwrap();

    for mechanism in ["PLAIN", "GSSAPI"] {
        let mut client = Connection::open(&cluster);
        let request = SaslHandshakeRequest::default().with_mechanism(text(mechanism));
        let response = client.call(&request, 1);
        assert_eq!(checked(response.error_code), Err(ErrorCode::UnsupportedSaslMechanism));
        assert_eq!(response.mechanisms, [text::<StrBytes>("SCRAM-SHA-512")]);
        client.expect_close();
    }
    let [unsupported] = findings(&cluster, [Kind::SecurityMismatch]);
    assert!(unsupported.advice.contains("sasl.enabled.mechanisms"), "{unsupported}");
}

#[test]
fn an_old_handshake_is_followed_by_bare_tokens() {
    let cluster = guarded().start().unwrap();
    let log_in = |password: &str| {
        let mut client = Connection::open(&cluster);
        client.call(&SaslHandshakeRequest::default().with_mechanism(text("PLAIN")), 0);
        let token = format!("\0alice\0{password}");
        client.send_bytes(&[&(token.len() as u32).to_be_bytes(), token.as_bytes()].concat());
        client
    };

    let mut client = log_in(PASSWORD);
    assert_eq!(client.read_frame().unwrap(), "");
    assert_served(&mut client);
    log_in("coffee").expect_close();
}

#[test]
fn a_session_ends_unless_the_same_user_logs_in_again() {
    let builder = guarded().user("bob", "other").set("connections.max.reauth.ms", 3_600_000);
    let cluster = builder.start().unwrap();
    let [mut renewing, idle, mut other_user, mut other_mechanism] =
        [(); 4].map(|()| alice(&cluster));

    cluster.advance_clock(61 * MINUTE);

    assert_eq!(plain(&mut renewing, "alice", PASSWORD), Ok(3_600_000));
    assert_served(&mut renewing);
    assert_not_served(idle);
    assert!(plain(&mut other_user, "bob", "other").unwrap_err().contains("change principals"));
    other_user.expect_close();
    handshake(&mut other_mechanism, "SCRAM-SHA-256").unwrap();
    other_mechanism.send(&SaslAuthenticateRequest::default(), 2);
    other_mechanism.expect_close();
}

#[test]
fn a_session_without_an_end_cannot_be_renewed() {
    let cluster = guarded().start().unwrap();
    let mut client = alice(&cluster);

    assert_eq!(handshake(&mut client, "PLAIN"), Err(ErrorCode::IllegalSaslState));
    assert_served(&mut client);
    findings(&cluster, []);
}

#[test]
fn one_users_sessions_can_be_expired() {
    let cluster = guarded().user("bob", "other").start().unwrap();
    let (expired, mut bob) = (alice(&cluster), Connection::open(&cluster));
    plain(&mut bob, "bob", "other").unwrap();

    cluster.expire_sessions("alice").unwrap();

    assert_not_served(expired);
    assert_served(&mut bob);
    assert_served(&mut alice(&cluster));
    assert!(cluster.expire_sessions("carol").is_err());
}

#[test]
fn a_rule_refuses_a_login_and_the_client_is_not_blamed() {
    let cluster = guarded().start().unwrap();
    let after_apply = Rule::error_after_apply("SASL_AUTHENTICATION_FAILED");

    for rule in [Rule::refuse_login(), after_apply.api(Api::SaslAuthenticate)] {
        cluster.add_fault(rule).unwrap();
        let mut client = Connection::open(&cluster);
        plain(&mut client, "alice", PASSWORD).unwrap_err();
        client.expect_close();
    }

    assert_served(&mut alice(&cluster));
    findings(&cluster, []);
}

fn bearer(algorithm: &str, claims: &Value) -> String {
    let [header, claims] = [&json!({"alg": algorithm}), claims]
        .map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string()));
    format!("n,,\x01auth=Bearer {header}.{claims}.\x01traceId=7\x01\x01")
}

#[test]
fn an_unsigned_token_is_good_until_it_expires() {
    let cluster = guarded().set("sasl.enabled.mechanisms", "OAUTHBEARER").start().unwrap();
    let now = cluster.now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let present = |message: String| {
        let mut client = Connection::open(&cluster);
        handshake(&mut client, "OAUTHBEARER").unwrap();
        (authenticate(&mut client, &message).unwrap(), client)
    };

    let claims = json!({"sub": "carol", "iat": now, "exp": now + 3600});
    let (accepted, mut client) = present(bearer("none", &claims));
    assert!((3_000_000..=3_600_000).contains(&accepted.session_lifetime_ms));
    assert_served(&mut client);

    for invalid in [
        bearer("RS256", &claims),
        bearer("none", &json!({"sub": "carol", "exp": now})),
        bearer("none", &json!({"sub": "carol", "iat": now + 3000, "exp": now + 3600})),
        bearer("none", &json!({"exp": now + 3600})),
    ] {
        let (problem, mut client) = present(invalid);
        assert_eq!(problem.auth_bytes, r#"{"status":"invalid_token"}"#);
        authenticate(&mut client, "\x01").unwrap_err();
        client.expect_close();
    }

    cluster.advance_clock(60 * MINUTE);
    assert_not_served(client);
}

#[test]
fn unsigned_tokens_are_refused_unless_they_are_enabled() {
    let cluster = guarded().start().unwrap();
    let mut client = Connection::open(&cluster);
    assert_eq!(handshake(&mut client, "OAUTHBEARER"), Err(ErrorCode::UnsupportedSaslMechanism));
}

fn upsertion(user: &str, hash: Hash, password: &str) -> ScramCredentialUpsertion {
    ScramCredentialUpsertion::default()
        .with_name(text(user))
        .with_mechanism(hash as i8)
        .with_iterations(5000)
        .with_salt("salt".into())
        .with_salted_password(hash.salted_password(password, b"salt", 5000).into())
}

fn deletion(user: &str, hash: Hash) -> ScramCredentialDeletion {
    ScramCredentialDeletion::default().with_name(text(user)).with_mechanism(hash as i8)
}

/// The outcome for each user, in the order of their names.
fn alter(
    client: &mut Connection,
    deletions: Vec<ScramCredentialDeletion>,
    upsertions: Vec<ScramCredentialUpsertion>,
) -> Vec<Result<(), ErrorCode>> {
    let request = AlterUserScramCredentialsRequest::default().with_deletions(deletions);
    let results = client.call(&request.with_upsertions(upsertions), 0).results;
    results.iter().map(|result| checked(result.error_code)).collect()
}

#[test]
fn scram_users_are_created_described_and_deleted() {
    let cluster = guarded().start().unwrap();
    let mut admin = alice(&cluster);

    assert_eq!(alter(&mut admin, vec![], vec![upsertion("bob", Hash::Sha512, "new")]), [Ok(())]);
    assert!(can_log_in(&cluster, Hash::Sha512, "bob", "new"));
    assert!(!can_log_in(&cluster, Hash::Sha256, "bob", "new"));
    plain(&mut Connection::open(&cluster), "bob", "new").unwrap_err();

    let everyone = admin.call(&DescribeUserScramCredentialsRequest::default(), 0).results;
    let credentials = everyone.iter().flat_map(|user| {
        user.credential_infos.iter().map(|info| (&*user.user, info.mechanism, info.iterations))
    });
    let expected = [("alice", 1, 4096), ("alice", 2, 4096), ("bob", 2, 5000)];
    assert_eq!(Vec::from_iter(credentials), expected);

    assert_eq!(alter(&mut admin, vec![deletion("bob", Hash::Sha512)], vec![]), [Ok(())]);
    assert!(!can_log_in(&cluster, Hash::Sha512, "bob", "new"));
    let named = ["alice", "alice", "bob"].map(|name| UserName::default().with_name(text(name)));
    let request = DescribeUserScramCredentialsRequest::default().with_users(Some(named.into()));
    let errors = admin.call(&request, 0).results.into_iter().map(|user| checked(user.error_code));
    let expected = [ErrorCode::DuplicateResource, ErrorCode::ResourceNotFound].map(Err);
    assert_eq!(Vec::from_iter(errors), expected);
}

#[test]
fn a_bad_alteration_spares_the_other_users() {
    let cluster = guarded().start().unwrap();
    let good = |user| upsertion(user, Hash::Sha256, "new");

    let outcomes = alter(
        &mut alice(&cluster),
        vec![deletion("alice", Hash::Sha512), deletion("b", Hash::Sha256)],
        vec![
            good(""),
            good("alice"),
            good("c").with_iterations(4095),
            good("d").with_iterations(16_385),
            good("e").with_mechanism(3),
            good("f"),
        ],
    );

    use ErrorCode::*;
    let expected = [
        Err(UnacceptableCredential),
        Err(DuplicateResource),
        Err(ResourceNotFound),
        Err(UnacceptableCredential),
        Err(UnacceptableCredential),
        Err(UnsupportedSaslMechanism),
        Ok(()),
    ];
    assert_eq!(outcomes, expected);
    assert!(can_log_in(&cluster, Hash::Sha512, "alice", PASSWORD));
    assert!(can_log_in(&cluster, Hash::Sha256, "f", "new"));
}

#[test]
fn credentials_take_bounded_memory() {
    let cluster = guarded().start().unwrap();
    let mut admin = alice(&cluster);
    let huge = |user| vec![upsertion(user, Hash::Sha256, "new").with_salt(vec![0; 9 << 20].into())];

    assert_eq!(alter(&mut admin, vec![], huge("b")), [Ok(())]);
    assert_eq!(alter(&mut admin, vec![], huge("c")), [Err(ErrorCode::PolicyViolation)]);
    assert_eq!(alter(&mut admin, vec![deletion("b", Hash::Sha256)], huge("c")), [Ok(()); 2]);
}

#[test]
fn users_outlast_a_restart_and_their_passwords_are_not_stored() {
    let folder = tempfile::tempdir().unwrap();
    let first = guarded().user("carol", "former").data_dir(folder.path()).start().unwrap();
    let created = vec![upsertion("bob", Hash::Sha256, "new")];
    alter(&mut alice(&first), vec![deletion("alice", Hash::Sha256)], created);
    drop(first);

    let second = Cluster::builder().user("carol", "latter").data_dir(folder.path());
    let second = second.start().unwrap();

    assert!(can_log_in(&second, Hash::Sha256, "bob", "new"));
    assert!(can_log_in(&second, Hash::Sha512, "alice", PASSWORD));
    assert!(!can_log_in(&second, Hash::Sha256, "alice", PASSWORD));
    assert!(can_log_in(&second, Hash::Sha256, "carol", "latter"));
    assert!(!can_log_in(&second, Hash::Sha256, "carol", "former"));
    let journal = std::fs::read(folder.path().join("journal")).unwrap();
    assert!(!String::from_utf8_lossy(&journal).contains(PASSWORD));

    second.reset().unwrap();
    assert!(!can_log_in(&second, Hash::Sha256, "bob", "new"));
    assert!(can_log_in(&second, Hash::Sha256, "carol", "latter"));
}

#[test]
fn a_user_without_a_password_is_refused_and_not_quoted() {
    let error = Cluster::builder().user("hunter2", "").start().unwrap_err().to_string();
    assert!(error.contains("a name and a password") && !error.contains("hunter2"), "{error}");
}
