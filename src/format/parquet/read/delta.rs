//! The delta encodings, decoded a few values at a time. No count in a page is allocated for.

use bytes::{Buf, Bytes};

use super::ends_early;
use crate::error::Result;
use crate::format::parquet::damaged;
use crate::format::parquet::thrift::{take_varint, take_zigzag};

/// DELTA_BINARY_PACKED: a first integer, then blocks of steps. A block has a smallest step, and
/// miniblocks of what each step has over that.
#[derive(Clone)]
pub(super) struct Deltas {
    /// From the next miniblock or block on.
    rest: Bytes,
    miniblocks: usize,
    per_miniblock: usize,
    first: Option<u64>,
    last: u64,
    /// Steps in the miniblocks that are not yet begun.
    steps_left: usize,
    smallest_step: u64,
    /// Of the miniblocks of this block that are not yet begun.
    widths: Bytes,
    miniblock: Miniblock,
}

#[derive(Clone, Default)]
struct Miniblock {
    /// Runs on to the end of the page.
    data: Bytes,
    width: usize,
    bit: usize,
    left: usize,
}

impl Deltas {
    pub fn new(page: Bytes) -> Result<Self> {
        Self::parse(page).ok_or_else(|| damaged("a page of deltas has a malformed header"))
    }

    fn parse(page: Bytes) -> Option<Self> {
        let mut rest = &page[..];
        let mut take_count = || Some(u32::try_from(take_varint(&mut rest)?).ok()? as usize);
        let (per_block, miniblocks, values) = (take_count()?, take_count()?, take_count()?);
        let first = take_zigzag(&mut rest)? as u64;
        let per_miniblock = per_block.checked_div(miniblocks)?;
        let is_sound =
            per_miniblock > 0 && per_miniblock.is_multiple_of(8) && per_block.is_multiple_of(miniblocks);
        is_sound.then(|| Self {
            rest: page.slice(page.len() - rest.len()..),
            miniblocks,
            per_miniblock,
            first: (values > 0).then_some(first),
            last: first,
            steps_left: values.saturating_sub(1),
            smallest_step: 0,
            widths: Bytes::new(),
            miniblock: Miniblock::default(),
        })
    }

    fn start_miniblock(&mut self) -> Option<()> {
        if self.widths.is_empty() {
            let mut rest = &self.rest[..];
            self.smallest_step = take_zigzag(&mut rest)? as u64;
            if rest.len() < self.miniblocks {
                return None;
            }
            self.rest.advance(self.rest.len() - rest.len());
            self.widths = self.rest.split_to(self.miniblocks);
        }
        let (width, left) = (usize::from(self.widths.get_u8()), self.steps_left.min(self.per_miniblock));
        if width > 64 || left == 0 || left * width > self.rest.len() * 8 {
            return None;
        }
        self.miniblock = Miniblock { data: self.rest.clone(), width, bit: 0, left };
        self.steps_left -= left;
        // Some writers leave out the padding of the last miniblock.
        self.rest.advance(self.rest.len().min(self.per_miniblock * width / 8));
        Some(())
    }

    /// The bytes that follow the last integer.
    fn after(&self) -> Result<Bytes> {
        let mut ahead = self.clone();
        while ahead.steps_left > 0 {
            ahead.start_miniblock().ok_or_else(ends_early)?;
        }
        Ok(ahead.rest)
    }

    /// Appends the next `count` integers to `out`.
    pub fn read(&mut self, mut count: usize, out: &mut Vec<u64>) -> Result<()> {
        if let Some(first) = self.first.take_if(|_| count > 0) {
            out.push(first);
            count -= 1;
        }
        while count > 0 {
            if self.miniblock.left == 0 {
                self.start_miniblock().ok_or_else(ends_early)?;
            }
            let Miniblock { ref data, width, bit, left } = self.miniblock;
            let (data, steps, mask) = (&data[..], left.min(count), ((1_u128 << width) - 1) as u64);
            let (mut last, smallest_step) = (self.last, self.smallest_step);
            out.extend((0..steps).map(|at| {
                last =
                    last.wrapping_add(smallest_step).wrapping_add(bits_from(data, bit + at * width) & mask);
                last
            }));
            self.last = last;
            self.miniblock.bit += steps * width;
            self.miniblock.left -= steps;
            count -= steps;
        }
        Ok(())
    }
}

/// The 64 bits from `bit` on, with zeros past the end.
#[inline]
fn bits_from(data: &[u8], bit: usize) -> u64 {
    let rest = &data[bit / 8..];
    let bits = match rest.first_chunk() {
        Some(bytes) => u128::from_le_bytes(*bytes),
        None => rest.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte)),
    };
    (bits >> (bit % 8)) as u64
}

/// DELTA_LENGTH_BYTE_ARRAY: the lengths of all the strings, and then their bytes.
pub(super) struct Suffixes {
    lengths: Deltas,
    data: Bytes,
}

impl Suffixes {
    pub fn new(page: Bytes) -> Result<Self> {
        let lengths = Deltas::new(page)?;
        Ok(Self { data: lengths.after()?, lengths })
    }

    pub fn each(&mut self, count: usize, mut take: impl FnMut(&[u8])) -> Result<()> {
        let mut lengths = Vec::new();
        self.lengths.read(count, &mut lengths)?;
        let mut rest = &self.data[..];
        for len in lengths {
            take(rest.split_off(..len as u32 as usize).ok_or_else(ends_early)?);
        }
        self.data.advance(self.data.len() - rest.len());
        Ok(())
    }
}

/// DELTA_BYTE_ARRAY: how much of the string before it each one starts with, and then the rest of each.
pub(super) struct Prefixed {
    prefixes: Deltas,
    suffixes: Suffixes,
    /// The length of every string, in a column of a fixed width.
    width: Option<usize>,
    last: Vec<u8>,
}

impl Prefixed {
    pub fn new(page: Bytes, width: Option<usize>) -> Result<Self> {
        let prefixes = Deltas::new(page)?;
        Ok(Self { suffixes: Suffixes::new(prefixes.after()?)?, prefixes, width, last: Vec::new() })
    }

    pub fn each(&mut self, count: usize, mut take: impl FnMut(&[u8])) -> Result<()> {
        let mut prefixes = Vec::new();
        self.prefixes.read(count, &mut prefixes)?;
        let (mut prefixes, mut is_sound) = (prefixes.into_iter(), true);
        self.suffixes.each(count, |suffix| {
            let prefix = prefixes.next().unwrap_or(0) as u32 as usize;
            is_sound &=
                prefix <= self.last.len() && self.width.is_none_or(|width| width == prefix + suffix.len());
            if is_sound {
                self.last.truncate(prefix);
                self.last.extend_from_slice(suffix);
                take(&self.last);
            }
        })?;
        if is_sound { Ok(()) } else { Err(damaged("a string in a page of deltas has an impossible length")) }
    }
}
