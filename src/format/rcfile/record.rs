//! Records, and the cells in them.
//!
//! A record is a prefix of three lengths, a key, and the values of each column end to end. The key has the number
//! of rows and, for each column, the length of every cell. The key and each column are compressed apart.

use std::ops::Range;

use super::header::Header;
use super::{bytes, damaged};
use crate::error::{Fault, Result};

/// Of one record, stored or unpacked. Hive's are about 4 MiB.
const MAX_RECORD: usize = 256 << 20;
/// A run of empty cells takes a few bytes however long it is, so their number has a limit of its own.
const MAX_CELLS: usize = 1 << 28;
const SYNC_ESCAPE: &[u8] = &[0xff; 4];
/// With a sync marker.
pub(super) const LONGEST_PREFIX: u64 = 32;

/// What comes before a record's key.
pub(super) struct Prefix {
    len: usize,
    key_len: usize,
    stored_key_len: usize,
    stored_values_len: usize,
}

impl Prefix {
    pub fn parse(start: &[u8], header: &Header) -> Result<Self> {
        let cut_short = || damaged("it ends inside a record");
        let mut rest = start;
        if let Some(after) = rest.strip_prefix(SYNC_ESCAPE) {
            rest = after;
            if bytes::array(&mut rest).ok_or_else(cut_short)? != header.sync {
                return Err(damaged("a sync marker differs from the header's"));
            }
        }
        let mut lengths = rest.split_off(..12).ok_or_else(cut_short)?;
        let [Some(record_len), Some(key_len), Some(stored_key_len)] =
            [(); 3].map(|()| bytes::length(&mut lengths))
        else {
            return Err(damaged("a record has a negative length"));
        };
        // A record's length counts its key unpacked, and its values as they are stored.
        let values_len =
            record_len.checked_sub(key_len).ok_or_else(|| damaged("a key is longer than its record"))?;
        Ok(Self { len: start.len() - rest.len(), key_len, stored_key_len, stored_values_len: values_len })
    }

    /// The length of the prefix and its record, which has to be within the `left` bytes of the file.
    pub fn record_len(&self, left: u64) -> Result<usize> {
        let len = self.len + self.stored_key_len + self.stored_values_len;
        if len as u64 > left {
            return Err(damaged("it ends inside a record"));
        }
        check_size(len.max(self.key_len))?;
        Ok(len)
    }
}

fn check_size(len: usize) -> Result<()> {
    if len > MAX_RECORD {
        let limit = format!("{} MiB", MAX_RECORD >> 20);
        return Err(Fault::Limit { what: "the unpacked size of a record".into(), limit });
    }
    Ok(())
}

/// A record whose key has been unpacked and checked.
pub(super) struct Record<'a> {
    pub rows: usize,
    /// Of all its values.
    pub unpacked_len: usize,
    key: Vec<u8>,
    columns: Vec<StoredColumn<'a>>,
}

struct StoredColumn<'a> {
    stored: &'a [u8],
    unpacked_len: usize,
    /// Where the key has the lengths of its cells.
    lengths: Range<usize>,
}

impl<'a> Record<'a> {
    /// Takes one record from the front of `stored`.
    pub fn take(stored: &mut &'a [u8], header: &Header) -> Result<Self> {
        let prefix = Prefix::parse(stored, header)?;
        let (record, rest) = stored.split_at(prefix.record_len(stored.len() as u64)?);
        *stored = rest;
        let (stored_key, values) = record[prefix.len..].split_at(prefix.stored_key_len);
        let mut key = Vec::new();
        header.codec.unpack(stored_key, prefix.key_len, &mut key)?;
        let (rows, columns) = parse_key(&key, values, header.columns)
            .ok_or_else(|| damaged("a key does not match its record"))?;
        let unpacked_len = columns.iter().map(|column| column.unpacked_len).sum();
        check_size(key.len() + unpacked_len)?;
        if rows * columns.len() > MAX_CELLS {
            return Err(Fault::Limit {
                what: "the number of cells in a record".into(),
                limit: MAX_CELLS.to_string(),
            });
        }
        Ok(Self { rows, unpacked_len, key, columns })
    }

    pub fn cells(&self, column: usize, header: &Header) -> Result<Cells> {
        let StoredColumn { stored, unpacked_len, lengths } = &self.columns[column];
        let mut values = Vec::new();
        header.codec.unpack(stored, *unpacked_len, &mut values)?;
        Ok(Cells { values, lengths: self.key[lengths.clone()].to_vec(), ..Cells::default() })
    }
}

fn parse_key<'a>(key: &[u8], mut values: &'a [u8], columns: usize) -> Option<(usize, Vec<StoredColumn<'a>>)> {
    let mut rest = key;
    let rows = bytes::count(&mut rest)?;
    let mut parsed = Vec::new();
    for _ in 0..columns {
        let stored = values.split_off(..bytes::count(&mut rest)?)?;
        let unpacked_len = bytes::count(&mut rest)?;
        let lengths = bytes::string(&mut rest)?;
        if totals(lengths)? != (rows, unpacked_len) {
            return None;
        }
        let end = key.len() - rest.len();
        parsed.push(StoredColumn { stored, unpacked_len, lengths: end - lengths.len()..end });
    }
    (rest.is_empty() && values.is_empty()).then_some((rows, parsed))
}

/// The number of cells that `lengths` describes, and of their bytes.
fn totals(mut lengths: &[u8]) -> Option<(usize, usize)> {
    let (mut cells, mut bytes, mut run) = (0_usize, 0_usize, Run::default());
    while !lengths.is_empty() {
        run = run.next(&mut lengths)?;
        cells = cells.checked_add(run.cells)?;
        bytes = bytes.checked_add(run.cells.checked_mul(run.len)?)?;
    }
    Some((cells, bytes))
}

/// Cells of one length.
#[derive(Clone, Copy, Default)]
struct Run {
    len: usize,
    cells: usize,
}

impl Run {
    /// A length stands for one cell. A negative number stands for more cells of the length before.
    #[inline]
    fn next(self, lengths: &mut &[u8]) -> Option<Self> {
        let number = bytes::vint(lengths)?;
        Some(match usize::try_from(number) {
            Ok(len) => Self { len, cells: 1 },
            Err(_) => Self { len: self.len, cells: !number as usize },
        })
    }
}

/// The cells of one column of a record, in order. Their lengths are known to add up to its values.
#[derive(Default)]
pub(super) struct Cells {
    values: Vec<u8>,
    lengths: Vec<u8>,
    values_taken: usize,
    lengths_taken: usize,
    /// What is left of the present run.
    run: Run,
}

impl Cells {
    /// Moves on by up to `most` cells of one run. Returns their number, and where their bytes are.
    #[inline]
    fn advance(&mut self, most: usize) -> Option<(usize, Range<usize>)> {
        while self.run.cells == 0 {
            let mut rest = &self.lengths[self.lengths_taken..];
            self.run = self.run.next(&mut rest)?;
            self.lengths_taken = self.lengths.len() - rest.len();
        }
        let (cells, start) = (most.min(self.run.cells), self.values_taken);
        self.run.cells -= cells;
        self.values_taken += cells * self.run.len;
        Some((cells, start..self.values_taken))
    }

    #[inline]
    pub fn next_cell(&mut self) -> Option<&[u8]> {
        self.advance(1).map(|(_, range)| &self.values[range])
    }

    pub fn skip(&mut self, mut cells: usize) {
        while cells > 0
            && let Some((skipped, _)) = self.advance(cells)
        {
            cells -= skipped;
        }
    }

    pub fn weight(&self) -> usize {
        self.values.capacity() + self.lengths.capacity()
    }
}
