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
use super::chunk::{Chunk, ReadMode, Reader};
use super::decision::{Decision, Findings};
use super::flaw::Flaw;
use super::grammar::Grammar;
use super::notes::Diagnostics;
use super::plan::Plan;
use super::shape::Shape;
use super::split::plain::{self, Fields, Stop};
use super::split::{Dialect, next_line};
use crate::digest::serialized;
use crate::error::{Fault, Result, counted};
use crate::infer::Place;
use crate::model::{Extent, Survey, names};
use crate::pool::{HEAVY, LIGHT, Task};
use crate::settings::{Escape, Settings};

const CHUNK: u64 = 16 << 20;
/// The text that the first plan is guessed from.
const TRIAL: u64 = 64 << 10;
const SHORT_TRIAL: u64 = 1 << 10;

/// The memory that reading and encoding a chunk is expected to take.
fn chunk_weight(range: &Range<u64>) -> u64 {
    (2 * range.end.saturating_sub(range.start)).clamp(LIGHT, HEAVY)
}

/// A chunk that was read, and the number of fields in the plan that it was read under.
struct Part {
    chunk: Chunk,
    fields: usize,
}

/// A whole source, read in one dialect.
pub(super) struct Pass<'a> {
    survey: &'a Survey,
    pub shape: Shape,
    pub reader: Arc<Reader>,
    preamble: Extent,
    pub findings: Findings,
    /// Each with its number of rows.
    pub chunks: Vec<(Extent, u64)>,
    /// How many of those chunks no more text would change, and the findings in them.
    settled: Option<(usize, Findings)>,
    fatal: Option<(Flaw, Place)>,
    pub notes: Vec<String>,
}

impl<'a> Pass<'a> {
    /// Reads the source. What its start and its end suggested gives way where the whole file does not bear it out.
    pub async fn best(survey: &'a Survey, mode: ReadMode) -> Result<Self> {
        let mut pass = Self::with_best_quoting(survey, &survey.settings, mode).await?;
        if let Some(count) = pass.shape.trailer.row_count.clone().filter(|count| count.rows != pass.rows()) {
            let (rows, lines) = (counted(pass.rows(), "row"), pass.shape.trailer.lines);
            let with_footer = Settings { skip_footer: Some(0), ..Settings::clone(&survey.settings) };
            pass = Self::with_best_quoting(survey, &with_footer, mode).await?;
            pass.notes.push(format!(
                "\"{}\" is kept as data, since it follows {rows}; if it is a footer, set skip_footer = {lines}",
                count.excerpt
            ));
        }
        pass.leave_checkpoint();
        Ok(pass)
    }

    /// If quotes go wrong somewhere past the sample that the dialect was detected from, another way of quoting that
    /// the whole file bears out takes its place.
    async fn with_best_quoting(survey: &'a Survey, detecting: &Settings, mode: ReadMode) -> Result<Self> {
        let mut pass = Self::run(survey, detecting, mode).await?;
        if let Some(place) = pass.first_trouble() {
            let nearby = survey.input.read(place.offset.saturating_sub(TRIAL)..place.offset + TRIAL)?;
            for settings in other_quoting(detecting, pass.shape.dialect, &nearby) {
                match Self::run(survey, &settings, mode).await {
                    Ok(other)
                        if other.fatal.is_none()
                            && other.first_trouble().is_none()
                            && other.findings.tally.short_rows() <= pass.findings.tally.short_rows() =>
                    {
                        pass = other;
                        if settings.quote == Some(None) {
                            pass.notes.push(format!(
                                "quotes were read as text, since the one at line {} would swallow rows; \
                                 quote = \"none\" says so for good",
                                place.line()
                            ));
                        }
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
        Ok(pass)
    }

    pub fn rows(&self) -> u64 {
        self.chunks.iter().map(|(_, rows)| rows).sum()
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

    pub fn extents(&self) -> Vec<Extent> {
        let chunks = self.chunks.iter().map(|(extent, _)| extent);
        [&self.preamble].into_iter().chain(chunks).cloned().collect()
    }

    /// The first flaw that another way of quoting might mend.
    fn first_trouble(&self) -> Option<Place> {
        if let Some((Flaw::Encoding | Flaw::TooMuchPadding, _)) = self.fatal {
            return None;
        }
        let stray = self
            .findings
            .tally
            .0
            .iter()
            .find(|(flaw, ..)| matches!(flaw, Flaw::StrayQuote | Flaw::SwallowedRows));
        stray.map(|&(_, place, _)| place).or(self.fatal.map(|(_, place)| place))
    }

    pub fn decide(&self) -> Decision {
        Decision::new(&self.reader, &self.shape, &self.findings, self.survey.shared_schema.as_deref())
    }

    /// `detecting` is the settings that the shape is found with.
    async fn run(survey: &'a Survey, detecting: &Settings, mode: ReadMode) -> Result<Self> {
        let shape = Shape::of(&survey.input, detecting, survey.is_growing)?;
        let (settings, mut notes) = (&survey.settings, Vec::new());
        let (mut grammar, names) =
            (shape.grammar(settings, survey.is_growing), shape.unique_names(shape.names.len()));
        for (field, &kind) in names::find("types", settings.types.keys(), &names, &mut notes)
            .into_iter()
            .zip(settings.types.values())
        {
            if let Some(field) = field {
                grammar.pins[field] = Some(kind);
            }
        }
        let fields = names::find("null_values", settings.column_nulls.keys(), &names, &mut notes).into_iter();
        grammar.nulls = fields
            .zip(settings.column_nulls.values())
            .filter_map(|(field, words)| Some((field?, words.clone())))
            .collect();
        if let Some(missing) = notes.first().filter(|_| survey.settings.strict) {
            return Err(Fault::Settings(missing.clone()));
        }
        if survey.settings.quote.is_none() && shape.dialect.quote == Some(b'\'') {
            notes.push("single quotes were read as quotes (quote decides otherwise)".into());
        }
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
        let other =
            if dialect.escape == Escape::Doubled { Escape::BackslashInQuotes } else { Escape::Doubled };
        others.push(with(dialect.quote, other));
    }
    let opens_single =
        [dialect.delimiter.first_bytes()[0], b'\n'].iter().any(|&before| holds(&[before, b'\'']));
    match dialect.quote {
        _ if settings.quote.is_some() => {}
        Some(b'\'') => others.push(with(Some(b'"'), dialect.escape)),
        _ if opens_single && !holds(b"\"") => others.push(with(Some(b'\''), dialect.escape)),
        _ => {}
    }
    if let Some((delimiter @ (b'\t' | b'|'), quote)) =
        dialect.delimiter.byte().zip(dialect.quote).filter(|_| settings.quote.is_none())
    {
        let cells = nearby.split(|&byte| byte == delimiter || b"\r\n".contains(&byte));
        let opened: Vec<&[u8]> = cells.filter_map(|cell| cell.strip_prefix(&[quote])).collect();
        // A writer that quotes closes most of its quotes within their cells.
        if 2 * opened.iter().filter(|rest| rest.ends_with(&[quote])).count() <= opened.len() {
            others.push(with(None, dialect.escape));
        }
    }
    others
}
