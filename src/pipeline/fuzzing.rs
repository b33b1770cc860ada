//! Whole conversions of any bytes as a typed source, for the fuzzer and for tests that damage files.

use super::testing::{conversion, kind, twin};
use super::{Conversion, preview};
use crate::error::Fault;
use crate::format::{Format, Kind};

/// A few sound bytes can stand for gigabytes of rows. Only the start of such a twin is made.
const MAX_TEXT: usize = 1 << 20;

/// Panics unless `bytes`, as an ORC file, give both twins or a fault that blames the file.
pub fn check_any_orc(bytes: &[u8]) {
    check_any(bytes, kind("orc"));
}

/// The same for a Parquet file and its twin.
#[cfg_attr(test, allow(dead_code))]
pub fn check_any_parquet(bytes: &[u8]) {
    check_any(bytes, kind("parquet"));
}

fn check_any(bytes: &[u8], kind: Kind) {
    let source = conversion(bytes, kind, &[]);
    match preview(&source, MAX_TEXT) {
        Ok((_, true)) => {}
        Ok((_, false)) => return,
        Err(fault) => return assert_blames_the_file(&fault),
    }
    for to in Format::all().filter(|&to| !kind.is(to)) {
        if let Err(fault) = twin(&Conversion { to, ..source.clone() }) {
            assert_blames_the_file(&fault);
        }
    }
}

fn assert_blames_the_file(fault: &Fault) {
    assert!(!fault.is_transient() && !matches!(fault, Fault::Panic(_)), "{fault}");
}
