//! The limit on open files, which every connection counts against.

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// Enough for the default `max.connections`, and the most that macOS grants. Programs on trial
/// inherit the limit, and some of them visit every descriptor up to it.
const WANTED: u64 = 10_240;
/// Kept back for the listeners, the control API, the journal and the reports.
const RESERVED: u64 = 128;

/// Raises the limit as far as is needed and allowed. If that is too little, it gives the number of
/// connections that fit, since clients that cannot be accepted would hang instead of being refused.
pub(crate) fn make_room_for_connections() -> Option<u64> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).ok()?;
    let raised = WANTED.clamp(soft, hard);
    let limit = setrlimit(Resource::RLIMIT_NOFILE, raised, hard).map_or(soft, |()| raised);
    (limit < WANTED).then(|| limit - RESERVED.min(limit / 2))
}
