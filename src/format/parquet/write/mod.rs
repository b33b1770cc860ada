//! Writes Parquet that every engine reads: version 1 pages, PLAIN or dictionary, with statistics.
//!
//! A row group's bytes depend on its values and the options alone, and hold no file offset. That is
//! what lets row groups be rendered apart and in any order. All offsets are in the footer.

mod bloom;
mod bounds;
mod chunk;
mod dictionary;
mod footer;
mod sink;
mod types;

use serde::{Deserialize, Serialize};

pub(super) use self::sink::open;
use crate::error::Result;
use crate::model::{Column, Field, Leaf, Physical};
use crate::settings::Codec;

/// What a twin's row groups have in common.
struct FileSpec {
    schema: Vec<Field>,
    leaves: Vec<Leaf>,
    codec: Codec,
    /// The names of the columns that get a Bloom filter.
    filtered: Vec<String>,
}

/// What the footer has to say about a row group.
#[derive(Serialize, Deserialize)]
struct RowGroup {
    rows: u64,
    len: u64,
    chunks: Vec<chunk::Chunk>,
}

impl FileSpec {
    /// Encodes one row group from a column for each leaf, which it takes one at a time. It makes room
    /// for `expected` bytes at the start.
    fn encode(
        &self,
        rows: u64,
        expected: usize,
        columns: impl Iterator<Item = Column>,
    ) -> Result<(Vec<u8>, RowGroup)> {
        let mut writer = chunk::Writer::new(self.codec, expected);
        let mut filters = Vec::new();
        let mut chunks = Vec::new();
        for (leaf, column) in self.leaves.iter().zip(columns) {
            if self.is_filtered(leaf) {
                filters.push((chunks.len(), bloom::filter(leaf.kind.physical, &column.values)));
            }
            chunks.push(writer.chunk(leaf, &column)?);
        }
        let mut bytes = writer.finish();
        for (at, filter) in filters {
            chunks[at].filter = Some((bytes.len() as u64, filter.len()));
            bytes.extend(filter);
        }
        let len = bytes.len() as u64;
        Ok((bytes, RowGroup { rows, len, chunks }))
    }

    fn is_filtered(&self, leaf: &Leaf) -> bool {
        leaf.kind.physical != Physical::Bool && self.filtered.contains(&leaf.path[0])
    }
}

/// The numbers that the format gives to encodings.
mod encoding {
    pub const PLAIN: i32 = 0;
    /// The older label for dictionaries. Every reader knows it, and Impala 3 knows no other.
    pub const PLAIN_DICTIONARY: i32 = 2;
    pub const RLE: i32 = 3;
}
