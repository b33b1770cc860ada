//! Turns the stored leaves of a file into those that its writer meant.
//!
//! It works on decoded batches, so every kind of twin gets the same values. Most files need none of it,
//! and their decoders are not wrapped.

use std::sync::Arc;

use super::variant::Variant;
use super::writers::{Findings, Frequency, Rebase};
use crate::error::Result;
use crate::model::{
    Batch, Decoder, Depth, Field, FieldKind, GroupKind, JULIAN_DAY_OF_1970, LeafBatch, LeafType, Logical,
    Physical, Repetition, Unit, Values,
};
use crate::text::put_months_and_micros;
use crate::time::calendar::{DAY_SECONDS, rebase_days};

/// A change to each value of a leaf.
#[derive(Clone)]
pub(super) enum Correction {
    /// From Java's hybrid calendar.
    HybridDays,
    HybridInstants(Unit, Rebase),
    HybridInt96(Rebase),
    /// From the ordinal of a pandas period to its text.
    Period(Frequency),
    /// From the number in one of Spark's intervals to its text.
    Months,
    Micros,
}

impl Correction {
    fn result_type(&self, stored: LeafType) -> LeafType {
        match self {
            Self::HybridDays | Self::HybridInstants(..) | Self::HybridInt96(_) => stored,
            Self::Period(_) => LeafType::TEXT,
            Self::Months | Self::Micros => LeafType::new(Physical::Bytes, Logical::Interval),
        }
    }

    fn apply(&self, values: &mut Values) {
        match self {
            Self::HybridDays => {
                for word in &mut values.words {
                    *word = rebase_days(*word as i64) as u64;
                }
            }
            Self::HybridInstants(unit, rebase) => {
                let per_second = unit.per_second();
                let first_unchanged = Rebase::FIRST_UNCHANGED_DAY * DAY_SECONDS * per_second;
                for word in values.words.iter_mut().filter(|word| (**word as i64) < first_unchanged) {
                    let count = *word as i64;
                    *word =
                        count.saturating_add(rebase.shift(count.div_euclid(per_second)) * per_second) as u64;
                }
            }
            Self::HybridInt96(rebase) => {
                values
                    .strings
                    .data
                    .as_chunks_mut()
                    .0
                    .iter_mut()
                    .for_each(|bytes| rebase_int96(bytes, rebase));
            }
            Self::Period(frequency) => spell(values, |out, ordinal| frequency.put(out, ordinal)),
            Self::Months => spell(values, |out, months| put_months_and_micros(out, months, 0)),
            Self::Micros => spell(values, |out, micros| put_months_and_micros(out, 0, micros)),
        }
    }
}

fn rebase_int96(bytes: &mut [u8; 12], rebase: &Rebase) {
    let [nanos @ .., a, b, c, d] = *bytes;
    let (nanos, days) =
        (i64::from_le_bytes(nanos), i64::from(i32::from_le_bytes([a, b, c, d])) - JULIAN_DAY_OF_1970);
    if days > Rebase::FIRST_UNCHANGED_DAY {
        return;
    }
    // Spark counts microseconds in 64 bits that wrap, and only wrapping the same way undoes it.
    let micros = days.wrapping_mul(DAY_SECONDS * 1_000_000).wrapping_add(nanos.div_euclid(1000));
    let shift = rebase.shift(micros.div_euclid(1_000_000));
    let mut rebased = Values::default();
    rebased.push_int96(
        i128::from(micros) * 1000 + i128::from(nanos.rem_euclid(1000)) + i128::from(shift) * 1_000_000_000,
    );
    bytes.copy_from_slice(&rebased.strings.data);
}

/// Puts text in the place of integers.
fn spell(values: &mut Values, put: impl Fn(&mut Vec<u8>, i64)) {
    for word in values.words.drain(..) {
        put(&mut values.strings.data, word as i64);
        values.strings.ends.push(values.strings.data.len());
    }
}

/// Where a leaf of the corrected schema comes from.
enum Origin {
    Stored(usize),
    Corrected(usize, Correction),
    Variant(Variant),
    Range { start: i64, step: i64 },
}

/// The schema that a file's twins have, and how to make each of its leaves.
pub(super) struct Plan {
    pub schema: Vec<Field>,
    origins: Vec<Origin>,
    notes: Vec<String>,
}

impl Plan {
    pub fn new(mut stored: Vec<Field>, mut findings: Findings) -> Self {
        let (mut schema, mut origins) = (Vec::new(), Vec::new());
        for index in findings.indexes.drain(..) {
            let kind = FieldKind::Leaf(LeafType::new(Physical::Int64, Logical::Plain));
            schema.push(Field::new(index.name, Repetition::Required, kind));
            origins.push(Origin::Range { start: index.start, step: index.step });
        }
        let mut planner = Planner { findings, origins, next_leaf: 0 };
        for node in &mut stored {
            planner.correct(node, Depth::default(), &node.name.clone());
        }
        schema.append(&mut stored);
        Self { schema, origins: planner.origins, notes: planner.findings.notes }
    }

    /// Some are known only once the values have been read.
    pub fn notes(&self) -> Vec<String> {
        let on_values = self.origins.iter().filter_map(|origin| match origin {
            Origin::Corrected(_, Correction::HybridInstants(_, rebase) | Correction::HybridInt96(rebase)) => {
                rebase.note()
            }
            _ => None,
        });
        self.notes.iter().cloned().chain(on_values).collect()
    }

    /// Wraps the decoder of a row group that starts at `row` of the file.
    pub fn decoder(self: &Arc<Self>, stored: Box<dyn Decoder>, row: u64) -> Box<dyn Decoder> {
        if self.origins.iter().all(|origin| matches!(origin, Origin::Stored(_))) {
            return stored;
        }
        let dictionaries = vec![None; self.origins.len()];
        Box::new(Corrector { plan: self.clone(), stored, batch: Batch::new(), row, dictionaries })
    }
}

struct Planner {
    findings: Findings,
    origins: Vec<Origin>,
    next_leaf: usize,
}

impl Planner {
    fn correct(&mut self, node: &mut Field, above: Depth, column: &str) {
        let depth = above.below(node.repetition);
        if let FieldKind::Group(GroupKind::Variant, parts) = &node.kind {
            if let Some(variant) = Variant::new(column, parts, depth, self.next_leaf) {
                self.next_leaf += node.leaf_count();
                self.origins.push(Origin::Variant(variant));
                node.kind = FieldKind::Leaf(LeafType::new(Physical::Bytes, Logical::Json));
                return;
            }
            self.findings.notes.push(format!(
                "{} holds a VARIANT in a layout that twinfs does not know; its parts are shown as they are stored",
                super::schema::subject(column, None)
            ));
        }
        match &mut node.kind {
            FieldKind::Group(kind, children) => {
                if *kind == GroupKind::Variant {
                    *kind = GroupKind::Struct;
                }
                children.iter_mut().for_each(|child| self.correct(child, depth, column));
            }
            FieldKind::Leaf(kind) => {
                self.origins.push(match self.findings.corrections.remove(&self.next_leaf) {
                    Some(correction) => {
                        *kind = correction.result_type(*kind);
                        Origin::Corrected(self.next_leaf, correction)
                    }
                    None => Origin::Stored(self.next_leaf),
                });
                self.next_leaf += 1;
            }
        }
    }
}

#[derive(Clone)]
struct Dictionary {
    stored: Arc<Values>,
    corrected: Arc<Values>,
}

struct Corrector {
    plan: Arc<Plan>,
    stored: Box<dyn Decoder>,
    batch: Batch,
    /// The next row, counted from the start of the file.
    row: u64,
    /// For each leaf, the dictionary that it last had.
    dictionaries: Vec<Option<Dictionary>>,
}

impl Decoder for Corrector {
    fn skip(&mut self, rows: u64) -> Result<()> {
        self.row += rows;
        self.stored.skip(rows)
    }

    fn read(&mut self, most: usize, batch: &mut Batch) -> Result<usize> {
        let rows = self.stored.read(most, &mut self.batch)?;
        batch.resize_with(self.plan.origins.len(), Default::default);
        for ((origin, leaf), dictionary) in self.plan.origins.iter().zip(batch).zip(&mut self.dictionaries) {
            match origin {
                Origin::Stored(at) => std::mem::swap(leaf, &mut self.batch[*at]),
                Origin::Corrected(at, correction) => {
                    std::mem::swap(leaf, &mut self.batch[*at]);
                    correct_leaf(leaf, correction, dictionary);
                }
                Origin::Variant(variant) => {
                    leaf.clear();
                    variant.assemble(&self.batch, &mut leaf.column)?;
                }
                Origin::Range { start, step } => {
                    leaf.clear();
                    let value = |row: u64| start.wrapping_add(step.wrapping_mul(row as i64)) as u64;
                    leaf.column.values.words.extend((self.row..self.row + rows as u64).map(value));
                }
            }
        }
        self.row += rows as u64;
        Ok(rows)
    }

    fn take_checksum(&mut self) -> u64 {
        self.stored.take_checksum()
    }

    fn weight(&self) -> usize {
        let dictionaries = self.dictionaries.iter().flatten().map(|known| &known.corrected);
        self.stored.weight()
            + self.batch.iter().map(|leaf| leaf.column.weight()).sum::<usize>()
            + dictionaries.map(|values| 8 * values.len() + values.strings.data.len()).sum::<usize>()
    }
}

/// A dictionary is corrected once, however many batches refer to it.
fn correct_leaf(leaf: &mut LeafBatch, correction: &Correction, known: &mut Option<Dictionary>) {
    let Some(stored) = leaf.dictionary.take() else {
        return correction.apply(&mut leaf.column.values);
    };
    known.take_if(|known| !Arc::ptr_eq(&known.stored, &stored));
    let dictionary = known.get_or_insert_with(|| {
        let mut corrected = Values::clone(&stored);
        correction.apply(&mut corrected);
        Dictionary { stored, corrected: Arc::new(corrected) }
    });
    leaf.dictionary = Some(dictionary.corrected.clone());
}
