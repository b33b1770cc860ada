//! The cells of `LazyBinaryColumnarSerDe`.
//!
//! A cell has to be one value of its type to the last byte, in the form that a writer gives it. That is what
//! catches a wrong type, and what tells these cells from text.

use super::bytes;
use super::shred::{Node, Output, Scalar, Shape};
use crate::settings::HiveScalar;
use crate::time::calendar::{DAY_SECONDS, rebase_days, rebase_seconds};

/// An empty cell is null, so an empty string is this byte, which no UTF-8 text starts with.
const EMPTY_STRING: &[u8] = b"\xbf";
/// Over 100,000 years either way, which 64 bits of microseconds still hold.
const MAX_SECONDS: u64 = 1 << 42;

/// `None` if the cell is no value of the column's type.
pub(super) fn read_cell(node: &Node, mut cell: &[u8], out: &mut Output) -> Option<()> {
    // The length of the cell stands in for the one that a string or a nested value has inside another value.
    match node.shape {
        _ if cell.is_empty() => out.null(node, 0),
        Shape::Scalar(HiveScalar::String) if cell == EMPTY_STRING => out.value(node, 0, Scalar::Bytes(b"")),
        _ => {
            read_content(node, &mut cell, 0, out)?;
            return cell.is_empty().then_some(());
        }
    }
    Some(())
}

/// Takes a value that is inside another one.
fn read_part(node: &Node, is_present: bool, rest: &mut &[u8], rep: u8, out: &mut Output) -> Option<()> {
    if !is_present {
        out.null(node, rep);
        return Some(());
    }
    let mut content = match node.shape {
        Shape::Scalar(HiveScalar::String | HiveScalar::Binary) => bytes::string(rest)?,
        Shape::Scalar(_) => return read_content(node, rest, rep, out),
        Shape::Entries(_) | Shape::Struct(_) => bytes::block(rest)?,
    };
    read_content(node, &mut content, rep, out)?;
    content.is_empty().then_some(())
}

fn read_content(node: &Node, rest: &mut &[u8], rep: u8, out: &mut Output) -> Option<()> {
    match &node.shape {
        Shape::Scalar(kind) => {
            let value = scalar(*kind, rest, &mut out.has_julian_dates)?;
            out.value(node, rep, value);
        }
        // The number of entries, a bit for each of their parts, and the parts whose bits are set.
        Shape::Entries(parts) => {
            let entries = bytes::count(rest)?;
            let present = rest.split_off(..(entries * parts.len()).div_ceil(8))?;
            if entries == 0 {
                out.empty(node, rep);
            }
            for bit in 0..entries * parts.len() {
                let (entry, part) = (bit / parts.len(), bit % parts.len());
                let is_present = present[bit / 8] >> (bit % 8) & 1 == 1;
                let is_key = part + 1 < parts.len();
                if is_key && !is_present {
                    return None;
                }
                read_part(&parts[part], is_present, rest, node.rep_of_entry(entry, rep), out)?;
            }
        }
        // A byte of bits comes before every eight fields.
        Shape::Struct(fields) => {
            for fields in fields.chunks(8) {
                let [present] = bytes::array(rest)?;
                for (bit, field) in fields.iter().enumerate() {
                    read_part(field, present >> bit & 1 == 1, rest, rep, out)?;
                }
            }
        }
    }
    Some(())
}

#[inline]
fn scalar<'a>(kind: HiveScalar, rest: &mut &'a [u8], has_julian_dates: &mut bool) -> Option<Scalar<'a>> {
    match kind {
        HiveScalar::Boolean => Some(Scalar::Word(bytes::flag(rest)?.into())),
        HiveScalar::Integer { bits: 8 } => Scalar::integer(i8::from_be_bytes(bytes::array(rest)?).into(), 8),
        HiveScalar::Integer { bits: 16 } => {
            Scalar::integer(i16::from_be_bytes(bytes::array(rest)?).into(), 16)
        }
        HiveScalar::Integer { bits } => Scalar::integer(bytes::vint(rest)?, bits),
        HiveScalar::Float => Some(Scalar::Word(u32::from_be_bytes(bytes::array(rest)?).into())),
        HiveScalar::Double => Some(Scalar::Word(u64::from_be_bytes(bytes::array(rest)?))),
        HiveScalar::Decimal { precision, scale } => {
            let (places, digits) = (bytes::count(rest)?, bytes::string(rest)?);
            let (&first, lower) = digits.split_first().filter(|_| digits.len() <= 16)?;
            let digits = lower.iter().fold(i128::from(first as i8), |all, &byte| all << 8 | i128::from(byte));
            Scalar::decimal(digits, places, precision, scale)
        }
        HiveScalar::String if simdutf8::basic::from_utf8(rest).is_err() => None,
        HiveScalar::String | HiveScalar::Binary => Some(Scalar::Bytes(std::mem::take(rest))),
        HiveScalar::Date => {
            let stored = i64::from(i32::try_from(bytes::vint(rest)?).ok()?);
            let days = rebase_days(stored);
            *has_julian_dates |= days != stored;
            Scalar::integer(days, 32)
        }
        HiveScalar::Timestamp | HiveScalar::Instant => {
            let (stored, nanos) = timestamp(rest)?;
            let seconds = rebase_seconds(stored);
            *has_julian_dates |= (seconds - stored).abs() >= DAY_SECONDS;
            Some(Scalar::Nanos(i128::from(seconds) * 1_000_000_000 + i128::from(nanos)))
        }
    }
}

/// Seconds and nanoseconds. Four bytes hold the low 31 bits of the seconds, under a bit that says whether the
/// fraction follows. That has its digits in reverse, and is complemented if the high bits of the seconds follow.
fn timestamp(rest: &mut &[u8]) -> Option<(i64, i64)> {
    let first = i32::from_be_bytes(bytes::array(rest)?);
    let mut seconds = i64::from(first & i32::MAX);
    let mut reversed = if first < 0 { bytes::vint(rest)? } else { 0 };
    if reversed < 0 {
        reversed = !reversed;
        seconds |= bytes::vint(rest)?.checked_mul(1 << 31)?;
    }
    let mut nanos = 0;
    for _ in 0..9 {
        (nanos, reversed) = (nanos * 10 + reversed % 10, reversed / 10);
    }
    (reversed == 0 && seconds.unsigned_abs() <= MAX_SECONDS).then_some((seconds, nanos))
}
