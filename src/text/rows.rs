//! Writes rows as CSV: RFC 4180, with quotes only where a reader needs them.
//!
//! A batch is formatted a column at a time, and its cells are then laid out row by row. The entries
//! of a dictionary are formatted once. Lengths alone are cheaper still, and measuring uses those.

use std::sync::Arc;

use super::cells::{self, Cells, Problem, Quoting, Span, Style};
use super::json::Shape;
use super::scalar::Scalar;
use crate::error::{Fault, Result};
use crate::model::{Field, LeafBatch, Values};
use crate::settings::{Binary, Profile, Settings};

/// Turns batches of one schema into text.
pub(crate) struct Formatter {
    style: Style,
    has_bom: bool,
    columns: Vec<ColumnFormatter>,
}

struct ColumnFormatter {
    name: String,
    first_leaf: usize,
    form: Form,
    /// The batch's values as text, unless they are indices.
    cells: Cells,
    /// The dictionary in use, and its entries as text.
    dictionary: Option<(Arc<Values>, Cells)>,
    /// For each row, where its text is.
    spans: Vec<Span>,
}

enum Form {
    Flat(Scalar),
    Nested(Shape),
}

/// The name of a column's type, as `explain` shows it.
pub(crate) fn type_name(field: &Field, binary: Binary) -> String {
    match field.flat_type() {
        Some(kind) => Scalar::of(kind, binary).name(),
        None => Shape::of(field, binary).name().into(),
    }
}

impl Formatter {
    pub fn new(schema: &[Field], settings: &Settings) -> Result<Self> {
        let excel = settings.profile == Profile::Excel;
        let delimiter = settings.csv_delimiter.unwrap_or(b',');
        if settings.csv_null.as_bytes().contains(&delimiter) {
            return Err(Fault::Settings("csv_null must not hold the csv_delimiter".into()));
        }
        let is_alone = schema.len() == 1;
        // Readers skip blank lines.
        let null = if is_alone && settings.csv_null.is_empty() { "\"\"" } else { &settings.csv_null };
        let style = Style {
            quoting: Quoting::new(delimiter, &settings.csv_null, is_alone, excel),
            line_end: if excel { b"\r\n" } else { b"\n" },
            null: null.into(),
        };
        let mut next_leaf = 0;
        let columns = schema.iter().map(|node| {
            let first_leaf = next_leaf;
            next_leaf += node.leaf_count();
            ColumnFormatter {
                name: node.name.clone(),
                first_leaf,
                form: match node.flat_type() {
                    Some(kind) => Form::Flat(Scalar::of(kind, settings.binary)),
                    None => Form::Nested(Shape::of(node, settings.binary)),
                },
                cells: Cells::default(),
                dictionary: None,
                spans: Vec::new(),
            }
        });
        Ok(Self { columns: columns.collect(), has_bom: excel, style })
    }

    pub fn header(&self) -> Vec<u8> {
        let mut out = Vec::from(if self.has_bom { "\u{feff}" } else { "" });
        for (at, column) in self.columns.iter().enumerate() {
            if at > 0 {
                out.push(self.style.quoting.delimiter);
            }
            self.style.quoting.put_text(&mut out, column.name.as_bytes());
        }
        out.extend(self.style.line_end);
        out
    }

    /// The number of bytes that [`Self::write`] would append.
    pub fn length(&mut self, batch: &[LeafBatch], rows: usize) -> Result<u64> {
        let mut total = (rows * (self.columns.len() - 1 + self.style.line_end.len())) as u64;
        for column in &mut self.columns {
            total += column.length(&self.style, batch, rows).map_err(|problem| column.fault(problem))?;
        }
        Ok(total)
    }

    pub fn write(&mut self, batch: &[LeafBatch], rows: usize, out: &mut Vec<u8>) -> Result<()> {
        for column in &mut self.columns {
            column.format(&self.style, batch, rows).map_err(|problem| column.fault(problem))?;
        }
        let columns =
            self.columns.iter().map(|column| (&column.cells_of(batch).text[..], &column.spans[..rows]));
        let columns: Vec<_> = columns.collect();
        cells::interleave(&columns, self.style.quoting.delimiter, self.style.line_end, out);
        Ok(())
    }
}

impl ColumnFormatter {
    fn fault(&self, problem: Problem) -> Fault {
        Fault::Value { column: self.name.clone(), problem: problem.into() }
    }

    /// Where the spans of this batch point.
    fn cells_of(&self, batch: &[LeafBatch]) -> &Cells {
        match (&self.form, &self.dictionary) {
            (Form::Flat(_), Some((_, cells))) if batch[self.first_leaf].dictionary.is_some() => cells,
            _ => &self.cells,
        }
    }

    fn length(&mut self, style: &Style, batch: &[LeafBatch], rows: usize) -> Result<u64, Problem> {
        if let Form::Flat(scalar) = self.form {
            let leaf = &batch[self.first_leaf];
            let nulls = ((rows - leaf.values()) * style.null.len()) as u64;
            if let Some(entries) = &leaf.dictionary {
                let spans = &dictionary_text(&mut self.dictionary, entries, scalar, style)?.spans;
                let lengths = leaf.indices.iter().map(|&index| u64::from(spans[index as usize].len));
                return Ok(nulls + lengths.sum::<u64>());
            }
            if let Some(length) = scalar.total_length(&leaf.column.values, &style.quoting)? {
                return Ok(nulls + length);
            }
        }
        self.format(style, batch, rows)?;
        Ok(self.spans.iter().map(|span| u64::from(span.len)).sum())
    }

    fn format(&mut self, style: &Style, batch: &[LeafBatch], rows: usize) -> Result<(), Problem> {
        self.spans.clear();
        let scalar = match &self.form {
            Form::Flat(scalar) => *scalar,
            Form::Nested(shape) => {
                self.cells.start(&style.null);
                shape.format(&batch[self.first_leaf..], rows, &style.quoting, &mut self.cells)?;
                std::mem::swap(&mut self.spans, &mut self.cells.spans);
                return self.cells.finish();
            }
        };
        let leaf = &batch[self.first_leaf];
        let null = if let Some(entries) = &leaf.dictionary {
            let cells = dictionary_text(&mut self.dictionary, entries, scalar, style)?;
            self.spans.extend(leaf.indices.iter().map(|&index| cells.spans[index as usize]));
            cells.null
        } else {
            scalar.format(&leaf.column.values, style, &mut self.cells)?;
            std::mem::swap(&mut self.spans, &mut self.cells.spans);
            self.cells.null
        };
        // Moves each value to its row, from the back so that none is overwritten.
        let mut values = self.spans.len();
        if values < rows {
            self.spans.resize(rows, null);
            for (row, &level) in leaf.column.def.iter().enumerate().rev() {
                values -= usize::from(level);
                let value = self.spans[values];
                self.spans[row] = if level == 0 { null } else { value };
            }
        }
        Ok(())
    }
}

fn dictionary_text<'a>(
    known: &'a mut Option<(Arc<Values>, Cells)>,
    entries: &Arc<Values>,
    scalar: Scalar,
    style: &Style,
) -> Result<&'a Cells, Problem> {
    let current = match known.take().filter(|(known, _)| Arc::ptr_eq(known, entries)) {
        Some(current) => current,
        None => {
            let mut cells = Cells::default();
            scalar.format(entries, style, &mut cells)?;
            (entries.clone(), cells)
        }
    };
    Ok(&known.insert(current).1)
}
