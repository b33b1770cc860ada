//! The one parallel pass over a JSON source.
//!
//! Chunk `n` holds the records that start between two fixed offsets. A worker guesses where its first record
//! starts, and the guess is checked against where the chunk before it really ended. Chunks are offered for
//! encoding under the plan that seems right so far, which a later row may overturn.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::chunk::{Chunk, Content, Grammar, Reader, Skipped};
use super::evidence::Evidence;
use super::framing::{Framing, LoneObject};
use super::plan::Plan;
use super::report::{Diagnostics, too_many_keys};
use super::source::Recipe;
use super::syntax::Flaw;
use crate::digest::serialized;
use crate::error::Result;
use crate::model::{Extent, HeldRows, MAX_COLUMNS, Survey, Surveyed};
use crate::pool::{HEAVY, LIGHT, Task};

const CHUNK: u64 = 16 << 20;
/// The text that the first plan is guessed from.
const TRIAL: u64 = 256 << 10;

pub(in crate::format::json) async fn survey(survey: Survey, lone_object: LoneObject) -> Result<Surveyed> {
    let (framing, start) = Framing::detect(&survey.input, &survey.settings, lone_object)?;
    let grammar = Grammar { framing, end: survey.input.len(), is_growing: survey.is_growing };
    let reader = Arc::new(Reader::new(survey.input.clone(), survey.settings.clone(), grammar));
    let mut pass = Pass {
        survey: &survey,
        diagnostics: Diagnostics::new(reader.clone()),
        reader,
        evidence: Evidence::default(),
        plan: Arc::new(Plan::Struct(Vec::new())),
        skipped: Skipped::default(),
        chunks: Vec::new(),
    };
    let preamble = Extent::read(&survey.input, 0..start)?;
    pass.read_chunks(start..grammar.end).await?;
    let Pass { diagnostics, evidence, plan, skipped, mut chunks, .. } = pass;
    let report = diagnostics.report(&evidence, &plan, &skipped)?;
    let extents = [preamble].into_iter().chain(chunks.iter().map(|(extent, _)| extent.clone())).collect();
    chunks.retain(|&(_, rows)| rows > 0);
    Ok(Surveyed { plan: serialized(&Recipe { grammar, plan, chunks }).into(), report, extents })
}

struct Pass<'a> {
    survey: &'a Survey,
    reader: Arc<Reader>,
    diagnostics: Diagnostics,
    evidence: Evidence,
    /// What the evidence supports.
    plan: Arc<Plan>,
    skipped: Skipped,
    /// Each with its number of rows.
    chunks: Vec<(Extent, u64)>,
}

impl Pass<'_> {
    async fn read_chunks(&mut self, data: Range<u64>) -> Result<()> {
        let trial = self.reader.read(data.start..data.start + TRIAL, &self.plan)?;
        if trial.fatal.is_none() {
            self.learn(trial.evidence)?;
        }
        let mut cuts = cuts(data.clone(), self.reader.settings.row_group_size);
        let mut running: VecDeque<(u64, Task<Chunk>)> = VecDeque::new();
        let mut next = data.start;
        loop {
            for cut in cuts.by_ref().take(self.survey.queue.window() - running.len()) {
                let is_start_known = cut.start == data.start;
                running.push_back((cut.end, self.spawn(cut, is_start_known)));
            }
            let Some((limit, task)) = running.pop_front() else {
                return Ok(());
            };
            // One record can be longer than a chunk.
            if limit <= next {
                continue;
            }
            let mut chunk = task.await?;
            // An older plan may count keys inside what has since become JSON text. How old it was depends on
            // the number of threads, which must not decide whether a source is refused.
            let is_too_wide = chunk.fatal.as_ref().is_some_and(|fatal| fatal.flaw == Flaw::TooManyKeys);
            if chunk.extent.range.start != next || is_too_wide {
                chunk = self.spawn(next..limit, true).await?;
            }
            next = chunk.extent.range.end;
            self.add(chunk)?;
            // A chunk ends early only at the unfinished last record of a growing source.
            if next < limit {
                return Ok(());
            }
            self.survey.listener.progress(next, data.end);
        }
    }

    fn add(&mut self, chunk: Chunk) -> Result<()> {
        self.diagnostics.count_lines(&chunk.extent.range, chunk.line_feeds)?;
        if let Some(trouble) = &chunk.fatal {
            self.evidence.merge_rows(chunk.evidence);
            return Err(self.diagnostics.fault(trouble, &self.evidence)?);
        }
        self.skipped.count += chunk.skipped.count;
        self.skipped.first = self.skipped.first.take().or(chunk.skipped.first);
        self.chunks.push((chunk.extent, chunk.rows));
        self.learn(chunk.evidence)
    }

    fn learn(&mut self, evidence: Evidence) -> Result<()> {
        self.evidence.merge_rows(evidence);
        if self.evidence.key_count() > MAX_COLUMNS {
            return Err(too_many_keys(&self.evidence));
        }
        self.plan = Arc::new(Plan::of_rows(&self.evidence));
        Ok(())
    }

    /// Reads a chunk on the pool, and offers its columns.
    fn spawn(&self, range: Range<u64>, is_start_known: bool) -> Task<Chunk> {
        let (reader, plan, listener) = (self.reader.clone(), self.plan.clone(), self.survey.listener.clone());
        let weight = (2 * (range.end - range.start)).clamp(LIGHT, HEAVY);
        self.survey.queue.spawn(weight, async move {
            let start = match is_start_known {
                true => range.start,
                false => reader.grammar.framing.guess_start(&reader.input, range.clone())?,
            };
            let mut chunk = reader.read(start..range.end, &plan)?;
            if let Content::Columns(columns) = std::mem::replace(&mut chunk.content, Content::Unfit)
                && chunk.rows > 0
                && !columns.is_empty()
            {
                let schema = plan.fields();
                let decoder = HeldRows::new(&schema, columns, chunk.rows as usize, chunk.extent.checksum);
                listener.offer(reader.key_of(&plan, &chunk.extent), &schema, chunk.rows, decoder);
            }
            Ok(chunk)
        })
    }
}

/// The ranges in which the records of each chunk start. Chunks are larger far into a file, so that a footer
/// stays small.
fn cuts(data: Range<u64>, set: Option<u64>) -> impl Iterator<Item = Range<u64>> {
    let cut_at = move |start: u64| {
        let growth = [8_u64 << 30, 64 << 30].iter().filter(|&&far| start >= far).count();
        (start < data.end).then(|| start..data.end.min(start + set.unwrap_or(CHUNK << growth)))
    };
    std::iter::successors(cut_at(data.start), move |cut| cut_at(cut.end))
}
