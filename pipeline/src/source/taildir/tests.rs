use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use tempfile::TempDir;

use super::turn::IDLE_TIMEOUT;
use super::*;
use crate::testing::{drain, events};
use crate::{MemoryChannel, Outlet};

struct Logs {
    folder: TempDir,
    channel: MemoryChannel,
}

fn append(path: &Path, bytes: impl AsRef<[u8]>) {
    File::options()
        .create(true)
        .append(true)
        .open(path)
        .unwrap()
        .write_all(bytes.as_ref())
        .unwrap();
}

impl Logs {
    fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), channel: MemoryChannel::new(100, 100).unwrap() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn source(&self) -> Taildir {
        let processor = ChannelProcessor::new("c", self.channel.inlet());
        let source = Taildir::open(self.path("positions.json"), processor).unwrap();
        source.follow(self.folder.path(), r".*\.log").unwrap()
    }

    async fn step(&self, source: &mut Taildir) -> Vec<String> {
        source.step().await.unwrap();
        drain(&mut self.channel.outlet()).await
    }
}

#[tokio::test(start_paused = true)]
async fn lines_are_any_bytes_and_a_long_one_comes_in_pieces() {
    let logs = Logs::new();
    append(&logs.path("app.log"), b"a\r\n\n\xff\xfe\n1234\r\n12345\n123456789\nb\rc\n");

    logs.source().max_line_bytes(4).step().await.unwrap();

    let events = events(&mut logs.channel.outlet().begin(), 100).await;
    let pieces: Vec<_> =
        events.iter().map(|it| (&it.body[..], it.headers.contains_key("continued"))).collect();
    let expected: [(&[u8], _); _] = [
        (b"a", false),
        (b"", false),
        (b"\xff\xfe", false),
        (b"1234", false),
        (b"1234", true),
        (b"5", false),
        (b"1234", true),
        (b"5678", true),
        (b"9", false),
        (b"b\rc", false),
    ];
    assert_eq!(pieces, expected);
    assert_eq!(events[0].headers["file"], logs.path("app.log").to_str().unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_partial_line_waits_for_its_newline_or_for_the_file_to_go_idle() {
    let (logs, none) = (Logs::new(), Vec::<String>::new());
    let mut source = logs.source();

    append(&logs.path("app.log"), "ab\r");
    assert_eq!(logs.step(&mut source).await, none);
    append(&logs.path("app.log"), "\ncd");
    assert_eq!(logs.step(&mut source).await, ["ab"]);
    tokio::time::advance(IDLE_TIMEOUT).await;
    assert_eq!(logs.step(&mut source).await, ["cd"]);
    assert_eq!(logs.step(&mut source).await, none);
    let closed = source.with_files(|files| Ok(files.cursors.values().all(|it| it.file.is_none())));
    assert!(closed.await.unwrap());
    append(&logs.path("app.log"), "ef\n");
    assert_eq!(logs.step(&mut source).await, ["ef"]);
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_rotated_away_is_drained_even_across_a_restart() {
    for restart in [false, true] {
        let logs = Logs::new();
        let mut source = logs.source();
        append(&logs.path("app.log"), "1\n");
        assert_eq!(logs.step(&mut source).await, ["1"]);
        source.stop().await.unwrap();

        append(&logs.path("app.log"), "2\n");
        logs.rename("app.log", "app.old");
        append(&logs.path("app.log"), "3\n");
        if restart {
            source = logs.source();
        }

        let mut lines = logs.step(&mut source).await;
        lines.sort();
        assert_eq!(lines, ["2", "3"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_truncated_file_starts_again_even_if_it_has_regrown() {
    let logs = Logs::new();
    let mut source = logs.source();

    for text in ["first", "2nd", "a longer third"] {
        fs::write(logs.path("app.log"), format!("{text}\n")).unwrap();
        assert_eq!(logs.step(&mut source).await, [text]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_channel_leaves_the_position_where_it_was() {
    let logs = Logs::new();
    append(&logs.path("app.log"), "line\n".repeat(150));
    let mut source = logs.source();

    assert!(matches!(source.step().await, Err(Error::ChannelFull)));
    source.stop().await.unwrap();
    let mut outlet = logs.channel.outlet();
    let mut take = outlet.begin();
    assert_eq!(events(&mut take, 100).await.len(), 100);
    take.commit().await.unwrap();

    assert_eq!(logs.step(&mut logs.source()).await.len(), 50);
}

#[tokio::test(start_paused = true)]
async fn a_step_that_is_cancelled_at_any_point_neither_loses_nor_repeats_a_line() {
    for millis in 0..8 {
        let logs = Logs::new();
        append(&logs.path("a.log"), "1\n2\n");
        append(&logs.path("b.log"), "3\n");
        let mut source = logs.source().batch_size(1);

        _ = tokio::time::timeout(Duration::from_millis(millis), source.step()).await;

        assert_eq!(logs.step(&mut source).await, ["1", "2", "3"], "after {millis} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn position_files_of_flume_and_of_this_crate_are_read_and_a_damaged_one_is_refused() {
    let logs = Logs::new();
    append(&logs.path("app.log"), "1\n2\n");
    let (inode, file) = (logs.path("app.log").metadata().unwrap().ino(), logs.path("app.log"));
    let positions = logs.path("positions.json");

    for (entry, expected) in [
        (format!(r#""file": {file:?}"#), &["2"][..]),
        (r#""file": "another.log""#.to_owned(), &["1", "2"]),
        (format!(r#""file": "renamed.log", "head": {}"#, crc32c::crc32c(b"1\n")), &["2"]),
        (format!(r#""file": {file:?}, "head": 0"#), &["1", "2"]),
    ] {
        fs::write(&positions, format!("\u{feff}[{{\"inode\": {inode}, \"pos\": 2, {entry}}}]\r\n"))
            .unwrap();
        assert_eq!(logs.step(&mut logs.source()).await, expected, "{entry}");
    }

    fs::write(&positions, "[{").unwrap();
    let opened = Taildir::open(&positions, ChannelProcessor::new("c", logs.channel.inlet()));
    assert!(matches!(opened, Err(Error::Unreadable { .. })));
}
