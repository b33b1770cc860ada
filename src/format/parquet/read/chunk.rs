//! Walks one column chunk row by row, across its pages.

use std::sync::Arc;

use parquet::column::page::{Page, PageReader};
use parquet::file::serialized_reader::SerializedPageReader;

use super::fault;
use super::page::{DataPage, PageValues, read_indices};
use crate::digest::checksum;
use crate::error::{Fault, Result};
use crate::format::column::{Column, Depth, Leaf, Physical, Values};
use crate::format::input::Input;
use crate::format::parquet::damaged;
use crate::format::table::LeafBatch;

pub(super) struct ChunkCursor {
    pages: SerializedPageReader<Input>,
    physical: Physical,
    depth: Depth,
    entries_per_row: usize,
    dictionary: Option<Arc<Values>>,
    longest_entry: usize,
    dictionary_checksum: u64,
    page: DataPage,
    page_len: usize,
    page_checksum: u64,
    /// Repetition levels of this page that were decoded to find the end of a row.
    rep_ahead: std::collections::VecDeque<u8>,
    /// The sum over the pages that rows were read from, and whether this page is in it.
    used_checksum: u64,
    page_is_used: bool,
}

fn too_few_rows() -> Fault {
    damaged("a column has fewer rows than its row group")
}

impl ChunkCursor {
    pub fn new(pages: SerializedPageReader<Input>, leaf: &Leaf, entries_per_row: usize) -> Self {
        Self {
            pages,
            physical: leaf.kind.physical,
            depth: leaf.depth,
            entries_per_row,
            dictionary: None,
            longest_entry: 0,
            dictionary_checksum: 0,
            page: DataPage::default(),
            page_len: 0,
            page_checksum: 0,
            rep_ahead: Default::default(),
            used_checksum: 0,
            page_is_used: false,
        }
    }

    /// Loads one more page of either kind. Returns false at the end of the chunk.
    fn load_page(&mut self) -> Result<bool> {
        self.page = DataPage::default();
        let Some(page) = self.pages.get_next_page().map_err(fault)? else {
            return Ok(false);
        };
        let sum = checksum(page.buffer());
        if let Page::DictionaryPage { buf, num_values, .. } = page {
            let mut entries = Values::default();
            PageValues::plain(buf, self.physical).read(
                self.physical,
                num_values as usize,
                None,
                &mut entries,
            )?;
            self.longest_entry = entries.strings.iter().map(<[u8]>::len).max().unwrap_or(0);
            (self.dictionary, self.dictionary_checksum) = (Some(Arc::new(entries)), sum);
        } else {
            self.page = DataPage::new(&page, self.physical, self.depth)?;
            (self.page_len, self.page_checksum, self.page_is_used) = (page.buffer().len(), sum, false);
        }
        Ok(true)
    }

    /// Makes sure that the page has an entry left. Returns false at the end of the chunk.
    fn has_entries(&mut self) -> Result<bool> {
        while self.page.entries_left == 0 {
            if !self.load_page()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// How many rows one `read` may ask for. A flat column is read a page at a time, so that its
    /// values are either all indices or all spelled out.
    pub fn rows_at_hand(&mut self) -> Result<usize> {
        match (self.has_entries()?, self.depth.rep) {
            (false, _) => Err(too_few_rows()),
            (true, 0) => Ok(self.page.entries_left),
            (true, _) => Ok(usize::MAX),
        }
    }

    /// A guess at the bytes of one row.
    pub fn row_bytes(&self) -> usize {
        let value = self.longest_entry.max(self.page_len / self.page.entries_left.max(1024)).max(8);
        value.saturating_mul(self.entries_per_row.clamp(1, 1 << 24))
    }

    pub fn read(&mut self, rows: usize, batch: &mut LeafBatch) -> Result<()> {
        batch.clear();
        if self.depth.rep > 0 {
            return self.read_repeated(rows, &mut batch.column);
        }
        self.use_page();
        let count = self.read_def(rows, &mut batch.column.def)?;
        if let (PageValues::Indices(decoder), Some(dictionary)) = (&mut self.page.values, &self.dictionary) {
            batch.dictionary = Some(dictionary.clone());
            return read_indices(decoder, count, dictionary.len(), &mut batch.indices);
        }
        self.page.values.read(self.physical, count, None, &mut batch.column.values)
    }

    /// Takes `entries` off the page and returns how many of them have a value. In a flat column
    /// their levels are left out if all do.
    fn read_def(&mut self, entries: usize, def: &mut Vec<u8>) -> Result<usize> {
        self.page.entries_left -= entries;
        let Depth { def: highest, rep } = self.depth;
        if highest == 0 || (rep == 0 && self.page.def.skip_run_of(highest.into(), entries)?) {
            return Ok(entries);
        }
        let start = def.len();
        self.page.def.read(entries, def, |level| level as u8)?;
        if def[start..].iter().any(|&level| level > highest) {
            return Err(damaged("a definition level is deeper than the schema"));
        }
        Ok(memchr::memchr_iter(highest, &def[start..]).count())
    }

    fn read_repeated(&mut self, rows: usize, column: &mut Column) -> Result<()> {
        let mut rows_left = rows;
        while self.has_entries()? {
            if self.rep_ahead.is_empty() {
                let mut levels = Vec::new();
                self.page.rep.read(self.page.entries_left.min(4096), &mut levels, |level| level as u8)?;
                self.rep_ahead = levels.into();
            }
            let is_past_last_row = |&level: &u8| {
                let is_past = level == 0 && rows_left == 0;
                rows_left -= usize::from(level == 0 && !is_past);
                is_past
            };
            let row_end = self.rep_ahead.iter().position(is_past_last_row);
            let entries = row_end.unwrap_or(self.rep_ahead.len());
            if entries > 0 {
                self.use_page();
                column.rep.extend(self.rep_ahead.drain(..entries));
                let count = self.read_def(entries, &mut column.def)?;
                self.page.values.read(
                    self.physical,
                    count,
                    self.dictionary.as_deref(),
                    &mut column.values,
                )?;
            }
            if row_end.is_some() {
                break;
            }
        }
        if rows_left > 0 { Err(too_few_rows()) } else { Ok(()) }
    }

    pub fn skip(&mut self, mut rows: u64) -> Result<()> {
        let mut skipped = Column::default();
        while rows > 0 {
            if self.page.entries_left == 0 {
                let next = self.pages.peek_next_page().map_err(fault)?.ok_or_else(too_few_rows)?;
                let page_rows = if self.depth.rep == 0 { next.num_levels } else { next.num_rows };
                match page_rows.filter(|&page_rows| !next.is_dict && page_rows as u64 <= rows) {
                    Some(page_rows) => {
                        self.pages.skip_next_page().map_err(fault)?;
                        rows -= page_rows as u64;
                    }
                    None => _ = self.load_page()?,
                }
                continue;
            }
            skipped.clear();
            let step = if self.depth.rep > 0 {
                let step = rows.min(1 + 65_536 / self.row_bytes() as u64) as usize;
                self.read_repeated(step, &mut skipped)?;
                step
            } else {
                let step = rows.min(self.page.entries_left.min(65_536) as u64) as usize;
                let count = self.read_def(step, &mut skipped.def)?;
                self.page.values.skip(self.physical, count)?;
                step
            };
            rows -= step as u64;
        }
        Ok(())
    }

    fn use_page(&mut self) {
        if !std::mem::replace(&mut self.page_is_used, true) {
            self.used_checksum = self.used_checksum.rotate_left(1).wrapping_add(self.page_checksum);
        }
    }

    pub fn take_checksum(&mut self) -> u64 {
        self.page_is_used = false;
        std::mem::take(&mut self.used_checksum) ^ self.dictionary_checksum
    }

    pub fn weight(&self) -> usize {
        let entries = self.dictionary.as_deref();
        // A dictionary is held twice: as values, and as text.
        self.page_len + entries.map_or(0, |entries| 32 * entries.len() + 2 * entries.strings.data.len())
    }
}
