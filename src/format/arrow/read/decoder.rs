//! Goes through the record batches of one group.

use std::hash::Hasher;
use std::ops::Range;
use std::sync::Arc;

use twox_hash::XxHash64;

use super::array::{Access, Array, MAX_HELD, load};
use super::budget::Budget;
use super::dictionaries::Dictionaries;
use super::messages::Contents;
use super::shred::Shredder;
use crate::error::{Fault, Result};
use crate::format::arrow::damaged;
use crate::model::{Batch, Column, Decoder, Input, Leaf, Logical, leaves};

/// What a batch of more than one row may take.
const BATCH_BYTES: u64 = 8 << 20;

pub(super) struct BatchDecoder {
    input: Input,
    contents: Arc<Contents>,
    leaves: Vec<Leaf>,
    /// The record batches that are left, and the next row of the first.
    batches: Range<usize>,
    row: u64,
    /// Those of the first record batch, once a row of it has been read.
    arrays: Option<Vec<Array>>,
    dictionaries: Dictionaries,
    /// How many rows are likely to fit the budget.
    fitting: u64,
    checksums: Vec<Checksum>,
}

impl BatchDecoder {
    pub fn new(input: &Input, contents: &Arc<Contents>, batches: Range<usize>) -> Self {
        let leaves = leaves(&contents.schema.fields);
        Self {
            input: input.clone(),
            contents: contents.clone(),
            checksums: vec![Checksum::default(); leaves.len()],
            leaves,
            batches,
            row: 0,
            arrays: None,
            dictionaries: Dictionaries::new(input.clone()),
            fitting: 1024,
        }
    }

    /// Moves on to the record batch that has the next row, and returns how many it has left.
    fn rows_at_hand(&mut self) -> Result<u64> {
        while let Some(batch) = self.contents.batches[self.batches.clone()].first() {
            if self.row < batch.message.rows {
                return Ok(batch.message.rows - self.row);
            }
            self.row -= batch.message.rows;
            self.batches.start += 1;
            self.arrays = None;
        }
        Err(Fault::Changed)
    }

    fn shred(&mut self, rows: u64, budget: &mut Budget, batch: &mut Batch) -> Result<()> {
        let Contents { schema, dictionaries, batches } = &*self.contents;
        let current = &batches[self.batches.start];
        let arrays = match &mut self.arrays {
            Some(arrays) => arrays,
            unloaded => {
                self.dictionaries.advance(&dictionaries[..current.dictionaries]);
                let mut room = MAX_HELD;
                unloaded.insert(load(
                    &self.input,
                    &current.message,
                    &schema.nodes,
                    Access::InOrder,
                    &mut room,
                )?)
            }
        };
        batch.resize_with(self.leaves.len(), Default::default);
        batch.iter_mut().for_each(|leaf| leaf.clear());
        let mut shredder = Shredder { dictionaries: &mut self.dictionaries, budget };
        let mut first_leaf = 0;
        for ((field, node), array) in schema.fields.iter().zip(&schema.nodes).zip(arrays) {
            let leaves = &mut batch[first_leaf..][..node.leaves];
            shredder.column(node, array, self.row..self.row + rows, leaves).map_err(|fault| match fault {
                Fault::Value { problem, .. } => Fault::Value { column: field.name.clone(), problem },
                other => other,
            })?;
            first_leaf += node.leaves;
        }
        Ok(())
    }
}

impl Decoder for BatchDecoder {
    fn skip(&mut self, rows: u64) -> Result<()> {
        self.row += rows;
        Ok(())
    }

    fn read(&mut self, most: usize, batch: &mut Batch) -> Result<usize> {
        let most = self.rows_at_hand()?.min(most as u64);
        let rows = loop {
            let rows = most.min(self.fitting);
            let allowed = if rows == 1 { Budget::ROW } else { BATCH_BYTES };
            let mut budget = Budget::new(allowed);
            match self.shred(rows, &mut budget, batch) {
                Err(_) if budget.is_exceeded && rows > 1 => self.fitting = rows.div_ceil(4),
                Err(fault) => return Err(fault),
                Ok(()) => {
                    if allowed - budget.left < BATCH_BYTES / 4 {
                        self.fitting = self.fitting.max(2 * rows);
                    }
                    break rows;
                }
            }
        };
        for ((leaf, batch), checksum) in self.leaves.iter().zip(batch).zip(&mut self.checksums) {
            let column = &mut batch.column;
            if leaf.kind.logical == Logical::Text && !column.values.strings.is_utf8() {
                return Err(damaged(format_args!("column \"{}\" has text that is not UTF-8", leaf.path[0])));
            }
            checksum.add(column);
            if column.def.len() == column.values.len() {
                column.def.clear();
            }
        }
        self.row += rows;
        Ok(rows as usize)
    }

    fn take_checksum(&mut self) -> u64 {
        self.checksums.iter_mut().map(|checksum| std::mem::take(checksum).finish()).fold(0, mix)
    }

    fn weight(&self) -> usize {
        self.dictionaries.weight() + self.arrays.iter().flatten().map(Array::weight).sum::<usize>()
    }
}

/// Of the decoded entries of one leaf, since the stored bytes behind them can lie anywhere. It does not depend
/// on how they were cut into batches.
#[derive(Clone, Default)]
struct Checksum {
    def: XxHash64,
    rep: XxHash64,
    bytes: XxHash64,
    /// Of words, or of the lengths of strings.
    numbers: u64,
}

impl Checksum {
    fn add(&mut self, column: &Column) {
        let strings = &column.values.strings;
        self.def.write(&column.def);
        self.rep.write(&column.rep);
        self.bytes.write(&strings.data);
        let lengths = strings.ranges(0..strings.len()).map(|range| range.len() as u64);
        self.numbers = column.values.words.iter().copied().chain(lengths).fold(self.numbers, mix);
    }

    fn finish(self) -> u64 {
        [self.def, self.rep, self.bytes].iter().map(Hasher::finish).fold(self.numbers, mix)
    }
}

fn mix(sum: u64, word: u64) -> u64 {
    (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}
