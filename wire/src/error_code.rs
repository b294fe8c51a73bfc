//! Kafka's names for its error codes.

use crate::ErrorCode;

/// Every error that Kafka 4.1 defines, in order of code.
pub fn known_errors() -> impl Iterator<Item = ErrorCode> {
    (-1..)
        .filter_map(ErrorCode::try_from_code)
        .take_while(|error| !matches!(error, ErrorCode::Unknown(_)))
}

/// The name that Kafka's documentation gives the error, such as `NOT_COORDINATOR`.
pub fn error_name(error: ErrorCode) -> String {
    if let ErrorCode::Unknown(code) = error {
        return format!("ERROR_{code}");
    }
    let mut name = String::new();
    for letter in error.to_string().chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_uppercase());
    }
    name
}

/// The inverse of [`error_name`].
pub fn error_by_name(name: &str) -> Option<ErrorCode> {
    known_errors().find(|&error| error_name(error) == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_spelled_as_kafka_spells_them() {
        assert_eq!(error_name(ErrorCode::NotCoordinator), "NOT_COORDINATOR");
        assert_eq!(error_by_name("INVALID_TXN_STATE").unwrap().code(), 48);
        assert_eq!(error_by_name("NONE"), None);
        assert_eq!(known_errors().last().unwrap().code(), 133);
    }
}
