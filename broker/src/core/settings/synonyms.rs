//! The broker settings that give topics their defaults.

use super::topic::BROKER_SYNONYMS;

const MINUTE_MS: i64 = 60_000;
const HOUR_MS: i64 = 60 * MINUTE_MS;

/// Periods that can be given under several names, each with its unit. The first that is set holds.
const PERIODS: [&[(&str, i64)]; 4] = [
    &[("log.flush.interval.ms", 1), ("log.flush.scheduler.interval.ms", 1)],
    &[
        ("log.retention.ms", 1),
        ("log.retention.minutes", MINUTE_MS),
        ("log.retention.hours", HOUR_MS),
    ],
    &[("log.roll.jitter.ms", 1), ("log.roll.jitter.hours", HOUR_MS)],
    &[("log.roll.ms", 1), ("log.roll.hours", HOUR_MS)],
];

/// The broker setting that gives a topic setting its default, if there is one.
pub(super) fn broker_name_of(topic_name: &str) -> Option<&'static str> {
    BROKER_SYNONYMS.iter().find(|(_, name)| *name == topic_name).map(|(synonym, _)| *synonym)
}

/// The topic setting that a broker setting gives the default of, if it does.
pub(super) fn topic_name_of(broker_name: &'static str) -> Option<&'static str> {
    let first = names_like(broker_name).first()?.0;
    BROKER_SYNONYMS.iter().find(|(synonym, _)| *synonym == first).map(|(_, name)| *name)
}

/// All the names of a broker setting with their units, the strongest first.
pub(super) fn names_like(name: &'static str) -> Vec<(&'static str, i64)> {
    let period = PERIODS.iter().find(|names| names.iter().any(|(known, _)| *known == name));
    period.map_or_else(|| vec![(name, 1)], |names| names.to_vec())
}

/// A checked value in the unit of the first name. A negative period means no limit.
pub(super) fn convert(value: &str, unit: i64) -> String {
    match value.trim().parse::<i64>() {
        Ok(count) if unit > 1 => count.saturating_mul(unit).max(-1).to_string(),
        _ => value.to_owned(),
    }
}
