//! Feeds any bytes to the sniffer, both splitters and the typing, and holds them against each other.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| twinfs::check_any_text(text));
