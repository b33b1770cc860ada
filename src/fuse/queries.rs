//! Gives a query one version of a log, however often it opens the twin.
//!
//! DuckDB, Polars and pyarrow read a file's footer, close the file, and open it again for the rows. No timer
//! can tell that pause from the one between two queries. But each of them starts a query with a `stat` of the
//! name, and opens the file again without one. So a process moves on to a later version at a `stat`, and its
//! opens get the version that the `stat` saw.
//!
//! A lookup does not say which call it is for. A process that keeps an earlier version is therefore given a
//! provisional inode, where a `stat` and an `open` each get an answer of their own.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::callers::{is_alive, process_of, started_by};
use crate::digest::Digest;
use crate::fs::{Identity, Location, Stamp};
use crate::twin::{Reader, Spec, Twin, Version, growth};

/// A query keeps its version this long whatever the source does. So a change still shows within a second.
const SHORTEST: Duration = growth::LONGEST;
/// It keeps it this long while the source goes on changing.
const LONGEST: Duration = Duration::from_secs(10);
/// Each may hold a descriptor. The one whose source changed longest ago makes room for another.
const MOST_QUERIES: usize = 64;

pub(super) struct Queries {
    state: Mutex<State>,
    /// The `stat` calls that are part of an `open`: one where the kernel checks permissions.
    stats_in_open: u32,
}

#[derive(Default)]
struct State {
    /// By the id that requests carry.
    threads: HashMap<u32, Thread>,
    queries: HashMap<Key, Query>,
}

/// A process, and the key of a twin's location.
type Key = (u32, Digest);

struct Thread {
    process: u32,
    /// It has looked a name up, and not yet used it. That tells a `stat` from an `fstat`.
    has_looked_up: bool,
    seen: Instant,
}

struct Query {
    /// The one that started it.
    thread: u32,
    version: Version,
    /// Keeps the version readable once its source has changed.
    twin: Option<Arc<Twin>>,
    readers: Vec<Weak<Reader>>,
    /// The process has seen the source being written. It then keeps its version through a rotation too.
    is_log: bool,
    started: Instant,
    /// Its latest `stat`, or its first `open`.
    renewed: Instant,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Unopened,
    /// Each open had a `stat` of its own, as when the tables of a self-join are planned.
    Planning {
        stats_since_open: u32,
    },
    /// It has opened the twin again with no `stat`, so the next one starts another query.
    Scanning,
}

impl Query {
    fn is_of(&self, sources: &[Identity]) -> bool {
        sources.iter().any(|source| source.is_of(&self.version.stamp))
    }

    fn keeps_version_at_stat(&self) -> bool {
        let is_open = self.readers.iter().any(|reader| reader.strong_count() > 0);
        let is_planning = matches!(self.stage, Stage::Planning { .. });
        self.is_log && (is_open || is_planning) && self.started.elapsed() < SHORTEST
    }

    /// Its twin, if that still stands for the source of `spec`, whose stamp is `now`.
    fn kept_twin(&self, spec: &Spec, now: &Stamp) -> Option<&Arc<Twin>> {
        let then = &self.version.stamp;
        let twin = self.twin.as_ref().filter(|twin| !twin.is_discarded())?;
        let is_growing = || !now.time_until(SHORTEST).is_zero() && !twin.has_lost_a_part(spec);
        let age = self.renewed.elapsed();
        let is_in_time = age < SHORTEST || age < LONGEST && is_growing();
        let is_same_log = now.has_grown_since(then)
            || if now.is_same_version(then) { twin.is_unfinished() } else { self.is_log };
        (is_in_time && is_same_log && growth::has_same_rights(then, now)).then_some(twin)
    }

    fn is_expired(&self) -> bool {
        let may_be_log = self.is_log || !self.version.stamp.time_until(LONGEST).is_zero();
        self.renewed.elapsed() > if may_be_log { LONGEST } else { SHORTEST }
    }

    fn count_stat(&mut self) {
        self.renewed = Instant::now();
        if let Stage::Planning { stats_since_open } = &mut self.stage {
            *stats_since_open += 1;
        }
    }
}

impl Queries {
    pub fn new(kernel_checks_permissions: bool) -> Self {
        Self { state: Mutex::default(), stats_in_open: kernel_checks_permissions.into() }
    }

    /// Notes a thread's call, and returns the key of its query. One that cannot be identified has none.
    fn called(&self, thread: u32, location: &Location, is_lookup: bool) -> Option<Key> {
        let known = self.state.lock().threads.get(&thread).map(|known| known.process);
        let process = known.or_else(|| process_of(thread))?;
        let now = Thread { process, has_looked_up: is_lookup, seen: Instant::now() };
        self.state.lock().threads.insert(thread, now);
        Some((process, location.key()))
    }

    /// Notes a lookup, and returns the version that the thread's process keeps.
    pub fn looked_up(&self, thread: u32, location: &Location, spec: &Spec) -> Option<Version> {
        let now = growth::stamp_of_log(spec)?;
        let key = self.called(thread, location, true)?;
        Some(self.state.lock().queries.get(&key)?.kept_twin(spec, &now)?.version)
    }

    /// The twin that an `open` has to get, if it is not simply the latest.
    pub fn kept_at_open(&self, thread: u32, location: &Location, spec: &Spec) -> Option<Arc<Twin>> {
        let now = growth::stamp_of_log(spec)?;
        let key = self.called(thread, location, false)?;
        self.state.lock().queries.get(&key)?.kept_twin(spec, &now).cloned()
    }

    /// The version that a `stat` has to show, if it is part of a query that is under way.
    pub fn kept_at_stat(&self, thread: u32, location: &Location, spec: &Spec) -> Option<Version> {
        let now = growth::stamp_of_log(spec)?;
        let key = self.called(thread, location, false)?;
        let mut state = self.state.lock();
        let query = state.queries.get_mut(&key)?;
        if !query.keeps_version_at_stat() || query.kept_twin(spec, &now).is_none() {
            return None;
        }
        query.count_stat();
        Some(query.version)
    }

    /// Notes a `getattr` of the inode of `version`, which counts only if it is a `stat` of its name.
    pub fn asked(&self, thread: u32, location: &Location, version: Version) {
        let has_looked_up = self.state.lock().threads.get(&thread).is_some_and(|known| known.has_looked_up);
        if has_looked_up {
            self.shown(thread, location, version, None);
        }
    }

    /// Notes that a `stat` has shown `version`, whose twin may be at hand.
    pub fn shown(&self, thread: u32, location: &Location, version: Version, twin: Option<Arc<Twin>>) {
        let Some(key) = self.called(thread, location, false) else { return };
        let mut state = self.state.lock();
        if let Some(query) = state.queries.get_mut(&key)
            && query.version.id == version.id
            && query.keeps_version_at_stat()
        {
            return query.count_stat();
        }
        let before = state.queries.remove(&key);
        let same = before.as_ref().filter(|before| before.version.id == version.id);
        let twin = twin.or_else(|| same?.twin.clone());
        let was_log = |before: &Query| before.is_log || version.stamp.has_grown_since(&before.version.stamp);
        let query = Query {
            thread,
            version,
            readers: Vec::new(),
            is_log: before.as_ref().is_some_and(was_log)
                || twin.as_ref().is_some_and(|twin| twin.is_unfinished()),
            twin,
            started: Instant::now(),
            renewed: Instant::now(),
            stage: Stage::Unopened,
        };
        state.queries.insert(key, query);
        let _evicted = state.make_room();
        // Closing a source can be slow.
        drop(state);
    }

    /// Notes that a thread has opened `twin`, and reads it through `reader`.
    pub fn opened(&self, thread: u32, location: &Location, twin: &Arc<Twin>, reader: &Arc<Reader>) {
        let mut state = self.state.lock();
        let Some(known) = state.threads.get_mut(&thread) else { return };
        known.has_looked_up = false;
        let key = (known.process, location.key());
        let Some(query) = state.queries.get_mut(&key) else { return };
        query.stage = match query.stage {
            Stage::Unopened => {
                query.renewed = Instant::now();
                Stage::Planning { stats_since_open: 0 }
            }
            Stage::Planning { stats_since_open } if stats_since_open > self.stats_in_open => {
                Stage::Planning { stats_since_open: 0 }
            }
            Stage::Planning { .. } | Stage::Scanning => Stage::Scanning,
        };
        query.is_log |= twin.is_unfinished() || twin.version.stamp.has_grown_since(&query.version.stamp);
        query.version = twin.version;
        query.readers.retain(|reader| reader.strong_count() > 0);
        query.readers.push(Arc::downgrade(reader));
        let _before = query.twin.replace(twin.clone());
        drop(state);
    }

    /// Ends the queries of `sources` that a thread has started, since it has changed one of them.
    pub fn end_own(&self, thread: u32, sources: &[Identity]) {
        let is_over = |_: &Key, query: &mut Query| query.thread == thread && query.is_of(sources);
        let _over: Vec<_> = self.state.lock().queries.extract_if(is_over).collect();
    }

    /// The same, and also those whose process has since started the program that made the change.
    pub fn edited(&self, thread: u32, sources: &[Identity]) {
        const CLOCK_STEP: Duration = Duration::from_millis(10);
        self.end_own(thread, sources);
        let state = self.state.lock();
        let affected = state.queries.iter().filter(|(_, query)| query.is_of(sources));
        let affected: Vec<_> = affected.map(|(&key, query)| (key, query.started)).collect();
        drop(state);
        for (key @ (process, _), started) in affected {
            if started_by(process, thread).is_some_and(|age| age <= started.elapsed() + CLOCK_STEP) {
                let _over = self.state.lock().queries.remove(&key);
            }
        }
    }

    pub fn tidy(&self) {
        let mut state = self.state.lock();
        state.threads.retain(|_, thread| thread.seen.elapsed() < LONGEST);
        let is_over = |(process, _): &Key, query: &mut Query| query.is_expired() || !is_alive(*process);
        let _over: Vec<_> = state.queries.extract_if(is_over).collect();
        drop(state);
    }
}

impl State {
    fn make_room(&mut self) -> Option<Query> {
        if self.queries.len() <= MOST_QUERIES {
            return None;
        }
        let (&stillest, _) = self.queries.iter().min_by_key(|(_, query)| query.version.stamp.ctime)?;
        self.queries.remove(&stillest)
    }
}
