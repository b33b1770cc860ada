//! What all the twins of a mount share: the workers, the caches, and what is known of each twin.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak, mpsc};
use std::time::{Duration, Instant};

use bytes::Bytes;
use lru::LruCache;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::flight::{self, Flight};
use super::growth::{self, Growing};
use super::source::Source;
use super::status::Counters;
use super::{Callback, Spec, Twin, Version};
use crate::cache::{Disk, Memory, Shelf};
use crate::digest::{Digest, serialized};
use crate::error::{Fault, Result};
use crate::format::column::Node;
use crate::format::layout::ColumnReport;
use crate::format::{self, Parking};
use crate::options::Options;
use crate::pool::{Interest, Pool, guarded};

/// The number of twins whose size or fault is remembered. Others cost a look at the disk cache.
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(32_768).unwrap();
/// How long a fault that may pass is remembered, so that a `stat` and its `open` agree.
const TRANSIENT: Duration = Duration::from_millis(500);
/// How long a decoded copy outlives its last reader. Engines open a file many times over.
const LINGER: Duration = Duration::from_secs(10);
const MOST_LINGERING: usize = 16;

pub(crate) struct Engine {
    pub(super) pool: Pool,
    pub(super) memory: Memory,
    pub(super) disk: Option<Disk>,
    pub(super) parking: Arc<Parking>,
    pub(super) counters: Counters,
    /// The readers that read ahead, which share half of the memory cache.
    pub(super) streams: AtomicUsize,
    pub(super) state: Mutex<State>,
}

type Waiters = Vec<Callback<Arc<Twin>>>;

pub(super) struct State {
    /// By the key of their spec, as are the outcomes.
    pub flights: HashMap<Digest, (Arc<Flight>, Waiters)>,
    outcomes: LruCache<Digest, (Result<Version>, Instant)>,
    /// By the twin's name, with the key of its spec.
    pub failures: LruCache<PathBuf, (Digest, Fault)>,
    /// By the id of their version.
    open: HashMap<Digest, Weak<Twin>>,
    lingering: Vec<(Arc<Twin>, Instant)>,
    growing: Growing,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Size,
    Read,
}

impl Engine {
    /// With no `cache_dir` in `options`, there is no disk cache.
    pub fn new(options: &Options) -> Result<Arc<Self>> {
        let threads = options.thread_count();
        // Segments that wait to be written are most often the very ones in the memory cache.
        let disk =
            options.cache_dir.clone().map(|dir| Disk::new(dir, options.disk_cache, options.cache_size / 2));
        Ok(Arc::new(Self {
            pool: Pool::new(threads)?,
            memory: Memory::new(options.cache_size),
            disk: disk.transpose()?,
            parking: Parking::new(options.cache_size / 4, threads + 1),
            counters: Counters::default(),
            streams: AtomicUsize::new(0),
            state: Mutex::new(State {
                flights: HashMap::new(),
                outcomes: LruCache::sparse(REMEMBERED),
                failures: LruCache::sparse(REMEMBERED),
                open: HashMap::new(),
                lingering: Vec::new(),
                growing: Growing::default(),
            }),
        }))
    }

    /// What came of measuring this twin, if it is remembered.
    pub fn known(&self, spec: &Spec) -> Option<Result<Version>> {
        let key = spec.key();
        let mut state = self.state.lock();
        if let Some(version) = state.growing.version(spec) {
            return Some(Ok(version));
        }
        let (outcome, at) = state.outcomes.get(&key)?;
        let has_passed =
            outcome.as_ref().is_err_and(|fault| fault.is_transient() && at.elapsed() > TRANSIENT);
        (!has_passed).then(|| outcome.clone())
    }

    /// The version that an earlier measure stored, if any. It never measures.
    pub fn stored(&self, spec: &Spec) -> Option<Version> {
        (spec.siblings.is_none() && spec.broken.is_none()).then_some(())?;
        let layout = self.recall(flight::layout_key(&spec.source, spec.to, None))?;
        Some(flight::version(spec, &spec.source, &layout, None))
    }

    /// The twin of this version, if somebody has it open.
    pub fn already_open(&self, version: &Version) -> Option<Arc<Twin>> {
        self.state.lock().open.get(&version.id)?.upgrade()
    }

    /// Opens the twin as its source is now, measuring it if need be. Concurrent callers share one
    /// measure, which keeps the first rank in the pool for as long as an [`Interest`] in it lives.
    pub fn open(
        self: &Arc<Self>,
        spec: Spec,
        purpose: Purpose,
        done: Callback<Arc<Twin>>,
    ) -> Option<Interest> {
        let at_hand = match self.known(&spec) {
            Some(Ok(version)) => self.already_open(&version).or_else(|| flight::reopen(self, &spec)).map(Ok),
            Some(Err(fault)) => Some(Err(fault)),
            None => None,
        };
        if let Some(result) = at_hand {
            done(result);
            return None;
        }
        let key = spec.key();
        let mut state = self.state.lock();
        let is_close_enough = |flight: &Flight| {
            growth::has_only_grown(&flight.spec, &spec) && flight.started.elapsed() < growth::LONGEST
        };
        let key = state
            .flights
            .iter()
            .find(|(_, (flight, _))| is_close_enough(flight))
            .map_or(key, |(key, _)| *key);
        let is_new = !state.flights.contains_key(&key);
        let (flight, waiters) =
            state.flights.entry(key).or_insert_with(|| (Flight::new(self, spec), Vec::new()));
        waiters.push(done);
        let (flight, interest) = (flight.clone(), flight.join(purpose));
        drop(state);
        if is_new {
            flight.start(self);
        }
        Some(interest)
    }

    pub fn open_and_wait(self: &Arc<Self>, spec: Spec, purpose: Purpose) -> Result<Arc<Twin>> {
        let (sender, receiver) = mpsc::channel();
        let _interest = self.open(spec, purpose, Box::new(move |result| _ = sender.send(result)));
        receiver.recv().unwrap_or(Err(Fault::Stopped))
    }

    /// See [`format::describe`].
    pub fn describe(&self, spec: &Spec) -> Result<(Vec<Node>, Vec<ColumnReport>)> {
        let conversion = Source::open(&spec.source, self)?.conversion(self, spec.to)?;
        guarded(|| format::describe(&conversion)).map_err(|fault| fault.at(&spec.source.path))
    }

    /// Ends a flight, and tells all who wait for it.
    pub(super) fn land(&self, spec: &Spec, result: Result<Arc<Twin>>) {
        let key = spec.key();
        let result = result.map_err(|fault| self.fail(spec, fault));
        let grown = result.as_ref().ok().filter(|twin| twin.has_grown()).cloned();
        let mut state = self.state.lock();
        let _before = state.growing.landed(spec, grown);
        if let Ok(twin) = &result {
            state.failures.pop(&spec.name);
            state.outcomes.put(key, (Ok(twin.version), Instant::now()));
        }
        let flight = state.flights.remove(&key);
        drop(state);
        flight.into_iter().flat_map(|(_, waiters)| waiters).for_each(|done| done(result.clone()));
    }

    /// Remembers that a twin cannot be opened, and logs the cause unless that was done before.
    pub(super) fn fail(&self, spec: &Spec, fault: Fault) -> Fault {
        let (key, fault) = (spec.key(), fault.at(&spec.source.path));
        let mut state = self.state.lock();
        state.outcomes.put(key, (Err(fault.clone()), Instant::now()));
        let before = state.failures.put(spec.name.clone(), (key, fault.clone()));
        drop(state);
        let is_repeat = before.is_some_and(|(_, before)| before.to_string() == fault.to_string());
        if !is_repeat && !matches!(fault.cause(), Fault::Stopped) {
            tracing::error!("{fault}");
        }
        fault
    }

    /// Returns the one open twin of this version, so that its readers share a descriptor, a decoded
    /// copy and each render.
    pub(super) fn share(&self, twin: Twin) -> Arc<Twin> {
        let mut state = self.state.lock();
        if let Some(open) = state.open.get(&twin.version.id).and_then(Weak::upgrade) {
            return open;
        }
        let twin = Arc::new(twin);
        state.open.insert(twin.version.id, Arc::downgrade(&twin));
        twin
    }

    /// Keeps a twin that has a decoded copy open for a little longer.
    pub(super) fn linger(&self, twin: &Arc<Twin>) {
        let mut state = self.state.lock();
        state.lingering.retain(|(other, _)| !Arc::ptr_eq(other, twin));
        state.lingering.push((twin.clone(), Instant::now()));
        let _oldest = (state.lingering.len() > MOST_LINGERING).then(|| state.lingering.remove(0));
        drop(state);
    }

    /// Forgets a layout that its source no longer bears out.
    pub(super) fn discard(&self, twin: &Twin) {
        self.memory.remove(twin.layout_key);
        self.disk.iter().for_each(|disk| disk.remove(Shelf::Layouts, twin.layout_key));
        let mut state = self.state.lock();
        state.open.remove(&twin.version.id);
        let _held = state.growing.take_if(|held| held.id == twin.version.id);
        let is_of_twin =
            |outcome: &Result<Version>| outcome.as_ref().is_ok_and(|version| version.id == twin.version.id);
        let stale = state.outcomes.iter().filter(|(_, (outcome, _))| is_of_twin(outcome));
        let stale: Vec<Digest> = stale.map(|(key, _)| *key).collect();
        stale.iter().for_each(|key| _ = state.outcomes.pop(key));
        drop(state);
    }

    /// Lets go of what has been idle. Call it every so often.
    pub fn tidy(&self) {
        let mut state = self.state.lock();
        state.open.retain(|_, twin| twin.strong_count() > 0);
        let _expired = state.growing.take_if(|_| false);
        let _idle: Vec<_> = state.lingering.extract_if(.., |(_, since)| since.elapsed() > LINGER).collect();
        drop(state);
    }

    /// Brings the disk cache under its cap, which may be lower than that of its last user.
    pub fn trim_disk(&self) {
        self.disk.iter().for_each(Disk::trim);
    }

    /// Stops the workers, and returns once the disk cache has all that it was given.
    pub fn close(&self) {
        self.pool.close();
        self.disk.iter().for_each(Disk::close);
    }

    pub(super) fn cache_segment(&self, key: Digest, bytes: Bytes) {
        let weight = bytes.len() as u64;
        self.memory.put(key, Arc::new(bytes), weight, self.parking.charged());
    }

    /// A layout or the like, from either cache.
    pub(super) fn recall<T: DeserializeOwned + Send + Sync + 'static>(&self, key: Digest) -> Option<Arc<T>> {
        self.memory.get(key).or_else(|| {
            let bytes = self.disk.as_ref()?.get(Shelf::Layouts, key)?;
            let value = Arc::new(postcard::from_bytes::<T>(&bytes).ok()?);
            self.hold(key, &value, bytes.len());
            Some(value)
        })
    }

    pub(super) fn remember<T: Serialize + Send + Sync + 'static>(
        &self,
        key: Digest,
        value: &Arc<T>,
        is_lasting: bool,
    ) {
        let bytes = serialized(value);
        self.hold(key, value, bytes.len());
        if let Some(disk) = self.disk.as_ref().filter(|_| is_lasting) {
            disk.put(Shelf::Layouts, key, bytes.into());
        }
    }

    fn hold<T: Send + Sync + 'static>(&self, key: Digest, value: &Arc<T>, stored_len: usize) {
        // In memory it has pointers and full-width numbers where its stored form has neither.
        self.memory.put(key, value.clone(), 3 * stored_len as u64 + 1024, self.parking.charged());
    }
}
