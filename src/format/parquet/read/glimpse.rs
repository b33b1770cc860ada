//! The start of a column chunk whose first page is huge, for `head`.
//!
//! Some writers put a hundred megabytes in one page, and pages are otherwise decompressed whole.

use std::io::Read;

use super::codec::Codec;
use super::header::{Encoding, Header, Levels};
use crate::format::parquet::thrift::{put_varint, take_varint};
use crate::model::Input;

/// How much of the page is decompressed.
const GLIMPSE: usize = 512 << 10;

/// The data page whose stored bytes begin at `body`, cut short. Reading past the cut fails as it does
/// in a damaged page. `None` for a page that should be read whole.
pub(super) fn start_of_page(input: &Input, body: u64, header: &Header, codec: Codec) -> Option<Vec<u8>> {
    let reads_in_order = matches!(header.levels, Levels::Inline { def: Encoding::Rle, .. })
        && matches!(header.encoding, Encoding::Plain | Encoding::Dictionary);
    if !reads_in_order || header.len <= 4 * GLIMPSE {
        return None;
    }
    let stored = input.read(body..body + header.stored_len.min(2 * GLIMPSE) as u64).ok()?;
    match codec {
        Codec::None => Some(stored),
        Codec::Snappy => snappy_start(&stored),
        Codec::Zstd => {
            let mut start = Vec::new();
            zstd::Decoder::new(&stored[..]).ok()?.take(GLIMPSE as u64).read_to_end(&mut start).ok()?;
            Some(start)
        }
        Codec::Gzip | Codec::Brotli | Codec::Lz4Hadoop | Codec::Lz4Raw => None,
    }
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
