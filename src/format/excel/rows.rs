//! Takes the cells of a sheet in order, and makes its text within the limits.

use calamine::DataRef;

use super::values::{self, DateSystem};
use super::{FORMAT, past_limit};
use crate::error::{Fault, Result, counted, excerpt};
use crate::model::{Sheet, SheetOutlet, check_unpacked};

/// Those of LibreOffice's largest sheets. Excel's have as many columns, and a sixteenth of the rows.
const MOST_ROWS: u64 = 1 << 24;
const MOST_COLUMNS: u64 = 1 << 14;
/// One stray cell far to the right widens every row, at no cost to the file. So the rows that have cells may span
/// this many, or [`MOST_SPARSENESS`] times as many as they fill.
const ALWAYS_SPANNED: u64 = 1 << 25;
const MOST_SPARSENESS: u64 = 50;
const BLOCK_BYTES: usize = 256 << 10;
const BLOCK_STEPS: u32 = 16 << 10;
/// A note names this many cells, and counts the rest.
const MOST_NAMED: usize = 5;

/// Both count from 0.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) struct Position {
    pub row: u64,
    pub column: u64,
}

impl From<(u32, u32)> for Position {
    fn from((row, column): (u32, u32)) -> Self {
        Self { row: row.into(), column: column.into() }
    }
}

impl std::fmt::Display for Position {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let places = std::iter::successors(Some(self.column), |column| (column / 26).checked_sub(1));
        let letters: Vec<char> = places.map(|place| char::from(b'A' + (place % 26) as u8)).collect();
        write!(f, "{}{}", String::from_iter(letters.iter().rev()), self.row + 1)
    }
}

/// Cells that became null for one reason.
#[derive(Default)]
struct Nulls {
    first: Vec<String>,
    count: u64,
}

impl Nulls {
    fn add(&mut self, describe: impl FnOnce() -> String) {
        self.count += 1;
        if self.first.len() < MOST_NAMED {
            self.first.push(describe());
        }
    }

    fn note(&self, noun: &str, reason: &str) -> Option<String> {
        let more = if self.count > self.first.len() as u64 { ", ..." } else { "" };
        let (count, first) = (counted(self.count, noun), self.first.join(", "));
        (self.count > 0).then(|| format!("read {count} {reason} as null: {first}{more}"))
    }
}

pub(super) struct Rows {
    pub date_system: DateSystem,
    outlet: SheetOutlet,
    block: Vec<u8>,
    /// The work done for this block, much of which may have made no text.
    steps: u32,
    file_len: u64,
    text_len: u64,
    last: Option<Position>,
    width: u64,
    filled_rows: u64,
    filled_cells: u64,
    errors: Nulls,
    uncomputed: Nulls,
}

impl Rows {
    pub fn new(outlet: SheetOutlet, file_len: u64) -> Self {
        Self {
            date_system: DateSystem::From1900,
            outlet,
            block: Vec::new(),
            steps: 0,
            file_len,
            text_len: 0,
            last: None,
            width: 0,
            filled_rows: 0,
            filled_cells: 0,
            errors: Nulls::default(),
            uncomputed: Nulls::default(),
        }
    }

    /// Whether a cell with this value leaves nothing. Formulas give empty text to make a cell look empty.
    pub fn is_blank(value: &DataRef, has_formula: bool) -> bool {
        match value {
            DataRef::Empty => !has_formula,
            DataRef::String(text) => text.is_empty(),
            DataRef::SharedString(text) => text.is_empty(),
            _ => false,
        }
    }

    pub async fn put(&mut self, at: Position, value: &DataRef<'_>, has_formula: bool) -> Result<()> {
        if !Self::is_blank(value, has_formula) {
            self.move_to(at)?;
            self.push(at, value);
        }
        self.step().await
    }

    /// Counts a small piece of work, and sends the block when it is due.
    pub async fn step(&mut self) -> Result<()> {
        self.steps += 1;
        if self.block.len() >= BLOCK_BYTES || self.steps >= BLOCK_STEPS {
            self.steps = 0;
            self.text_len += self.block.len() as u64;
            check_unpacked(self.file_len, self.text_len)?;
            self.outlet.send(&mut self.block).await;
        }
        Ok(())
    }

    fn move_to(&mut self, at: Position) -> Result<()> {
        if at.row >= MOST_ROWS || at.column >= MOST_COLUMNS {
            return Err(past_limit("the sheet", format!("{MOST_ROWS} rows and {MOST_COLUMNS} columns")));
        }
        if let Some(last) = self.last.filter(|&last| at <= last) {
            return Err(Fault::damaged(FORMAT, format!("cell {at} is stored after cell {last}")));
        }
        let mut from = self.last.unwrap_or_default();
        if self.last.is_none() || at.row > from.row {
            self.block.resize(self.block.len() + (at.row - from.row) as usize, b'\n');
            self.filled_rows += 1;
            from.column = 0;
        }
        self.block.resize(self.block.len() + (at.column - from.column) as usize, b',');
        self.last = Some(at);
        self.width = self.width.max(at.column + 1);
        self.filled_cells += 1;
        if self.filled_rows * self.width > ALWAYS_SPANNED.max(MOST_SPARSENESS * self.filled_cells) {
            return Err(past_limit(
                &format!("the number of cells that the rows up to cell {at} span"),
                format!(
                    "{ALWAYS_SPANNED} or {MOST_SPARSENESS} times as many as they fill, whichever is more"
                ),
            ));
        }
        Ok(())
    }

    fn push(&mut self, at: Position, value: &DataRef) {
        let line = &mut self.block;
        match value {
            DataRef::Int(number) => values::push_number(*number as f64, line),
            DataRef::Float(number) => values::push_number(*number, line),
            DataRef::String(text) => Sheet::push_text(text, line),
            DataRef::SharedString(text) => Sheet::push_text(text, line),
            DataRef::Bool(value) => line.extend(if *value { "true" } else { "false" }.as_bytes()),
            DataRef::DateTime(days) if days.is_duration() => values::push_duration(days.as_f64(), line),
            DataRef::DateTime(days) => values::push_serial(days.as_f64(), self.date_system, line),
            DataRef::DateTimeIso(text) => values::push_iso_moment(text, line),
            DataRef::DurationIso(text) => values::push_iso_duration(text, line),
            DataRef::Error(error) => {
                line.extend(Sheet::NULL);
                self.errors.add(|| format!("{at} ({})", excerpt(error.to_string().as_bytes())));
            }
            DataRef::Empty => {
                line.extend(Sheet::NULL);
                self.uncomputed.add(|| at.to_string());
            }
        }
    }

    pub async fn finish(mut self, name: &str) -> Result<Sheet> {
        self.block.push(b'\n');
        self.outlet.send(&mut self.block).await;
        let uncomputed = self.uncomputed.note("formula", "with no stored value");
        let uncomputed =
            uncomputed.map(|note| note + "; a spreadsheet program stores them when it saves the file");
        let notes = [self.errors.note("cell", "with an error"), uncomputed].into_iter().flatten().collect();
        Ok(Sheet { name: name.into(), width: self.width as usize, notes })
    }
}
