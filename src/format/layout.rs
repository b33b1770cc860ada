//! A twin's layout: its segments in order, and all that is needed to render any one of them.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::input::Input;
use super::parquet::write::{RowGroup, Table, footer};
use super::{Observer, csv, parquet};
use crate::digest::Digest;
use crate::error::Result;
use crate::pool::{HEAVY, LIGHT};

#[derive(Serialize, Deserialize)]
pub(crate) struct Layout {
    pub segments: Vec<Segment>,
    pub(super) recipe: Recipe,
    pub report: Report,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Recipe {
    FromCsv(Arc<csv::read::Recipe>),
    ToCsv,
    ToParquet(Table),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Segment {
    /// In the twin.
    pub offset: u64,
    pub len: u64,
    /// Equal keys mean equal bytes.
    pub key: Digest,
    /// A Parquet row group: small, costly to make, and keyed by the digest of its own bytes.
    pub cache_on_disk: bool,
    /// Rendering it right after the segment before it saves work.
    pub continues_decoder: bool,
    pub(super) origin: Origin,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Origin {
    Literal(Bytes),
    Text(Extent),
    Rows(Slice),
}

/// A stretch of a CSV source's text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub range: Range<u64>,
    pub checksum: u64,
}

impl Extent {
    pub fn read(input: &Input, range: Range<u64>) -> Result<Self> {
        const STEP: u64 = 1 << 20;
        let mut hasher = twox_hash::XxHash3_64::new();
        for start in range.clone().step_by(STEP as usize) {
            std::hash::Hasher::write(&mut hasher, &input.read(start..range.end.min(start + STEP))?);
        }
        Ok(Self { range, checksum: std::hash::Hasher::finish(&hasher) })
    }
}

/// Some rows of a row group or a stripe, with a checksum of the pages that hold them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Slice {
    pub group: usize,
    pub rows: Range<u64>,
    pub checksum: u64,
}

/// What a measure found, for `explain`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Report {
    pub dialect: Vec<DialectPart>,
    pub columns: Vec<ColumnReport>,
    pub rows: u64,
    pub row_groups: u64,
    pub notes: Vec<String>,
    /// The lines of a rule that fixes this reading.
    pub pin: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct DialectPart {
    pub name: String,
    pub value: String,
    pub is_set: bool,
}

impl DialectPart {
    pub fn origin(&self) -> &'static str {
        if self.is_set { "set" } else { "detected" }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ColumnReport {
    pub name: String,
    pub kind: String,
    pub why: String,
}

impl Segment {
    pub(super) fn literal(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self {
            offset: 0,
            len: bytes.len() as u64,
            key: Digest::of_bytes(&bytes),
            cache_on_disk: false,
            continues_decoder: false,
            origin: Origin::Literal(bytes),
        }
    }

    /// The segment of a row group that was just encoded. The observer gets its bytes.
    pub(super) fn row_group(bytes: &[u8], origin: Origin, observer: &dyn Observer) -> Self {
        let key = Digest::of_bytes(bytes);
        observer.keep(key, Bytes::copy_from_slice(bytes));
        Self {
            offset: 0,
            len: bytes.len() as u64,
            key,
            cache_on_disk: true,
            continues_decoder: false,
            origin,
        }
    }

    /// Its bytes, if the layout holds them itself, as it does a header or a footer.
    pub fn held(&self) -> Option<&Bytes> {
        match &self.origin {
            Origin::Literal(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The memory that rendering it is expected to take.
    pub fn render_weight(&self) -> u64 {
        let weight = match &self.origin {
            Origin::Literal(_) => 0,
            Origin::Text(extent) => 2 * (extent.range.end - extent.range.start),
            Origin::Rows(_) => 4 * self.len,
        };
        weight.clamp(LIGHT, HEAVY)
    }

    pub fn end(&self) -> u64 {
        self.offset + self.len
    }
}

impl Layout {
    pub(super) fn new(segments: impl IntoIterator<Item = Segment>, recipe: Recipe, report: Report) -> Self {
        let mut end = 0;
        let placed = segments.into_iter().map(|segment| {
            let offset = end;
            end += segment.len;
            Segment { offset, ..segment }
        });
        Self { segments: placed.collect(), recipe, report }
    }

    /// The layout of a Parquet twin.
    pub(super) fn parquet(
        table: &Table,
        groups: Vec<(Segment, RowGroup)>,
        recipe: Recipe,
        mut report: Report,
    ) -> Self {
        let (mut segments, groups): (Vec<_>, Vec<_>) = groups.into_iter().unzip();
        report.rows = groups.iter().map(|group| group.rows).sum();
        report.row_groups = groups.len() as u64;
        segments.insert(0, Segment::literal(parquet::MAGIC));
        segments.push(Segment::literal(footer(table, &groups, &report.notes)));
        Self::new(segments, recipe, report)
    }

    pub fn size(&self) -> u64 {
        self.segments.last().map_or(0, Segment::end)
    }

    /// The indices of the segments that hold any of `bytes`.
    pub fn covering(&self, bytes: &Range<u64>) -> Range<usize> {
        let first = self.segments.partition_point(|segment| segment.end() <= bytes.start);
        first..first + self.segments[first..].partition_point(|segment| segment.offset < bytes.end)
    }

    /// The schema of a Parquet twin.
    pub fn parquet_schema(&self) -> Option<&[super::column::Node]> {
        match &self.recipe {
            Recipe::FromCsv(recipe) => Some(recipe.schema()),
            Recipe::ToParquet(table) => Some(&table.schema),
            Recipe::ToCsv => None,
        }
    }

    /// Equal for two layouts only if their twins have the same bytes.
    pub fn identity(&self) -> Digest {
        Digest::of(&self.segments.iter().map(|segment| segment.key).collect::<Vec<_>>())
    }
}
