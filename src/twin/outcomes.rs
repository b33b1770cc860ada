//! What came of the latest measures.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;

use super::version::Version;
use crate::digest::Digest;
use crate::error::{Fault, Result};

/// The number of twins whose size or fault is remembered. Others cost a look at the disk cache.
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(32_768).unwrap();
/// How long an outcome that may not last is remembered, so that a `stat` and its `open` agree.
pub(super) const BRIEFLY: Duration = Duration::from_millis(400);

pub(super) struct Outcomes {
    /// By the key of their spec.
    by_spec: Mutex<LruCache<Digest, Outcome>>,
    /// By the twin's name, with the key of its spec.
    failures: Mutex<LruCache<PathBuf, (Digest, Fault)>>,
}

struct Outcome {
    result: Result<Version>,
    expires: Option<Instant>,
    /// Its spec's last edit. It does not serve after a later one, unless it lasts.
    edited: Option<Instant>,
}

impl Default for Outcomes {
    fn default() -> Self {
        Self {
            by_spec: Mutex::new(LruCache::sparse(REMEMBERED)),
            failures: Mutex::new(LruCache::sparse(REMEMBERED)),
        }
    }
}

impl Outcomes {
    pub fn get(&self, spec_key: Digest, last_edit: Option<Instant>) -> Option<Result<Version>> {
        let mut by_spec = self.by_spec.lock();
        let Outcome { result, expires, edited } = by_spec.get(&spec_key)?;
        expires.is_none_or(|expires| Instant::now() < expires && last_edit <= *edited).then(|| result.clone())
    }

    /// The version that was recorded, unless it is provisional.
    pub fn lasting(&self, spec_key: Digest) -> Option<Version> {
        let mut by_spec = self.by_spec.lock();
        let outcome = by_spec.get(&spec_key).filter(|outcome| outcome.expires.is_none())?;
        outcome.result.as_ref().ok().copied()
    }

    /// An outcome that `is_provisional` is remembered only briefly. A new fault is logged.
    pub fn record(
        &self,
        name: &Path,
        (spec_key, edited): (Digest, Option<Instant>),
        result: Result<Version>,
        is_provisional: bool,
    ) {
        match &result {
            Ok(_) => _ = self.failures.lock().pop(name),
            Err(fault) => {
                let before = self.failures.lock().put(name.to_owned(), (spec_key, fault.clone()));
                if before.is_none_or(|(_, before)| before.to_string() != fault.to_string()) {
                    tracing::error!("{fault}");
                }
            }
        }
        let expires = is_provisional.then(|| Instant::now() + BRIEFLY);
        self.by_spec.lock().put(spec_key, Outcome { result, expires, edited });
    }

    pub fn forget(&self, version: &Version) {
        let mut by_spec = self.by_spec.lock();
        let is_it = |outcome: &Outcome| outcome.result.as_ref().is_ok_and(|known| known.id == version.id);
        let keys: Vec<Digest> =
            by_spec.iter().filter(|(_, outcome)| is_it(outcome)).map(|(key, _)| *key).collect();
        for key in keys {
            by_spec.pop(&key);
        }
    }

    /// Each twin that failed when it was last tried, with the key that its spec had then.
    pub fn failures(&self) -> Vec<(PathBuf, Digest, Fault)> {
        self.failures.lock().iter().map(|(name, (key, fault))| (name.clone(), *key, fault.clone())).collect()
    }
}
