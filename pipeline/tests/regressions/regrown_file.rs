//! Flume's Taildir source notices that a file was truncated only by finding it shorter than its
//! position. If the file has grown past that position before the source looks again, the source
//! reads on from the middle and loses the new beginning.

use std::fs;

use crate::support::flume_taildir::{Follow, Logs, flumes_taildir, our_taildir};

async fn a_truncated_file_is_read_from_its_start(follow: Follow) {
    let logs = Logs::new(100);
    let mut source = follow(&logs.folder, logs.processor());

    for text in ["1\n", "2\n3\n"] {
        fs::write(logs.folder.join("app.log"), text).unwrap();
        source.step().await.unwrap();
    }

    let lines = logs.lines().await.join(" ");
    assert!(lines == "1 2 3", "the lines were {lines}");
}

#[tokio::test(start_paused = true)]
async fn ours_passes() {
    a_truncated_file_is_read_from_its_start(our_taildir).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "the lines were 1 3")]
async fn flumes_fails() {
    a_truncated_file_is_read_from_its_start(flumes_taildir).await;
}
