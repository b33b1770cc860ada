//! What a measure or a render is given.

use std::sync::Arc;

use bytes::Bytes;

use super::decoders::DecoderCache;
use super::layout::Segment;
use crate::digest::Digest;
use crate::error::Result;
use crate::format::{Format, Kind};
use crate::infer::SharedSchema;
use crate::model::{Input, Reader, TableSource};
use crate::pool::JobQueue;
use crate::settings::Settings;

/// One source, and the twin to make of it.
#[derive(Clone)]
pub(crate) struct Conversion {
    /// Already unpacked.
    pub input: Input,
    pub from: Kind,
    pub to: Format,
    pub settings: Arc<Settings>,
    pub decoders: Arc<DecoderCache>,
}

impl Conversion {
    /// `plan` is what the survey of a text source has found, and is empty for any other.
    pub(super) fn open_source(&self, plan: &[u8]) -> Result<Box<dyn TableSource>> {
        let (input, settings) = (self.input.clone(), self.settings.clone());
        match &self.from.format.reader {
            Reader::Typed(reader) => (reader.open)(input, settings),
            Reader::Text(reader) | Reader::Sheet(reader, _) => (reader.open)(input, settings, plan),
        }
    }
}

/// What a measure needs besides the conversion.
#[derive(Clone)]
pub(crate) struct Measure {
    pub queue: JobQueue,
    pub observer: Arc<dyn Observer>,
    /// Tells this twin's segments from those of any other.
    pub salt: Digest,
    /// What a text source has to share with its siblings.
    pub shared_schema: Option<Arc<SharedSchema>>,
    /// The source is being appended to, so its last record may be unfinished.
    pub is_growing: bool,
}

/// Watches a measure, and takes the segments that it makes on the way.
pub(crate) trait Observer: Send + Sync {
    /// Whether bytes that measuring does not need are worth making now.
    fn wants_bytes(&self) -> bool;
    fn keep(&self, segment: &Segment, bytes: Bytes);
    fn progress(&self, done: u64, total: u64);
}

/// The observer of a pass that nobody watches.
pub(crate) struct Unobserved;

impl Observer for Unobserved {
    fn wants_bytes(&self) -> bool {
        false
    }
    fn keep(&self, _: &Segment, _: Bytes) {}
    fn progress(&self, _: u64, _: u64) {}
}
