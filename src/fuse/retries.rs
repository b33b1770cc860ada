//! The twins that callers will open at their second try, after `ESTALE`.
//!
//! The kernel makes only one such try, so it must find the version that was measured even if the source
//! has grown since.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::inodes::{Inode, TRUST};
use crate::digest::Digest;
use crate::fs::Location;
use crate::twin::{Twin, Version};

/// How long a twin is kept for a caller that was told to look again. It does so as soon as it gets a
/// processor, which can take seconds on a loaded machine.
const KEPT: Duration = Duration::from_secs(10);
/// The same for callers that cannot be identified, whose entries are never taken.
const KEPT_UNIDENTIFIED: Duration = Duration::from_secs(1);

/// By the caller's id and the key of the twin's location.
#[derive(Default)]
pub(super) struct Retries(Mutex<HashMap<(u32, Digest), Vec<Retry>>>);

#[derive(Clone)]
pub(super) struct Retry {
    pub twin: Arc<Twin>,
    /// The inode of the first try.
    pub inode: Arc<Inode>,
    since: Instant,
}

impl Retries {
    pub fn version(&self, pid: u32, location: &Location) -> Option<Version> {
        let retries = self.0.lock();
        if retries.is_empty() {
            return None;
        }
        let last = retries.get(&(pid, location.key()))?.last()?;
        (pid != 0 || last.since.elapsed() < TRUST).then_some(last.twin.version)
    }

    pub fn add(&self, pid: u32, inode: Arc<Inode>, twin: Arc<Twin>) {
        let key = (pid, inode.location().key());
        self.0.lock().entry(key).or_default().push(Retry { twin, inode, since: Instant::now() });
    }

    /// Callers that cannot be identified share their entries, so those are left to expire.
    pub fn take(&self, pid: u32, location: &Location) -> Option<Retry> {
        let (mut retries, key) = (self.0.lock(), (pid, location.key()));
        if pid == 0 { retries.get(&key)?.last().cloned() } else { retries.remove(&key)?.pop() }
    }

    pub fn tidy(&self) {
        let (mut all, mut expired) = (self.0.lock(), Vec::new());
        all.retain(|&(pid, _), retries| {
            let kept = if pid == 0 { KEPT_UNIDENTIFIED } else { KEPT };
            expired.extend(retries.extract_if(.., |retry| retry.since.elapsed() >= kept));
            !retries.is_empty()
        });
        // Closing a source can be slow.
        drop(all);
    }
}
