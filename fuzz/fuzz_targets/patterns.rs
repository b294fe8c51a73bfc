#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| ktrial_fuzz_checks::patterns::check(input));
