//! SASL messages of every mechanism, sent to the broker and to the client's half of SCRAM.
//!
//! The first byte chooses the mechanism, and the rest is messages with 0xff between them.

use std::sync::LazyLock;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ktrial::Builder;
use ktrial_raw_client::text;
use ktrial_wire::messages::{MetadataRequest, SaslAuthenticateRequest, SaslHandshakeRequest};
use ktrial_wire::scram::{ClientFirst, Hash};

use crate::link::Link;
use crate::stage::{builder, check_aftermath, paused_runtime};

const MECHANISMS: [&str; 4] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"];
const PASSWORD: &str = "secret";
/// In the place of a mechanism, this makes the input the claims of a token, in base64.
const CLAIMS: u8 = 4;

static GUARDED: LazyLock<Builder> = LazyLock::new(|| {
    builder().user("alice", PASSWORD).set("sasl.enabled.mechanisms", MECHANISMS.join(","))
});

pub fn check(input: &[u8]) {
    let Some((&choice, rest)) = input.split_first() else { return };
    let (mechanism, messages) = match choice {
        CLAIMS => ("OAUTHBEARER", vec![bearer(rest)]),
        _ => {
            let messages = rest.split(|&byte| byte == 0xff).map(Vec::from);
            (MECHANISMS[usize::from(choice) % MECHANISMS.len()], messages.collect())
        }
    };
    let client = ClientFirst::new("alice", "nonce".to_owned());
    if let Some(proof) = client.prove(Hash::Sha256, PASSWORD, rest) {
        assert!(!proof.is_confirmed_by(rest));
    }

    paused_runtime().block_on(async {
        let cluster = GUARDED.clone().simulate().unwrap();
        let mut link = Link::open(&cluster, "fuzz");
        let handshake = SaslHandshakeRequest::default().with_mechanism(text(mechanism));
        link.call(&handshake, 1).await.unwrap();
        for message in messages {
            let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
            _ = link.call(&request, 2).await;
        }
        let metadata = link.call(&MetadataRequest::default(), 12).await;
        let is_served = metadata.is_ok_and(|metadata| !metadata.brokers.is_empty());
        let has_password = String::from_utf8_lossy(rest).contains(PASSWORD);
        assert!(!is_served || mechanism == "OAUTHBEARER" || mechanism == "PLAIN" && has_password);
        check_aftermath(&cluster);
    });
}

pub fn seeds() -> Vec<Vec<u8>> {
    let claims = br#"{"sub":"alice","iat":1.5,"exp":4000000000}"#;
    vec![
        b"\0alice\0alice\0secret".into(),
        b"\0\0alice\0wrong".into(),
        b"\x01n,,n=alice,r=nonce\xffc=biws,r=nonce,p=AAAA".into(),
        b"\x02n,a=alice,m=x,n=al=2Cice,r=nonce,tokenauth=true".into(),
        b"\x01r=nonce1,s=c2FsdA==,i=4096".into(),
        [b"\x03", &bearer(claims)[..]].concat(),
        [b"\x03", &bearer(b"{}")[..], b"\xff\x01"].concat(),
        [&[CLAIMS], &claims[..]].concat(),
    ]
}

fn bearer(claims: &[u8]) -> Vec<u8> {
    let header = BASE64_URL_SAFE_NO_PAD.encode(r#"{"alg":"none"}"#);
    let claims = BASE64_URL_SAFE_NO_PAD.encode(claims);
    format!("n,,\x01auth=Bearer {header}.{claims}.\x01\x01").into()
}
