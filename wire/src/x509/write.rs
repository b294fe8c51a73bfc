//! Writing certificates (RFC 5280), keys and trust stores, for P-256 keys alone.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use yasna::models::ObjectIdentifier;
use yasna::{DERWriter, DERWriterSeq, Tag, construct_der, tags};

const EC_PUBLIC_KEY: &[u64] = &[1, 2, 840, 10045, 2, 1];
const P256: &[u64] = &[1, 2, 840, 10045, 3, 1, 7];
const ECDSA_WITH_SHA256: &[u64] = &[1, 2, 840, 10045, 4, 3, 2];
const COMMON_NAME: &[u64] = &[2, 5, 4, 3];
const SUBJECT_KEY_ID: &[u64] = &[2, 5, 29, 14];
const KEY_USAGE: &[u64] = &[2, 5, 29, 15];
const SUBJECT_ALT_NAME: &[u64] = &[2, 5, 29, 17];
const BASIC_CONSTRAINTS: &[u64] = &[2, 5, 29, 19];
const AUTHORITY_KEY_ID: &[u64] = &[2, 5, 29, 35];
const EXTENDED_KEY_USAGE: &[u64] = &[2, 5, 29, 37];
const ANY_PURPOSE: &[u64] = &[2, 5, 29, 37, 0];
const SERVER_AUTH: &[u64] = &[1, 3, 6, 1, 5, 5, 7, 3, 1];
const CLIENT_AUTH: &[u64] = &[1, 3, 6, 1, 5, 5, 7, 3, 2];
const PKCS7_DATA: &[u64] = &[1, 2, 840, 113_549, 1, 7, 1];
const CERTIFICATE_BAG: &[u64] = &[1, 2, 840, 113_549, 1, 12, 10, 1, 3];
const X509_CERTIFICATE: &[u64] = &[1, 2, 840, 113_549, 1, 9, 22, 1];
const TRUSTED_BY_JAVA: &[u64] = &[2, 16, 840, 1, 113_894, 746_875, 1, 1];

/// A certificate before it is signed. It never expires, so that a kept folder goes on working.
#[derive(Debug)]
pub struct Certificate<'a> {
    /// The subject's common name.
    pub name: &'a str,
    /// The subject's `SubjectPublicKeyInfo`, in DER.
    pub public_key: &'a [u8],
    /// The authority's common name.
    pub issuer: &'a str,
    /// The authority's `SubjectPublicKeyInfo`, in DER.
    pub issuer_key: &'a [u8],
    /// What the subject may do with it.
    pub role: Role<'a>,
}

/// What a certificate is for.
#[derive(Clone, Copy, Debug)]
pub enum Role<'a> {
    /// Signing other certificates.
    Authority,
    /// Serving under these host names and IP addresses.
    Server(&'a [&'a str]),
    /// Connecting to a server.
    Client,
}

impl Certificate<'_> {
    /// The certificate in DER. `sign` gives the authority's ECDSA signature with SHA-256.
    pub fn signed<E>(&self, sign: impl FnOnce(&[u8]) -> Result<Vec<u8>, E>) -> Result<Vec<u8>, E> {
        let content = sequence(|out| self.write_content(out));
        let signature = sign(&content)?;
        Ok(sequence(|out| {
            out.next().write_der(&content);
            out.next().write_sequence(|out| oid(out.next(), ECDSA_WITH_SHA256));
            out.next().write_bitvec_bytes(&signature, 8 * signature.len());
        }))
    }

    fn write_content(&self, out: &mut DERWriterSeq<'_>) {
        const VERSION_3: u8 = 2;

        out.next().write_tagged(Tag::context(0), |out| out.write_u8(VERSION_3));
        // No key is certified twice, so its id serves as a serial number.
        out.next().write_bigint_bytes(&key_id(self.public_key)[..16], true);
        out.next().write_sequence(|out| oid(out.next(), ECDSA_WITH_SHA256));
        common_name(out.next(), self.issuer);
        out.next().write_sequence(|out| {
            tagged(out.next(), tags::TAG_UTCTIME, b"200101000000Z");
            tagged(out.next(), tags::TAG_GENERALIZEDTIME, b"99991231235959Z");
        });
        common_name(out.next(), self.name);
        out.next().write_der(self.public_key);
        out.next()
            .write_tagged(Tag::context(3), |out| out.write_sequence(|out| self.extensions(out)));
    }

    /// Python verifies strictly, and so demands the keys' ids and usage.
    fn extensions(&self, out: &mut DERWriterSeq<'_>) {
        let mut extension = |kind, value: Vec<u8>| {
            out.next().write_sequence(|out| {
                oid(out.next(), kind);
                if [BASIC_CONSTRAINTS, KEY_USAGE].contains(&kind) {
                    let is_critical = true;
                    out.next().write_bool(is_critical);
                }
                out.next().write_bytes(&value);
            });
        };
        let (own_id, issuer_id) = (key_id(self.public_key), key_id(self.issuer_key));
        extension(SUBJECT_KEY_ID, construct_der(|out| out.write_bytes(&own_id)));
        extension(
            AUTHORITY_KEY_ID,
            sequence(|out| tagged(out.next(), Tag::context(0), &issuer_id)),
        );
        match self.role {
            Role::Authority => {
                let signs_certificates = construct_der(|out| out.write_bitvec_bytes(&[0b100], 6));
                extension(KEY_USAGE, signs_certificates);
                extension(BASIC_CONSTRAINTS, sequence(|out| out.next().write_bool(true)));
            }
            Role::Server(hosts) => {
                extension(EXTENDED_KEY_USAGE, sequence(|out| oid(out.next(), SERVER_AUTH)));
                let names = sequence(|out| hosts.iter().for_each(|it| host_name(out.next(), it)));
                extension(SUBJECT_ALT_NAME, names);
            }
            Role::Client => {
                extension(EXTENDED_KEY_USAGE, sequence(|out| oid(out.next(), CLIENT_AUTH)));
            }
        }
    }
}

/// A private key in PKCS #8, given its secret number.
pub fn p256_private_key(secret: &[u8; 32]) -> Vec<u8> {
    let key = sequence(|out| {
        out.next().write_u8(1);
        out.next().write_bytes(secret);
    });
    sequence(|out| {
        out.next().write_u8(0);
        out.next().write_sequence(|out| {
            oid(out.next(), EC_PUBLIC_KEY);
            oid(out.next(), P256);
        });
        out.next().write_bytes(&key);
    })
}

/// A PKCS #12 file (RFC 7292) in which Java finds one trusted certificate. It has no checksum, so
/// any password opens it.
pub fn trust_store(certificate: &[u8]) -> Vec<u8> {
    let typed_bytes = |kind, bytes: &[u8]| {
        sequence(|out| {
            oid(out.next(), kind);
            out.next().write_tagged(Tag::context(0), |out| out.write_bytes(bytes));
        })
    };
    let trust = sequence(|out| {
        oid(out.next(), TRUSTED_BY_JAVA);
        out.next().write_set(|out| oid(out.next(), ANY_PURPOSE));
    });
    let bag = sequence(|out| {
        oid(out.next(), CERTIFICATE_BAG);
        let content = typed_bytes(X509_CERTIFICATE, certificate);
        out.next().write_tagged(Tag::context(0), |out| out.write_der(&content));
        out.next().write_set(|out| out.next().write_der(&trust));
    });
    let data_of =
        |only: &[u8]| typed_bytes(PKCS7_DATA, &sequence(|out| out.next().write_der(only)));
    sequence(|out| {
        out.next().write_u8(3);
        out.next().write_der(&data_of(&data_of(&bag)));
    })
}

/// DER as text (RFC 7468), under a label such as `CERTIFICATE`.
pub fn pem(label: &str, der: &[u8]) -> String {
    let lines: String = der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}

fn sequence(content: impl FnOnce(&mut DERWriterSeq<'_>)) -> Vec<u8> {
    construct_der(|out| out.write_sequence(content))
}

fn oid(out: DERWriter<'_>, arcs: &[u64]) {
    out.write_oid(&ObjectIdentifier::from_slice(arcs));
}

fn tagged(out: DERWriter<'_>, tag: Tag, content: &[u8]) {
    out.write_tagged_implicit(tag, |out| out.write_bytes(content));
}

fn common_name(out: DERWriter<'_>, name: &str) {
    let attribute = sequence(|out| {
        oid(out.next(), COMMON_NAME);
        out.next().write_utf8_string(name);
    });
    out.write_sequence(|out| out.next().write_set(|out| out.next().write_der(&attribute)));
}

fn host_name(out: DERWriter<'_>, host: &str) {
    let (dns_name, ip_address) = (Tag::context(2), Tag::context(7));
    match host.parse() {
        Ok(IpAddr::V4(address)) => tagged(out, ip_address, &address.octets()),
        Ok(IpAddr::V6(address)) => tagged(out, ip_address, &address.octets()),
        Err(_) => tagged(out, dns_name, host.as_bytes()),
    }
}

fn key_id(public_key: &[u8]) -> Vec<u8> {
    hmac_sha256::Hash::hash(public_key)[..20].to_vec()
}
