//! The start of a column chunk whose first page is huge, for `head`.
//!
//! Some writers put a hundred megabytes in one page, and the library decompresses pages whole.

use std::io::Read;

use parquet::basic::{Compression, Encoding};
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;

use crate::format::input::Input;
use crate::format::parquet::thrift::{put_varint, take_numbers, take_varint};

/// How much of the page is decompressed.
const GLIMPSE: usize = 512 << 10;
const HEADER: u64 = 16 << 10;

/// The first data page, cut short. Reading past the cut fails as it does in a damaged page. `None`
/// for a chunk that the library should read.
pub(super) fn first_page(input: &Input, chunk: &ColumnChunkMetaData) -> Option<Page> {
    let start = u64::try_from(chunk.data_page_offset()).ok()?;
    (chunk.column_descr().max_rep_level() == 0 && chunk.uncompressed_size() > 8 * GLIMPSE as i64)
        .then_some(())?;
    let header = input.read(start..start + HEADER).ok()?;
    let mut rest = &header[..];
    let fields = take_numbers(&mut rest)?;
    let field = |path: [u64; 2]| fields.iter().find(|(found, _)| *found == path).map(|(_, value)| *value);
    // A version 1 data page, with levels in runs. The numbers are those of `parquet.thrift`.
    (field([1, 0])? == 0 && field([5, 3])? == 3 && field([2, 0])? > 4 * GLIMPSE as u64).then_some(())?;
    let encoding = match field([5, 2])? {
        0 => Encoding::PLAIN,
        2 | 8 => Encoding::RLE_DICTIONARY,
        _ => return None,
    };
    let body = start + (header.len() - rest.len()) as u64;
    let stored = input.read(body..body + field([3, 0])?.min(2 * GLIMPSE as u64)).ok()?;
    let buf = match chunk.compression() {
        Compression::UNCOMPRESSED => stored,
        Compression::SNAPPY => snappy_start(&stored)?,
        Compression::ZSTD(_) => {
            let mut start = Vec::new();
            zstd::Decoder::new(&stored[..]).ok()?.take(GLIMPSE as u64).read_to_end(&mut start).ok()?;
            start
        }
        _ => return None,
    };
    Some(Page::DataPage {
        buf: buf.into(),
        num_values: field([5, 1])?.try_into().ok()?,
        encoding,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    })
}

/// Cuts a Snappy stream after a whole element, and decompresses that much as a stream of its own.
fn snappy_start(mut stream: &[u8]) -> Option<Vec<u8>> {
    take_varint(&mut stream)?;
    let (mut at, mut len) = (0, 0);
    while len < GLIMPSE {
        let tag = usize::from(*stream.get(at)?);
        let (stored, yields) = match (tag & 3, tag >> 2) {
            (0, short @ ..60) => (2 + short, 1 + short),
            (0, long) => {
                let digits = stream.get(at + 1..at + long - 58)?;
                let literal = 1 + digits.iter().rfold(0, |len, &byte| len << 8 | usize::from(byte));
                (1 + digits.len() + literal, literal)
            }
            (1, bits) => (2, 4 + bits % 8),
            (2, bits) => (3, 1 + bits),
            (_, bits) => (5, 1 + bits),
        };
        (at, len) = (at + stored, len + yields);
    }
    let mut cut = Vec::new();
    put_varint(&mut cut, len as u64);
    cut.extend(stream.get(..at)?);
    snap::raw::Decoder::new().decompress_vec(&cut).ok()
}
