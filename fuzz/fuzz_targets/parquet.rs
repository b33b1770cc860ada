//! Takes any bytes for a Parquet file, and makes its twin.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| twinfs::check_any_parquet(bytes));
