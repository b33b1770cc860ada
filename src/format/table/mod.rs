//! Twins of sources that already are typed tables: Parquet and ORC.
//!
//! A row group or stripe can hold gigabytes, so it is cut into slices of rows. Its decoder is
//! kept after each slice, and the next slice carries on from there.

mod decoders;
mod measure;
mod render;

use std::sync::Arc;

pub(crate) use self::decoders::DecoderCache;
pub(super) use self::measure::measure;
pub(super) use self::render::{Renderer, preview};
use super::column::{Column, MAX_COLUMNS, MAX_DEPTH, Node, Values};
use crate::error::{Fault, Result};

/// A row group or a stripe.
pub(super) struct Group {
    pub rows: u64,
    /// Decoding can start at each multiple of this without wasting much.
    pub piece_rows: u64,
}

/// How far a decoder has to get.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    AllRows,
    /// It may fail at any later row, if that lets it start sooner.
    FirstRows,
}

pub(super) trait TableSource: Send + Sync {
    fn schema(&self) -> &[Node];
    fn groups(&self) -> Vec<Group>;
    fn decoder(&self, group: usize, reach: Reach) -> Result<Box<dyn Decoder>>;

    /// What a user should know of how the source was read. A measure asks once it has read every row.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// The schema to measure with again, if the values read so far did not fit this one.
    fn revised_schema(&self) -> Option<Vec<Node>> {
        None
    }
}

/// Reads the rows of one group in order.
pub(super) trait Decoder: Send {
    fn skip(&mut self, rows: u64) -> Result<()>;
    /// Reads between one and `most` rows, and returns how many.
    fn read(&mut self, most: usize, batch: &mut Batch) -> Result<usize>;
    /// A checksum of the stored bytes behind the rows read since the last call.
    fn take_checksum(&mut self) -> u64;
    /// The memory that it holds.
    fn weight(&self) -> usize;
}

/// The same rows of each leaf.
pub(super) type Batch = Vec<LeafBatch>;

#[derive(Clone, Default)]
pub(super) struct LeafBatch {
    pub column: Column,
    /// If there is one, `indices` stand for the column's values.
    pub dictionary: Option<Arc<Values>>,
    pub indices: Vec<u32>,
}

impl LeafBatch {
    pub fn clear(&mut self) {
        self.column.clear();
        self.indices.clear();
        self.dictionary = None;
    }

    /// The number of values that are not null.
    pub fn values(&self) -> usize {
        self.column.values.len() + self.indices.len()
    }

    /// A copy with values in place of indices.
    pub fn spelled_out(&self) -> Self {
        let mut column = self.column.clone();
        if let Some(dictionary) = &self.dictionary {
            column.values.extend_picked(dictionary, &self.indices);
        }
        Self { column, ..Self::default() }
    }
}

/// Checks a schema against the limits, given each node's number of children in depth-first order.
pub(super) fn check_outline(outline: &[u64]) -> Result<()> {
    let limit = |what: &str, limit: String| Err(Fault::Limit { what: what.into(), limit });
    if outline.iter().filter(|&&children| children == 0).count() > MAX_COLUMNS {
        return limit("the number of columns", MAX_COLUMNS.to_string());
    }
    let mut unseen: Vec<u64> = Vec::new();
    for &children in outline {
        while unseen.pop_if(|left| *left == 0).is_some() {}
        if let Some(left) = unseen.last_mut() {
            *left -= 1;
        }
        if unseen.len() > MAX_DEPTH {
            return limit("the nesting depth", format!("{MAX_DEPTH} levels (a list or a map takes two)"));
        }
        unseen.push(children);
    }
    Ok(())
}
