//! SCRAM, against the example in RFC 7677.

use base64::prelude::{BASE64_STANDARD, Engine};
use ktrial_wire::scram::{ClientFirst, Credential, Hash};

const CLIENT_FIRST: &str = "n,,n=user,r=rOprNGfwEbeRWgbNEkqO";
const SERVER_FIRST: &str =
    "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
const CLIENT_FINAL: &str = "c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,\
    p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
const SERVER_FINAL: &str = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";

#[test]
fn the_client_says_what_the_rfc_does() {
    let first = ClientFirst::new("user", "rOprNGfwEbeRWgbNEkqO".to_owned());
    assert_eq!(first.message(), CLIENT_FIRST);

    let proof = first.prove(Hash::Sha256, "pencil", SERVER_FIRST.as_bytes()).unwrap();
    assert_eq!(proof.message, CLIENT_FINAL);
    assert!(proof.is_confirmed_by(SERVER_FINAL.as_bytes()));
    assert!(!proof.is_confirmed_by(SERVER_FINAL.replace('6', "7").as_bytes()));
}

#[test]
fn the_client_proves_nothing_to_a_weak_costly_or_foreign_challenge() {
    let first = ClientFirst::new("user", "rOprNGfwEbeRWgbNEkqO".to_owned());
    for (from, to) in [("i=4096", "i=1"), ("i=4096", "i=2000000000"), ("r=rOpr", "r=else")] {
        let challenge = SERVER_FIRST.replace(from, to);
        assert!(first.prove(Hash::Sha256, "pencil", challenge.as_bytes()).is_none(), "{to}");
    }
}

#[test]
fn the_broker_says_what_the_rfc_does() {
    let salt = BASE64_STANDARD.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
    let salted = Hash::Sha256.salted_password("pencil", &salt, 4096);
    let credential = Credential::new(Hash::Sha256, &salt, 4096, &salted);

    let first = ClientFirst::parse(CLIENT_FIRST.as_bytes()).unwrap();
    let challenge = first.challenge(credential, "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0");
    assert_eq!(challenge.message, SERVER_FIRST);
    assert_eq!(challenge.verify(CLIENT_FINAL.as_bytes()).unwrap(), SERVER_FINAL);
    assert_eq!(challenge.verify(CLIENT_FINAL.replace("p=d", "p=e").as_bytes()), None);
}

#[test]
fn a_name_keeps_its_commas_and_equals_signs() {
    let message = ClientFirst::new("a=2C,b", "nonce".to_owned()).message();
    assert_eq!(ClientFirst::parse(message.as_bytes()).unwrap().user, "a=2C,b");
    assert!(ClientFirst::parse(b"n,,n=a=b,r=nonce").is_none());
}
