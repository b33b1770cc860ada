//! An open twin: it fetches segments from the caches, or renders each once however many wait.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;

use super::source::Source;
use super::{Callback, Engine, Version};
use crate::cache::Shelf;
use crate::digest::Digest;
use crate::error::{Fault, Result};
use crate::format::layout::{Layout, Segment};
use crate::format::{Format, Renderer};
use crate::pool::{Interest, Lane, Rank, guarded, spawn_thread};

/// One version of a twin. It holds its source open, so it outlives a rename or a removal.
pub(crate) struct Twin {
    pub version: Version,
    pub layout: Arc<Layout>,
    pub(super) layout_key: Digest,
    engine: Weak<Engine>,
    source: Source,
    to: Format,
    renderer: Mutex<Option<Arc<Renderer>>>,
    /// The segments that are on their way, by index.
    pending: Mutex<HashMap<usize, Pending>>,
    has_failed: AtomicBool,
}

struct Pending {
    lane: Lane,
    waiters: Vec<(Callback<Bytes>, Interest)>,
}

impl Twin {
    pub(super) fn new(
        engine: &Arc<Engine>,
        source: Source,
        to: Format,
        version: Version,
        layout: Arc<Layout>,
        layout_key: Digest,
    ) -> Self {
        Self {
            version,
            layout,
            layout_key,
            engine: Arc::downgrade(engine),
            source,
            to,
            renderer: Mutex::default(),
            pending: Mutex::default(),
            has_failed: AtomicBool::new(false),
        }
    }

    pub(super) fn has_grown(&self) -> bool {
        self.source.has_grown()
    }

    pub(super) fn in_memory(&self, engine: &Engine, index: usize) -> Option<Bytes> {
        let segment = &self.layout.segments[index];
        segment.held().cloned().or_else(|| engine.memory.get::<Bytes>(segment.key).as_deref().cloned())
    }

    pub(super) fn fetch(self: &Arc<Self>, engine: &Engine, index: usize, done: Callback<Bytes>) {
        // A segment is cached before it stops being pending, so under this lock it cannot be missed.
        let mut pending = self.pending.lock();
        if let Some(bytes) = self.in_memory(engine, index) {
            drop(pending);
            engine.counters.memory_hits.fetch_add(1, Relaxed);
            return done(Ok(bytes));
        }
        engine.counters.memory_misses.fetch_add(1, Relaxed);
        let is_new = !pending.contains_key(&index);
        let entry = pending
            .entry(index)
            .or_insert_with(|| Pending { lane: engine.pool.lane(Rank::Awaited), waiters: Vec::new() });
        entry.waiters.push((done, entry.lane.interest()));
        if is_new {
            self.submit(&entry.lane, vec![index]);
        }
    }

    /// Has one worker get these segments in order, if they are neither at hand nor on their way.
    pub(super) fn prefetch(self: &Arc<Self>, engine: &Engine, indices: Range<usize>) {
        let lane = engine.pool.lane(Rank::ReadAhead);
        let mut pending = self.pending.lock();
        let claim = |&index: &usize| match pending.entry(index) {
            Entry::Vacant(vacant) if self.in_memory(engine, index).is_none() => {
                vacant.insert(Pending { lane: lane.clone(), waiters: Vec::new() });
                true
            }
            _ => false,
        };
        let claimed: Vec<usize> = indices.filter(claim).collect();
        if !claimed.is_empty() {
            self.submit(&lane, claimed);
        }
    }

    /// The job holds the twin weakly, so read-ahead ends with its last reader.
    fn submit(self: &Arc<Self>, lane: &Lane, indices: Vec<usize>) {
        let (twin, own_lane) = (Arc::downgrade(self), lane.clone());
        lane.submit(move || {
            for (at, &index) in indices.iter().enumerate() {
                let Some((twin, engine)) =
                    twin.upgrade().and_then(|twin| Some((twin.clone(), twin.engine.upgrade()?)))
                else {
                    return;
                };
                let segment = &twin.layout.segments[index];
                let result = match from_disk(&engine, segment) {
                    Some(bytes) => Ok(bytes),
                    None if twin.source.is_ready() => guarded(|| twin.render(&engine, segment)),
                    None => return twin.decode_then_submit(engine, own_lane, indices[at..].to_vec()),
                };
                twin.publish(&engine, index, result);
            }
        });
    }

    /// Decoding a whole source takes long, so it must not hold up a worker.
    fn decode_then_submit(self: Arc<Self>, engine: Arc<Engine>, lane: Lane, indices: Vec<usize>) {
        let give_up = {
            let (twin, engine, indices) = (self.clone(), engine.clone(), indices.clone());
            move |fault: Fault| {
                indices.iter().for_each(|&index| twin.publish(&engine, index, Err(fault.clone())))
            }
        };
        let on_failure = give_up.clone();
        let started =
            spawn_thread("decode", move || match guarded(|| self.source.plain(&engine, Some(&lane))) {
                Ok(_) => {
                    engine.linger(&self);
                    self.submit(&lane, indices);
                }
                Err(fault) => on_failure(fault),
            });
        started.err().into_iter().for_each(give_up);
    }

    fn render(&self, engine: &Engine, segment: &Segment) -> Result<Bytes> {
        let renderer = match &mut *self.renderer.lock() {
            Some(renderer) => renderer.clone(),
            none => none
                .insert(Arc::new(Renderer::new(&self.source.conversion(engine, self.to)?, &self.layout)?))
                .clone(),
        };
        engine.counters.renders.fetch_add(1, Relaxed);
        let bytes = renderer.render(segment)?;
        if let Some(disk) = engine.disk.as_ref().filter(|_| segment.is_dear) {
            disk.put(Shelf::Segments, segment.key, bytes.clone());
        }
        Ok(bytes)
    }

    fn publish(&self, engine: &Engine, index: usize, result: Result<Bytes>) {
        let result = result.map_err(|fault| self.failed(engine, fault));
        if let Ok(bytes) = &result {
            engine.cache_segment(self.layout.segments[index].key, bytes.clone());
        }
        let pending = self.pending.lock().remove(&index);
        pending.into_iter().flat_map(|pending| pending.waiters).for_each(|(done, _)| done(result.clone()));
    }

    fn failed(&self, engine: &Engine, fault: Fault) -> Fault {
        // These very bytes converted before, so any fault in them means that they have changed.
        let is_changed = !matches!(fault, Fault::Io { .. } | Fault::Stopped);
        let fault = if is_changed { Fault::Changed } else { fault }.at(&self.source.seen.path);
        if is_changed {
            engine.discard(self);
        }
        if !self.has_failed.swap(true, Relaxed) {
            tracing::error!("{fault}");
        }
        fault
    }
}

fn from_disk(engine: &Engine, segment: &Segment) -> Option<Bytes> {
    let disk = engine.disk.as_ref().filter(|_| segment.is_dear)?;
    let bytes = disk.get(Shelf::Segments, segment.key).filter(|bytes| bytes.len() as u64 == segment.len);
    let counter = if bytes.is_some() { &engine.counters.disk_hits } else { &engine.counters.disk_misses };
    counter.fetch_add(1, Relaxed);
    bytes
}
