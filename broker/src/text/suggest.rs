//! Spelling suggestions for error messages.

/// The candidate that `given` is most likely a misspelling of.
pub(crate) fn nearest<T: AsRef<str>>(
    given: &str,
    candidates: impl IntoIterator<Item = T>,
) -> String {
    // Comparing costs the product of the lengths, and `given` may come off the network.
    let given: String = given.chars().take(100).flat_map(char::to_lowercase).collect();
    let distance = |name: &T| strsim::damerau_levenshtein(&given, &name.as_ref().to_lowercase());
    let nearest = candidates.into_iter().min_by_key(distance);
    nearest.map(|name| name.as_ref().to_owned()).unwrap_or_default()
}
