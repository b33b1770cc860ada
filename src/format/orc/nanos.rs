//! Negative nanoseconds, which pyarrow stores for fractions of a second before 1970. The library
//! takes them for unsigned and lands up to 584 years off, with no error. So it is shown a stream
//! with zeros in their place, and they are added to what it returns.

use std::collections::{BTreeMap, VecDeque};

use orc_rust::compression::Compression;
use orc_rust::proto::{self, column_encoding, stream};
use orc_rust::reader::ChunkReader;
use orc_rust::stripe::StripeMetadata;
use prost::Message;

use super::footer::{inflate, stored_as_is};
use super::integers::{Encoding, Runs, put_literals};
use super::{Watched, damaged, fault};
use crate::error::Result;

/// By leaf: the nanoseconds to add to each of its next values. Most stripes need none.
pub(super) type Withheld = BTreeMap<usize, VecDeque<i32>>;

/// Puts stand-ins for a stripe's streams into `file`. `leaves` has the leaf of each timestamp column.
pub(super) fn withhold_negative(
    file: &mut Watched,
    stripe: &StripeMetadata,
    compression: Option<Compression>,
    leaves: &BTreeMap<u32, usize>,
) -> Result<Withheld> {
    let mut withheld = Withheld::new();
    if leaves.is_empty() {
        return Ok(withheld);
    }
    let footer = file.get_bytes(stripe.footer_offset(), stripe.footer_length()).map_err(fault)?;
    let footer = proto::StripeFooter::decode(&inflate(footer, compression)?[..]).map_err(fault)?;
    let mut end = stripe.offset();
    for stream in &footer.streams {
        let start = end;
        end = end.saturating_add(stream.length());
        let Some(&leaf) = leaves.get(&stream.column()).filter(|_| stream.kind() == stream::Kind::Secondary)
        else {
            continue;
        };
        let encoding = match footer.columns.get(stream.column() as usize).map(|column| column.kind()) {
            Some(column_encoding::Kind::Direct) => Encoding::V1,
            _ => Encoding::V2,
        };
        let bytes = inflate(file.get_bytes(start, stream.length()).map_err(fault)?, compression)?;
        if let Some((stand_in, nanos)) = split(encoding, &bytes)? {
            let stand_in = if compression.is_some() { stored_as_is(&stand_in) } else { stand_in };
            file.stand_ins.insert((start, stream.length()), stand_in.into());
            withheld.insert(leaf, nanos);
        }
    }
    Ok(withheld)
}

/// The stream without its negative values, and those values, if it has any.
fn split(encoding: Encoding, bytes: &[u8]) -> Result<Option<(Vec<u8>, VecDeque<i32>)>> {
    let mut any = false;
    each_run(encoding, bytes, |_, nanos| any |= nanos.iter().any(|&nanos| nanos < 0))?;
    if !any {
        return Ok(None);
    }
    let (mut stand_in, mut negative) = (Vec::new(), VecDeque::new());
    each_run(encoding, bytes, |stored, nanos| {
        negative.extend(nanos.iter().map(|&nanos| nanos.min(0)));
        stored.iter_mut().zip(nanos).filter(|(_, nanos)| **nanos < 0).for_each(|(value, _)| *value = 0);
        stored.chunks(128).for_each(|values| put_literals(encoding, values, &mut stand_in));
    })?;
    Ok(Some((stand_in, negative)))
}

fn each_run(encoding: Encoding, bytes: &[u8], mut visit: impl FnMut(&mut [u64], &[i32])) -> Result<()> {
    const MOST_VALUES: usize = 1 << 28;
    let bad = || damaged("a timestamp has nanoseconds that cannot be read");
    let (mut runs, mut stored, mut count) = (Runs(bytes), Vec::new(), 0);
    while !runs.0.is_empty() {
        stored.clear();
        runs.next(encoding, &mut stored).ok_or_else(bad)?;
        count += stored.len();
        if count > MOST_VALUES {
            return Err(damaged(format_args!("a stripe has over {MOST_VALUES} timestamps in one column")));
        }
        let nanos: Option<Vec<i32>> = stored.iter().map(|&value| nanos_of(value)).collect();
        visit(&mut stored, &nanos.ok_or_else(bad)?);
    }
    Ok(())
}

/// The low three bits count the decimal zeros that were dropped, less one.
fn nanos_of(stored: u64) -> Option<i32> {
    let zeros = stored as u32 & 7;
    let nanos = (stored as i64 >> 3).checked_mul(if zeros == 0 { 1 } else { 10i64.pow(zeros + 1) })?;
    (nanos.unsigned_abs() < 1_000_000_000).then_some(nanos as i32)
}
