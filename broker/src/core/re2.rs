//! Patterns in the syntax of RE2, which Kafka uses to match topics and transactional ids.
//!
//! `regex_lite` has nearly that syntax. A pattern is rewritten for it, with every literal as a
//! number, so that nothing is left that the two could read differently.

use std::fmt::Write;

use ktrial_wire::sorted::SortedSet;
use regex_lite::Regex;

const MAX_REPETITIONS: u32 = 1000;
const CATEGORIES: [&str; 36] = [
    "C", "Cc", "Cf", "Co", "Cs", "L", "Ll", "Lm", "Lo", "Lt", "Lu", "M", "Mc", "Me", "Mn", "N",
    "Nd", "Nl", "No", "P", "Pc", "Pd", "Pe", "Pf", "Pi", "Po", "Ps", "S", "Sc", "Sk", "Sm", "So",
    "Z", "Zl", "Zp", "Zs",
];

/// What is wrong with a pattern.
type Problem = String;

/// A pattern that must match the whole of a name.
pub(crate) fn compile(pattern: &str) -> Result<Regex, Problem> {
    let mut translation =
        Translation { rest: pattern, out: String::new(), names: SortedSet::new() };
    translation.translate()?;
    let out = translation.out;
    // It is first compiled alone, because the added brackets could pair with a stray one.
    let compiled = Regex::new(&out).and_then(|_| Regex::new(&format!("^(?:{out})$")));
    compiled.map_err(|error| error.to_string())
}

struct Translation<'a> {
    rest: &'a str,
    out: String,
    /// Those of the groups so far.
    names: SortedSet<&'a str>,
}

impl<'a> Translation<'a> {
    fn translate(&mut self) -> Result<(), Problem> {
        let mut follows_repetition = false;
        while !self.rest.is_empty() {
            let repetition = self.repetition()?;
            match repetition {
                Some(_) if follows_repetition => return Err("a repetition is repeated".into()),
                Some(operator) => self.out.push_str(operator),
                None => self.atom()?,
            }
            follows_repetition = repetition.is_some();
        }
        Ok(())
    }

    /// Takes an operator such as `*` or `{2,5}?`. Any other `{` stands for itself.
    fn repetition(&mut self) -> Result<Option<&'a str>, Problem> {
        let start = self.rest;
        if let Some(rest) = start.strip_prefix(['*', '+', '?']) {
            self.rest = rest;
        } else {
            let Some(inside) = start.strip_prefix('{') else { return Ok(None) };
            let rest = inside.trim_start_matches(|it: char| it.is_ascii_digit() || it == ',');
            let bounds = &inside[..inside.len() - rest.len()];
            let bounds = match bounds.split_once(',') {
                Some((least, "")) => [least; 2],
                Some((least, most)) => [least, most],
                None => [bounds; 2],
            };
            let is_number = |text: &str| {
                text == "0" || text.starts_with(|first| first != '0') && !text.contains(',')
            };
            let Some(rest) = rest.strip_prefix('}').filter(|_| bounds.into_iter().all(is_number))
            else {
                return Ok(None);
            };
            if !bounds.iter().all(|it| it.parse().is_ok_and(|n: u32| n <= MAX_REPETITIONS)) {
                return Err(format!("a repetition exceeds {MAX_REPETITIONS}"));
            }
            self.rest = rest;
        }
        self.eat("?");
        Ok(Some(&start[..start.len() - self.rest.len()]))
    }

    fn atom(&mut self) -> Result<(), Problem> {
        if self.eat("(?") {
            self.group()?;
        } else if self.eat("[") {
            self.class()?;
        } else if self.eat(r"\Q") {
            let quoted;
            (quoted, self.rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            for letter in quoted.chars() {
                self.push_literal(letter);
            }
        } else if let Some(operator) =
            self.eat_any(&["(", ")", "|", "^", "$", ".", r"\A", r"\z", r"\b", r"\B"])
        {
            self.out.push_str(operator);
        } else if let Some(members) = self.named_class()? {
            _ = write!(self.out, "[{members}]");
        } else {
            let letter = self.literal()?;
            self.push_literal(letter);
        }
        Ok(())
    }

    /// Takes what follows `(?`: a name, or flags.
    fn group(&mut self) -> Result<(), Problem> {
        if self.eat_any(&["P<", "<"]).is_some() {
            let name = self.take_until(">")?;
            let is_word = name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
            if name.is_empty() || !is_word || !self.names.insert(name) {
                return Err(format!("a group cannot be named {name:?}"));
            }
            self.out.push('(');
            return Ok(());
        }
        self.out.push_str("(?");
        while let Some(flag) = self.eat_any(&["i", "m", "s", "U", "-"]) {
            self.out.push_str(flag);
        }
        let end = self.eat_any(&[":", ")"]).ok_or("a group has an unknown flag")?;
        self.out.push_str(end);
        Ok(())
    }

    /// Takes what follows `[`. A `]` at its start, and a `-` that joins no range, are literals.
    fn class(&mut self) -> Result<(), Problem> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        loop {
            if let Some(members) = self.posix_class()? {
                self.out.push_str(&members);
            } else if let Some(members) = self.named_class()? {
                self.out.push_str(&members);
            } else {
                let first = self.literal()?;
                self.push_literal(first);
                if !self.rest.starts_with("-]") && self.eat("-") {
                    let last = self.literal()?;
                    self.out.push('-');
                    self.push_literal(last);
                }
            }
            if self.eat("]") {
                self.out.push(']');
                return Ok(());
            }
        }
    }

    /// Takes a class such as `[:alpha:]`.
    fn posix_class(&mut self) -> Result<Option<String>, Problem> {
        let Some(inside) = self.rest.strip_prefix("[:") else { return Ok(None) };
        let name = inside.trim_start_matches(|it: char| it.is_ascii_alphabetic() || it == '^');
        let Some(rest) = name.strip_prefix(":]") else { return Ok(None) };
        let class = &self.rest[..self.rest.len() - rest.len()];
        self.rest = rest;
        let is_known = Regex::new(&format!("[{class}]")).is_ok();
        is_known.then(|| Some(class.to_owned())).ok_or_else(|| format!("{class} is no class"))
    }

    /// Takes a class such as `\d`, `\pL` or `\P{Lu}`, and gives what to put in brackets for it.
    fn named_class(&mut self) -> Result<Option<String>, Problem> {
        if let Some(class) = self.eat_any(&[r"\d", r"\D", r"\s", r"\S", r"\w", r"\W"]) {
            return Ok(Some(class.to_owned()));
        }
        let Some(escape) = self.eat_any(&[r"\p", r"\P"]) else { return Ok(None) };
        let name = match self.eat("{") {
            true => self.take_until("}")?.to_owned(),
            false => self.letter()?.to_string(),
        };
        let is_negated = (escape == r"\P") != name.starts_with('^');
        let name = name.strip_prefix('^').unwrap_or(&name);
        unicode_class(name, is_negated).map(Some).ok_or_else(|| format!("{name:?} is no class"))
    }

    /// Takes one character, which may be escaped.
    fn literal(&mut self) -> Result<char, Problem> {
        if !self.eat(r"\") {
            return self.letter();
        }
        let octal = self.rest.bytes().take(3).take_while(|it| matches!(it, b'0'..=b'7')).count();
        // A single digit other than 0 would refer to a group, which RE2 does not allow.
        if octal > 1 || self.rest.starts_with('0') {
            let digits;
            (digits, self.rest) = self.rest.split_at(octal);
            return character(digits, 8);
        }
        match self.letter()? {
            'x' if self.eat("{") => character(self.take_until("}")?, 16),
            'x' => character(&String::from_iter([self.letter()?, self.letter()?]), 16),
            'a' => Ok('\x07'),
            'f' => Ok('\x0c'),
            'n' => Ok('\n'),
            'r' => Ok('\r'),
            't' => Ok('\t'),
            'v' => Ok('\x0b'),
            other if other.is_ascii_alphanumeric() => Err(format!(r"\{other} means nothing")),
            punctuation => Ok(punctuation),
        }
    }

    fn push_literal(&mut self, letter: char) {
        self.out.push_str(&escaped(letter));
    }

    fn letter(&mut self) -> Result<char, Problem> {
        let mut letters = self.rest.chars();
        let letter = letters.next().ok_or("it ends too soon")?;
        self.rest = letters.as_str();
        Ok(letter)
    }

    fn take_until(&mut self, end: &str) -> Result<&'a str, Problem> {
        let taken;
        (taken, self.rest) =
            self.rest.split_once(end).ok_or_else(|| format!("{end} is missing"))?;
        Ok(taken)
    }

    fn eat(&mut self, prefix: &'static str) -> bool {
        self.eat_any(&[prefix]).is_some()
    }

    fn eat_any(&mut self, prefixes: &[&'static str]) -> Option<&'static str> {
        let prefix = prefixes.iter().find(|prefix| self.rest.starts_with(**prefix))?;
        self.rest = &self.rest[prefix.len()..];
        Some(prefix)
    }
}

fn escaped(letter: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(letter))
}

fn character(digits: &str, radix: u32) -> Result<char, Problem> {
    let number = u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
    number.and_then(char::from_u32).ok_or_else(|| format!("{digits:?} is no character's number"))
}

/// The members of a Unicode category or script. Only ASCII characters are told apart, which are all
/// that a topic's name can have.
fn unicode_class(name: &str, is_negated: bool) -> Option<String> {
    let is_member = |letter: char| match name {
        "Any" => true,
        "Latin" => letter.is_ascii_alphabetic(),
        "Common" => !letter.is_ascii_alphabetic(),
        _ => category(letter).starts_with(name),
    };
    if !["Any", "Latin", "Common"].contains(&name) && !CATEGORIES.contains(&name) {
        return None;
    }
    let members = Vec::from_iter(('\0'..='\x7f').filter(|&it| is_member(it) != is_negated));
    let runs = members.chunk_by(|&one, &next| u32::from(one) + 1 == u32::from(next));
    let ranges = runs.map(|run| (run[0], run[run.len() - 1]));
    // Brackets cannot be empty, so they always hold the last code point, which is no character.
    let beyond_ascii = if (name == "Any") != is_negated { '\u{80}' } else { char::MAX };
    let ranges = ranges.chain([(beyond_ascii, char::MAX)]);
    Some(ranges.map(|(first, last)| escaped(first) + "-" + &escaped(last)).collect())
}

fn category(ascii: char) -> &'static str {
    match ascii {
        'A'..='Z' => "Lu",
        'a'..='z' => "Ll",
        '0'..='9' => "Nd",
        '_' => "Pc",
        '-' => "Pd",
        '(' | '[' | '{' => "Ps",
        ')' | ']' | '}' => "Pe",
        '$' => "Sc",
        '^' | '`' => "Sk",
        '+' | '<' | '=' | '>' | '|' | '~' => "Sm",
        ' ' => "Zs",
        _ if ascii.is_ascii_control() => "Cc",
        _ => "Po",
    }
}
