//! Puts flaws and doubts into words: as a note if the twin goes on, and as a fault if it cannot.

use std::ops::Range;

use super::MAX_RECORD;
use super::chunk::{Flaw, MOST_PADDING, Reader};
use super::split::plain::{self, Fields};
use super::split::{Dialect, unquote};
use crate::error::{Fault, Remedy, Result, TextFault, counted, excerpt, printable};
use crate::infer::cell::Class;
use crate::infer::{Doubt, Evidence, Place, Witness, marks};
use crate::model::{DialectPart, Input, MAX_COLUMNS, Sheet};
use crate::settings::{BadRows, Settings, toml_string};

const TOTAL_LABELS: &[&str] = &[
    "total",
    "totals",
    "grand total",
    "sum",
    "total général",
    "total general",
    "totale",
    "totaal",
    "summe",
    "gesamt",
    "gesamtergebnis",
    "insgesamt",
    "итого",
    "合计",
    "总计",
    "合計",
];

pub(super) struct Diagnostics<'a> {
    pub input: &'a Input,
    pub settings: &'a Settings,
    pub dialect: Dialect,
}

fn remedy(effect: &'static str, setting: impl Into<String>) -> Option<Remedy> {
    Some(Remedy { effect, setting: setting.into() })
}

/// What messages call a line of this text.
pub(super) fn line_word(input: &Input) -> &'static str {
    if input.sheet.is_some() { "row" } else { "line" }
}

/// A cell and where it is, as `"x" at line 7`.
pub(super) fn cited(witness: &Witness, input: &Input) -> String {
    format!("\"{}\" at {} {}", witness.cell, line_word(input), witness.place.line())
}

pub(super) fn pin_setting(column: &str, kind: impl std::fmt::Display) -> String {
    format!("types = {{ {} = \"{kind}\" }}", toml_string(column))
}

/// The setting that leaves out `more` lines than are left out already.
fn footer_setting(settings: &Settings, more: u64) -> String {
    format!("skip_footer = {}", settings.skip_footer + more)
}

/// A doubt in words.
pub(super) struct Objection<'a> {
    pub witness: &'a Witness,
    /// Completes a sentence that starts with the cell.
    pub reason: &'static str,
    pub remedy: Remedy,
}

impl<'a> Diagnostics<'a> {
    pub fn of(reader: &'a Reader) -> Self {
        Self { input: &reader.input, settings: &reader.settings, dialect: reader.grammar.dialect }
    }

    /// Each value is spelled as its setting takes it.
    pub fn dialect_parts(&self) -> Vec<DialectPart> {
        let (settings, dialect) = (self.settings, self.dialect);
        let symbol = |byte: Option<u8>| byte.map_or("none".into(), |byte| char::from(byte).to_string());
        let part = |name: &str, value: String, is_set| DialectPart { name: name.into(), value, is_set };
        if let Some(sheet) = &self.input.sheet {
            return vec![part("sheet", sheet.name.clone(), settings.sheet.is_some())];
        }
        let space = if dialect.spaced { " " } else { "" };
        let mut parts = vec![
            part(
                "encoding",
                self.input.encoding.into(),
                settings.encoding.as_deref() == Some(self.input.encoding),
            ),
            part("delimiter", symbol(dialect.delimiter) + space, settings.delimiter.is_some()),
            part("quote", symbol(dialect.quote), settings.quote.is_some()),
            part("escape", dialect.escape.to_string(), settings.escape.is_some()),
        ];
        parts.extend(dialect.comment.map(|comment| part("comment", symbol(Some(comment)), true)));
        parts
    }

    /// The start of a whole row. That of a sheet is shown as its cells, with spaces between them.
    pub fn row_excerpt(&self, row: &[u8]) -> String {
        if self.input.sheet.is_none() {
            return excerpt(row.trim_ascii());
        }
        let mut fields = Fields::default();
        let _ = plain::record(row, 0, true, self.dialect, &mut fields);
        let filled = (0..fields.len())
            .map(|at| fields.get(at))
            .filter(|&field| !field.is_empty() && field != Sheet::NULL);
        let cells: Vec<_> =
            filled.map(|field| Sheet::unescape(unquote(field, self.dialect.quote).0)).collect();
        excerpt(&cells.join(&b' '))
    }

    /// The line that `place` is in, or the part of a long one around it.
    fn line_at(&self, place: Place) -> String {
        const BEFORE: u64 = 100;
        let start = place.offset.saturating_sub(BEFORE);
        let text = self.input.read(start..place.offset + 200).unwrap_or_default();
        let at = text.len().min((place.offset - start) as usize);
        let from = memchr::memrchr2(b'\n', b'\r', &text[..at]).map(|end| end + 1);
        let line = &text[from.unwrap_or(0)..];
        let cut = if from.is_none() && start > 0 { "..." } else { "" };
        format!("{cut}{}", excerpt(&line[..memchr::memchr2(b'\n', b'\r', line).unwrap_or(line.len())]))
    }

    /// A note if the last line of `data` is labelled as a total. A label in a text column spoils no
    /// type, so nothing else would show that a sum counts every row twice.
    pub fn totals_row(&self, data: &Range<u64>) -> Result<Option<String>> {
        let tail = self.input.read(data.end.saturating_sub(64 << 10).max(data.start)..data.end)?;
        let is_delimiter = |byte: &u8| Some(*byte) == self.dialect.delimiter;
        let is_padding = |mark: char| mark.is_whitespace() || "\"':*".contains(mark);
        let rows = tail.rsplit(|byte| b"\r\n".contains(byte));
        let label = rows.flat_map(|row| row.split(is_delimiter)).find_map(|cell| {
            let cell = String::from_utf8_lossy(cell).trim_matches(is_padding).to_owned();
            (!cell.is_empty()).then_some(cell)
        });
        Ok(label.filter(|label| TOTAL_LABELS.contains(&label.to_lowercase().as_str())).map(|label| {
            let setting = footer_setting(self.settings, 1);
            format!("the last row, \"{label}\", is kept as data; if it sums up the others, set {setting}")
        }))
    }

    pub fn fault(&self, place: Place, problem: String, remedy: Option<Remedy>) -> Fault {
        if let Some(sheet) = &self.input.sheet {
            let advice = remedy
                .map_or(String::new(), |remedy| format!(". To {}, set {}", remedy.effect, remedy.setting));
            let name = excerpt(sheet.name.as_bytes());
            return Fault::Sheet(format!("sheet \"{name}\", row {}: {problem}{advice}", place.line()));
        }
        let parts = self.dialect_parts();
        let parts = parts
            .iter()
            .map(|part| format!("{} {} ({})", part.name, toml_string(&part.value), part.origin()));
        Fault::Text(Box::new(TextFault {
            line: place.line(),
            problem,
            excerpt: self.line_at(place),
            dialect: parts.collect::<Vec<_>>().join(", "),
            remedy,
        }))
    }

    pub fn flaw(&self, flaw: Flaw, place: Place, columns: usize) -> Fault {
        let unquote = || remedy("read quotes as text", "quote = \"none\"");
        let too_long = format!("the record is past the limit of {} MiB", MAX_RECORD >> 20);
        let expected = counted(columns as u64, "field");
        let (problem, remedy) = match flaw {
            Flaw::Long { fields } if columns == 1 => (
                format!("expected {expected}, found {fields}; if the first line is a title, set skip_rows"),
                remedy("keep the other fields in extra columns", "bad_rows = \"keep\""),
            ),
            Flaw::Long { fields } => (
                format!("expected {expected}, found {fields}"),
                remedy("keep them in extra columns (\"skip\" leaves such rows out)", "bad_rows = \"keep\""),
            ),
            Flaw::Short { fields } => (
                format!("expected {expected}, found {fields}"),
                remedy("pad short rows with nulls", "strict = false"),
            ),
            Flaw::StrayQuote => (
                "a quote inside a quoted field is not doubled".into(),
                remedy("keep it as text", "strict = false"),
            ),
            Flaw::OpenQuote => ("a quote opens here, and no closing quote was found".into(), unquote()),
            Flaw::TooLong { is_quoted: true } => {
                (format!("a quote opens here, and {too_long} before it closes"), unquote())
            }
            Flaw::TooLong { .. } => (too_long, None),
            Flaw::TooWide => (format!("the number of columns is past the limit of {MAX_COLUMNS}"), None),
            Flaw::TooMuchPadding => (
                format!("short rows need more nulls than the limit of {MOST_PADDING} in one row group"),
                None,
            ),
            Flaw::Encoding => (
                format!("expected {} text, found invalid bytes", self.input.encoding),
                remedy(
                    "read another encoding, name it; for Western European text",
                    "encoding = \"windows-1252\"",
                ),
            ),
            Flaw::BareRow => unreachable!("an empty row is never fatal"),
        };
        self.fault(place, problem, remedy)
    }

    /// The note for `count` flaws of one kind, the first of them at `place`.
    pub fn tallied(&self, flaw: Flaw, place: Place, count: u64) -> String {
        let what = match flaw {
            Flaw::Short { .. } => format!("padded {} with nulls", counted(count, "short row")),
            Flaw::Long { .. } if self.settings.bad_rows == BadRows::Keep => {
                format!("kept {} in extra columns", counted(count, "long row"))
            }
            Flaw::Long { .. } => format!("skipped {}", counted(count, "long row")),
            Flaw::BareRow => {
                format!("skipped {} of bare delimiters (keep_empty_rows keeps them)", counted(count, "row"))
            }
            _ => format!("kept undoubled quotes as text in {}", counted(count, "row")),
        };
        format!("{what}, first at line {}: {}", place.line(), self.line_at(place))
    }
}

impl<'a> Objection<'a> {
    /// `lines_after` tells how many lines of the table follow a place.
    pub fn new(
        doubt: Doubt,
        column: &str,
        evidence: &'a Evidence,
        reader: &Reader,
        lines_after: impl Fn(Place) -> u64,
    ) -> Option<Self> {
        let as_text = || remedy("keep it as text", pin_setting(column, "text"));
        let (witness, reason, remedy) = match doubt {
            Doubt::Misfit(class, marks) => {
                let witness = evidence.last(marks)?;
                let is_sheet = reader.input.sheet.is_some();
                let reason = match class {
                    Class::Bool if is_sheet => "is not stored as true or false",
                    Class::Number if is_sheet => "is not stored as a number like the others",
                    _ if is_sheet => "is not stored as a date like the others",
                    Class::Bool => "is not true or false",
                    Class::Number if marks == marks::BARE_EXPONENT => "looks more like a code than a number",
                    Class::Number => "is not a number like the others",
                    _ => "is not a date like the others",
                };
                let is_code =
                    witness.cell.bytes().all(|byte| byte.is_ascii_digit() || b"+-.Ee".contains(&byte))
                        && witness.cell.len() > 1;
                let remedy = match lines_after(witness.place) {
                    _ if is_code && class == Class::Number => {
                        remedy("read it as numbers all the same", pin_setting(column, "double"))
                    }
                    _ if is_sheet
                        && class == Class::Temporal
                        && witness.cell.starts_with(|c: char| c.is_ascii_digit()) =>
                    {
                        remedy(
                            "read dates that are stored as text",
                            pin_setting(
                                column,
                                if evidence.has(marks::HAS_TIME) { "timestamp" } else { "date" },
                            ),
                        )
                    }
                    after @ 0..3 => remedy(
                        "leave out a footer (null_values makes a word null)",
                        footer_setting(&reader.settings, after + 1),
                    ),
                    _ if class == Class::Temporal => remedy(
                        "read that as null (date_format adds a spelling)",
                        format!("null_values = [{}]", toml_string(&witness.cell)),
                    ),
                    _ => remedy(
                        "read that as null (skip_rows and header pass over a row of units)",
                        format!("null_values = [{}]", toml_string(&witness.cell)),
                    ),
                };
                (witness, reason, remedy)
            }
            Doubt::DecimalMark(marks) => (
                evidence.first(marks)?,
                "does not show which mark is the decimal one, and neither does the rest of the file",
                remedy("read points as decimal marks (\",\" for commas)", "decimal = \".\""),
            ),
            Doubt::Currency => (
                evidence.first(marks::CURRENCY)?,
                "has a currency sign",
                remedy("read the amounts", pin_setting(column, "double")),
            ),
            Doubt::DateOrder => (
                evidence.first(marks::NEEDS_ORDER)?,
                "could be day first or month first, and the file does not prove which",
                remedy("read the day first (\"mdy\" for the month)", "date_order = \"dmy\""),
            ),
            Doubt::BothOrders => (
                evidence.last(marks::DAY_FIRST | marks::MONTH_FIRST)?,
                "has day and month in the other order than an earlier date, so no date_order fits",
                as_text(),
            ),
            Doubt::ShortYear => (
                evidence.first(marks::SHORT_YEAR)?,
                "has a two-digit year",
                remedy("read such dates, give their pattern; for example", "date_format = \"%d/%m/%y\""),
            ),
            Doubt::MixedOffsets => (
                evidence.last(marks::HAS_OFFSET | marks::NO_OFFSET)?,
                "mixes times with an offset and times without one",
                as_text(),
            ),
            Doubt::BelowMicros => {
                (evidence.first(marks::BELOW_MICROS)?, "has digits below a microsecond", as_text())
            }
            Doubt::TooManyDigits(marks) => (
                evidence.first(marks)?,
                "has digits that neither a double nor a decimal column would keep",
                as_text(),
            ),
        };
        Some(Self { witness, reason, remedy: remedy? })
    }

    pub fn cause(&self, input: &Input) -> String {
        format!("{} {}", cited(self.witness, input), self.reason)
    }

    pub fn note(&self, column: &str, input: &Input) -> String {
        let Remedy { effect, setting } = &self.remedy;
        format!(
            "column \"{}\" stays text: {}. To {effect}, set {setting}",
            printable(column),
            self.cause(input)
        )
    }
}
