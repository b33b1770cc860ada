//! What the cells of a text source prove about its columns, found in one pass and cached.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::resources::Resources;
use super::source::{Found, Pass, Source};
use super::source_file::SourceFile;
use crate::digest::Digest;
use crate::error::{Fault, Result};
use crate::infer::FileEvidence;
use crate::model::{Extent, SharedTyping};
use crate::pipeline::{self, Conversion, Measure, Unobserved};
use crate::pool::JobQueue;

pub(super) async fn evidence_of(
    source: &SourceFile,
    resources: &Arc<Resources>,
    queue: &JobQueue,
) -> Result<Found<FileEvidence>> {
    Source::read(source, source.kind.usual_twin(), &Survey { resources, queue }, resources, queue).await
}

pub(super) fn cached_evidence(source: &SourceFile, resources: &Resources) -> Option<Arc<FileEvidence>> {
    resources.load(key_of(source))
}

fn key_of(source: &SourceFile) -> Digest {
    Digest::of(&("evidence", source.key()))
}

pub(super) fn shared_typing(member: &SourceFile) -> Result<&'static SharedTyping> {
    let name = member.kind.format.name;
    member.kind.shared_typing().ok_or_else(|| Fault::Usage(format!("{name} files are not typed together")))
}

struct Survey<'a> {
    resources: &'a Resources,
    queue: &'a JobQueue,
}

impl Pass for Survey<'_> {
    type Output = FileEvidence;

    fn key(&self, source: &SourceFile) -> Digest {
        key_of(source)
    }

    async fn run(
        &self,
        source: &SourceFile,
        conversion: &Conversion,
        is_growing: bool,
    ) -> Result<(FileEvidence, Vec<Extent>)> {
        self.resources.counters.surveys.fetch_add((!conversion.input.is_start).into(), Relaxed);
        let (queue, observer) = (self.queue.clone(), Arc::new(Unobserved));
        pipeline::gather_evidence(
            shared_typing(source)?,
            conversion,
            &Measure { queue, observer, salt: self.key(source), shared_schema: None, is_growing },
        )
        .await
    }
}
