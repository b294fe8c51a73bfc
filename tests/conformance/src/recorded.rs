//! Kafka's answers to a few sequences, kept so that `cargo test` can check fidelity without Java.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::compare_all;
use crate::transcript::Transcript;

const CANDIDATES: u64 = 500;

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("recorded")
}

/// Keeps few sequences that between them reach every error that the candidates do.
pub(crate) fn rewrite(address: &str) -> Result<()> {
    let mut candidates = BTreeMap::new();
    compare_all(address, 0..CANDIDATES, |seed, comparison| {
        // A sequence that differed once has had its names changed, and Kafka's answers stop early.
        if comparison.difference().is_none() && comparison.seed == seed {
            candidates.insert(seed, comparison.kafka);
        }
    })?;
    fs::remove_dir_all(folder()).and_then(|()| fs::create_dir(folder()))?;
    let mut reached = BTreeSet::new();
    loop {
        let gain = |transcript: &Transcript| {
            BTreeSet::from_iter(transcript.outcomes()).difference(&reached).count()
        };
        let best = candidates.iter().max_by_key(|(_, transcript)| gain(transcript));
        let Some((seed, transcript)) = best.filter(|(_, transcript)| gain(transcript) > 0) else {
            return Ok(());
        };
        reached.extend(transcript.outcomes());
        fs::write(folder().join(format!("{seed}.txt")), transcript.to_string())?;
    }
}

#[test]
fn ktrial_answers_as_kafka_did() {
    use crate::compare::{Comparison, replay_on_ktrial};

    let files: Vec<_> = fs::read_dir(folder()).unwrap().map(|file| file.unwrap().path()).collect();
    assert!(!files.is_empty());
    for file in files {
        let seed = file.file_stem().unwrap().to_str().unwrap().parse().unwrap();
        let kafka = Transcript::parse(&fs::read_to_string(&file).unwrap()).unwrap();
        let comparison =
            Comparison { seed, ktrial: replay_on_ktrial(kafka.steps(), seed).unwrap(), kafka };
        assert!(comparison.difference().is_none(), "{}\n{}", file.display(), comparison.explain());
    }
}
