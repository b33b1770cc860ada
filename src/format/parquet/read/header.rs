//! The header of a page. The numbers of fields and of enums are those of `parquet.thrift`.

use crate::format::parquet::thrift::{Reader, Wire};
use crate::model::Depth;

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub kind: PageKind,
    /// The bytes after the header, as they are stored and once they are decompressed.
    pub stored_len: usize,
    pub len: usize,
    pub crc: Option<u32>,
    /// Values and nulls.
    pub entries: usize,
    pub encoding: Encoding,
    pub levels: Levels,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum PageKind {
    Data,
    Dictionary,
    Index,
}

#[derive(Clone, Copy)]
pub(super) enum Levels {
    /// Version 1: they are compressed together with the values.
    Inline { rep: Encoding, def: Encoding },
    /// Version 2: they come before the values, and are never compressed.
    Apart { rep_len: usize, def_len: usize, rows: usize, are_values_compressed: bool },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Encoding {
    Plain,
    Dictionary,
    Rle,
    BitPacked,
    DeltaBinaryPacked,
    DeltaLengthByteArray,
    DeltaByteArray,
    ByteStreamSplit,
    Unknown(usize),
}

impl Encoding {
    fn of(number: usize) -> Self {
        match number {
            0 => Self::Plain,
            2 | 8 => Self::Dictionary,
            3 => Self::Rle,
            4 => Self::BitPacked,
            5 => Self::DeltaBinaryPacked,
            6 => Self::DeltaLengthByteArray,
            7 => Self::DeltaByteArray,
            9 => Self::ByteStreamSplit,
            _ => Self::Unknown(number),
        }
    }
}

impl Header {
    pub fn take(reader: &mut Reader) -> Option<Self> {
        let (mut kind, mut len, mut stored_len, mut crc) = (None, None, None, None);
        let (mut v1, mut dictionary, mut v2) = (None, None, None);
        reader.fields(|reader, id, wire| {
            match (id, wire) {
                (1, Wire::Int) => kind = Some(reader.int()?),
                (2, Wire::Int) => len = Some(take_size(reader)?),
                (3, Wire::Int) => stored_len = Some(take_size(reader)?),
                (4, Wire::Int) => crc = Some(reader.int()? as u32),
                (5, Wire::Struct) => v1 = Some(take_numbers(reader)?),
                (7, Wire::Struct) => dictionary = Some(take_numbers(reader)?),
                (8, Wire::Struct) => v2 = Some(take_numbers(reader)?),
                _ => reader.skip(wire)?,
            }
            Some(())
        })?;
        let no_levels = Levels::Inline { rep: Encoding::Rle, def: Encoding::Rle };
        let (kind, entries, encoding, levels) = match kind? {
            0 => {
                let [entries, encoding, def, rep, ..] = v1?;
                let levels = Levels::Inline { rep: Encoding::of(rep?), def: Encoding::of(def?) };
                (PageKind::Data, entries?, encoding?, levels)
            }
            1 => (PageKind::Index, 0, 0, no_levels),
            2 => {
                let [entries, encoding, ..] = dictionary?;
                (PageKind::Dictionary, entries?, encoding?, no_levels)
            }
            3 => {
                let [entries, _nulls, rows, encoding, def_len, rep_len, is_compressed] = v2?;
                let are_values_compressed = is_compressed != Some(0);
                let levels = Levels::Apart {
                    rep_len: rep_len?,
                    def_len: def_len?,
                    rows: rows?,
                    are_values_compressed,
                };
                (PageKind::Data, entries?, encoding?, levels)
            }
            _ => return None,
        };
        Some(Self {
            kind,
            stored_len: stored_len?,
            len: len?,
            crc,
            entries,
            encoding: Encoding::of(encoding),
            levels,
        })
    }

    /// The rows of a data page, if they are known without decoding it.
    pub fn rows(&self, depth: Depth) -> Option<usize> {
        match self.levels {
            _ if self.kind != PageKind::Data => None,
            _ if depth.rep == 0 => Some(self.entries),
            // A writer that does not count rows gives the number of entries in their place.
            Levels::Apart { rows, .. } if rows < self.entries => Some(rows),
            Levels::Apart { .. } | Levels::Inline { .. } => None,
        }
    }
}

fn take_size(reader: &mut Reader) -> Option<usize> {
    reader.number::<i32>()?.try_into().ok()
}

/// Takes a struct, and returns the numbers and flags among its first seven fields.
fn take_numbers(reader: &mut Reader) -> Option<[Option<usize>; 7]> {
    let mut numbers = [None; 7];
    reader.fields(|reader, id, wire| {
        match (id, wire) {
            (1..=7, Wire::Int) => numbers[id as usize - 1] = Some(take_size(reader)?),
            (1..=7, Wire::Bool(flag)) => numbers[id as usize - 1] = Some(flag.into()),
            _ => reader.skip(wire)?,
        }
        Some(())
    })?;
    Some(numbers)
}
