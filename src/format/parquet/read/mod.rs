//! Reads a Parquet source: its schema, and the rows of any row group from any row on.

mod arrow;
mod chunk;
mod glimpse;
mod page;
mod pages;
mod schema;

use std::io::BufReader;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use self::chunk::ChunkCursor;
use self::pages::{InUse, Pages};
use super::{MAGIC, damaged, thrift};
use crate::error::{Fault, Result};
use crate::format::column::{Leaf, Node, leaves};
use crate::format::input::{Input, Stream, library_fault, misnamed};
use crate::format::table::{Batch, Decoder, Group, Reach, TableSource, check_outline};

const ENCRYPTED_MAGIC: &[u8] = b"PARE";

pub(crate) struct ParquetSource {
    input: Arc<Input>,
    metadata: ParquetMetaData,
    schema: Vec<Node>,
    leaves: Vec<Leaf>,
    /// The footer gives pages their meaning, so it is part of every checksum.
    footer_checksum: u64,
    /// By row group.
    in_use: Mutex<Vec<(usize, Weak<InUse>)>>,
}

fn fault(error: ParquetError) -> Fault {
    library_fault("Parquet", &error)
}

impl ParquetSource {
    pub fn open(input: Input) -> Result<Self> {
        let footer = read_footer(&input)?;
        if thrift::names_encryption(&footer) {
            return Err(Fault::Encrypted);
        }
        let outline = thrift::schema_outline(&footer);
        // The library parses a schema by recursion, so its depth is checked first.
        check_outline(&outline.ok_or_else(|| damaged("its schema cannot be read"))?)?;
        let metadata = ParquetMetaDataReader::decode_metadata(&footer).map_err(fault)?;
        let schema = schema::convert(metadata.file_metadata())?;
        let leaves = leaves(&schema);
        let is_whole = |group: &parquet::file::metadata::RowGroupMetaData| {
            group.num_rows() >= 0 && group.num_columns() == leaves.len()
        };
        if !metadata.row_groups().iter().all(is_whole) {
            return Err(damaged("a row group does not match the schema"));
        }
        Ok(Self {
            input: Arc::new(input),
            metadata,
            schema,
            leaves,
            footer_checksum: crate::digest::checksum(&footer),
            in_use: Mutex::default(),
        })
    }

    fn pages_in_use(&self, group: usize) -> Arc<InUse> {
        let mut groups = self.in_use.lock();
        groups.retain(|(_, pages)| pages.strong_count() > 0);
        if let Some(pages) =
            groups.iter().filter(|(known, _)| *known == group).find_map(|(_, pages)| pages.upgrade())
        {
            return pages;
        }
        let pages: Arc<InUse> = self.leaves.iter().map(|_| Mutex::default()).collect();
        groups.push((group, Arc::downgrade(&pages)));
        pages
    }
}

fn read_footer(input: &Input) -> Result<Vec<u8>> {
    let start = input.read(0..32)?;
    if start.starts_with(ENCRYPTED_MAGIC) {
        return Err(Fault::Encrypted);
    }
    if !start.starts_with(MAGIC) {
        return Err(misnamed("Parquet", &start));
    }
    let end = input.len().saturating_sub(8);
    let tail = input.read(end..input.len())?;
    let Some((len, MAGIC)) = tail.split_first_chunk().filter(|_| end > 0) else {
        return Err(damaged("it has no footer, as when it is still being written"));
    };
    let start = end.checked_sub(u32::from_le_bytes(*len).into());
    input.read(start.ok_or_else(|| damaged("its footer is longer than the file"))?..end)
}

impl TableSource for ParquetSource {
    fn schema(&self) -> &[Node] {
        &self.schema
    }

    fn groups(&self) -> Vec<Group> {
        /// Row groups up to this size are decoded in one piece.
        const PIECE_BYTES: u64 = 32 << 20;
        let groups = self.metadata.row_groups().iter().map(|group| {
            let rows = if self.leaves.is_empty() { 0 } else { group.num_rows() as u64 };
            let sizes = group.columns().iter().map(|chunk| chunk.uncompressed_size().max(0) as u64);
            let pieces = 1 + sizes.fold(0, u64::saturating_add) / PIECE_BYTES;
            Group { rows, piece_rows: rows.div_ceil(pieces) }
        });
        groups.collect()
    }

    fn decoder(&self, group: usize, reach: Reach) -> Result<Box<dyn Decoder>> {
        let in_use = self.pages_in_use(group);
        let group = self.metadata.row_group(group);
        let cursors = group.columns().iter().zip(&self.leaves).enumerate().map(|(column, (chunk, leaf))| {
            if chunk.file_path().is_some() {
                return Err(damaged("its values are kept in another file"));
            }
            // Some writers give an offset of zero for a dictionary that is not there.
            let dictionary = chunk.dictionary_page_offset().filter(|&offset| offset > 0);
            let chunk = chunk.clone().into_builder().set_dictionary_page_offset(dictionary);
            let chunk = chunk.build().map_err(fault)?;
            let rows = group.num_rows() as usize;
            let pages = SerializedPageReader::new(self.input.clone(), &chunk, rows, None);
            let entries_per_row = chunk.num_values().max(0) as usize / rows.max(1);
            let mut pages = Pages::new(pages.map_err(fault)?, in_use.clone(), column);
            pages.glimpse =
                (reach == Reach::FirstRows).then(|| glimpse::first_page(&self.input, &chunk)).flatten();
            Ok(ChunkCursor::new(pages, leaf, entries_per_row, reach))
        });
        Ok(Box::new(RowGroupDecoder {
            cursors: cursors.collect::<Result<_>>()?,
            footer_checksum: self.footer_checksum,
        }))
    }
}

struct RowGroupDecoder {
    cursors: Vec<ChunkCursor>,
    footer_checksum: u64,
}

impl Decoder for RowGroupDecoder {
    fn skip(&mut self, rows: u64) -> Result<()> {
        // Reading starts with the first column, so two decoders that share pages each load half.
        self.cursors.iter_mut().rev().try_for_each(|cursor| cursor.skip(rows))
    }

    fn read(&mut self, most: usize, batch: &mut Batch) -> Result<usize> {
        /// Keeps a batch small when dictionaries or lists make its rows long.
        const BATCH_BYTES: usize = 4 << 20;
        /// A batch this small stays in the processor's cache, which is worth going down to `FEW_ROWS` for.
        const QUICK_BYTES: usize = 64 << 10;
        const FEW_ROWS: usize = 128;
        let (mut rows, mut row_bytes) = (most, 1);
        for cursor in &mut self.cursors {
            rows = rows.min(cursor.rows_at_hand()?);
            row_bytes += cursor.row_bytes();
        }
        rows = rows.min(1 + BATCH_BYTES / row_bytes).min(FEW_ROWS.max(QUICK_BYTES / row_bytes));
        batch.resize_with(self.cursors.len(), Default::default);
        for (cursor, leaf) in self.cursors.iter_mut().zip(batch) {
            cursor.read(rows, leaf)?;
        }
        Ok(rows)
    }

    fn take_checksum(&mut self) -> u64 {
        let sums = self.cursors.iter_mut().map(ChunkCursor::take_checksum);
        sums.fold(self.footer_checksum, |sum, next| sum.rotate_left(1).wrapping_add(next))
    }

    fn weight(&self) -> usize {
        self.cursors.iter().map(ChunkCursor::weight).sum()
    }
}

impl Length for Input {
    fn len(&self) -> u64 {
        Input::len(self)
    }
}

impl ChunkReader for Input {
    type T = BufReader<Stream>;

    /// Only page headers are read this way.
    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::with_capacity(512, self.stream(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let bytes = self.read(start..start.saturating_add(length as u64));
        match bytes.map_err(|fault| ParquetError::External(fault.into()))? {
            bytes if bytes.len() == length => Ok(bytes.into()),
            _ => Err(ParquetError::EOF("a page runs past the end of the file".into())),
        }
    }
}
