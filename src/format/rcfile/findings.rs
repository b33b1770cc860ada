//! What the cells of a column show of how they are stored, and of their type. Findings merge in any grouping.

use super::record::Cells;
use super::shred::Shredder;
use super::{binary, text};
use crate::error::excerpt;
use crate::infer::cell::Classifier;
use crate::infer::{Evidence, Place};
use crate::model::LeafBatch;

/// A cell, to be quoted in a message.
#[derive(Clone)]
pub(super) struct Sighting {
    pub rows_before: u64,
    /// Cut short and printable.
    pub cell: String,
}

impl Sighting {
    pub fn new(rows_before: u64, cell: &[u8]) -> Self {
        Self { rows_before, cell: excerpt(cell) }
    }
}

impl std::fmt::Display for Sighting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "\"{}\" in row {}", self.cell, self.rows_before + 1)
    }
}

#[derive(Clone, Default)]
pub(super) struct Findings {
    /// The first cell that is not UTF-8, or has a control character that text seldom has.
    pub unprintable: Option<Sighting>,
    pub has_text_null: bool,
    pub has_empty: bool,
    /// Some cell is one character that is neither a letter nor a digit.
    pub has_lone_symbol: bool,
    /// Bit `n` is set if a cell has `n` bytes, and the last bit for any longer one.
    widths: u16,
    /// The first cell that is not of the column's given type, if it is read as text.
    pub text_misfit: Option<Sighting>,
    /// The same, if it is read as binary.
    pub binary_misfit: Option<Sighting>,
    /// For a column with no given type. A line is a row.
    pub evidence: Evidence,
}

impl Findings {
    /// The number of bytes that every cell has which is not empty, if it is that of a binary number.
    pub fn number_width(&self) -> Option<u32> {
        [1, 2, 4, 8].into_iter().find(|width| self.widths == 1 << width)
    }

    pub fn has_values(&self) -> bool {
        self.widths != 0
    }

    /// `typed` is there for a column whose type is given.
    pub fn observe(
        &mut self,
        mut cells: Cells,
        mut row: u64,
        typed: Option<&Shredder>,
        classifier: &Classifier,
    ) {
        let mut scratch = vec![LeafBatch::default(); typed.map_or(0, Shredder::leaf_count)];
        while let Some(cell) = cells.next_cell() {
            self.observe_bytes(cell, row);
            match typed {
                Some(shredder) => self.try_both_serdes(cell, row, shredder, classifier, &mut scratch),
                None if cell.is_empty() || text::is_null(cell, classifier) => {}
                None => {
                    let witness = || (Place { lines_before: row, offset: 0 }, excerpt(cell));
                    self.evidence.observe(&classifier.classify(cell, None), witness);
                }
            }
            row += 1;
        }
    }

    fn observe_bytes(&mut self, cell: &[u8], row: u64) {
        match cell {
            [] => self.has_empty = true,
            text::NULL => self.has_text_null = true,
            _ => self.widths |= 1 << cell.len().min(15),
        }
        self.has_lone_symbol |= matches!(cell, [byte] if !byte.is_ascii_alphanumeric());
        if self.unprintable.is_none() && !is_printable(cell) {
            self.unprintable = Some(Sighting::new(row, cell));
        }
    }

    fn try_both_serdes(
        &mut self,
        cell: &[u8],
        row: u64,
        shredder: &Shredder,
        classifier: &Classifier,
        scratch: &mut [LeafBatch],
    ) {
        scratch.iter_mut().for_each(LeafBatch::clear);
        let mut out = shredder.output(scratch);
        if self.text_misfit.is_none() && text::read_cell(&shredder.root, cell, classifier, &mut out).is_none()
        {
            self.text_misfit = Some(Sighting::new(row, cell));
        }
        if self.binary_misfit.is_none() && binary::read_cell(&shredder.root, cell, &mut out).is_none() {
            self.binary_misfit = Some(Sighting::new(row, cell));
        }
    }

    /// Adds findings from further on, which start after `rows` rows.
    pub fn merge(&mut self, later: Self, rows: u64) {
        let keep_first = |first: &mut Option<Sighting>, later: Option<Sighting>| {
            let later = later.map(|later| Sighting { rows_before: later.rows_before + rows, ..later });
            *first = first.take().or(later);
        };
        keep_first(&mut self.unprintable, later.unprintable);
        keep_first(&mut self.text_misfit, later.text_misfit);
        keep_first(&mut self.binary_misfit, later.binary_misfit);
        self.has_text_null |= later.has_text_null;
        self.has_empty |= later.has_empty;
        self.has_lone_symbol |= later.has_lone_symbol;
        self.widths |= later.widths;
        self.evidence.merge(&later.evidence, rows);
    }
}

/// A tab or a line end on its own is more likely the binary number 9, 10 or 13.
fn is_printable(cell: &[u8]) -> bool {
    let is_layout = |byte: &u8| cell.len() > 1 && matches!(byte, b'\t' | b'\n' | b'\r');
    cell.iter().all(|byte| !byte.is_ascii_control() || is_layout(byte))
        && simdutf8::basic::from_utf8(cell).is_ok()
}
