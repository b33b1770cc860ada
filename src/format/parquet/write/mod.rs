//! Writes Parquet that every engine reads: version 1 pages, PLAIN or dictionary, with statistics.
//!
//! A row group's bytes depend on its values and the options alone, and hold no file offset. That is
//! what lets row groups be rendered apart and in any order. All offsets are in the footer.

mod bloom;
mod bounds;
mod chunk;
mod dictionary;
mod footer;

use serde::{Deserialize, Serialize};

pub(crate) use footer::footer;

use crate::error::Result;
use crate::format::column::{Column, Leaf, Node, Physical, leaves};
use crate::format::names;
use crate::settings::{Codec, Profile, Settings};

/// What a twin's row groups have in common.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Table {
    pub schema: Vec<Node>,
    pub codec: Codec,
    /// The names of the columns that get a Bloom filter.
    pub filtered: Vec<String>,
}

/// What the footer has to say about a row group.
pub(crate) struct RowGroup {
    pub rows: u64,
    len: u64,
    chunks: Vec<chunk::Chunk>,
}

impl Table {
    /// Names the columns as the profile wants them.
    pub fn new(mut schema: Vec<Node>, settings: &Settings, notes: &mut Vec<String>) -> Self {
        let given: Vec<String> = schema.iter().map(|node| node.name.clone()).collect();
        if settings.profile == Profile::Hive {
            names::rename_for_hive(&mut schema);
        }
        let filtered = names::find("bloom_filter", settings.bloom_filter.iter(), &given, notes);
        let filtered = filtered.into_iter().flatten().map(|at| schema[at].name.clone());
        Self { filtered: filtered.collect(), schema, codec: settings.compression }
    }

    /// Encodes one row group from a column for each leaf, which it takes one at a time. It makes room
    /// for `expected` bytes at the start.
    pub fn encode(
        &self,
        rows: u64,
        expected: usize,
        columns: impl Iterator<Item = Column>,
    ) -> Result<(Vec<u8>, RowGroup)> {
        let mut writer = chunk::Writer::new(self.codec, expected);
        let mut filters = Vec::new();
        let mut chunks = Vec::new();
        for (leaf, column) in leaves(&self.schema).iter().zip(columns) {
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
