//! The decompressed pages of a column chunk, shared by the decoders that are in it at the same time.
//!
//! Some writers put a whole chunk in one page. Without sharing, each worker in such a row group would
//! decompress, and hold, all of it.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::file::serialized_reader::SerializedPageReader;

use super::fault;
use super::page::PageValues;
use crate::digest::checksum;
use crate::error::Result;
use crate::format::column::{Physical, Values};
use crate::format::input::Input;

pub(super) struct Loaded {
    pub content: Content,
    pub len: usize,
    pub checksum: u64,
}

pub(super) enum Content {
    Dictionary { entries: Arc<Values>, longest: usize },
    Data(Page),
}

/// For each column of a row group, the pages that some decoder holds, by their place in the chunk.
pub(super) type InUse = [Mutex<Vec<(usize, Weak<Loaded>)>>];

pub(super) struct Pages {
    reader: SerializedPageReader<Input>,
    in_use: Arc<InUse>,
    column: usize,
    passed: usize,
    /// Stands in for the first data page.
    pub glimpse: Option<Page>,
}

impl Pages {
    pub fn new(reader: SerializedPageReader<Input>, in_use: Arc<InUse>, column: usize) -> Self {
        Self { reader, in_use, column, passed: 0, glimpse: None }
    }

    pub fn peek(&mut self) -> Result<Option<PageMetadata>> {
        self.reader.peek_next_page().map_err(fault)
    }

    pub fn skip(&mut self) -> Result<()> {
        self.passed += 1;
        self.reader.skip_next_page().map_err(fault)
    }

    pub fn next(&mut self, physical: Physical) -> Result<Option<Arc<Loaded>>> {
        // Peeking passes over index pages, so that all decoders count pages alike.
        let Some(next) = self.peek()? else {
            return Ok(None);
        };
        if let Some(page) = self.glimpse.take_if(|_| !next.is_dict) {
            let loaded = Loaded { len: page.buffer().len(), checksum: 0, content: Content::Data(page) };
            return self.skip().map(|()| Some(Arc::new(loaded)));
        }
        let in_use = self.in_use.clone();
        let mut in_use = in_use[self.column].lock();
        if let Some(loaded) =
            in_use.iter().filter(|(place, _)| *place == self.passed).find_map(|(_, page)| page.upgrade())
        {
            return self.skip().map(|()| Some(loaded));
        }
        let Some(page) = self.reader.get_next_page().map_err(fault)? else {
            return Ok(None);
        };
        let (len, checksum) = (page.buffer().len(), checksum(page.buffer()));
        let content = match page {
            Page::DictionaryPage { buf, num_values, .. } => {
                let mut entries = Values::default();
                PageValues::plain(buf, physical).read(physical, num_values as usize, None, &mut entries)?;
                let longest = entries.strings.iter().map(<[u8]>::len).max().unwrap_or(0);
                Content::Dictionary { entries: Arc::new(entries), longest }
            }
            page => Content::Data(page),
        };
        let loaded = Arc::new(Loaded { content, len, checksum });
        in_use.retain(|(_, page)| page.strong_count() > 0);
        in_use.push((self.passed, Arc::downgrade(&loaded)));
        self.passed += 1;
        Ok(Some(loaded))
    }
}
