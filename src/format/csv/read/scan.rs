//! Goes through rows one by one, for the rare questions that evidence does not answer.

use std::ops::Range;

use super::MAX_RECORD;
use super::chunk::Reader;
use super::split::plain::{self, Fields, Stop};
use crate::error::Result;

/// Calls `visit` with each row that starts in `range`, which must itself start with one. The source has been
/// read before, so a record that cannot be is the end.
pub(super) fn each_row(reader: &Reader, range: Range<u64>, mut visit: impl FnMut(&Fields)) -> Result<()> {
    let (grammar, mut fields) = (&reader.grammar, Fields::default());
    let (mut start, mut len) = (range.start, 256 << 10);
    while start < range.end.min(grammar.end) && len <= 4 * MAX_RECORD as u64 {
        let text = reader.input.read(start..grammar.end.min(start + len))?;
        let (is_last, mut at) = (start + len >= grammar.end, 0);
        while at < text.len() && start + (at as u64) < range.end {
            fields.resize(0);
            match plain::record(&text, at, is_last, grammar.dialect, &mut fields) {
                Ok(record) => {
                    if !(grammar.skips_repeats && grammar.is_repeat(&text[at..record.next])) {
                        visit(&fields);
                    }
                    at = record.next;
                }
                Err(Stop::Unfinished { .. }) => break,
                Err(Stop::OpenQuote { .. } | Stop::TooWide) => return Ok(()),
            }
        }
        start += at as u64;
        len *= if at == 0 { 4 } else { 1 };
    }
    Ok(())
}
