//! The value of `--user`, whose password is never printed.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

#[derive(Clone)]
pub(crate) struct User {
    pub(crate) name: String,
    pub(crate) password: String,
}

/// The cluster refuses a missing name or password. An error here would have clap quote the value.
impl FromStr for User {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let (name, password) = text.split_once(':').unwrap_or((text, ""));
        Ok(Self { name: name.to_owned(), password: password.to_owned() })
    }
}

impl fmt::Debug for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("User").finish_non_exhaustive()
    }
}

/// Quotes words for a shell, with a variable wherever a password was. The line still runs once
/// the variables are set, and the shell names one that is not.
#[cfg(unix)]
pub(crate) fn shell_line(words: &[String], passwords: &[String]) -> String {
    let mut secrets: Vec<_> = passwords.iter().map(String::as_str).zip(1..).collect();
    // One password may be part of another.
    secrets.sort_by_key(|(password, _)| std::cmp::Reverse(password.len()));
    let quoted = words.iter().map(|word| match word.as_str() {
        "" => "''".to_owned(),
        _ => quote(word, &secrets),
    });
    quoted.collect::<Vec<_>>().join(" ")
}

#[cfg(unix)]
fn quote(text: &str, secrets: &[(&str, u32)]) -> String {
    match secrets {
        _ if text.is_empty() => String::new(),
        [] => quote_for_terminal(text),
        [(password, number), shorter @ ..] => {
            let parts: Vec<_> = text.split(password).map(|part| quote(part, shorter)).collect();
            parts.join(&format!(r#""${{PASSWORD_{number}:?}}""#))
        }
    }
}

/// A terminal would obey a control character, so the line has `printf` make it.
#[cfg(unix)]
fn quote_for_terminal(text: &str) -> String {
    let is_obeyed = |letter: char| letter.is_control() && !matches!(letter, '\n' | '\t');
    let mut controls = text.matches(is_obeyed);
    let mut quoted = String::new();
    for plain in text.split(is_obeyed) {
        if !plain.is_empty() {
            quoted += &shlex::try_quote(plain).unwrap_or_default();
        }
        if let Some(control) = controls.next() {
            let octal: String = control.bytes().map(|byte| format!("\\{byte:03o}")).collect();
            quoted += &format!(r#""$(printf '{octal}')""#);
        }
    }
    quoted
}

#[cfg(all(test, unix))]
mod tests {
    use std::process::Command;

    use super::shell_line;

    #[test]
    fn a_line_has_no_password_or_escape_and_still_gives_the_same_words() {
        let passwords = ["it's", "it's $long"].map(str::to_owned);
        let words = ["--user=alice:it's", "bob:it's $long", "", "a it's b", "\x1b[2J\u{9b}\r\n"]
            .map(str::to_owned);

        let line = shell_line(&words, &passwords);

        assert!(!line.contains("it") && !line.contains("long"), "{line}");
        assert!(!line.contains(['\x1b', '\u{9b}', '\r']), "{line:?}");
        let mut shell = Command::new("sh");
        shell.env("PASSWORD_1", "it's").env("PASSWORD_2", "it's $long");
        let printed = shell.args(["-c", &format!("printf '%s|' {line}")]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(printed).unwrap(), words.join("|") + "|");
    }
}
