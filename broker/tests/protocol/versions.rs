//! The requests and versions that are served.

use ktrial_wire::messages::{ApiKey, ApiVersionsRequest};

use crate::support::*;

#[test]
fn the_docs_list_what_is_advertised() {
    let advertised = Connection::open(&cluster()).call(&ApiVersionsRequest::default(), 0).api_keys;
    let rows = advertised.iter().map(|api| {
        let name = ApiKey::try_from(api.api_key).unwrap();
        format!("| {name:?} | {} | {}–{} |\n", api.api_key, api.min_version, api.max_version)
    });
    let table =
        format!("| Request | Key | Versions |\n|---|---|---|\n{}\n", String::from_iter(rows));

    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/compatibility.md");
    assert!(std::fs::read_to_string(page).unwrap().contains(&table), "it should have:\n{table}");
}
