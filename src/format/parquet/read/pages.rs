//! The decompressed pages of a column chunk, shared by the decoders that are in it at the same time.
//!
//! Some writers put a whole chunk in one page. Without sharing, each worker in such a row group would
//! decompress, and hold, all of it.

use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;

use super::codec::Codec;
use super::footer::Chunk;
use super::glimpse;
use super::header::{Encoding, Header, Levels, PageKind};
use super::page::PageValues;
use crate::digest::checksum;
use crate::error::Result;
use crate::format::parquet::damaged;
use crate::format::parquet::thrift::Reader;
use crate::model::{Input, Physical, Values};

const LONGEST_HEADER: u64 = 128 << 20;
/// Once no more than this is left of a chunk, it is read in one call. Until then, each page takes two.
const SMALL_REST: u64 = 64 << 10;

pub(super) struct Loaded {
    pub content: Content,
    pub len: usize,
    pub checksum: u64,
}

pub(super) enum Content {
    Dictionary { entries: Arc<Values>, longest: usize },
    Data(Header, Bytes),
}

/// For each column of a row group, the pages that some decoder holds, by their offset in the file.
pub(super) type InUse = [Mutex<Vec<(u64, Weak<Loaded>)>>];

pub(super) struct Pages {
    input: Arc<Input>,
    codec: Codec,
    /// Where the next header is, or the next page's bytes once its header is `peeked`.
    offset: u64,
    peeked: Option<Header>,
    /// The stored bytes from `offset` on, as far as they have been read.
    ahead: Bytes,
    /// Where the footer says that the chunk ends, and how far it can really reach.
    stated_end: u64,
    end: u64,
    /// Those in the whole chunk, and those in the pages that were passed.
    entries: u64,
    entries_passed: u64,
    in_use: Arc<InUse>,
    column: usize,
    /// Whether the start of the first data page may stand in for it.
    pub may_glimpse: bool,
}

impl Pages {
    /// The chunk may be up to `slack` bytes longer than the footer says.
    pub fn new(
        input: Arc<Input>,
        chunk: &Chunk,
        slack: u64,
        in_use: Arc<InUse>,
        column: usize,
    ) -> Result<Self> {
        if chunk.is_elsewhere {
            return Err(damaged("its values are kept in another file"));
        }
        let stated_end = chunk.start + chunk.stored_len;
        Ok(Self {
            codec: Codec::of(chunk.codec)?,
            offset: chunk.start,
            peeked: None,
            ahead: Bytes::new(),
            stated_end,
            end: stated_end.saturating_add(slack).min(input.len()),
            entries: chunk.entries,
            entries_passed: 0,
            input,
            in_use,
            column,
            may_glimpse: false,
        })
    }

    /// The header of the next data or dictionary page.
    pub fn peek(&mut self) -> Result<Option<Header>> {
        while self.peeked.is_none() {
            if self.offset >= self.end
                || (self.offset >= self.stated_end && self.entries_passed >= self.entries)
            {
                break;
            }
            let header = self.take_header()?;
            if header.stored_len as u64 > self.end - self.offset {
                return Err(damaged("a page runs past the end of its column"));
            }
            match header.kind {
                PageKind::Index => self.skip(&header),
                PageKind::Data | PageKind::Dictionary => self.peeked = Some(header),
            }
        }
        Ok(self.peeked)
    }

    /// A header does not tell its length, and its statistics can hold whole values.
    fn take_header(&mut self) -> Result<Header> {
        let left = self.end - self.offset;
        let mut guess = if left <= SMALL_REST { left } else { 512 };
        loop {
            let mut reader = Reader { rest: &self.ahead };
            if let Some(header) = Header::take(&mut reader) {
                self.advance(self.ahead.len() - reader.rest.len());
                return Ok(header);
            }
            if self.ahead.len() as u64 >= left.min(LONGEST_HEADER) {
                return Err(damaged("the header of a page cannot be read"));
            }
            self.ahead = self.input.read(self.offset..self.offset + guess.min(left))?.into();
            guess *= 8;
        }
    }

    /// The memory that it holds apart from its pages.
    pub fn weight(&self) -> usize {
        self.ahead.len()
    }

    fn advance(&mut self, len: usize) {
        self.offset += len as u64;
        self.ahead = if len < self.ahead.len() { self.ahead.slice(len..) } else { Bytes::new() };
    }

    /// Passes over the page that was peeked at.
    pub fn skip(&mut self, header: &Header) {
        self.peeked = None;
        self.advance(header.stored_len);
        if header.kind == PageKind::Data {
            self.entries_passed += header.entries as u64;
        }
    }

    pub fn next(&mut self, physical: Physical) -> Result<Option<Arc<Loaded>>> {
        let Some(header) = self.peek()? else {
            return Ok(None);
        };
        let (body, is_first) = (self.offset, self.entries_passed == 0);
        let at_hand = (header.stored_len <= self.ahead.len()).then(|| self.ahead.slice(..header.stored_len));
        self.skip(&header);
        if self.may_glimpse
            && is_first
            && header.kind == PageKind::Data
            && let Some(start) = glimpse::start_of_page(&self.input, body, &header, self.codec)
        {
            let loaded =
                Loaded { len: start.len(), checksum: 0, content: Content::Data(header, start.into()) };
            return Ok(Some(Arc::new(loaded)));
        }
        let mut in_use = self.in_use[self.column].lock();
        let shared = in_use.iter().filter(|(offset, _)| *offset == body).find_map(|(_, page)| page.upgrade());
        if shared.is_some() {
            return Ok(shared);
        }
        let stored = match at_hand {
            Some(stored) => stored,
            None => self.input.read(body..body + header.stored_len as u64)?.into(),
        };
        let checksum = checksum(&stored);
        let bytes = self.unpack(stored, &header)?;
        let len = bytes.len();
        let content = match header.kind {
            PageKind::Dictionary => dictionary(&header, bytes, physical)?,
            PageKind::Data | PageKind::Index => Content::Data(header, bytes),
        };
        let loaded = Arc::new(Loaded { content, len, checksum });
        in_use.retain(|(_, page)| page.strong_count() > 0);
        in_use.push((body, Arc::downgrade(&loaded)));
        Ok(Some(loaded))
    }

    fn unpack(&self, stored: Bytes, header: &Header) -> Result<Bytes> {
        if let Some(expected) = header.crc {
            let mut crc = flate2::Crc::new();
            crc.update(&stored);
            if crc.sum() != expected {
                return Err(damaged("a page does not match its checksum"));
            }
        }
        let (codec, plain_len) = match header.levels {
            Levels::Inline { .. } => (self.codec, 0),
            Levels::Apart { are_values_compressed: false, .. } => (Codec::None, 0),
            Levels::Apart { rep_len, def_len, .. } => (self.codec, rep_len + def_len),
        };
        codec.decompress(stored, plain_len, header.len)
    }
}

fn dictionary(header: &Header, bytes: Bytes, physical: Physical) -> Result<Content> {
    // Its entries differ, so only a lone one can take no room.
    if header.entries > 1 + bytes.len() {
        return Err(damaged("a dictionary has more entries than its page can hold"));
    }
    if !matches!(header.encoding, Encoding::Plain | Encoding::Dictionary) {
        return Err(damaged(format!("a dictionary is in the encoding {:?}", header.encoding)));
    }
    let mut entries = Values::default();
    if physical == Physical::Bytes {
        entries.strings.reserve(header.entries, bytes.len());
    }
    PageValues::plain(bytes, physical).read(physical, header.entries, None, &mut entries)?;
    let longest = entries.strings.iter().map(<[u8]>::len).max().unwrap_or(0);
    Ok(Content::Dictionary { entries: Arc::new(entries), longest })
}
