//! Flume's Taildir source stays with a file for as long as it gets full batches from it. If the file
//! grows as fast as it is read, the source never gets to the other files.
//!
//! The report is FLUME-3101. Flume 1.9 added a limit, `maxBatchCount`, which is off by default.

use std::fs::File;
use std::time::SystemTime;

use crate::support::flume_taildir::{
    BATCH_SIZE, Follow, Logs, append, flumes_taildir, our_taildir,
};

/// The channel has no room for another batch after this many lines, which ends an endless turn.
const PATIENCE: usize = 20 * BATCH_SIZE;

async fn a_quiet_file_gets_its_turn(follow: Follow) {
    let logs = Logs::new(PATIENCE + 1);
    let busy = logs.folder.join("busy.log");
    append(&busy, &"busy\n".repeat(PATIENCE + BATCH_SIZE));
    File::open(&busy).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    append(&logs.folder.join("quiet.log"), "quiet\n");
    let writer_keeps_up = logs.processor().interceptor(move |_| {
        append(&busy, "busy\n");
        Ok(true)
    });

    _ = follow(&logs.folder, writer_keeps_up).step().await;

    let lines = logs.lines().await;
    let was_read = lines.iter().any(|line| line == "quiet");
    assert!(was_read, "all {} lines came from the busy file", lines.len());
}

#[tokio::test(start_paused = true)]
async fn ours_passes() {
    a_quiet_file_gets_its_turn(our_taildir).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "all 2000 lines came from the busy file")]
async fn flumes_fails() {
    a_quiet_file_gets_its_turn(flumes_taildir).await;
}
