//! The shape of a CSV source: its dialect, its column names, and where its data starts and ends.

use std::ops::Range;
use std::sync::LazyLock;

use parking_lot::Mutex;

use super::MAX_RECORD;
use super::chunk::Flaw;
use super::header::FirstRow;
use super::notes::{Diagnostics, line_word};
use super::sniff::{Candidate, Sniffer};
use super::split::plain::Stop;
use super::split::{Dialect, count_lines, next_line};
use crate::digest::Digest;
use crate::error::{Fault, Result, counted};
use crate::infer::cell::Classifier;
use crate::infer::{Header, Place};
use crate::lru::WeightedLru;
use crate::model::{Input, misnamed, names, recognise};
use crate::settings::Settings;

const BOM: &[u8] = "\u{feff}".as_bytes();
/// Stands above and below a table that was copied out of Markdown.
const FENCE: &[u8] = b"```";
const FIRST_SAMPLE: u64 = 64 << 10;

/// The shapes of the latest samples. A source with siblings is read for its header, its evidence and its twin,
/// and for a small one, finding its shape is most of each.
static KNOWN: LazyLock<Mutex<WeightedLru<Digest, Shape>>> =
    LazyLock::new(|| Mutex::new(WeightedLru::new(8 << 20, 0)));

#[derive(Clone)]
pub(super) struct Shape {
    pub dialect: Dialect,
    /// Trimmed. Blank where the file gives none.
    pub names: Vec<String>,
    /// The columns of a sheet to the left of its table, as far as the first rows show.
    pub margin: usize,
    pub has_header: bool,
    /// The lines above the table, not counting a `sep=` line.
    pub skipped_lines: u64,
    pub data: Range<u64>,
    pub lines_before_data: u64,
    /// Some field in the sample holds a line break.
    pub has_broken_lines: bool,
    pub notes: Vec<String>,
}

pub(in crate::format::csv) fn header_of(input: &Input, settings: &Settings) -> Result<Header> {
    let shape = Shape::of(input, settings, false)?;
    Ok(Header::new(&shape.names[..shape.named()]))
}

impl Shape {
    /// In a source that `is_growing`, a last line with no line end is left out.
    pub fn of(input: &Input, settings: &Settings, is_growing: bool) -> Result<Self> {
        let end = if is_growing { after_last_line_end(input)? } else { input.len() };
        let mut len = FIRST_SAMPLE;
        loop {
            let text = input.read(0..len.min(end))?;
            let is_last = len >= end;
            if let Some(mut shape) = Self::recall_or_find(input, &text, is_last, settings)? {
                let data = shape.data.start..end;
                let is_fenced = text.strip_prefix(BOM).unwrap_or(&text).starts_with(FENCE)
                    && input
                        .read(end.saturating_sub(64).max(data.start)..end)?
                        .trim_ascii_end()
                        .ends_with(FENCE);
                shape
                    .notes
                    .extend(is_fenced.then(|| "skipped the lines of ``` above and below the table".into()));
                shape.data.end = data_end(
                    input,
                    data,
                    shape.dialect,
                    settings.skip_footer.saturating_add(is_fenced.into()),
                )?;
                return Ok(shape);
            }
            len = (len * 8).min(MAX_RECORD as u64 + FIRST_SAMPLE);
        }
    }

    fn recall_or_find(
        input: &Input,
        text: &[u8],
        is_last: bool,
        settings: &Settings,
    ) -> Result<Option<Self>> {
        let sheet = input.sheet.as_ref().map(|sheet| (sheet.width, &sheet.notes));
        let key = Digest::of(&(Digest::of_bytes(text), is_last, settings, sheet));
        if let Some(known) = KNOWN.lock().get(&key) {
            return Ok(Some(known.clone()));
        }
        Ok(Self::from_sample(input, text, is_last, settings)?.inspect(|shape| {
            let weight: usize = shape.names.iter().chain(&shape.notes).map(|text| 48 + text.len()).sum();
            KNOWN.lock().put(key, shape.clone(), 256 + weight as u64);
        }))
    }

    /// `None` asks for a longer sample.
    fn from_sample(input: &Input, text: &[u8], is_last: bool, settings: &Settings) -> Result<Option<Self>> {
        let mut start = if text.starts_with(BOM) { BOM.len() } else { 0 };
        let is_sheet = input.sheet.is_some();
        if !is_sheet {
            check_is_text(&text[start..])?;
        }
        let is_fenced = text[start..].starts_with(FENCE) && settings.skip_rows.is_none();
        if is_fenced {
            start = next_line(text, start).unwrap_or(text.len());
        }
        let declared = separator_line(text, start).map(|(delimiter, next)| {
            start = next;
            Settings { delimiter: settings.delimiter.or(Some(Some(delimiter))), ..settings.clone() }
        });
        let top_of_file = if is_fenced { 0 } else { start };
        for _ in 0..settings.skip_rows.unwrap_or(0).min(text.len() as u64) {
            start = next_line(text, start).unwrap_or(text.len());
        }
        let classifier = &Classifier::new(settings);
        let found = Sniffer {
            text,
            start,
            is_last,
            is_sheet,
            settings: declared.as_ref().unwrap_or(settings),
            classifier,
        }
        .choose();

        // Long records need a longer sample, but an open quote must not make it the whole file.
        let is_all_remarks = found.sample.remarks + 20 > found.sample.rows.len() && text.len() < 4 << 20;
        let rows = if is_all_remarks { 0 } else { found.table().len() };
        let is_enough =
            rows >= 20 || (rows >= 2 && text.len() >= 4 << 20) || (rows >= 1 && text.len() >= 32 << 20);
        let may_grow =
            matches!(found.sample.stop, None | Some(Stop::Unfinished { .. })) && text.len() <= MAX_RECORD;
        if !is_last && !is_enough && may_grow {
            return Ok(None);
        }
        let dialect = found.sample.dialect;
        let place = |at: usize| Place { lines_before: count_lines(&text[..at]), offset: at as u64 };
        let diagnostics = Diagnostics { input, settings, dialect };
        let Some(first) = found.table().first() else {
            let (at, flaw) = match found.sample.stop {
                Some(Stop::OpenQuote { at, .. }) => (at, Flaw::OpenQuote),
                Some(Stop::TooWide) => (start, Flaw::TooWide),
                None if is_last => return Err(Fault::Empty),
                _ => (start, Flaw::TooLong { is_quoted: false }),
            };
            return Err(diagnostics.flaw(flaw, place(at), 0));
        };
        let has_header = settings.header.unwrap_or(found.top.first_row != FirstRow::Data);
        let data_start = if has_header { first.bytes.end } else { first.bytes.start };
        if let Err(invalid) = std::str::from_utf8(&text[start..data_start]) {
            return Err(diagnostics.flaw(Flaw::Encoding, place(start + invalid.valid_up_to()), 0));
        }
        let name = |field: usize| match field.checked_sub(first.margin).filter(|_| has_header) {
            Some(column) => String::from_utf8_lossy(&found.sample.cell(first, column).0).trim().to_owned(),
            None => String::new(),
        };
        let width = input.sheet.as_ref().map_or(first.fields, |sheet| sheet.width);
        let mut notes = input.sheet.as_ref().map_or_else(Vec::new, |sheet| sheet.notes.clone());
        notes.extend(remarks(&found, text, &diagnostics, place(first.bytes.start)));
        notes.extend(
            (has_header && first.has_stray)
                .then(|| "a quote in the header is not doubled, and was kept as text".into()),
        );
        Ok(Some(Self {
            dialect,
            names: (0..width).map(name).collect(),
            margin: found.table().iter().map(|row| row.margin).min().unwrap_or(0),
            has_header,
            skipped_lines: count_lines(&text[top_of_file..first.bytes.start]),
            data: data_start as u64..input.len(),
            lines_before_data: count_lines(&text[..data_start]),
            has_broken_lines: found.table().iter().any(|row| count_lines(&text[row.bytes.clone()]) > 1),
            notes,
        }))
    }

    /// The names that the first `fields` fields have in a twin. Blank ones are numbered from the margin on.
    pub fn unique_names(&self, fields: usize) -> Vec<String> {
        let margin = self.margin.min(fields);
        let given = |field: usize| self.names.get(field).cloned().unwrap_or_default();
        let mut names = names::unique((margin..fields).chain(0..margin).map(given));
        names.rotate_right(margin);
        names
    }

    pub fn has_one_column(&self) -> bool {
        self.names.len() == self.margin + 1
    }

    /// The number of columns up to the last one that has a name.
    pub fn named(&self) -> usize {
        match self.has_header {
            true => self.names.iter().rposition(|name| !name.is_empty()).map_or(1, |last| last + 1),
            false => self.names.len(),
        }
    }
}

fn check_is_text(text: &[u8]) -> Result<()> {
    if recognise(text).is_some() {
        return Err(misnamed("CSV", text));
    }
    if text[..next_line(text, 0).unwrap_or(text.len())].contains(&0) {
        let found = "its first line holds zero bytes, so it is binary, or UTF-16 with no byte order mark \
                     (then set encoding = \"utf-16le\" or \"utf-16be\")";
        return Err(Fault::Misnamed { expected: "CSV", found: found.into() });
    }
    Ok(())
}

/// The delimiter that a `sep=` line at `start` declares, and where the next line starts.
fn separator_line(text: &[u8], start: usize) -> Option<(u8, usize)> {
    let next = next_line(text, start)?;
    let line = &text[start..next];
    let (word, rest) = line.strip_prefix(b"\"").unwrap_or(line).split_at_checked(4)?;
    let (&delimiter, padding) = rest.split_first()?;
    let is_symbol =
        delimiter == b'\t' || delimiter == b' ' || (delimiter.is_ascii_punctuation() && delimiter != b'"');
    let is_alone = padding.iter().all(|&byte| byte == delimiter || b"\"\r\n ".contains(&byte));
    (word.eq_ignore_ascii_case(b"sep=") && is_symbol && is_alone).then_some((delimiter, next))
}

/// Notes on what was detected, where a person might have expected otherwise.
fn remarks(found: &Candidate, text: &[u8], diagnostics: &Diagnostics, first_row: Place) -> Vec<String> {
    let (settings, unit) = (diagnostics.settings, line_word(diagnostics.input));
    let first_line = format!("{unit} {}", first_row.line());
    let mut notes = Vec::new();
    let titles = &found.sample.rows[..found.top.titles];
    if !titles.is_empty() {
        let quoted = titles
            .iter()
            .take(5)
            .map(|row| format!("\"{}\"", diagnostics.row_excerpt(&text[row.bytes.clone()])));
        notes.push(format!(
            "skipped {} above the table, which starts at {first_line} (skip_rows decides otherwise): {}",
            counted(titles.len() as u64, &format!("title {unit}")),
            quoted.collect::<Vec<_>>().join(", ")
        ));
    }
    match found.top.first_row {
        _ if settings.header.is_some() => {}
        FirstRow::Data => notes.push(format!(
            "{first_line} reads as data, so the columns are named column_1, ...; if it is a header, set header = true"
        )),
        FirstRow::NamesWithNumbers => notes.push(format!(
            "{first_line} was taken as the header though it holds numbers or dates; if it is data, set header = false"
        )),
        FirstRow::Names | FirstRow::LikelyNames => {}
    }
    if let Some(rival) = found.rival {
        let rival = crate::settings::toml_string(&char::from(rival).to_string());
        notes.push(format!(
            "another delimiter fits the file too; if it is the right one, set delimiter = {rival}"
        ));
    }
    let dialect = found.sample.dialect;
    if settings.delimiter.is_none() && dialect.delimiter.is_none() && found.table().len() > 1 {
        let is_everywhere =
            |mark: &u8| found.table().iter().all(|row| text[row.bytes.clone()].trim_ascii().contains(mark));
        if let Some(&mark) = b"\x01\x1f~^: ".iter().find(|mark| is_everywhere(mark)) {
            let mark = crate::settings::toml_string(&char::from(mark).to_string());
            notes.push(format!("the file was read as one column; if it has more, set delimiter = {mark}"));
        }
    }
    notes
}

/// Calls `find` with ever longer tails of `range` until it gives an answer, which is a place in the
/// tail. It is told when the tail is the whole range.
fn search_tail(input: &Input, range: Range<u64>, find: impl Fn(&[u8]) -> Option<usize>) -> Result<u64> {
    let mut len = 4096;
    loop {
        let start = range.end.saturating_sub(len).max(range.start);
        match find(&input.read(start..range.end)?) {
            Some(at) => return Ok(start + at as u64),
            None if start == range.start => return Ok(start),
            None if len > MAX_RECORD as u64 => {
                return Err(Fault::Limit {
                    what: "what has to be left out at the end of the file".into(),
                    limit: "128 MiB".into(),
                });
            }
            None => len *= 8,
        }
    }
}

fn after_last_line_end(input: &Input) -> Result<u64> {
    search_tail(input, 0..input.len(), |tail| Some(memchr::memrchr2(b'\n', b'\r', tail)? + 1))
}

/// Where the data ends, once blank lines and `footer` other lines are taken off its end.
fn data_end(input: &Input, data: Range<u64>, dialect: Dialect, footer: u64) -> Result<u64> {
    let is_delimiter = |byte: u8| Some(byte) == dialect.delimiter;
    let is_blank = |byte: u8| byte.is_ascii_whitespace() && !is_delimiter(byte);
    search_tail(input, data, |tail| {
        let mut end = tail.len();
        let mut left = footer;
        while left > 0 {
            let last = tail[..end].iter().rposition(|&byte| !is_blank(byte) && !is_delimiter(byte))?;
            end = memchr::memrchr2(b'\n', b'\r', &tail[..last])?;
            left -= u64::from(Some(tail[end + 1]) != dialect.comment);
        }
        let last = tail[..end].iter().rposition(|&byte| !is_blank(byte))?;
        Some(next_line(tail, last).unwrap_or(tail.len()))
    })
}
