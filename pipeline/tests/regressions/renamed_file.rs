//! Flume's Taildir source knows a file by its inode and its path together. When a log is rotated to
//! a name that the source also follows, it takes the log for a new file and reads all of it again.

use std::fs;

use crate::support::flume_taildir::{Follow, Logs, append, flumes_taildir, our_taildir};

async fn a_renamed_file_keeps_its_position(follow: Follow) {
    let logs = Logs::new(100);
    let mut source = follow(&logs.folder, logs.processor());
    append(&logs.folder.join("app.log"), &"line\n".repeat(10));
    source.step().await.unwrap();

    fs::rename(logs.folder.join("app.log"), logs.folder.join("app.1.log")).unwrap();
    source.step().await.unwrap();

    let events = logs.lines().await.len();
    assert!(events == 10, "10 lines made {events} events");
}

#[tokio::test(start_paused = true)]
async fn ours_passes() {
    a_renamed_file_keeps_its_position(our_taildir).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "10 lines made 20 events")]
async fn flumes_fails() {
    a_renamed_file_keeps_its_position(flumes_taildir).await;
}
