//! Conversion: a source's bytes in, a twin's layout and segments out. Nothing here knows of FUSE or
//! of a cache.
//!
//! [`measure`] makes the layout, and a [`Renderer`] makes any one segment of it again. Both give
//! the same bytes whatever the number of threads and the order of the work.

mod calendar;
pub(crate) mod column;
pub(crate) mod csv;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
pub(crate) mod input;
pub(crate) mod layout;
pub(crate) mod names;
mod orc;
mod parquet;
mod simd;
mod table;
pub(crate) mod unpack;
mod zone;

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use self::csv::read::SharedSchema;
use self::input::Input;
use self::layout::{Extent, Layout, Origin, Recipe, Segment};
pub(crate) use self::table::DecoderCache;
use self::unpack::Packing;
use crate::digest::Digest;
use crate::error::{Fault, Result};
use crate::pool::JobQueue;
use crate::settings::Settings;

/// Part of every cache key. Raise it with any change that can alter a twin's bytes or the way in
/// which a layout is stored.
pub(crate) const CONVERTER_VERSION: u32 = 4;

/// The format of a twin.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Format {
    /// Apache Parquet
    Parquet,
    /// Comma-separated text in UTF-8
    Csv,
}

impl Format {
    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Parquet => ".parquet",
            Self::Csv => ".csv",
        }
    }
}

/// The format of a source.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Csv(Packing),
    Parquet,
    Orc,
}

const EXTENSIONS: &[(&str, Kind)] = &[
    (".csv", Kind::Csv(Packing::Plain)),
    (".tsv", Kind::Csv(Packing::Plain)),
    (".csv.gz", Kind::Csv(Packing::Gzip)),
    (".tsv.gz", Kind::Csv(Packing::Gzip)),
    (".csv.zst", Kind::Csv(Packing::Zstd)),
    (".tsv.zst", Kind::Csv(Packing::Zstd)),
    (".parquet", Kind::Parquet),
    (".orc", Kind::Orc),
];

impl Kind {
    /// The kind that a file's name gives, and the name without its extension.
    pub fn of(name: &[u8]) -> Option<(Self, &[u8])> {
        EXTENSIONS.iter().find_map(|&(extension, kind)| Some((kind, without(name, extension)?)))
    }

    /// The same for a file that the settings declare to be CSV.
    pub fn declared_csv(name: &[u8]) -> (Self, &[u8]) {
        let (packing, name) = Packing::of(name);
        let stem = name.iter().rposition(|&byte| byte == b'.').filter(|&dot| dot > 0);
        (Self::Csv(packing), &name[..stem.unwrap_or(name.len())])
    }

    pub fn of_path(path: &Path) -> Option<Self> {
        Self::of(path.file_name()?.as_encoded_bytes()).map(|(kind, _)| kind)
    }

    pub fn twins(self) -> &'static [Format] {
        match self {
            Self::Csv(_) => &[Format::Parquet],
            Self::Parquet => &[Format::Csv],
            Self::Orc => &[Format::Csv, Format::Parquet],
        }
    }

    /// Whether the source itself is in `format`.
    pub fn is(self, format: Format) -> bool {
        !self.twins().contains(&format)
    }
}

/// `name` without `extension`, in any letter case, if that leaves something.
fn without<'a>(name: &'a [u8], extension: &str) -> Option<&'a [u8]> {
    let (stem, end) = name.split_at(name.len().checked_sub(extension.len())?);
    (!stem.is_empty() && end.eq_ignore_ascii_case(extension.as_bytes())).then_some(stem)
}

/// One source, and the twin to make of it.
#[derive(Clone)]
pub(crate) struct Conversion {
    /// For a CSV source, its text, already unpacked.
    pub input: Input,
    pub from: Kind,
    pub to: Format,
    pub settings: Arc<Settings>,
    pub decoders: Arc<DecoderCache>,
}

/// Watches a measure, and takes the segments that it makes on the way.
pub(crate) trait Observer: Send + Sync {
    /// Whether a segment that measuring does not need is worth making now.
    fn wants_text(&self) -> bool;
    fn keep(&self, key: Digest, bytes: Bytes);
    fn progress(&self, done: u64, total: u64);
}

/// The observer of a pass that nobody watches.
pub(crate) struct Unobserved;

impl Observer for Unobserved {
    fn wants_text(&self) -> bool {
        false
    }
    fn keep(&self, _: Digest, _: Bytes) {}
    fn progress(&self, _: u64, _: u64) {}
}

/// What a measure needs besides the conversion.
#[derive(Clone)]
pub(crate) struct Measure {
    pub queue: JobQueue,
    pub observer: Arc<dyn Observer>,
    /// Tells this twin's segments from those of any other.
    pub salt: Digest,
    /// What a CSV source has to share with its siblings.
    pub shared_schema: Option<Arc<SharedSchema>>,
    /// The source is being appended to, so its last record may be unfinished.
    pub is_growing: bool,
}

/// Returns the layout and, for a CSV source, every stretch of it that was read.
pub(crate) async fn measure(conversion: &Conversion, measure: &Measure) -> Result<(Layout, Vec<Extent>)> {
    match conversion.from {
        Kind::Csv(_) => csv::read::measure(conversion, measure).await,
        Kind::Parquet | Kind::Orc => Ok((table::measure(conversion, measure).await?, Vec::new())),
    }
}

/// The first `len` bytes or more of a CSV twin, and whether they are all of it.
pub(crate) fn preview(conversion: &Conversion, len: usize) -> Result<(Bytes, bool)> {
    table::preview(conversion, len)
}

/// The stored schema of a Parquet or ORC source, and each column's name and type as its CSV twin has them.
/// Only the footer is read.
pub(crate) fn describe(conversion: &Conversion) -> Result<(Vec<column::Node>, Vec<layout::ColumnReport>)> {
    let renderer = table::Renderer::open(conversion, None)?;
    let schema = match conversion.from {
        Kind::Parquet => parquet::read::stored_schema(&conversion.input)?,
        Kind::Orc | Kind::Csv(_) => renderer.schema().to_vec(),
    };
    Ok((schema, renderer.columns()?))
}

/// Renders the segments of one layout.
pub(crate) struct Renderer(Renders);

enum Renders {
    Text(csv::read::Renderer),
    Table(table::Renderer),
}

impl Renderer {
    pub fn new(conversion: &Conversion, layout: &Layout) -> Result<Self> {
        Ok(Self(match &layout.recipe {
            Recipe::FromCsv(recipe) => Renders::Text(csv::read::Renderer::new(conversion, recipe)),
            Recipe::ToCsv => Renders::Table(table::Renderer::open(conversion, None)?),
            Recipe::ToParquet(target) => Renders::Table(table::Renderer::open(conversion, Some(target))?),
        }))
    }

    /// The memory that it holds, most of which is its source's footer.
    pub fn weight(&self) -> u64 {
        match &self.0 {
            Renders::Text(_) => 0,
            Renders::Table(renderer) => renderer.weight(),
        }
    }

    /// Fails with [`Fault::Changed`] rather than give other bytes than were measured.
    pub fn render(&self, segment: &Segment) -> Result<Bytes> {
        let bytes = match (&self.0, &segment.origin) {
            (_, Origin::Literal(bytes)) => return Ok(bytes.clone()),
            (Renders::Text(renderer), Origin::Text(extent)) => renderer.render(extent)?,
            (Renders::Table(renderer), Origin::Rows(slice)) => renderer.render(slice, segment.len)?,
            _ => return Err(Fault::Changed),
        };
        let is_same = bytes.len() as u64 == segment.len
            && (!segment.cache_on_disk || Digest::of_bytes(&bytes) == segment.key);
        if is_same { Ok(bytes) } else { Err(Fault::Changed) }
    }
}

#[cfg(any(test, fuzzing))]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
