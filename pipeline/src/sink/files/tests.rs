use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;

use super::*;
use crate::{Event, MemoryChannel};

/// The text of every file, by its path under `folder`.
fn contents(folder: &Path) -> BTreeMap<String, String> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let files = entries.flat_map(|entry| {
        let name = entry.file_name().into_string().unwrap();
        match entry.path().is_dir() {
            true => contents(&entry.path())
                .into_iter()
                .map(|(path, text)| (format!("{name}/{path}"), text))
                .collect(),
            false => vec![(name, fs::read_to_string(entry.path()).unwrap())],
        }
    });
    files.collect()
}

#[tokio::test(start_paused = true)]
async fn no_header_leads_out_of_the_folder() {
    let outer = TempDir::new().unwrap();
    let mut files =
        BucketedFiles::new(outer.path().join("sink"), "%{a}%{b}/%Y-%m-%d/%{a}").unwrap();
    let event =
        |a, b| Event::new("x").header("a", a).header("b", b).header("timestamp", 86_400_000);

    for (a, b) in [("..", ""), (".", "."), ("../up", ""), ("/top", "\0"), ("", ""), ("web.1", "%")]
    {
        files.append(&event(a, b)).unwrap();
    }
    assert!(matches!(files.append(&event(&"long".repeat(100), "")), Err(Error::BadEvent(_))));
    assert!(matches!(files.append(&Event::new("no timestamp")), Err(Error::BadEvent(_))));
    files.close().unwrap();

    assert_eq!(
        Vec::from_iter(contents(outer.path()).into_keys()),
        [
            "sink/%2E%2E/1970-01-02/%2E%2E.1",
            "sink/%2E%2E/1970-01-02/%2E.1",
            "sink/%2Ftop%00/1970-01-02/%2Ftop.1",
            "sink/..%2Fup/1970-01-02/..%2Fup.1",
            "sink/_/1970-01-02/_.1",
            "sink/web.1%25/1970-01-02/web.1.1",
        ]
    );
    for template in ["/top", "../up", "a//b", "%q", "%{open", "%"] {
        assert!(
            matches!(BucketedFiles::new(outer.path(), template), Err(Error::Usage(_))),
            "{template}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn files_roll_by_count_size_and_age_and_none_is_overwritten() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("e.1"), "finished").unwrap();
    fs::write(folder.path().join("e.2.tmp"), "left by a crash").unwrap();
    let minute = Duration::from_secs(60);
    let mut files = BucketedFiles::new(folder.path(), "e").unwrap().roll_at(minute, 5, 2);

    for body in ["a", "b", "large", "old"] {
        files.append(&Event::new(body)).unwrap();
    }
    tokio::time::advance(minute).await;
    files.flush().unwrap();
    files.append(&Event::new("new")).unwrap();
    files.flush().unwrap();

    let expected = [
        ("e.1", "finished"),
        ("e.2.tmp", "left by a crash"),
        ("e.3", "a\nb\n"),
        ("e.4", "large\n"),
        ("e.5", "old\n"),
        ("e.6.tmp", "new\n"),
    ];
    assert_eq!(
        contents(folder.path()),
        expected.map(|(name, text)| (name.into(), text.into())).into()
    );
}

#[tokio::test(start_paused = true)]
async fn a_bad_event_halts_a_sink_with_no_dead_letters_once_those_before_it_are_written() {
    let (folder, channel) = (TempDir::new().unwrap(), MemoryChannel::new(2, 2).unwrap());
    let events = vec![Event::new("dated").header("timestamp", 0), Event::new("undated")];
    channel.inlet().store(events).await.unwrap();
    let mut sink =
        FileSink::new(channel.outlet(), BucketedFiles::new(folder.path(), "%Y").unwrap());

    assert!(!sink.step().await.unwrap_err().is_retriable());
    assert_eq!((channel.len(), &*contents(folder.path())["1970.1.tmp"]), (2, "dated\n"));
}
