//! Takes any bytes for an ORC file, and makes both its twins.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| twinfs::check_any_orc(bytes));
