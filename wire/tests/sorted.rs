//! The sorted map and set behave as the standard library's do.

use std::collections::{BTreeMap, BTreeSet};

use ktrial_wire::sorted::{SortedMap, SortedSet};
use proptest::collection::vec;
use proptest::prelude::*;

/// Enough keys for a dozen chunks.
const KEYS: u16 = 1500;

/// A step changes a run of keys, so that chunks both fill up and run empty.
#[derive(Clone, Debug)]
enum Step {
    Insert(Vec<u16>),
    Count(Vec<u16>),
    Remove(Vec<u16>),
    PopFirst(u16),
    KeepMultiplesOf(u16),
}

fn run_of_keys() -> impl Strategy<Value = Vec<u16>> {
    (0..KEYS, 0..KEYS / 2, 1..4_usize, any::<bool>()).prop_map(|(first, length, stride, rising)| {
        let keys = (first..KEYS.min(first + length)).step_by(stride);
        if rising { keys.collect() } else { keys.rev().collect() }
    })
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => run_of_keys().prop_map(Step::Insert),
        2 => run_of_keys().prop_map(Step::Count),
        4 => run_of_keys().prop_map(Step::Remove),
        1 => (0..KEYS / 4).prop_map(Step::PopFirst),
        1 => (1..4_u16).prop_map(Step::KeepMultiplesOf),
    ]
}

fn apply(step: Step, map: &mut SortedMap<u16, u32>, model: &mut BTreeMap<u16, u32>) {
    match step {
        Step::Insert(keys) => {
            for key in keys {
                assert_eq!(map.insert(key, key.into()), model.insert(key, key.into()));
            }
        }
        Step::Count(keys) => {
            for key in keys {
                *map.entry(key).or_default() += 1;
                *model.entry(key).or_default() += 1;
            }
        }
        Step::Remove(keys) => {
            for key in keys {
                assert_eq!(map.remove_entry(&key), model.remove_entry(&key));
            }
        }
        Step::PopFirst(count) => {
            for _ in 0..count {
                assert_eq!(map.pop_first(), model.pop_first());
            }
        }
        Step::KeepMultiplesOf(divisor) => {
            map.retain(|key, _| key % divisor == 0);
            model.retain(|key, _| key % divisor == 0);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn a_map_agrees_with_btreemap(steps in vec(step(), 1..24)) {
        let (mut map, mut model) = (SortedMap::new(), BTreeMap::new());
        for step in steps {
            apply(step, &mut map, &mut model);
            prop_assert_eq!(map.iter().len(), model.len());
            prop_assert!(map.iter().eq(&model));
            prop_assert!(map.iter().rev().eq(model.iter().rev()));
            prop_assert!(map.iter_mut().eq(&mut model));
        }
        for key in 0..=KEYS {
            prop_assert_eq!(map.get(&key), model.get(&key));
            let following = map.iter_from(&key).map(|(key, value)| (key, value));
            prop_assert!(following.take(3).eq(model.range(key..).take(3)));
            let before = map.last_before(&key).map(|(key, value)| (key, value));
            prop_assert_eq!(before, model.range(..key).next_back());
        }
        // The rebuilt map is cut into other chunks.
        prop_assert_eq!(&map, &model.clone().into_iter().collect::<SortedMap<_, _>>());
        prop_assert!(map.into_iter().eq(model));
    }

    #[test]
    fn sets_combine_as_btreesets_do(left in run_of_keys(), right in run_of_keys()) {
        let [a, b] = [&left, &right].map(|keys| keys.iter().collect::<SortedSet<_>>());
        let [model_a, model_b] = [&left, &right].map(|keys| keys.iter().collect::<BTreeSet<_>>());
        prop_assert!((&a - &b).into_iter().eq(&model_a - &model_b));
        prop_assert!((&a & &b).into_iter().eq(&model_a & &model_b));
        prop_assert!((&a | &b).into_iter().eq(&model_a | &model_b));
        prop_assert_eq!(a == b, model_a == model_b);
    }
}
