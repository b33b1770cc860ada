//! One reader of a twin: it turns byte ranges into segments, and reads ahead of a sequential one.

use std::collections::VecDeque;
use std::io::Write;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;

use super::source::Source;
use super::{Callback, Engine, Spec, Stamp, Twin};
use crate::error::{Fault, Result};
use crate::format;
use crate::pool::{Rank, guarded};

/// The kernel's own read-ahead arrives slightly out of order.
const NEARBY: u64 = 2 << 20;
/// A reader counts as sequential after this much.
const SEQUENTIAL: u64 = 512 << 10;
/// The most that one worker renders in a row.
const RUN: u64 = 16 << 20;
/// A reader lets go of its last segments after this long without a read.
const IDLE: Duration = Duration::from_secs(1);

pub(crate) struct Reader {
    pub twin: Arc<Twin>,
    engine: Arc<Engine>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The stretch that has been read in order.
    streak: Range<u64>,
    /// The first segment that has not been read ahead.
    ahead: usize,
    is_stream: bool,
    /// The last segments read, so that a cache too small for them does not cost a render a read.
    recent: VecDeque<(usize, Bytes)>,
    last_read: Option<Instant>,
}

impl Reader {
    pub fn new(engine: Arc<Engine>, twin: Arc<Twin>) -> Arc<Self> {
        Arc::new(Self { twin, engine, state: Mutex::default() })
    }

    /// Gives the part of `range` that lies inside the twin, in pieces.
    pub fn read(self: &Arc<Self>, range: Range<u64>, done: Callback<Vec<Bytes>>) {
        let range = range.start..range.end.min(self.twin.version.size);
        if range.is_empty() {
            return done(Ok(Vec::new()));
        }
        self.engine.counters.served_bytes.fetch_add(range.end - range.start, Relaxed);
        let indices = self.twin.layout.covering(&range);
        self.clone().gather(range.clone(), indices.clone(), Vec::new(), done);
        self.read_ahead(range, indices.end);
    }

    fn gather(
        self: Arc<Self>,
        range: Range<u64>,
        mut indices: Range<usize>,
        mut pieces: Vec<Bytes>,
        done: Callback<Vec<Bytes>>,
    ) {
        while let Some(index) = indices.next() {
            let recent = self
                .state
                .lock()
                .recent
                .iter()
                .find(|(known, _)| *known == index)
                .map(|(_, bytes)| bytes.clone());
            if let Some(bytes) = recent.or_else(|| self.twin.in_memory(&self.engine, index)) {
                self.engine.counters.memory_hits.fetch_add(1, Relaxed);
                pieces.push(self.piece(index, bytes, &range));
                continue;
            }
            let reader = self.clone();
            let carry_on = move |fetched: Result<Bytes>| match fetched {
                Ok(bytes) => {
                    pieces.push(reader.piece(index, bytes, &range));
                    reader.gather(range, indices, pieces, done);
                }
                Err(fault) => done(Err(fault)),
            };
            return self.twin.fetch(&self.engine, index, Box::new(carry_on));
        }
        done(Ok(pieces));
    }

    /// The part of a segment that lies in `range`.
    fn piece(&self, index: usize, bytes: Bytes, range: &Range<u64>) -> Bytes {
        let segment = &self.twin.layout.segments[index];
        let within = |offset: u64| (offset.clamp(segment.offset, segment.end()) - segment.offset) as usize;
        let piece = bytes.slice(within(range.start)..within(range.end));
        let State { recent, streak, last_read, .. } = &mut *self.state.lock();
        *last_read = Some(Instant::now());
        let is_sequential = streak.end - streak.start >= SEQUENTIAL;
        let is_flood = is_sequential && self.twin.version.size > self.engine.memory.limit();
        let is_worth_holding = || is_sequential || self.twin.in_memory(&self.engine, index).is_none();
        if segment.held().is_none() && recent.iter().all(|(known, _)| *known != index) && is_worth_holding() {
            // A stream that is longer than the cache would only evict what others may want, and the
            // kernel has its pages by now. Letting them go also reuses memory that is already mapped.
            if let Some((passed, _)) =
                recent.drain(recent.len().min(1)..).next().filter(|(passed, _)| is_flood && *passed < index)
            {
                self.engine.memory.remove(self.twin.layout.segments[passed].key);
            }
            recent.push_front((index, bytes));
        }
        piece
    }

    /// The window grows with the streak, so a short read starts nothing and a long one keeps every
    /// worker busy. `next` is the first segment after the read.
    fn read_ahead(&self, range: Range<u64>, next: usize) {
        let Engine { memory, streams, pool, .. } = &*self.engine;
        let mut state = self.state.lock();
        if range.start.abs_diff(state.streak.end) <= NEARBY && range.start >= state.streak.start {
            // Skipped bytes do not count, or picking a few columns would pass for reading them all.
            let skipped = range.start.saturating_sub(state.streak.end);
            let filled_in = if range.end <= state.streak.end { range.end - range.start } else { 0 };
            state.streak =
                (state.streak.start + skipped).saturating_sub(filled_in)..state.streak.end.max(range.end);
        } else {
            (state.streak, state.ahead) = (range.clone(), 0);
        }
        let streak = state.streak.end - state.streak.start;
        if streak < SEQUENTIAL {
            return;
        }
        if !std::mem::replace(&mut state.is_stream, true) {
            streams.fetch_add(1, Relaxed);
        }
        let share = memory.limit() / 2 / streams.load(Relaxed) as u64;
        let window = (4 * streak).min(pool.threads() as u64 * RUN).min(share / 2);
        let segments = &self.twin.layout.segments;
        state.ahead = state.ahead.max(next);
        while let Some(first) = segments.get(state.ahead)
            && first.offset < range.end + window
            && first.end() <= range.end + share
        {
            let most = first.offset + RUN.min(window);
            let following = segments[state.ahead + 1..]
                .iter()
                .take_while(|segment| segment.follows_on && segment.end() <= most);
            let run = state.ahead..state.ahead + 1 + following.count();
            state.ahead = run.end;
            self.twin.prefetch(&self.engine, run);
        }
    }

    /// Call it every so often.
    pub fn tidy(&self) {
        let mut state = self.state.lock();
        if state.last_read.take_if(|last| last.elapsed() > IDLE).is_some() {
            state.recent.clear();
        }
    }

    /// Writes the whole twin to `out`.
    pub fn copy_to(self: &Arc<Self>, out: &mut dyn Write) -> Result<()> {
        for segment in &self.twin.layout.segments {
            let (sender, receiver) = mpsc::channel();
            self.read(segment.offset..segment.end(), Box::new(move |pieces| _ = sender.send(pieces)));
            let pieces = receiver.recv().unwrap_or(Err(Fault::Stopped))?;
            pieces
                .iter()
                .try_for_each(|piece| out.write_all(piece))
                .map_err(|cause| Fault::io("write the twin", cause))?;
        }
        out.flush().map_err(|cause| Fault::io("write the twin", cause))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if self.state.get_mut().is_stream {
            self.engine.streams.fetch_sub(1, Relaxed);
        }
    }
}

/// The start of a CSV twin that has not been measured.
pub(crate) struct Preview {
    pub bytes: Bytes,
    pub is_whole: bool,
    /// Of the source that it was made from.
    pub stamp: Stamp,
}

impl Preview {
    const LEN: usize = 128 << 10;

    pub fn start(engine: &Arc<Engine>, spec: Spec, done: Callback<Self>) {
        let shared = engine.clone();
        engine.pool.lane(Rank::Awaited).submit(move || {
            done(guarded(|| Self::render(&shared, &spec)).map_err(|fault| shared.fail(&spec, fault)));
        });
    }

    fn render(engine: &Engine, spec: &Spec) -> Result<Self> {
        spec.broken.clone().map_or(Ok(()), Err)?;
        let source = Source::open(&spec.source, engine)?;
        engine.counters.renders.fetch_add(1, Relaxed);
        let preview = format::preview(&source.conversion(engine, spec.to)?, Self::LEN);
        let (bytes, is_whole) = if source.is_unchanged() { preview? } else { return Err(Fault::Changed) };
        Ok(Self { bytes, is_whole, stamp: source.seen.stamp })
    }
}
