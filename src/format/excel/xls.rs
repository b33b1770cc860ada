//! `.xls`: a compound file, one stream of which is a run of BIFF records.
//!
//! `calamine` loads every sheet at once, spells out every formula, and copies a shared string into each cell that
//! has it. So it is given a copy of the stream with one sheet and no formulas' text, whose strings were added up.

use std::io::{self, BufReader, Cursor, Read, Write};
use std::ops::Range;

use calamine::{Data, DataRef, Reader, Xls, XlsError, XlsOptions};
use cfb::CompoundFile;

use super::rows::{Position, Rows};
use super::sheets::SheetEntry;
use super::values::DateSystem;
use super::{FORMAT, past_limit};
use crate::error::{Fault, Result};
use crate::model::{Input, library_fault};

pub(super) const MAGIC: &[u8] = b"\xd0\xcf\x11\xe0";
/// For the file, and for the characters in the cells of one sheet.
const MOST_BYTES: u64 = 128 << 20;
/// The rectangle around a sheet's values and the one around its formulas, together.
const MOST_CELLS: usize = 5_000_000;

const FORMULA: u16 = 0x0006;
const END: u16 = 0x000a;
const DEFINED_NAME: u16 = 0x0018;
const PASSWORD: u16 = 0x002f;
const CONTINUE: u16 = 0x003c;
const SHEET: u16 = 0x0085;
const SHARED_STRINGS: u16 = 0x00fc;
const SHARED_STRING_CELL: u16 = 0x00fd;
const FORMULA_TEXT_RESULT: u16 = 0x0207;
const BEGIN: u16 = 0x0809;
/// A kind that no record has, and that is passed over.
const UNKNOWN: u16 = 0xffff;

struct Record {
    kind: u16,
    start: usize,
    body: Range<usize>,
}

impl Record {
    fn at(stream: &[u8], start: usize) -> Result<Self> {
        let record = stream.get(start..).and_then(<[u8]>::first_chunk).map(|&[a, b, c, d]| {
            let len = usize::from(u16::from_le_bytes([c, d]));
            Self { kind: u16::from_le_bytes([a, b]), start, body: start + 4..start + 4 + len }
        });
        record.filter(|record| record.body.end <= stream.len()).ok_or_else(cut_short)
    }

    /// `N` bytes of its body.
    fn field<'a, const N: usize>(&self, stream: &'a mut [u8], offset: usize) -> Result<&'a mut [u8; N]> {
        stream[self.body.clone()].get_mut(offset..).and_then(<[u8]>::first_chunk_mut).ok_or_else(cut_short)
    }
}

fn cut_short() -> Fault {
    Fault::damaged(FORMAT, "a record is cut short")
}

fn io_fault(error: io::Error) -> Fault {
    library_fault(FORMAT, &error)
}

pub(super) struct Workbook {
    /// Every sheet in it has been pointed at the record that ends the globals, and so is empty.
    stream: Vec<u8>,
    globals_len: usize,
    /// The record of each sheet, and where its cells really start.
    sheets: Vec<(Record, u32)>,
    string_lengths: Vec<u16>,
}

impl Workbook {
    pub fn open(input: &Input) -> Result<Self> {
        let mut stream = workbook_stream(input)?;
        let (mut sheets, mut string_lengths) = (Vec::new(), Vec::new());
        let mut record = Record::at(&stream, 0)?;
        while record.kind != END {
            let next = Record::at(&stream, record.body.end)?;
            match record.kind {
                PASSWORD => return Err(Fault::Encrypted),
                DEFINED_NAME => stream[record.start..][..2].copy_from_slice(&UNKNOWN.to_le_bytes()),
                SHARED_STRINGS => string_lengths = shared_string_lengths(&stream, &record),
                SHEET => sheets.push((record, 0)),
                _ => {}
            }
            record = next;
        }
        for (sheet, start) in &mut sheets {
            let nowhere = (record.start as u32).to_le_bytes();
            *start = u32::from_le_bytes(std::mem::replace(sheet.field(&mut stream, 0)?, nowhere));
        }
        Ok(Self { stream, globals_len: record.body.end, sheets, string_lengths })
    }

    pub fn sheets(&self) -> Result<Vec<SheetEntry>> {
        Ok(SheetEntry::all_of(parse(&self.stream[..self.globals_len])?.sheets_metadata()))
    }

    pub async fn read(self, sheet: &SheetEntry, rows: &mut Rows) -> Result<()> {
        let mut book = parse(&self.stream_with(sheet.index)?)?;
        rows.date_system = DateSystem::new(book.has_1904_epoch());
        let cells = book.worksheet_range(&sheet.name).map_err(fault)?;
        drop(book);
        let corner = Position::from(cells.start().unwrap_or_default());
        for (row, column, value) in cells.used_cells() {
            let at = Position { row: corner.row + row as u64, column: corner.column + column as u64 };
            rows.put(at, &borrowed(value), false).await?;
        }
        Ok(())
    }

    /// The stream, with the cells of one sheet.
    fn stream_with(self, sheet: usize) -> Result<Vec<u8>> {
        let Self { mut stream, globals_len, sheets, string_lengths } = self;
        let found = sheets.get(sheet).filter(|(_, start)| *start as usize >= globals_len);
        let (sheet, start) = found.ok_or_else(|| Fault::damaged(FORMAT, "a sheet is out of place"))?;
        *sheet.field(&mut stream, 0)? = start.to_le_bytes();
        let (mut at, mut depth, mut characters, mut last_kind) = (*start as usize, 0, 0, UNKNOWN);
        loop {
            let record = Record::at(&stream, at)?;
            match record.kind {
                // A chart on the sheet has a beginning and an end of its own.
                BEGIN => depth += 1,
                END if depth > 1 => depth -= 1,
                END => return Ok(stream),
                // The length of its tokens. Its value comes before them.
                FORMULA => *record.field(&mut stream, 20)? = [0; 2],
                SHARED_STRING_CELL => {
                    let index = u32::from_le_bytes(*record.field(&mut stream, 6)?) as usize;
                    let len = string_lengths.get(index);
                    let len = len.ok_or_else(|| Fault::damaged(FORMAT, "a cell's text is missing"))?;
                    characters += u64::from(*len);
                }
                // The library would drop the rest of the text.
                CONTINUE if last_kind == FORMULA_TEXT_RESULT => {
                    return Err(past_limit("the text that a formula gives in an .xls sheet", "8 KiB"));
                }
                _ => {}
            }
            if characters > MOST_BYTES {
                return Err(past_limit("the text in an .xls sheet", format!("{MOST_BYTES} characters")));
            }
            (at, last_kind) = (record.body.end, record.kind);
        }
    }
}

fn workbook_stream(input: &Input) -> Result<Vec<u8>> {
    let mut file = CompoundFile::open(BufReader::new(input.stream(0))).map_err(io_fault)?;
    // That is how a workbook of the newer kinds is kept once it has a password.
    if file.exists("EncryptedPackage") {
        return Err(Fault::Encrypted);
    }
    let Some(name) = ["Workbook", "Book"].into_iter().find(|name| file.is_stream(name)) else {
        return Err(Fault::Misnamed {
            expected: FORMAT,
            found: "it is another kind of Office document".into(),
        });
    };
    if input.len() > MOST_BYTES {
        return Err(past_limit("the .xls file", format!("{} MiB", MOST_BYTES >> 20)));
    }
    let mut stream = Vec::new();
    file.open_stream(name)
        .and_then(|stored| stored.take(input.len()).read_to_end(&mut stream))
        .map_err(io_fault)?;
    Ok(stream)
}

fn parse(stream: &[u8]) -> Result<Xls<Cursor<Vec<u8>>>> {
    let wrapped = || {
        let mut file = CompoundFile::create(Cursor::new(Vec::new()))?;
        let mut stored = file.create_stream("Workbook")?;
        stored.write_all(stream)?;
        stored.flush()?;
        drop(stored);
        Ok(file.into_inner())
    };
    let mut options = XlsOptions::default();
    options.max_cells = MOST_CELLS;
    Xls::new_with_options(wrapped().map_err(io_fault)?, options).map_err(fault)
}

fn fault(error: XlsError) -> Fault {
    match error {
        XlsError::CellLimitExceeded { .. } => {
            past_limit("the number of cells that an .xls sheet spans", MOST_CELLS)
        }
        other => library_fault(FORMAT, &other),
    }
}

fn borrowed(value: &Data) -> DataRef<'_> {
    match value {
        Data::Empty => DataRef::Empty,
        Data::Int(number) => DataRef::Int(*number),
        Data::Float(number) => DataRef::Float(*number),
        Data::String(text) => DataRef::SharedString(text),
        Data::Bool(value) => DataRef::Bool(*value),
        Data::DateTime(days) => DataRef::DateTime(*days),
        Data::DateTimeIso(text) => DataRef::DateTimeIso(text.clone()),
        Data::DurationIso(text) => DataRef::DurationIso(text.clone()),
        Data::Error(error) => DataRef::Error(error.clone()),
    }
}

/// The number of characters in each shared string, as far as the table is whole.
fn shared_string_lengths(stream: &[u8], table: &Record) -> Vec<u16> {
    let mut bytes = Continued { stream, left: table.body.clone() };
    // The table starts with two counts, which need not be true.
    bytes.skip(8);
    std::iter::from_fn(|| bytes.skip_string()).collect()
}

/// The body of a record, and those of the records that continue it.
struct Continued<'a> {
    stream: &'a [u8],
    /// Of the current body.
    left: Range<usize>,
}

impl Continued<'_> {
    fn next_body(&mut self) -> Option<()> {
        self.left = Record::at(self.stream, self.left.end).ok().filter(|next| next.kind == CONTINUE)?.body;
        Some(())
    }

    fn skip(&mut self, mut len: usize) -> Option<()> {
        while len > self.left.len() {
            len -= self.left.len();
            self.next_body()?;
        }
        self.left.start += len;
        Some(())
    }

    fn number(&mut self, len: usize) -> Option<usize> {
        (0..len).try_fold(0, |number, place| {
            self.skip(1)?;
            Some(number | usize::from(self.stream[self.left.start - 1]) << (8 * place))
        })
    }

    fn skip_string(&mut self) -> Option<u16> {
        let (len, mut flags) = (self.number(2)?, self.number(1)?);
        let runs = self.number(if flags & 8 != 0 { 2 } else { 0 })?;
        let phonetics = self.number(if flags & 4 != 0 { 4 } else { 0 })?;
        let mut left = len;
        loop {
            let width = 1 + (flags & 1);
            let here = left.min(self.left.len() / width);
            self.left.start += here * width;
            left -= here;
            if left == 0 {
                self.skip(4 * runs + phonetics)?;
                return Some(len as u16);
            }
            // Characters that go on in the next record say again how wide they are.
            self.next_body()?;
            flags = self.number(1)?;
        }
    }
}
