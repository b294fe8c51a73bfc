//! Runs each target on its seeds, and on the inputs that once made it fail.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, panic};

use ktrial_fuzz_checks::TARGETS;

#[test]
fn no_seed_or_kept_input_fails() {
    // Tokio catches a panic in a task, such as one that serves a connection.
    static PANICS: AtomicUsize = AtomicUsize::new(0);
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        PANICS.fetch_add(1, Ordering::Relaxed);
        report(panic);
    }));

    let regressions = Path::new(env!("CARGO_MANIFEST_DIR")).join("../regressions");
    let mut failed = Vec::new();
    for target in TARGETS {
        let seeds = (target.seeds)().into_iter().enumerate();
        let seeds = seeds.map(|(number, seed)| (format!("seed-{number}"), seed));
        let kept = fs::read_dir(regressions.join(target.name)).into_iter().flatten().map(|entry| {
            let entry = entry.unwrap();
            (entry.file_name().display().to_string(), fs::read(entry.path()).unwrap())
        });
        for (name, input) in seeds.chain(kept) {
            _ = panic::catch_unwind(|| (target.check)(&input));
            if PANICS.swap(0, Ordering::Relaxed) > 0 {
                failed.push(format!("{}/{name}", target.name));
            }
        }
    }
    assert!(failed.is_empty(), "{failed:#?}");
}
