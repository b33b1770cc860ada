//! The one parallel pass over a CSV source.
//!
//! Chunk `n` holds the records that start between two fixed offsets. A worker guesses where its
//! first record starts, and the guess is checked against where the chunk before it really ended.
//! Chunks are offered for encoding under the plan that seems right so far, which a later row may
//! overturn.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::checkpoint::{Checkpoint, reading_key};
use super::chunk::{Chunk, Flaw, Grammar, ReadMode, Reader};
use super::decision::{Decision, Findings};
use super::notes::Diagnostics;
use super::plan::Plan;
use super::report;
use super::shape::Shape;
use super::source::Recipe;
use super::split::plain::{self, Fields, Stop};
use super::split::{Dialect, next_line};
use crate::digest::serialized;
use crate::error::{Fault, Result};
use crate::infer::{Evidence, FileEvidence, Place, Proofs};
use crate::model::{Extent, Survey, Surveyed, names};
use crate::pool::{HEAVY, LIGHT, Task};
use crate::settings::{Escape, NumberStyle, Settings};

const CHUNK: u64 = 16 << 20;
/// The text that the first plan is guessed from.
const TRIAL: u64 = 64 << 10;
const SHORT_TRIAL: u64 = 1 << 10;

pub(in crate::format::csv) async fn survey(survey: Survey) -> Result<Surveyed> {
    let pass = Pass::best(&survey, ReadMode::Both).await?;
    let decision = pass.decide();
    let mut report = report::report(&pass.reader, &pass.shape, &pass.findings, &decision)?;
    report.notes.extend(pass.notes.iter().cloned());
    let chunks = pass.chunks.iter().filter(|(_, rows)| *rows > 0).cloned().collect();
    let recipe = Recipe { grammar: pass.reader.grammar.clone(), plan: decision.plan, chunks };
    Ok(Surveyed { plan: serialized(&recipe).into(), report, extents: pass.extents() })
}

/// The settings that describe a file of text do not apply to a sheet.
pub(in crate::format::csv) async fn survey_sheet(sheet: Survey) -> Result<Surveyed> {
    let settings = Settings {
        delimiter: Some(Some(b',')),
        spaced: false,
        quote: Some(Some(b'"')),
        escape: Some(Escape::Doubled),
        comment: None,
        decimal: Some(NumberStyle::Point),
        ..Settings::clone(&sheet.settings)
    };
    survey(Survey { settings: Arc::new(settings), ..sheet }).await
}

/// The memory that reading and encoding a chunk is expected to take.
fn chunk_weight(range: &Range<u64>) -> u64 {
    (2 * range.end.saturating_sub(range.start)).clamp(LIGHT, HEAVY)
}

pub(in crate::format::csv) async fn gather_evidence(survey: Survey) -> Result<(FileEvidence, Vec<Extent>)> {
    let pass = Pass::best(&survey, ReadMode::Evidence).await?;
    report::check(&pass.reader, &pass.findings, &pass.decide(), false)?;
    let columns = pass.findings.names(&pass.shape).into_iter().zip(&pass.findings.evidence).enumerate();
    let columns = columns.map(|(field, (name, evidence))| {
        (name, pass.reader.pin(field), Evidence { witnesses: Vec::new(), ..evidence.clone() })
    });
    let proofs = Proofs::of(&pass.findings.evidence, pass.shape.dialect.delimiter);
    Ok((FileEvidence { columns: columns.collect(), proofs }, pass.extents()))
}

/// A chunk that was read, and the number of fields in the plan that it was read under.
struct Part {
    chunk: Chunk,
    fields: usize,
}

/// A whole source, read in one dialect.
struct Pass<'a> {
    survey: &'a Survey,
    shape: Shape,
    reader: Arc<Reader>,
    preamble: Extent,
    findings: Findings,
    /// Each with its number of rows.
    chunks: Vec<(Extent, u64)>,
    /// How many of those chunks no more text would change, and the findings in them.
    settled: Option<(usize, Findings)>,
    fatal: Option<(Flaw, Place)>,
    notes: Vec<String>,
}

impl<'a> Pass<'a> {
    /// Reads the source. If its quotes go wrong somewhere past the sample that the dialect was
    /// detected from, another way of quoting that the whole file bears out takes its place.
    async fn best(survey: &'a Survey, mode: ReadMode) -> Result<Self> {
        let mut pass = Self::run(survey, &survey.settings, mode).await?;
        if let Some(place) = pass.first_trouble() {
            let nearby = survey.input.read(place.offset.saturating_sub(TRIAL)..place.offset + TRIAL)?;
            for settings in other_quoting(&survey.settings, pass.shape.dialect, &nearby) {
                match Self::run(survey, &settings, mode).await {
                    Ok(other)
                        if other.fatal.is_none()
                            && other.first_trouble().is_none()
                            && other.short_rows() <= pass.short_rows() =>
                    {
                        pass = other;
                        break;
                    }
                    Err(fault) if fault.is_transient() => return Err(fault),
                    _ => {}
                }
            }
        }
        if let Some((flaw, place)) = pass.fatal {
            return Err(Diagnostics::of(&pass.reader).flaw(flaw, place, pass.shape.names.len()));
        }
        pass.leave_checkpoint();
        Ok(pass)
    }

    fn settle(&mut self) {
        self.settled = Some((self.chunks.len(), self.findings.clone()));
    }

    fn leave_checkpoint(&mut self) {
        if let Some((count @ 1.., findings)) = self.settled.take() {
            let reading = reading_key(&self.reader.grammar, &self.shape);
            let checkpoint = Checkpoint { reading, findings, chunks: self.chunks[..count].to_vec() };
            self.survey.listener.checkpoint(serialized(&checkpoint).into());
        }
    }

    fn extents(&self) -> Vec<Extent> {
        let chunks = self.chunks.iter().map(|(extent, _)| extent);
        [&self.preamble].into_iter().chain(chunks).cloned().collect()
    }

    /// The first flaw that another way of quoting might mend.
    fn first_trouble(&self) -> Option<Place> {
        if let Some((Flaw::Encoding | Flaw::TooMuchPadding, _)) = self.fatal {
            return None;
        }
        let stray = self.findings.tally.0.iter().find(|(flaw, ..)| *flaw == Flaw::StrayQuote);
        stray.map(|&(_, place, _)| place).or(self.fatal.map(|(_, place)| place))
    }

    fn short_rows(&self) -> u64 {
        let short = self.findings.tally.0.iter().find(|(flaw, ..)| matches!(flaw, Flaw::Short { .. }));
        short.map_or(0, |&(.., count)| count)
    }

    fn decide(&self) -> Decision {
        Decision::new(&self.reader, &self.shape, &self.findings, self.survey.shared_schema.as_deref())
    }

    /// `detecting` is the settings that the shape is found with.
    async fn run(survey: &'a Survey, detecting: &Settings, mode: ReadMode) -> Result<Self> {
        let shape = Shape::of(&survey.input, detecting, survey.is_growing)?;
        let (types, mut notes) = (&survey.settings.types, Vec::new());
        let mut pins = vec![None; shape.names.len()];
        let fields = names::find("types", types.keys(), &shape.unique_names(shape.names.len()), &mut notes);
        fields
            .into_iter()
            .zip(types.values())
            .for_each(|(field, &kind)| field.into_iter().for_each(|at| pins[at] = Some(kind)));
        if let Some(missing) = notes.first().filter(|_| survey.settings.strict) {
            return Err(Fault::Settings(missing.clone()));
        }
        if survey.settings.quote.is_none() && shape.dialect.quote == Some(b'\'') {
            notes.push("single quotes were read as quotes; if they are text, set quote = \"\\\"\"".into());
        }
        let grammar = Grammar {
            dialect: shape.dialect,
            named: shape.named(),
            has_one_column: shape.has_one_column(),
            pins,
            end: shape.data.end,
            is_growing: survey.is_growing,
        };
        let mut pass = Self {
            survey,
            reader: Arc::new(Reader::new(survey.input.clone(), survey.settings.clone(), grammar)),
            preamble: Extent::read(&survey.input, 0..shape.data.start)?,
            findings: Findings::new(&shape),
            chunks: Vec::new(),
            settled: None,
            fatal: None,
            notes,
            shape,
        };
        let resume = |saved: &Bytes| Checkpoint::resume(saved, &pass.reader.grammar, &pass.shape);
        if let Some(checkpoint) = survey.checkpoint.as_ref().and_then(resume) {
            (pass.findings, pass.chunks) = (checkpoint.findings, checkpoint.chunks);
        }
        pass.read_chunks(mode).await?;
        Ok(pass)
    }

    /// Cells are read slowly where the plan lacks their type, so a short trial prepares the longer one. Evidence
    /// does not depend on the plan, and needs only that.
    fn first_plan(&self, mode: ReadMode) -> Result<Plan> {
        let trials = if mode == ReadMode::Evidence { &[SHORT_TRIAL][..] } else { &[SHORT_TRIAL, TRIAL] };
        let (start, shared_schema) = (self.shape.data.start, self.survey.shared_schema.as_deref());
        trials.iter().try_fold(self.decide().plan, |plan, len| {
            let mut findings = Findings::new(&self.shape);
            findings.add(&self.reader.read(start..start + len, &plan, ReadMode::Evidence)?);
            Ok(Decision::new(&self.reader, &self.shape, &findings, shared_schema).plan)
        })
    }

    /// Reads the chunks that follow those that it has. Of the start of a text, it reads only whole ones.
    async fn read_chunks(&mut self, mode: ReadMode) -> Result<()> {
        let (data, is_start) = (self.shape.data.clone(), self.survey.input.is_start);
        let start = self.chunks.last().map_or(data.start, |(last, _)| last.range.end);
        let mut plan =
            Arc::new(if self.chunks.is_empty() { self.first_plan(mode)? } else { self.decide().plan });
        let mut cuts = cuts(data.clone(), self.shape.names.len(), self.reader.settings.row_group_size)
            .filter(|cut| cut.end > start && !(is_start && cut.end == data.end))
            .map(|cut| cut.start.max(start)..cut.end);
        let mut is_careful = self.shape.has_broken_lines;
        let mut running: VecDeque<(u64, Task<Part>)> = VecDeque::new();
        let mut next = start;
        loop {
            for cut in cuts.by_ref().take(self.survey.queue.window() - running.len()) {
                let guess = (cut.start > start).then_some(is_careful);
                running.push_back((cut.end, self.spawn(cut, guess, &plan, mode)));
            }
            let Some((limit, task)) = running.pop_front() else {
                if is_start {
                    self.settle();
                }
                return Ok(());
            };
            // One record can be longer than a chunk.
            if limit <= next {
                continue;
            }
            self.settle();
            let mut part = task.await?;
            while part.chunk.extent.range.start != next || part.chunk.widest > part.fields {
                if part.chunk.extent.range.start == next {
                    self.findings.widen(part.chunk.widest);
                    plan = Arc::new(self.decide().plan);
                } else {
                    is_careful = true;
                }
                part = self.spawn(next..limit, None, &plan, mode).await?;
            }
            self.fatal = part.chunk.fatal.map(|(flaw, place)| (flaw, place.after(self.findings.lines)));
            self.findings.add(&part.chunk);
            next = part.chunk.extent.range.end;
            self.chunks.push((part.chunk.extent, part.chunk.rows));
            // A chunk ends early only at the unfinished last record of a growing source.
            if self.fatal.is_some() || next < limit {
                return Ok(());
            }
            self.survey.listener.progress(next, data.end);
            plan = Some(self.decide().plan).filter(|newer| *newer != *plan).map_or(plan, Arc::new);
        }
    }

    /// Reads a chunk on the pool. With `guess`, its start is looked for first, carefully or not.
    fn spawn(&self, range: Range<u64>, guess: Option<bool>, plan: &Arc<Plan>, mode: ReadMode) -> Task<Part> {
        let (reader, plan, listener) = (self.reader.clone(), plan.clone(), self.survey.listener.clone());
        self.survey.queue.spawn(chunk_weight(&range), async move {
            let start =
                guess.map_or(Ok(range.start), |is_careful| guess_start(&reader, range.start, is_careful))?;
            let mut chunk = reader.read(start..range.end, &plan, mode)?;
            if let Some(columns) = chunk.columns.take() {
                let decoder = plan.decoder(columns, chunk.rows, &chunk.extent);
                listener.offer(
                    plan.key_of(reader.grammar.key(), &chunk.extent),
                    &plan.schema,
                    chunk.rows,
                    decoder,
                );
            }
            Ok(Part { chunk, fields: plan.readings.len() })
        })
    }
}

/// The ranges in which the records of each chunk start. Chunks are larger for wide tables and far
/// into a file, so that the footer stays small.
fn cuts(data: Range<u64>, columns: usize, set: Option<u64>) -> impl Iterator<Item = Range<u64>> {
    let usual = (columns as u64 * (32 << 10)).clamp(CHUNK, 4 * CHUNK);
    let cut_at = move |start: u64| {
        let growth = [8_u64 << 30, 64 << 30].iter().filter(|&&far| start >= far).count();
        (start < data.end).then(|| start..data.end.min(start + set.unwrap_or(usual.max(CHUNK << growth))))
    };
    std::iter::successors(cut_at(data.start), move |cut| cut_at(cut.end))
}

/// Guesses where the first record at or after `from` starts. Careless, it takes the next line.
/// Careful, it takes the first line from which several whole rows follow.
fn guess_start(reader: &Reader, from: u64, is_careful: bool) -> Result<u64> {
    let Grammar { dialect, named, pins, end, .. } = &reader.grammar;
    let mut len = TRIAL;
    loop {
        let text = reader.input.read(from - 1..(from + len).min(*end))?;
        let is_last = from + len >= *end;
        let mut lines = std::iter::successors(next_line(&text, 0), |&line| next_line(&text, line)).peekable();
        let Some(&first) = lines.peek() else {
            if is_last || len > CHUNK {
                return Ok(*end);
            }
            len *= 8;
            continue;
        };
        let starts_rows = |&line: &usize| {
            let (mut at, mut fields) = (line, Fields::default());
            for _ in 0..4 {
                match plain::record(&text, at, is_last, *dialect, &mut fields) {
                    Ok(record)
                        if record.stray.is_none() && (*named..=pins.len() + 1).contains(&record.fields) =>
                    {
                        at = record.next
                    }
                    Err(Stop::Unfinished { .. }) if at > line => break,
                    _ => return at == text.len(),
                }
            }
            // The end of a quoted field, read from inside it, is a bare field with a quote.
            let has_inner_quote = |field: &[u8]| {
                dialect.quote.is_some_and(|quote| field.first() != Some(&quote) && field.contains(&quote))
            };
            !(0..fields.len()).any(|at| has_inner_quote(fields.get(at)))
        };
        let line = is_careful.then(|| lines.take(200).find(starts_rows)).flatten();
        return Ok(from - 1 + line.unwrap_or(first) as u64);
    }
}

/// Settings that force each other way of quoting for which the text near a flaw gives a reason.
fn other_quoting(settings: &Settings, dialect: Dialect, nearby: &[u8]) -> Vec<Settings> {
    let holds = |bytes: &[u8]| memchr::memmem::find(nearby, bytes).is_some();
    let with = |quote, escape| Settings { quote: Some(quote), escape: Some(escape), ..settings.clone() };
    let mut others = Vec::new();
    if settings.escape.is_none() && dialect.quote.is_some_and(|quote| holds(&[b'\\', quote])) {
        let other = if dialect.escape == Escape::Doubled { Escape::Backslash } else { Escape::Doubled };
        others.push(with(dialect.quote, other));
    }
    let opens_single =
        [dialect.delimiter.unwrap_or(b'\n'), b'\n'].iter().any(|&before| holds(&[before, b'\'']));
    match dialect.quote {
        _ if settings.quote.is_some() => {}
        Some(b'\'') => others.push(with(Some(b'"'), dialect.escape)),
        _ if opens_single && !holds(b"\"") => others.push(with(Some(b'\''), dialect.escape)),
        _ => {}
    }
    others
}
