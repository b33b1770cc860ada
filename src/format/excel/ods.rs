//! `.ods`, read a row at a time.
//!
//! `calamine` would hold every sheet in memory with its repeated rows and cells spelled out, and would cut the
//! ones that are too many short without a word.

use std::collections::HashSet;
use std::io::Read;
use std::ops::Range;

use calamine::{CellErrorType, DataRef};
use quick_xml::events::{BytesStart, Event};

use super::rows::{Position, Rows};
use super::sheets::SheetEntry;
use super::xml::{self, Xml, attributes};
use super::{FORMAT, past_limit};
use crate::error::{Fault, Result, excerpt};
use crate::model::{SheetOutlet, Zip, zip_fault};

/// A sheet is inside `document-content`, `body` and `spreadsheet`. A table anywhere else is part of a drawing.
const SHEET_DEPTH: usize = 4;
/// For a row, which is held until its end in case it is repeated, and for the names of the sheets.
const MOST_HELD: usize = 64 << 20;
const EVENTS_IN_A_TURN: u64 = 64 << 10;

pub(super) struct Workbook(pub Zip);

/// Equal cells side by side.
struct Run {
    columns: Range<u64>,
    value: DataRef<'static>,
    has_formula: bool,
}

/// Counts the memory that is held, before it is taken.
#[derive(Default)]
struct Held(usize);

impl Held {
    fn add(&mut self, bytes: usize) -> Result<()> {
        self.0 = self.0.saturating_add(bytes);
        if self.0 > MOST_HELD {
            return Err(past_limit("a row or the list of sheets", format!("{} MiB", MOST_HELD >> 20)));
        }
        Ok(())
    }
}

fn is(element: &BytesStart, name: &str) -> bool {
    element.local_name().as_ref() == name
}

fn hides_table(element: &BytesStart) -> Result<bool> {
    Ok(is(element, "table-properties") && attributes(element, ["display"])?[0].as_deref() == Some("false"))
}

fn parsed<T: std::str::FromStr>(text: &str) -> Result<T> {
    let fault = |_| Fault::damaged(FORMAT, format!("\"{}\" is not a valid number", excerpt(text.as_bytes())));
    text.trim().parse().map_err(fault)
}

/// A count that is 1 unless the element has this attribute.
fn count(element: &BytesStart, name: &str) -> Result<u64> {
    let [count] = attributes(element, [name])?;
    count.map_or(Ok(1), |count| parsed(&count))
}

impl Workbook {
    fn content(&mut self) -> Result<Xml<impl Read>> {
        Ok(Xml::new(self.0.by_name("content.xml").map_err(|error| zip_fault(FORMAT, &error))?))
    }

    pub async fn sheets(&mut self, outlet: &SheetOutlet) -> Result<Vec<SheetEntry>> {
        let mut xml = self.content()?;
        let (mut sheets, mut held) = (Vec::new(), Held::default());
        let (mut style, mut hidden_styles) = (None, HashSet::new());
        for events in 1_u64.. {
            match xml.next()? {
                (Event::Start(element), _) if is(&element, "style") => {
                    [style] = attributes(&element, ["name"])?
                }
                (Event::Start(element), _) if hides_table(&element)? => {
                    held.add(size_of::<String>() + style.as_ref().map_or(0, String::len))?;
                    hidden_styles.extend(style.take());
                }
                (Event::Start(element), 3) if is(&element, "text") => {
                    return Err(Fault::Misnamed { expected: FORMAT, found: "it is a text document".into() });
                }
                (Event::Start(element), SHEET_DEPTH) if is(&element, "table") => {
                    let [name, style] = attributes(&element, ["name", "style-name"])?;
                    let name = name.unwrap_or_else(|| format!("Sheet{}", sheets.len() + 1));
                    held.add(size_of::<SheetEntry>() + name.len())?;
                    let is_visible = style.is_none_or(|style| !hidden_styles.contains(&style));
                    sheets.push(SheetEntry { index: sheets.len(), name, is_visible });
                }
                (Event::Eof, _) => break,
                _ => {}
            }
            if events % EVENTS_IN_A_TURN == 0 {
                outlet.pause().await;
            }
        }
        Ok(sheets)
    }

    pub async fn read(mut self, sheet: usize, rows: &mut Rows) -> Result<()> {
        let mut xml = self.content()?;
        let (mut sheets_begun, mut row) = (0, 0_u64);
        loop {
            let is_inside = sheets_begun > sheet;
            match xml.next()? {
                (Event::Start(element), SHEET_DEPTH) if is(&element, "table") => sheets_begun += 1,
                (Event::Start(element), depth) if is_inside && is(&element, "shapes") => {
                    skip(&mut xml, depth)?
                }
                (Event::Start(element), depth) if is_inside && is(&element, "table-row") => {
                    let end = row.saturating_add(count(&element, "number-rows-repeated")?);
                    put_rows(row..end, &read_row(&mut xml, depth)?, rows).await?;
                    row = end;
                }
                (Event::End(_), depth) if is_inside && depth < SHEET_DEPTH => return Ok(()),
                (Event::Eof, _) => return Err(Fault::Changed),
                _ => {}
            }
            rows.step().await?;
        }
    }
}

async fn put_rows(range: Range<u64>, runs: &[Run], rows: &mut Rows) -> Result<()> {
    // A sheet usually ends with an empty row that is repeated a million times.
    if runs.is_empty() {
        return Ok(());
    }
    for row in range {
        for run in runs {
            for column in run.columns.clone() {
                rows.put(Position { row, column }, &run.value, run.has_formula).await?;
            }
        }
    }
    Ok(())
}

/// Reads to the end of the element that has just started at `depth`.
fn skip(xml: &mut Xml<impl Read>, depth: usize) -> Result<()> {
    while xml.next()?.1 >= depth {}
    Ok(())
}

/// The cells that hold something, of the row that has just started at `row_depth`.
fn read_row(xml: &mut Xml<impl Read>, row_depth: usize) -> Result<Vec<Run>> {
    let (mut runs, mut held, mut column) = (Vec::new(), Held::default(), 0_u64);
    loop {
        match xml.next()? {
            (Event::Start(cell), depth) if is(&cell, "table-cell") || is(&cell, "covered-table-cell") => {
                let columns = column..column.saturating_add(count(&cell, "number-columns-repeated")?);
                column = columns.end;
                let stored = Stored::of(&cell)?;
                let (has_formula, tag_len) = (stored.has_formula, cell.len());
                let value = stored.value(read_text(xml, depth, &mut held)?)?;
                if !Rows::is_blank(&value, has_formula) && !columns.is_empty() {
                    held.add(size_of::<Run>() + tag_len)?;
                    runs.push(Run { columns, value, has_formula });
                }
            }
            (_, depth) if depth < row_depth => return Ok(runs),
            _ => {}
        }
    }
}

/// What the attributes of a cell say.
struct Stored {
    kind: Option<String>,
    /// The attribute that `kind` calls for.
    value: Option<String>,
    has_formula: bool,
}

impl Stored {
    fn of(cell: &BytesStart) -> Result<Self> {
        let names =
            ["value-type", "formula", "value", "date-value", "time-value", "boolean-value", "string-value"];
        // LibreOffice follows the standard's type with one of its own, which alone can be "error".
        let [kind, formula, number, date, time, boolean, string] = attributes(cell, names)?;
        let value = match kind.as_deref() {
            Some("float" | "percentage" | "currency") => number,
            Some("date") => date,
            Some("time") => time,
            Some("boolean") => boolean,
            _ => string,
        };
        Ok(Self { kind, value, has_formula: formula.is_some() })
    }

    /// `shown` is the text that the cell displays.
    fn value(self, shown: String) -> Result<DataRef<'static>> {
        Ok(match (self.kind.as_deref(), self.value) {
            (Some("error"), _) => DataRef::Error(CellErrorType::Other(shown)),
            (Some("float" | "percentage" | "currency"), Some(number)) => DataRef::Float(parsed(&number)?),
            (Some("date"), Some(date)) => DataRef::DateTimeIso(date),
            (Some("time"), Some(time)) => DataRef::DurationIso(time),
            (Some("boolean"), Some(value)) => {
                DataRef::Bool(value.eq_ignore_ascii_case("true") || value == "1")
            }
            (Some("string"), text) => DataRef::String(text.unwrap_or(shown)),
            _ if shown.is_empty() => DataRef::Empty,
            _ => DataRef::String(shown),
        })
    }
}

/// The paragraphs of the cell that has just started at `cell_depth`, without its comments and drawings.
fn read_text(xml: &mut Xml<impl Read>, cell_depth: usize, held: &mut Held) -> Result<String> {
    let (mut text, mut paragraphs) = (String::new(), 0);
    let mut push = |piece: &str, times: u64| {
        held.add(piece.len().saturating_mul(times as usize))?;
        text.extend(std::iter::repeat_n(piece, times as usize));
        Ok::<(), Fault>(())
    };
    loop {
        match xml.next()? {
            (Event::Start(element), depth) => match (element.local_name().as_ref(), depth - cell_depth) {
                ("p" | "h", 1) => {
                    push("\n", u64::from(paragraphs > 0))?;
                    paragraphs += 1;
                }
                (_, 1) | ("annotation" | "frame" | "ruby-text", _) => skip(xml, depth)?,
                ("s", _) => push(" ", count(&element, "c")?)?,
                ("tab", _) => push("\t", 1)?,
                ("line-break", _) => push("\n", 1)?,
                _ => {}
            },
            (_, depth) if depth < cell_depth => return Ok(text),
            (_, depth) if depth == cell_depth => {}
            (Event::Text(piece), _) => push(&piece.xml10_content(), 1)?,
            (Event::CData(piece), _) => push(&piece.xml10_content(), 1)?,
            (Event::GeneralRef(name), _) => {
                push(
                    &quick_xml::escape::unescape(&format!("&{};", name.xml10_content()))
                        .map_err(xml::fault)?,
                    1,
                )?;
            }
            _ => {}
        }
    }
}
