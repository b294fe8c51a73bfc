//! Turning an event's headers into a path that stays under the sink's folder.

use std::path::PathBuf;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::{Error, Event, Result};

const DATE_ESCAPES: &str = "YymdHMSjs";
/// File systems allow 255, and a counter and `.tmp` are still to come.
const MAX_NAME_BYTES: usize = 220;

/// The pieces of each name in the path. The last name is the prefix of the files.
#[derive(Clone, Debug)]
pub(super) struct Template(Vec<Vec<Piece>>);

#[derive(Clone, Debug)]
enum Piece {
    Literal(char),
    Header(String),
    Date(char),
}

impl Template {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let names = text.split('/').map(|name| match name {
            "" | "." | ".." => Err("use a relative path with no empty name, . or .."),
            _ => pieces(name),
        });
        let names = names.collect::<Result<_, _>>();
        names.map(Self).map_err(|advice| Error::usage(format!("bad template {text:?}; {advice}")))
    }

    pub(super) fn expand(&self, event: &Event) -> Result<PathBuf> {
        let names = self.0.iter().map(|pieces| {
            let name: String =
                pieces.iter().map(|piece| piece.expand(event)).collect::<Result<_>>()?;
            match name.as_str() {
                "" => Ok("_".to_owned()),
                "." | ".." => Ok(name.replace('.', "%2E")),
                _ if name.len() <= MAX_NAME_BYTES => Ok(name),
                _ => Err(Error::BadEvent("its headers make too long a file name".to_owned())),
            }
        });
        names.collect()
    }
}

fn pieces(name: &str) -> Result<Vec<Piece>, &'static str> {
    let (mut letters, mut pieces) = (name.chars(), Vec::new());
    while let Some(letter) = letters.next() {
        if letter != '%' {
            pieces.push(Piece::Literal(letter));
            continue;
        }
        pieces.push(match letters.next() {
            Some('%') => Piece::Literal('%'),
            Some('{') => {
                let (header, rest) = letters.as_str().split_once('}').ok_or("close %{ with }")?;
                letters = rest.chars();
                Piece::Header(header.to_owned())
            }
            Some(escape) if DATE_ESCAPES.contains(escape) => Piece::Date(escape),
            _ => return Err("the escapes are %{header} %Y %y %m %d %H %M %S %j %s and %%"),
        });
    }
    Ok(pieces)
}

impl Piece {
    fn expand(&self, event: &Event) -> Result<String> {
        match self {
            Self::Literal(letter) => Ok(letter.to_string()),
            Self::Header(name) => {
                Ok(event.headers.get(name).map(|it| escaped(it)).unwrap_or_default())
            }
            Self::Date(escape) => date(event, *escape).ok_or_else(|| {
                Error::BadEvent("it needs a `timestamp` header, in milliseconds".to_owned())
            }),
        }
    }
}

fn date(event: &Event, escape: char) -> Option<String> {
    let time = Timestamp::from_millisecond(event.headers.get("timestamp")?.parse().ok()?).ok()?;
    jiff::fmt::strtime::format(format!("%{escape}"), &time.to_zoned(TimeZone::UTC)).ok()
}

/// Percent-encodes whatever has a meaning in a path.
fn escaped(value: &str) -> String {
    let letter = |letter: char| match letter.is_ascii_control() || "/\\:%".contains(letter) {
        true => format!("%{:02X}", u32::from(letter)),
        false => letter.to_string(),
    };
    value.chars().map(letter).collect()
}
