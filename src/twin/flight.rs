//! One measure under way, on a thread that hands its work to the pool and waits for it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Instant, SystemTime};

use bytes::Bytes;

use super::engine::Purpose;
use super::folder::{self, Agreement};
use super::source::{Source, SourceFile, read_steadily};
use super::{Engine, Progress, Spec, Twin, Version, stamp};
use crate::cache::Shelf;
use crate::digest::Digest;
use crate::error::{Result, shown};
use crate::format::layout::Layout;
use crate::format::{self, Format, Measure, Observer};
use crate::pool::{Interest, Lane, Rank, guarded, spawn_thread};

pub(super) struct Flight {
    engine: Weak<Engine>,
    pub spec: Spec,
    lane: Lane,
    pub started: Instant,
    /// Somebody waits to read the twin, and not only for its size.
    has_reader: AtomicBool,
    /// The bytes that it has put in the memory cache.
    kept: AtomicU64,
    /// The bits of a fraction from 0 to 1.
    done: AtomicU64,
}

pub(super) fn layout_key(source: &SourceFile, to: Format, agreement: Option<&Agreement>) -> Digest {
    Digest::of(&(source.key(), to, agreement.map(|agreement| agreement.schema)))
}

pub(super) fn version(
    spec: &Spec,
    source: &SourceFile,
    layout: &Layout,
    agreement: Option<&Agreement>,
) -> Version {
    let times = [spec.settled_at, agreement.map(|agreement| agreement.reached_at)];
    let mtime = times.into_iter().flatten().fold(source.stamp.modified(), SystemTime::max);
    let id = Digest::of(&(source.path.as_os_str(), source.stamp, layout.identity(), stamp::nanos(mtime)));
    Version { id, size: layout.size(), mtime, stamp: source.stamp }
}

/// Opens a twin whose layout is in memory, without a thread.
pub(super) fn reopen(engine: &Arc<Engine>, spec: &Spec) -> Option<Arc<Twin>> {
    let agreement =
        spec.siblings.as_ref().map_or(Some(None), |siblings| siblings.known_agreement(&spec.source))?;
    let source = Source::open(&spec.source, engine).ok()?;
    let key = layout_key(&source.seen, spec.to, agreement.as_deref());
    let layout = engine.memory.get(key)?;
    let version = version(spec, &source.seen, &layout, agreement.as_deref());
    Some(engine.share(Twin::new(engine, source, spec.to, version, layout, key)))
}

impl Flight {
    pub fn new(engine: &Arc<Engine>, spec: Spec) -> Arc<Self> {
        Arc::new(Self {
            engine: Arc::downgrade(engine),
            spec,
            lane: engine.pool.lane(Rank::Background),
            started: Instant::now(),
            has_reader: AtomicBool::new(false),
            kept: AtomicU64::new(0),
            done: AtomicU64::new(0),
        })
    }

    pub fn join(&self, purpose: Purpose) -> Interest {
        self.has_reader.fetch_or(purpose == Purpose::Read, Relaxed);
        self.lane.interest()
    }

    pub fn start(self: &Arc<Self>, engine: &Arc<Engine>) {
        let (flight, shared) = (self.clone(), engine.clone());
        if let Err(fault) =
            spawn_thread("measure", move || shared.land(&flight.spec, guarded(|| flight.fly(&shared))))
        {
            engine.land(&self.spec, Err(fault));
        }
    }

    fn fly(self: &Arc<Self>, engine: &Arc<Engine>) -> Result<Arc<Twin>> {
        let spec = &self.spec;
        spec.broken.clone().map_or(Ok(()), Err)?;
        let agreement = folder::agree(engine, spec, &self.lane, &**self)?;
        let key_of = |source: &SourceFile| layout_key(source, spec.to, agreement.as_deref());
        let (source, layout, is_new) = read_steadily(
            &spec.source,
            engine,
            &self.lane,
            spec.to,
            |source| engine.recall(key_of(source)),
            |source, conversion, is_growing| {
                engine.counters.measures.fetch_add(1, Relaxed);
                let folder = agreement.as_ref().map(|agreement| agreement.folder.clone());
                let measure = Measure {
                    lane: self.lane.clone(),
                    observer: self.clone(),
                    salt: key_of(source),
                    folder,
                    is_growing,
                };
                format::measure(conversion, &measure).map(|(layout, extents)| (Arc::new(layout), extents))
            },
        )?;
        let key = key_of(&source.seen);
        if is_new {
            engine.remember(key, &layout, source.is_unchanged());
            layout
                .report
                .notes
                .iter()
                .for_each(|note| tracing::info!("{}: {note}", shown(&spec.source.path)));
        }
        let has_copy = is_new && source.needs_copy()?;
        let version = version(spec, &source.seen, &layout, agreement.as_deref());
        let twin = engine.share(Twin::new(engine, source, spec.to, version, layout, key));
        if has_copy {
            engine.linger(&twin);
        }
        Ok(twin)
    }

    pub fn report(&self) -> Progress {
        Progress {
            twin: shown(&self.spec.name),
            progress: f64::from_bits(self.done.load(Relaxed)),
            source_bytes: self.spec.source.stamp.size,
            seconds: self.started.elapsed().as_secs_f64(),
        }
    }

    /// A twin that is larger than its share of the cache keeps its start there. Keeping its end
    /// would be no use, as a reader from the start would evict that before getting to it.
    fn has_room(&self, engine: &Engine) -> bool {
        let flights = engine.state.lock().flights.len().max(1) as u64;
        self.kept.load(Relaxed) < engine.memory.limit() / 4 * 3 / flights
    }
}

impl Observer for Flight {
    fn wants_text(&self) -> bool {
        self.has_reader.load(Relaxed) && self.engine.upgrade().is_some_and(|engine| self.has_room(&engine))
    }

    fn keep(&self, key: Digest, bytes: Bytes) {
        let Some(engine) = self.engine.upgrade() else { return };
        if self.spec.to == Format::Csv || self.has_room(&engine) {
            self.kept.fetch_add(bytes.len() as u64, Relaxed);
            engine.cache_segment(key, bytes.clone());
        }
        if let (Some(disk), Format::Parquet) = (&engine.disk, self.spec.to) {
            disk.put(Shelf::Segments, key, bytes);
        }
    }

    fn progress(&self, done: u64, total: u64) {
        self.done.store((done as f64 / total.max(1) as f64).min(1.0).to_bits(), Relaxed);
    }
}
