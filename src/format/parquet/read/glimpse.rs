//! The start of a column chunk whose first page is huge, for `head`.
//!
//! Some writers put a hundred megabytes in one page, and pages are otherwise decompressed whole.

use std::io::Read;

use super::codec::Codec;
use super::header::{Encoding, Header, Levels};
use super::snappy;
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
        Codec::Snappy => snappy::unpack_start(&stored, GLIMPSE),
        Codec::Zstd => {
            let mut start = Vec::new();
            zstd::Decoder::new(&stored[..]).ok()?.take(GLIMPSE as u64).read_to_end(&mut start).ok()?;
            Some(start)
        }
        Codec::Gzip | Codec::Brotli | Codec::Lz4Hadoop | Codec::Lz4Raw => None,
    }
}
