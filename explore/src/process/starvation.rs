//! Whether a program is silent only because it gets no processor.
//!
//! The machine's load does not show that for a program with a low priority, or for one in a container
//! whose CPU time is rationed. Linux keeps count for each thread. Elsewhere nothing counts as starved.

use std::fs;
use std::path::Path;

/// A thread is starved if it has waited for a processor this many times as long as it has had one.
const STARVED_RATIO: u64 = 4;
/// Any thread may have waited this long, in nanoseconds, by chance.
const CHANCE_WAIT_NS: u64 = 1_000_000_000;

/// Whether a thread of the process, or of a descendant, is starved and has work to do right now.
pub(super) fn is_starved(process: u32) -> bool {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    threads.map(|thread| thread.path()).any(|thread| {
        let read = |name| fs::read_to_string(Path::join(&thread, name)).unwrap_or_default();
        is_kept_waiting(&read("stat"), &read("schedstat"))
            || read("children").split_whitespace().filter_map(|it| it.parse().ok()).any(is_starved)
    })
}

fn is_kept_waiting(stat: &str, schedstat: &str) -> bool {
    // The state follows the program's name, which is in brackets and may have any in it.
    let is_runnable = stat.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with('R'));
    let times: Vec<u64> = schedstat.split_whitespace().filter_map(|it| it.parse().ok()).collect();
    let [ran, waited, ..] = times[..] else { return false };
    is_runnable && waited > CHANCE_WAIT_NS && waited / STARVED_RATIO > ran
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOSTLY_WAITING: &str = "90000000 60000000000 31";

    #[test]
    fn a_thread_is_starved_only_if_it_has_work_and_seldom_gets_to_do_it() {
        assert!(is_kept_waiting("7 (python) R 1 7", MOSTLY_WAITING));

        assert!(!is_kept_waiting("7 (a) R (b) S 1 7", MOSTLY_WAITING));
        assert!(!is_kept_waiting("7 (spinner) R 1 7", "60000000000 60000000000 9000"));
        assert!(!is_kept_waiting("7 (young) R 1 7", "1000 50000 1"));
    }
}
