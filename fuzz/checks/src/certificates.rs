//! A client's certificate, from which the broker reads a principal.

use std::convert::Infallible;

use ktrial_wire::x509::{Certificate, Role, Subject};

/// The smallest value in DER, standing in for a key.
const KEY: &[u8] = b"\x30\x00";

pub fn check(input: &[u8]) {
    _ = Subject::of(input);

    let name = String::from_utf8_lossy(input);
    let subject = Subject::of(&certificate(&name, Role::Client)).unwrap();
    assert_eq!(unescaped(subject.name.strip_prefix("CN=").unwrap()), name);
}

pub fn seeds() -> Vec<Vec<u8>> {
    let roles = [Role::Authority, Role::Client, Role::Server(&["localhost", "::1"])];
    roles.map(|role| certificate(" a, \"b\" ", role)).into()
}

fn certificate(name: &str, role: Role<'_>) -> Vec<u8> {
    let certificate = Certificate { name, public_key: KEY, issuer: "ca", issuer_key: KEY, role };
    certificate.signed(|_| Ok::<_, Infallible>(vec![0; 8])).unwrap()
}

/// A name must not be able to pass for several parts of one.
fn unescaped(value: &str) -> String {
    let mut letters = value.chars();
    let next = || match letters.next()? {
        '\\' => letters.next(),
        letter => Some(letter).inspect(|letter| assert!(!",+=".contains(*letter))),
    };
    std::iter::from_fn(next).collect()
}
