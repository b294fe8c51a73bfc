//! Showing what clients sent without letting it steer a terminal.

pub(crate) mod fields;
pub(crate) mod suggest;

const MAX_PREVIEW_CHARS: usize = 60;

/// Escapes every character that is not printed as itself.
pub(crate) fn printable(text: &str) -> String {
    let mut safe = String::new();
    for letter in text.chars() {
        match letter {
            '"' | '\'' | '\\' => safe.push(letter),
            _ => safe.extend(letter.escape_debug()),
        }
    }
    safe
}

/// The start of a key or value, as printable text.
pub(crate) fn preview(bytes: &[u8]) -> String {
    const MAX_CHAR_BYTES: usize = 4;

    let start = &bytes[..bytes.len().min((MAX_PREVIEW_CHARS + 1) * MAX_CHAR_BYTES)];
    let text = String::from_utf8_lossy(start);
    match text.char_indices().nth(MAX_PREVIEW_CHARS) {
        Some((end, _)) => printable(&text[..end]) + "…",
        None => printable(&text),
    }
}

/// A client as the subject of a sentence.
pub(crate) fn client_name(client_id: &str) -> String {
    match client_id {
        "" => "a client with no client.id".to_owned(),
        _ => format!("{client_id:?}"),
    }
}

/// A number and its noun, such as `1 record` or `2 records`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few items between commas, and how many more there are.
pub(crate) fn listed(items: impl IntoIterator<Item = String>) -> String {
    const MAX_ITEMS: usize = 4;

    let mut items = items.into_iter();
    let shown = items.by_ref().take(MAX_ITEMS).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
