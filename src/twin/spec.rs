//! A twin as it was asked for.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use super::siblings::SchemaGroup;
use super::source_file::SourceFile;
use crate::digest::Digest;
use crate::error::Fault;
use crate::format::unpack::Packing;
use crate::format::{Format, Kind};
use crate::fs::nanos;

/// All that decides a twin's bytes, with nothing read yet.
#[derive(Clone)]
pub(crate) struct Spec {
    /// Its path in the mount.
    pub name: PathBuf,
    pub source: SourceFile,
    pub to: Format,
    /// The sources that it may be typed with, itself included.
    pub siblings: Option<Arc<SchemaGroup>>,
    /// When its settings last changed.
    pub settled_at: Option<SystemTime>,
    /// Why its settings cannot be trusted.
    pub broken: Option<Fault>,
}

impl Spec {
    /// Changes whenever the twin might.
    pub fn key(&self) -> Digest {
        let siblings = self.siblings.as_ref().map(|siblings| siblings.key());
        let broken = self.broken.as_ref().map(Fault::to_string);
        Digest::of(&(
            self.source.key(),
            self.source.stamp,
            self.to,
            siblings,
            self.settled_at.map(nanos),
            broken,
        ))
    }

    pub fn mtime(&self) -> SystemTime {
        self.source.stamp.modified().max(self.settled_at.unwrap_or(self.source.stamp.modified()))
    }

    /// A guess at the size, from the usual ratios of the formats. It is never zero.
    pub fn estimate(&self) -> u64 {
        let size = self.source.stamp.size;
        let estimate = match (self.source.kind, self.to) {
            (_, Format::Csv) => size.saturating_mul(3),
            (Kind::Csv(Packing::Plain), _) => size / 3,
            _ => size,
        };
        estimate.max(1)
    }

    /// The most bytes that measuring it can have to go through.
    pub fn most_bytes(&self) -> u64 {
        self.siblings.as_ref().map_or(self.source.most_bytes(), |siblings| siblings.most_bytes())
    }
}
