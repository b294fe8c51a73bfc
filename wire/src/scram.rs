//! SCRAM (RFC 5802) as Kafka speaks it: with SHA-256 or SHA-512, and with no channel binding.
//!
//! Like Kafka, this takes a password's UTF-8 as it is, without SASLprep.

use std::fmt;
use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD, Engine};

/// How often Kafka lets a password be hashed.
pub const ITERATIONS: RangeInclusive<u32> = 4096..=16_384;

/// The hash function of a SCRAM mechanism, with the number that Kafka's protocol gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(i8)]
pub enum Hash {
    /// SCRAM-SHA-256.
    Sha256 = 1,
    /// SCRAM-SHA-512.
    Sha512 = 2,
}

impl Hash {
    /// Both of them.
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    /// The one that has this number.
    pub fn with_code(code: i8) -> Option<Self> {
        Self::ALL.into_iter().find(|&hash| hash as i8 == code)
    }

    /// The mechanism's name in a SaslHandshake.
    pub const fn mechanism(self) -> &'static str {
        match self {
            Self::Sha256 => "SCRAM-SHA-256",
            Self::Sha512 => "SCRAM-SHA-512",
        }
    }

    /// The hash of `message`.
    pub fn digest(self, message: &[u8]) -> Vec<u8> {
        match self {
            Self::Sha256 => hmac_sha256::Hash::hash(message).into(),
            Self::Sha512 => hmac_sha512::Hash::hash(message).into(),
        }
    }

    /// The RFC's `Hi`, which is one block of PBKDF2.
    pub fn salted_password(self, password: &str, salt: &[u8], iterations: u32) -> Vec<u8> {
        let mut round = self.hmac(password.as_bytes(), &[salt, &1_u32.to_be_bytes()].concat());
        let mut sum = round.clone();
        for _ in 1..iterations {
            round = self.hmac(password.as_bytes(), &round);
            xor_into(&mut sum, &round);
        }
        sum
    }

    fn hmac(self, key: &[u8], message: &[u8]) -> Vec<u8> {
        match self {
            Self::Sha256 => hmac_sha256::HMAC::mac(message, key).into(),
            Self::Sha512 => hmac_sha512::HMAC::mac(message, key).into(),
        }
    }

    fn client_key(self, salted_password: &[u8]) -> Vec<u8> {
        self.hmac(salted_password, b"Client Key")
    }
}

/// What a broker keeps in the place of a password.
#[derive(Clone, PartialEq, Eq)]
#[expect(missing_docs, reason = "the fields are the RFC's")]
pub struct Credential {
    pub hash: Hash,
    pub salt: Vec<u8>,
    pub iterations: u32,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

impl Credential {
    /// The credential for a password that was salted with these parameters.
    pub fn new(hash: Hash, salt: &[u8], iterations: u32, salted_password: &[u8]) -> Self {
        Self {
            hash,
            salt: salt.to_vec(),
            iterations,
            stored_key: hash.digest(&hash.client_key(salted_password)),
            server_key: hash.hmac(salted_password, b"Server Key"),
        }
    }

    /// The broker's last message, which shows that it has the credential.
    fn server_final(&self, auth_message: &str) -> String {
        let signature = self.hash.hmac(&self.server_key, auth_message.as_bytes());
        format!("v={}", BASE64_STANDARD.encode(signature))
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential").field("hash", &self.hash).finish_non_exhaustive()
    }
}

/// The message that opens an exchange.
#[derive(Debug)]
pub struct ClientFirst {
    /// Who logs in.
    pub user: String,
    /// Whom that user wants to act as, if it says.
    pub authorization_id: Option<String>,
    /// Whether the name is that of a delegation token.
    pub is_token: bool,
    nonce: String,
    /// The message without its header.
    bare: String,
}

impl ClientFirst {
    /// `nonce` is printable ASCII with no comma.
    pub fn new(user: &str, nonce: String) -> Self {
        let bare = format!("n={},r={nonce}", user.replace('=', "=3D").replace(',', "=2C"));
        Self { user: user.to_owned(), authorization_id: None, is_token: false, nonce, bare }
    }

    /// `None` if it is malformed.
    pub fn parse(message: &[u8]) -> Option<Self> {
        let (authorization_id, bare) = split_header(ascii(message)?)?;
        let mut fields = bare.split(',').peekable();
        fields.next_if(|field| field.starts_with("m="));
        let user = unescaped(fields.next()?.strip_prefix("n=")?)?;
        let nonce = nonce_in(fields.next()?)?.to_owned();
        let mut is_token = false;
        for extension in fields {
            let (name, value) = split_attribute(extension)?;
            is_token |= name == "tokenauth" && value.eq_ignore_ascii_case("true");
        }
        let authorization_id = authorization_id.map(str::to_owned);
        Some(Self { user, authorization_id, is_token, nonce, bare: bare.to_owned() })
    }

    /// What the client sends.
    pub fn message(&self) -> String {
        format!("n,,{}", self.bare)
    }

    /// The broker's side: adds its own nonce, and challenges the client.
    pub fn challenge(self, credential: Credential, nonce: &str) -> Challenge {
        let nonce = self.nonce + nonce;
        let salt = BASE64_STANDARD.encode(&credential.salt);
        let message = format!("r={nonce},s={salt},i={}", credential.iterations);
        Challenge { message, credential, nonce, client_first: self.bare }
    }

    /// The client's side: answers the broker's challenge. `None` if that is malformed, is not for
    /// this exchange, or asks for a number of iterations that Kafka does not allow.
    pub fn prove(&self, hash: Hash, password: &str, challenge: &[u8]) -> Option<Proof> {
        let challenge = ascii(challenge)?;
        let mut fields = challenge.split(',');
        let nonce = nonce_in(fields.next()?).filter(|nonce| nonce.starts_with(&self.nonce))?;
        let salt = BASE64_STANDARD.decode(fields.next()?.strip_prefix("s=")?).ok()?;
        let iterations = fields.next()?.strip_prefix("i=")?.parse().ok();
        let iterations = iterations.filter(|count| ITERATIONS.contains(count))?;

        let salted_password = hash.salted_password(password, &salt, iterations);
        let credential = Credential::new(hash, &salt, iterations, &salted_password);
        // "biws" is the first message's header in base64.
        let unproven = format!("c=biws,r={nonce}");
        let auth_message = format!("{},{challenge},{unproven}", self.bare);
        let mut proof = hash.client_key(&salted_password);
        xor_into(&mut proof, &hash.hmac(&credential.stored_key, auth_message.as_bytes()));
        Some(Proof {
            message: format!("{unproven},p={}", BASE64_STANDARD.encode(proof)),
            server_final: credential.server_final(&auth_message),
        })
    }
}

/// A broker's first message, and what it needs to check the answer.
#[derive(Debug)]
pub struct Challenge {
    /// What the broker sends.
    pub message: String,
    credential: Credential,
    nonce: String,
    client_first: String,
}

impl Challenge {
    /// The broker's last message, if the client has proved that it knows the password.
    pub fn verify(&self, client_final: &[u8]) -> Option<String> {
        let (unproven, proof) = ascii(client_final)?.rsplit_once(",p=")?;
        let mut fields = unproven.split(',');
        BASE64_STANDARD.decode(fields.next()?.strip_prefix("c=")?).ok()?;
        nonce_in(fields.next()?).filter(|&nonce| nonce == self.nonce)?;

        let Credential { hash, stored_key, .. } = &self.credential;
        let auth_message = format!("{},{},{unproven}", self.client_first, self.message);
        let mut client_key = BASE64_STANDARD.decode(proof).ok()?;
        xor_into(&mut client_key, &hash.hmac(stored_key, auth_message.as_bytes()));
        (hash.digest(&client_key) == *stored_key)
            .then(|| self.credential.server_final(&auth_message))
    }
}

/// A client's last message, and the answer that only a broker with its credential can give.
#[derive(Debug)]
pub struct Proof {
    /// What the client sends.
    pub message: String,
    server_final: String,
}

impl Proof {
    /// Whether the broker's last message is that answer.
    pub fn is_confirmed_by(&self, server_final: &[u8]) -> bool {
        server_final.split(|&byte| byte == b',').next() == Some(self.server_final.as_bytes())
    }
}

/// Splits a first message into the authorization id in its GS2 header (RFC 5801), and the rest.
pub fn split_header(message: &str) -> Option<(Option<&str>, &str)> {
    match message.strip_prefix("n,")?.split_once(',')? {
        ("", rest) => Some((None, rest)),
        (field, rest) => {
            let id = field.strip_prefix("a=").filter(|id| unescaped(id).is_some())?;
            Some((Some(id), rest))
        }
    }
}

/// Splits `name=value`, where the name is letters and there is a value.
pub fn split_attribute(field: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphabetic());
    field.split_once('=').filter(|(name, value)| is_name(name) && !value.is_empty())
}

fn ascii(message: &[u8]) -> Option<&str> {
    str::from_utf8(message).ok().filter(|text| text.is_ascii() && !text.contains('\0'))
}

fn nonce_in(field: &str) -> Option<&str> {
    let nonce = field.strip_prefix("r=")?;
    (!nonce.is_empty() && nonce.bytes().all(|byte| byte.is_ascii_graphic())).then_some(nonce)
}

fn unescaped(name: &str) -> Option<String> {
    let mut escapes = name.split('=').skip(1);
    let is_valid = escapes.all(|escape| escape.starts_with("2C") || escape.starts_with("3D"));
    (is_valid && !name.is_empty()).then(|| name.replace("=2C", ",").replace("=3D", "="))
}

fn xor_into(sum: &mut [u8], other: &[u8]) {
    for (byte, other) in sum.iter_mut().zip(other) {
        *byte ^= other;
    }
}
