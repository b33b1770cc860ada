//! What an engine counts, and what it shows of that. The names are those of `status --json`.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use super::Engine;
use crate::digest::Digest;
use crate::error::{Fault, shown};

#[derive(Default)]
pub(super) struct Counters {
    pub source_bytes: Arc<AtomicU64>,
    pub served_bytes: AtomicU64,
    pub measures: AtomicU64,
    pub surveys: AtomicU64,
    pub decodes: AtomicU64,
    pub renders: AtomicU64,
    pub memory_hits: AtomicU64,
    pub memory_misses: AtomicU64,
    pub disk_hits: AtomicU64,
    pub disk_misses: AtomicU64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct EngineStatus {
    pub threads: usize,
    pub memory_cache: CacheStatus,
    pub disk_cache: Option<CacheStatus>,
    pub cache_dir: Option<String>,
    pub counters: Totals,
    pub measuring: Vec<Progress>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CacheStatus {
    pub used_bytes: u64,
    pub limit_bytes: u64,
    pub hits: u64,
    pub misses: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Totals {
    pub source_bytes_read: u64,
    pub twin_bytes_served: u64,
    pub measures: u64,
    pub surveys: u64,
    pub decodes: u64,
    pub renders: u64,
}

/// A measure under way.
#[derive(Serialize, Deserialize)]
pub(crate) struct Progress {
    pub twin: String,
    /// From 0 to 1.
    pub progress: f64,
    pub source_bytes: u64,
    pub seconds: f64,
}

impl Engine {
    pub fn status(&self) -> EngineStatus {
        let counters = &self.counters;
        EngineStatus {
            threads: self.pool.threads(),
            memory_cache: CacheStatus {
                used_bytes: self.memory.used() + self.parking.charged(),
                limit_bytes: self.memory.limit(),
                hits: counters.memory_hits.load(Relaxed),
                misses: counters.memory_misses.load(Relaxed),
            },
            disk_cache: self.disk.as_ref().map(|disk| CacheStatus {
                used_bytes: disk.used(),
                limit_bytes: disk.cap(),
                hits: counters.disk_hits.load(Relaxed),
                misses: counters.disk_misses.load(Relaxed),
            }),
            cache_dir: self.disk.as_ref().map(|disk| shown(disk.dir())),
            counters: Totals {
                source_bytes_read: counters.source_bytes.load(Relaxed),
                twin_bytes_served: counters.served_bytes.load(Relaxed),
                measures: counters.measures.load(Relaxed),
                surveys: counters.surveys.load(Relaxed),
                decodes: counters.decodes.load(Relaxed),
                renders: counters.renders.load(Relaxed),
            },
            measuring: self.measuring(),
        }
    }

    pub fn measuring(&self) -> Vec<Progress> {
        let mut measuring: Vec<Progress> =
            self.state.lock().flights.values().map(|(flight, _)| flight.report()).collect();
        measuring.sort_by(|a, b| a.twin.cmp(&b.twin));
        measuring
    }

    /// Each twin that failed when it was last tried, with the key that its spec had then.
    pub fn failures(&self) -> Vec<(PathBuf, Digest, Fault)> {
        self.state
            .lock()
            .failures
            .iter()
            .map(|(name, (key, fault))| (name.clone(), *key, fault.clone()))
            .collect()
    }
}
