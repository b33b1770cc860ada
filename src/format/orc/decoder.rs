//! Reads the rows of one stripe.
//!
//! Rows are loaded a chunk at a time, which checks every length against what the streams really
//! have, and only then read into a batch. Chunks depend on the stripe alone. So two decoders at one
//! row have read the same blocks and have the same checksum, however they got there.

use std::sync::Arc;

use super::columns::{ColumnReader, Cost, Levels, Output};
use super::stream::{MAX_PART_BYTES, Runs, Storage, too_large};
use super::stripe::StripeFooter;
use super::{File, damaged, in_column};
use crate::error::Result;
use crate::model::{Batch, Decoder, Depth, LeafBatch};

/// No chunk reaches over a multiple of this.
const CHUNK_ROWS: usize = 1024;
/// A chunk of more than one row fills no more memory than this.
const CHUNK_BYTES: usize = 16 << 20;

pub(super) struct StripeDecoder {
    file: Arc<File>,
    storage: Arc<Storage>,
    /// Whether each row as a whole is there.
    present: Option<Runs<u8>>,
    columns: Vec<ColumnReader>,
    rows: u64,
    next_row: u64,
    /// The rows of the present chunk that have not been read.
    loaded: usize,
}

impl StripeDecoder {
    pub fn new(file: &Arc<File>, stripe: usize) -> Result<Self> {
        let stripe = &file.stripes[stripe];
        let storage = Storage::new(&file.input, file.compression);
        let footer = StripeFooter::read(&storage, stripe, file.column_count)?;
        let reader = |field| ColumnReader::new(field, Depth::default(), &footer).map_err(in_column(field));
        Ok(Self {
            file: file.clone(),
            storage,
            present: footer.streams(0)?.present(),
            columns: file.fields.iter().map(reader).collect::<Result<_>>()?,
            rows: stripe.rows,
            next_row: 0,
            loaded: 0,
        })
    }

    /// Returns the number of rows in the chunk.
    fn load_chunk(&mut self) -> Result<usize> {
        let to_boundary = CHUNK_ROWS as u64 - self.next_row % CHUNK_ROWS as u64;
        let mut rows = to_boundary.min(self.rows - self.next_row) as usize;
        if rows == 0 {
            return Err(damaged("a stripe has fewer rows than it says"));
        }
        while rows > 1 && self.load(rows, CHUNK_BYTES)? > CHUNK_BYTES {
            rows /= 2;
        }
        // With no budget, a false length shows as damage before the row counts as too large.
        if rows == 1 && self.load(1, usize::MAX)? > MAX_PART_BYTES {
            return Err(too_large());
        }
        if let Some(present) = &mut self.present {
            present.load(rows)?;
            if present.take(rows).contains(&0) {
                return Err(damaged("a row is null as a whole"));
            }
        }
        Ok(rows)
    }

    /// Returns the memory that the rows will fill. If that is over `budget`, they are not all loaded.
    fn load(&mut self, rows: usize, budget: usize) -> Result<usize> {
        let mut cost = Cost { bytes: 0, budget };
        for column in &mut self.columns {
            column.load(rows, rows, &mut cost)?;
        }
        Ok(cost.bytes)
    }
}

impl Decoder for StripeDecoder {
    fn skip(&mut self, mut rows: u64) -> Result<()> {
        let mut batch = Batch::new();
        while rows > 0 {
            rows -= self.read(rows.min(CHUNK_ROWS as u64) as usize, &mut batch)? as u64;
        }
        Ok(())
    }

    fn read(&mut self, most: usize, batch: &mut Batch) -> Result<usize> {
        if self.loaded == 0 {
            self.loaded = self.load_chunk()?;
        }
        let rows = most.min(self.loaded);
        let kinds = &self.file.leaf_types[..];
        batch.resize_with(kinds.len(), LeafBatch::default);
        batch.iter_mut().for_each(LeafBatch::clear);
        let mut out = Output { batch, kinds, next_leaf: 0 };
        let levels = Levels { def: &[0; CHUNK_ROWS][..rows], rep: &[] };
        for (column, field) in self.columns.iter_mut().zip(&self.file.fields) {
            column.read(levels, &mut out).map_err(in_column(field))?;
        }
        self.loaded -= rows;
        self.next_row += rows as u64;
        Ok(rows)
    }

    /// Values depend on the blocks before theirs, so this covers the stripe from its start.
    fn take_checksum(&mut self) -> u64 {
        self.storage.checksum().wrapping_add(self.file.footer_checksum)
    }

    fn weight(&self) -> usize {
        self.storage.held() + self.file.column_count * ColumnReader::WEIGHT
    }
}
