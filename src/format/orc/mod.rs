//! Reads an ORC source, a stripe at a time, through `orc-rust`.

mod footer;
mod integers;
mod nanos;
mod schema;
mod shred;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use bytes::Bytes;
use orc_rust::compression::Compression;
use orc_rust::reader::ChunkReader;
use orc_rust::stripe::StripeMetadata;
use orc_rust::{ArrowReader, ArrowReaderBuilder};
use parking_lot::Mutex;

use super::column::{LeafType, Logical, Node, Physical, Unit};
use super::input::{Input, Stream, library_fault};
use super::table::{Batch, Decoder, Group, LeafBatch, Reach, TableSource};
use crate::digest::checksum;
use crate::error::{Fault, Result};
use crate::settings::Profile;

const BATCH_ROWS: usize = 1024;

fn damaged(detail: impl std::fmt::Display) -> Fault {
    Fault::damaged("ORC", detail)
}

fn fault(error: impl std::error::Error + 'static) -> Fault {
    library_fault("ORC", &error)
}

pub(crate) struct OrcSource {
    input: Input,
    stripes: Vec<StripeMetadata>,
    compression: Option<Compression>,
    /// The leaf of each timestamp column.
    timestamps: BTreeMap<u32, usize>,
    arrow: SchemaRef,
    schema: Arc<[Node]>,
    /// The leaves whose timestamps were found to have digits below a microsecond.
    finer: Arc<Mutex<BTreeSet<usize>>>,
}

impl OrcSource {
    /// Timestamps come as `target` has them, or else as INT96, which holds every one whole.
    pub fn open(input: Input, target: Option<&[Node]>) -> Result<Self> {
        let timestamps = footer::check(&input)?;
        let builder = ArrowReaderBuilder::try_new(Watched::new(&input)).map_err(fault)?;
        let metadata = builder.file_metadata();
        let (natural, arrow) = schema::convert(&builder.schema());
        Ok(Self {
            stripes: metadata.stripe_metadatas().to_vec(),
            compression: metadata.compression(),
            timestamps,
            input,
            arrow,
            schema: target.map_or(natural.into(), Into::into),
            finer: Arc::default(),
        })
    }

    /// The schema to try first for a Parquet twin.
    pub fn parquet_schema(&self, profile: Profile) -> Result<Vec<Node>> {
        let mut schema = self.schema.to_vec();
        schema::check_no_empty_struct(&schema)?;
        schema::retype(&mut schema, |_, leaf| match leaf.logical {
            Logical::Timestamp { .. } if profile == Profile::Hive => LeafType::INT96,
            Logical::Timestamp { utc, .. } => LeafType::timestamp(Unit::Micros, utc),
            _ => leaf,
        });
        Ok(schema)
    }
}

impl TableSource for OrcSource {
    fn schema(&self) -> &[Node] {
        &self.schema
    }

    fn groups(&self) -> Vec<Group> {
        let rows = self
            .stripes
            .iter()
            .map(|stripe| if self.schema.is_empty() { 0 } else { stripe.number_of_rows() });
        rows.map(|rows| Group { rows, piece_rows: rows }).collect()
    }

    fn decoder(&self, group: usize, _: Reach) -> Result<Box<dyn Decoder>> {
        let mut watched = Watched::new(&self.input);
        let seen = watched.seen.clone();
        let offset = self.stripes[group].offset() as usize;
        let withheld =
            nanos::withhold_negative(&mut watched, &self.stripes[group], self.compression, &self.timestamps)?;
        let builder = ArrowReaderBuilder::try_new(watched).map_err(fault)?;
        let builder = builder.with_schema(self.arrow.clone()).with_batch_size(BATCH_ROWS);
        Ok(Box::new(StripeDecoder {
            reader: builder.with_file_byte_range(offset..offset.saturating_add(1)).build(),
            rest: RecordBatch::new_empty(self.arrow.clone()),
            schema: self.schema.clone(),
            finer: self.finer.clone(),
            withheld,
            seen,
        }))
    }

    fn revised_schema(&self) -> Option<Vec<Node>> {
        let finer = self.finer.lock();
        let mut schema = self.schema.to_vec();
        schema::retype(&mut schema, |at, leaf| match (leaf.physical, leaf.logical) {
            (Physical::Int64, Logical::Timestamp { utc, .. }) if finer.contains(&at) => {
                LeafType::timestamp(Unit::Nanos, utc)
            }
            _ => leaf,
        });
        (!finer.is_empty()).then_some(schema)
    }
}

struct StripeDecoder {
    reader: ArrowReader<Watched>,
    /// Decoded, and not yet read.
    rest: RecordBatch,
    schema: Arc<[Node]>,
    finer: Arc<Mutex<BTreeSet<usize>>>,
    withheld: nanos::Withheld,
    seen: Arc<Mutex<Seen>>,
}

impl StripeDecoder {
    fn take(&mut self, most: usize) -> Result<RecordBatch> {
        while self.rest.num_rows() == 0 {
            let next = self.reader.next().ok_or_else(|| damaged("a stripe has fewer rows than it says"))?;
            self.rest = next.map_err(fault)?;
        }
        let count = most.min(self.rest.num_rows());
        let taken = self.rest.slice(0, count);
        self.rest = self.rest.slice(count, self.rest.num_rows() - count);
        Ok(taken)
    }
}

impl Decoder for StripeDecoder {
    fn skip(&mut self, mut rows: u64) -> Result<()> {
        while rows > 0 {
            let most = rows.min(BATCH_ROWS as u64) as usize;
            // Only reading tells how many withheld values the rows use up.
            rows -= match self.withheld.is_empty() {
                true => self.take(most)?.num_rows(),
                false => self.read(most, &mut Batch::new())?,
            } as u64;
        }
        Ok(())
    }

    fn read(&mut self, most: usize, batch: &mut Batch) -> Result<usize> {
        let rows = self.take(most)?;
        batch.iter_mut().for_each(LeafBatch::clear);
        let finer = shred::shred(&self.schema, &rows, &mut self.withheld, batch)?;
        self.finer.lock().extend(finer);
        Ok(rows.num_rows())
    }

    /// The library reads a stripe whole, so this covers all of it.
    fn take_checksum(&mut self) -> u64 {
        self.seen.lock().checksum
    }

    fn weight(&self) -> usize {
        // A withheld value takes four bytes, and eight in its stand-in.
        let withheld: usize = self.withheld.values().map(|nanos| 12 * nanos.capacity()).sum();
        self.seen.lock().bytes + self.rest.get_array_memory_size() + withheld
    }
}

#[derive(Default)]
struct Seen {
    bytes: usize,
    checksum: u64,
}

/// An input that keeps a checksum of what the library reads from it.
struct Watched {
    input: Input,
    seen: Arc<Mutex<Seen>>,
    /// What the library gets in place of the streams at these offsets and lengths.
    stand_ins: BTreeMap<(u64, u64), Bytes>,
}

impl Watched {
    fn new(input: &Input) -> Self {
        Self { input: input.clone(), seen: Arc::default(), stand_ins: BTreeMap::new() }
    }
}

impl ChunkReader for Watched {
    type T = Stream;

    fn len(&self) -> u64 {
        self.input.len()
    }

    fn get_read(&self, offset: u64) -> std::io::Result<Stream> {
        Ok(self.input.stream(offset))
    }

    fn get_bytes(&self, offset: u64, length: u64) -> std::io::Result<Bytes> {
        if let Some(stand_in) = self.stand_ins.get(&(offset, length)) {
            return Ok(stand_in.clone());
        }
        let range = offset..offset.saturating_add(length);
        if range.end > self.input.len() {
            return Err(std::io::Error::other(damaged("a stream runs past the end of the file")));
        }
        let bytes = self.input.read(range).map_err(std::io::Error::other)?;
        let mut seen = self.seen.lock();
        seen.bytes += bytes.len();
        seen.checksum = seen.checksum.wrapping_add(checksum(&bytes) ^ offset);
        Ok(bytes.into())
    }
}
