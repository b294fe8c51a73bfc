//! Reading a certificate's subject.

use yasna::models::{ObjectIdentifier, TaggedDerValue};
use yasna::{ASN1Result, BERReader, Tag, parse_der, tags};

/// The attributes that RFC 2253 has a keyword for.
const KEYWORDS: [(&str, &[u64]); 9] = [
    ("CN", &[2, 5, 4, 3]),
    ("C", &[2, 5, 4, 6]),
    ("L", &[2, 5, 4, 7]),
    ("ST", &[2, 5, 4, 8]),
    ("STREET", &[2, 5, 4, 9]),
    ("O", &[2, 5, 4, 10]),
    ("OU", &[2, 5, 4, 11]),
    ("UID", &[0, 9, 2342, 19_200_300, 100, 1, 1]),
    ("DC", &[0, 9, 2342, 19_200_300, 100, 1, 25]),
];

/// Whom a certificate is for.
#[derive(Debug, PartialEq, Eq)]
pub struct Subject {
    /// The distinguished name in the form of RFC 2253, which Kafka makes a principal of.
    pub name: String,
    /// The `SubjectPublicKeyInfo`, in DER.
    pub public_key: Vec<u8>,
}

impl Subject {
    /// `None` if the certificate is malformed. This does not verify it.
    pub fn of(certificate: &[u8]) -> Option<Self> {
        check_lengths(certificate)?;
        let fields = elements(elements(certificate)?.first()?)?;
        let version = parse_der(fields.first()?, |field| field.read_tagged_der()).ok()?;
        // The serial number, the algorithm, the issuer and the validity come first.
        let skipped = usize::from(version.tag() == Tag::context(0)) + 4;
        let [name, public_key] = fields.get(skipped..)?.first_chunk()?;
        let mut parts = parse_der(name, |name| name.collect_sequence_of(relative_name)).ok()?;
        parts.reverse();
        Some(Self { name: parts.join(","), public_key: public_key.clone() })
    }
}

/// `None` unless each value fits inside the one around it. yasna 0.6 adds a length to its position
/// unchecked when it skips a value, and so panics on a huge one.
fn check_lengths(der: &[u8]) -> Option<()> {
    const CONSTRUCTED: u8 = 0x20;
    /// These bits say that the tag goes on in further bytes, as none in a certificate does.
    const LONG_TAG: u8 = 0x1f;

    let mut unchecked = vec![der];
    while let Some(values) = unchecked.pop() {
        let [tag, first, rest @ ..] = values else {
            values.is_empty().then_some(())?;
            continue;
        };
        let (length, rest) = match *first {
            _ if tag & LONG_TAG == LONG_TAG => return None,
            short @ 0..=0x7f => (usize::from(short), rest),
            long @ 0x81..=0x84 => {
                let (digits, rest) = rest.split_at_checked(usize::from(long - 0x80))?;
                (digits.iter().fold(0, |length, &digit| length << 8 | usize::from(digit)), rest)
            }
            _ => return None,
        };
        let (content, later) = rest.split_at_checked(length)?;
        unchecked.push(later);
        unchecked.extend((tag & CONSTRUCTED != 0).then_some(content));
    }
    Some(())
}

fn elements(sequence: &[u8]) -> Option<Vec<Vec<u8>>> {
    parse_der(sequence, |all| all.collect_sequence_of(|element| element.read_der())).ok()
}

fn relative_name(set: BERReader<'_, '_>) -> ASN1Result<String> {
    let attributes = set.collect_set_of(|attribute| {
        attribute
            .read_sequence(|pair| Ok((pair.next().read_oid()?, pair.next().read_tagged_der()?)))
    })?;
    Ok(attributes.iter().map(|(kind, value)| attribute(kind, value)).collect::<Vec<_>>().join("+"))
}

fn attribute(kind: &ObjectIdentifier, value: &TaggedDerValue) -> String {
    const TEXT: [Tag; 3] = [tags::TAG_UTF8STRING, tags::TAG_PRINTABLESTRING, tags::TAG_IA5STRING];

    let keyword = KEYWORDS.iter().find(|(_, oid)| kind.components() == oid);
    let name = keyword.map_or_else(|| kind.to_string(), |&(keyword, _)| keyword.to_owned());
    if keyword.is_some() && TEXT.contains(&value.tag()) {
        return format!("{name}={}", escaped(&String::from_utf8_lossy(value.value())));
    }
    let der = yasna::construct_der(|out| out.write_tagged_der(value));
    format!("{name}=#{}", der.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
}

/// Java escapes more than the RFC demands, and an ACL has to match what Java prints.
fn escaped(text: &str) -> String {
    let inner = text.len() - text.trim_start_matches(' ').len()..text.trim_end_matches(' ').len();
    let mut escaped = String::new();
    for (index, letter) in text.char_indices() {
        if r#",=+<>#;"\"#.contains(letter) || !inner.contains(&index) {
            escaped.push('\\');
        }
        escaped.push(letter);
    }
    escaped
}
