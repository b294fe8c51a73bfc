//! Patterns in the syntax of RE2, by which clients pick topics and transactional ids.

use ktrial_raw_client::text;
use ktrial_wire::ErrorCode;
use ktrial_wire::messages::{InitProducerIdRequest, ListTransactionsRequest};

use crate::link::Link;
use crate::stage::simulate;

/// The input is tried as a pattern, and then in quotes, where it must match itself.
pub fn check(input: &[u8]) {
    const MAX_BYTES: usize = 1000;

    let pattern = String::from_utf8_lossy(&input[..input.len().min(MAX_BYTES)]);
    simulate(async |cluster| {
        let mut link = Link::open(cluster, "fuzz");
        let init = InitProducerIdRequest::default()
            .with_transactional_id(Some(text(&pattern)))
            .with_transaction_timeout_ms(1000);
        let is_listed = link.call(&init, 4).await.unwrap().error_code == 0;
        let mut list = async |pattern: &str| {
            let request = ListTransactionsRequest::default()
                .with_transactional_id_pattern(Some(text(pattern)));
            link.call(&request, 2).await.unwrap()
        };

        let error = list(&pattern).await.error_code;
        assert!([0, ErrorCode::InvalidRegularExpression.code()].contains(&error));
        if is_listed && !pattern.contains(r"\E") {
            assert_eq!(list(&format!(r"\Q{pattern}\E")).await.transaction_states.len(), 1);
        }
    });
}

pub fn seeds() -> Vec<Vec<u8>> {
    [
        r"\Qa.b\E.*",
        r"a[\w-.]+|\pL{2,5}?",
        r"\p{Ll}\P{L}[^\p{^Lu}[:digit:]]+",
        r"(?i)(?P<first>\141)[]b&&]\x{e9}\x41",
        r"^(?s-m:a**)\b$",
    ]
    .map(Vec::from)
    .into()
}
