//! Twins: each is measured once, and then read at any offset through the caches.
//!
//! Nothing here blocks its caller on conversion. A request takes a callback, which runs at once if
//! the answer is at hand and on another thread if not.

mod engine;
mod flight;
mod folder;
mod growth;
mod reader;
mod segments;
mod source;
mod stamp;
mod status;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

pub(crate) use self::engine::{Engine, Purpose};
pub(crate) use self::folder::Siblings;
pub(crate) use self::reader::{Preview, Reader};
pub(crate) use self::segments::Twin;
pub(crate) use self::source::SourceFile;
pub(crate) use self::stamp::{Links, Stamp};
pub(crate) use self::status::{EngineStatus, Progress};
use crate::digest::Digest;
use crate::error::{Fault, Result};
use crate::format::{Format, Kind};

pub(crate) type Callback<T> = Box<dyn FnOnce(Result<T>) + Send>;

/// A twin as it was asked for: all that decides its bytes, with nothing read yet.
#[derive(Clone)]
pub(crate) struct Spec {
    /// Its path in the mount.
    pub name: PathBuf,
    pub source: SourceFile,
    pub to: Format,
    /// The sources that it may be typed with, itself included.
    pub siblings: Option<Arc<Siblings>>,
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
            self.settled_at.map(stamp::nanos),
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
            (Kind::Csv(crate::format::unpack::Packing::Plain), _) => size / 3,
            _ => size,
        };
        estimate.max(1)
    }

    /// The bytes that measuring it may have to read.
    pub fn cost(&self) -> u64 {
        self.siblings.as_ref().map_or(self.source.stamp.size, |siblings| siblings.bytes())
    }
}

/// A measured twin. Two with the same `id` have the same bytes and attributes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Version {
    pub id: Digest,
    pub size: u64,
    pub mtime: SystemTime,
    /// Of the source, when measuring began.
    pub stamp: Stamp,
}
