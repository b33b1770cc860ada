//! Decodes the levels and values of one data page, a few at a time.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::basic::{Encoding, Repetition, Type as Stored};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{self as stored, AsBytes, DataType};
use parquet::schema::types::{ColumnDescriptor, ColumnPath, Type};

use super::fault;
use crate::error::Result;
use crate::format::column::{Depth, Physical, Values};
use crate::format::parquet::damaged;
use crate::format::parquet::hybrid::{Decoder, width_of};

#[derive(Default)]
pub(super) struct DataPage {
    pub entries_left: usize,
    pub def: Decoder,
    pub rep: Decoder,
    pub values: PageValues,
}

pub(super) enum PageValues {
    Plain(Bytes),
    Indices(Decoder),
    Bits(Decoder),
    /// In an encoding that the library decodes.
    Other(Box<dyn OtherEncoding>),
}

impl Default for PageValues {
    fn default() -> Self {
        Self::Plain(Bytes::new())
    }
}

fn split(buffer: &mut Bytes, len: usize) -> Result<Bytes> {
    if len > buffer.len() {
        return Err(damaged("a page ends before its last value"));
    }
    Ok(buffer.split_to(len))
}

/// Splits off bytes that have their length before them.
fn split_counted(buffer: &mut Bytes) -> Result<Bytes> {
    let len = split(buffer, 4)?.get_u32_le();
    split(buffer, len as usize)
}

impl DataPage {
    pub fn new(page: &Page, physical: Physical, depth: Depth) -> Result<Self> {
        let mut buffer = page.buffer().clone();
        let entries = page.num_values() as usize;
        let (rep, def) = match *page {
            Page::DataPage { rep_level_encoding, def_level_encoding, .. } => (
                levels(&mut buffer, rep_level_encoding, depth.rep, entries)?,
                levels(&mut buffer, def_level_encoding, depth.def, entries)?,
            ),
            Page::DataPageV2 { rep_levels_byte_len: rep, def_levels_byte_len: def, .. } => (
                Decoder::new(split(&mut buffer, rep as usize)?, width_of(depth.rep.into()))?,
                Decoder::new(split(&mut buffer, def as usize)?, width_of(depth.def.into()))?,
            ),
            Page::DictionaryPage { .. } => return Err(damaged("a dictionary follows a data page")),
        };
        let values = match page.encoding() {
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                let width = buffer.try_get_u8().unwrap_or(0);
                PageValues::Indices(Decoder::new(buffer, width.into())?)
            }
            // A page of nulls alone may leave its values out altogether.
            _ if buffer.is_empty() => PageValues::Plain(buffer),
            Encoding::PLAIN => PageValues::plain(buffer, physical),
            Encoding::RLE if physical == Physical::Bool => {
                PageValues::Bits(Decoder::new(split_counted(&mut buffer)?, 1)?)
            }
            encoding => PageValues::Other(other_encoding(buffer, encoding, physical, entries)?),
        };
        Ok(Self { entries_left: entries, def, rep, values })
    }
}

fn levels(buffer: &mut Bytes, encoding: Encoding, highest: u8, entries: usize) -> Result<Decoder> {
    let width = width_of(highest.into());
    match encoding {
        _ if highest == 0 => Ok(Decoder::default()),
        Encoding::RLE => Decoder::new(split_counted(buffer)?, width),
        // The first writers packed levels with the highest bit first.
        _ => {
            let bytes = split(buffer, (entries * width as usize).div_ceil(8))?;
            let bit = |at: usize| bytes[at / 8] >> (7 - at % 8) & 1;
            let bits_of = |entry: usize| entry * width as usize..(entry + 1) * width as usize;
            let levels = (0..entries).map(|entry| bits_of(entry).fold(0, |level, at| level << 1 | bit(at)));
            Ok(Decoder::packed(levels.collect(), 8))
        }
    }
}

impl PageValues {
    pub fn plain(buffer: Bytes, physical: Physical) -> Self {
        match physical {
            Physical::Bool => Self::Bits(Decoder::packed(buffer, 1)),
            _ => Self::Plain(buffer),
        }
    }

    /// Appends the next `count` values to `out`, looking indices up in `dictionary`.
    pub fn read(
        &mut self,
        physical: Physical,
        count: usize,
        dictionary: Option<&Values>,
        out: &mut Values,
    ) -> Result<()> {
        match self {
            Self::Plain(buffer) => read_plain(buffer, physical, count, out),
            Self::Bits(bits) => bits.read(count, &mut out.words, u64::from),
            Self::Other(values) => values.read(count, physical, out),
            Self::Indices(decoder) => {
                let mut indices = Vec::new();
                read_indices(decoder, count, dictionary.map_or(0, Values::len), &mut indices)?;
                if let Some(dictionary) = dictionary {
                    out.extend_picked(dictionary, &indices);
                }
                Ok(())
            }
        }
    }

    pub fn skip(&mut self, physical: Physical, count: usize) -> Result<()> {
        match (self, plain_width(physical)) {
            (Self::Plain(buffer), Some(width)) => split(buffer, count * width).map(drop),
            (Self::Plain(buffer), None) => each_string(buffer, count, |_, _| {}),
            (Self::Indices(decoder) | Self::Bits(decoder), _) => decoder.skip(count),
            (Self::Other(values), _) => values.read(count, physical, &mut Values::default()),
        }
    }
}

/// Appends `count` indices to `out`, all less than `entries`.
pub(super) fn read_indices(
    decoder: &mut Decoder,
    count: usize,
    entries: usize,
    out: &mut Vec<u32>,
) -> Result<()> {
    decoder.read(count, out, |index| index)?;
    let entries = entries.min(u32::MAX as usize) as u32;
    if out.iter().fold(false, |past, &index| past | (index >= entries)) {
        return Err(damaged("a page refers past the end of its dictionary"));
    }
    Ok(())
}

fn plain_width(physical: Physical) -> Option<usize> {
    match physical {
        Physical::Bool => Some(1),
        Physical::Int32 | Physical::Float => Some(4),
        Physical::Int64 | Physical::Double => Some(8),
        Physical::Int96 => Some(12),
        Physical::Fixed(width) => Some(width),
        Physical::Bytes => None,
    }
}

fn read_plain(buffer: &mut Bytes, physical: Physical, count: usize, out: &mut Values) -> Result<()> {
    let Some(width) = plain_width(physical) else {
        return each_string(buffer, count, |bytes, range| out.strings.push_from(bytes, range));
    };
    let bytes = split(buffer, count.saturating_mul(width))?;
    if !physical.is_word() {
        let start = out.strings.data.len();
        out.strings.data.extend_from_slice(&bytes);
        out.strings.ends.extend((1..=count).map(|at| start + at * width));
    } else if width == 4 {
        out.words.extend(bytes.as_chunks().0.iter().map(|&word| i64::from(i32::from_le_bytes(word)) as u64));
    } else {
        out.words.extend(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
    }
    Ok(())
}

#[inline]
fn each_string(
    buffer: &mut Bytes,
    count: usize,
    mut take: impl FnMut(&[u8], std::ops::Range<usize>),
) -> Result<()> {
    let bytes = &buffer[..];
    let mut at = 0;
    for _ in 0..count {
        let len = bytes[at..].first_chunk().map(|len| u32::from_le_bytes(*len) as usize);
        let Some(end) = len.map(|len| at + 4 + len).filter(|&end| end <= bytes.len()) else {
            return Err(damaged("a page ends before its last value"));
        };
        take(bytes, at + 4..end);
        at = end;
    }
    buffer.advance(at);
    Ok(())
}

/// The delta encodings and BYTE_STREAM_SPLIT.
pub(super) trait OtherEncoding: Send {
    fn read(&mut self, count: usize, physical: Physical, out: &mut Values) -> Result<()>;
}

impl<T: DataType> OtherEncoding for ColumnReaderImpl<T> {
    fn read(&mut self, count: usize, physical: Physical, out: &mut Values) -> Result<()> {
        let mut values = Vec::new();
        self.read_records(count, None, None, &mut values).map_err(fault)?;
        if values.len() != count {
            return Err(damaged("a page ends before its last value"));
        }
        for bytes in values.iter().map(AsBytes::as_bytes) {
            match (physical.is_word(), bytes.try_into(), bytes.try_into()) {
                (true, Ok(word), _) if physical == Physical::Int32 => {
                    out.words.push(i64::from(u64::from_ne_bytes(word) as i32) as u64)
                }
                (true, Ok(word), _) => out.words.push(u64::from_ne_bytes(word)),
                (true, _, Ok(half)) => out.words.push(i64::from(i32::from_ne_bytes(half)) as u64),
                _ => out.strings.push(bytes),
            }
        }
        Ok(())
    }
}

/// Hands a page's values to the library as a column of their own, with no levels.
fn other_encoding(
    buf: Bytes,
    encoding: Encoding,
    physical: Physical,
    entries: usize,
) -> Result<Box<dyn OtherEncoding>> {
    fn reader<T: DataType>(page: Page, stored: Stored, width: usize) -> Result<Box<dyn OtherEncoding>> {
        let leaf = Type::primitive_type_builder("values", stored).with_repetition(Repetition::REQUIRED);
        let leaf = leaf.with_length(width as i32).build().map_err(fault)?;
        let column = ColumnDescriptor::new(Arc::new(leaf), 0, 0, ColumnPath::new(Vec::new()));
        Ok(Box::new(ColumnReaderImpl::<T>::new(Arc::new(column), Box::new(OnePage(Some(page))))))
    }
    let width = plain_width(physical).unwrap_or(0);
    let stored_values = buf.len().checked_div(width).filter(|_| encoding == Encoding::BYTE_STREAM_SPLIT);
    let page = Page::DataPage {
        num_values: stored_values.unwrap_or(entries) as u32,
        buf,
        encoding,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    };
    match physical {
        // DuckDB writes steps of 33 bits where the format has them wrap around. Cut to 32, both agree.
        Physical::Int32 if encoding == Encoding::DELTA_BINARY_PACKED => {
            reader::<stored::Int64Type>(page, Stored::INT64, width)
        }
        Physical::Int32 => reader::<stored::Int32Type>(page, Stored::INT32, width),
        Physical::Int64 => reader::<stored::Int64Type>(page, Stored::INT64, width),
        Physical::Float => reader::<stored::FloatType>(page, Stored::FLOAT, width),
        Physical::Double => reader::<stored::DoubleType>(page, Stored::DOUBLE, width),
        Physical::Bytes => reader::<stored::ByteArrayType>(page, Stored::BYTE_ARRAY, width),
        Physical::Fixed(_) => {
            reader::<stored::FixedLenByteArrayType>(page, Stored::FIXED_LEN_BYTE_ARRAY, width)
        }
        Physical::Bool | Physical::Int96 => {
            Err(damaged(format!("{physical:?} values are in the {encoding} encoding")))
        }
    }
}

struct OnePage(Option<Page>);

impl Iterator for OnePage {
    type Item = parquet::errors::Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageReader for OnePage {
    fn get_next_page(&mut self) -> parquet::errors::Result<Option<Page>> {
        Ok(self.0.take())
    }

    fn peek_next_page(&mut self) -> parquet::errors::Result<Option<PageMetadata>> {
        Ok(self.0.as_ref().map(|page| PageMetadata {
            num_rows: None,
            num_levels: Some(page.num_values() as usize),
            is_dict: false,
        }))
    }

    fn skip_next_page(&mut self) -> parquet::errors::Result<()> {
        self.0 = None;
        Ok(())
    }
}
