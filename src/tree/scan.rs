//! Reads folders, and keeps their listings for as long as they hold.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::fs::FileType;

use super::config::Config;
use super::edits::Edits;
use super::listing::{Found, Listing, Naming};
use super::roles::classify;
use crate::digest::Digest;
use crate::error::shown;
use crate::format::{ByName, Kind};
use crate::fs::{Location, Stamp};
use crate::lru::WeightedLru;

/// The names that all kept listings may hold, beyond those of the newest two.
const MOST_NAMES: u64 = 100_000;
/// How stale a scan of the source folder may ever be.
const STALEST: Duration = Duration::from_millis(400);

/// How long to reuse a scan of this many names that may be out of date, so that a huge folder that
/// keeps changing does not take all of the daemon's time. A small one is always scanned again. Its
/// cost alone cannot show that it is small: on a busy machine, any scan may wait for a core.
pub(super) fn grace(names: usize, cost: Duration) -> Duration {
    const QUICK: Duration = Duration::from_millis(2);
    if cost < QUICK { Duration::ZERO } else { grace_of_own_changes(names, cost) }
}

/// The same where the changes are the daemon's own, which come as fast as a program can make files.
fn grace_of_own_changes(names: usize, cost: Duration) -> Duration {
    const FEW: usize = 64;
    if names <= FEW { Duration::ZERO } else { STALEST.min(20 * cost) }
}

pub(super) struct Scanner {
    pub naming: Naming,
    pub edits: Edits,
    kept: Mutex<WeightedLru<PathBuf, Kept>>,
    /// The shadowed sources that the log has named.
    reported: Mutex<WeightedLru<Digest, ()>>,
}

pub(super) struct Scanned {
    pub listing: Arc<Listing>,
    /// Of the folder, as it is now.
    pub stamp: Stamp,
}

struct Kept {
    listing: Arc<Listing>,
    stamp: Stamp,
    /// Any later change of the folder is sure to have altered its stamp.
    is_settled: bool,
    rules: u64,
    started: Instant,
    cost: Duration,
    /// After this it is no good, whatever the folder's times.
    expires: Option<Instant>,
}

impl Scanner {
    pub fn new(naming: Naming) -> Self {
        Self {
            naming,
            edits: Edits::default(),
            kept: Mutex::new(WeightedLru::new(MOST_NAMES, 2)),
            reported: Mutex::new(WeightedLru::new(MOST_NAMES, 0)),
        }
    }

    /// A listing that may be out of date, within its [`grace`], is returned only if it `will_do`. One that lacks a
    /// change made through the mount is returned only `for_name`, and only if the change has no bearing on that.
    pub fn list(
        &self,
        folder: &Location,
        for_name: Option<&OsStr>,
        config: &Config,
        will_do: impl FnOnce(&Listing) -> bool,
    ) -> io::Result<Scanned> {
        let (stamp, started) = (folder.target_stamp()?, Instant::now());
        if let Some(kept) = self.kept.lock().get(folder.path())
            && kept.rules == config.generation
            && kept.stamp.is_same_file(&stamp)
        {
            let is_current = kept.is_settled
                && kept.stamp.is_same_version(&stamp)
                && kept.expires.is_none_or(|at| started < at);
            let (age, names) =
                ((started - kept.started).saturating_sub(kept.cost), kept.listing.entries().len());
            let is_spared = || match self.edits.naming_since(folder.path(), kept.started) {
                None => age < grace(names, kept.cost) && will_do(&kept.listing),
                Some(ctime) => {
                    age < grace_of_own_changes(names, kept.cost)
                        && ctime == stamp.ctime
                        && for_name.is_some_and(|name| !self.edits.bear_on(folder.path(), name, kept.started))
                }
            };
            if is_current || is_spared() {
                return Ok(Scanned { listing: kept.listing.clone(), stamp });
            }
        }
        let is_settled = stamp.time_to_settle().is_zero();
        let listing = Arc::new(Listing::new(scan(folder, config, &self.naming)?, &self.naming));
        self.report_shadowed(folder, &listing);
        let (entries, cost) = (listing.entries(), started.elapsed());
        // Where a link leads, and what a file holds, can change while their folder does not.
        let may_change = |entry: &Found| {
            let was_read = || {
                matches!(Kind::by_name(entry.name.as_bytes()), ByName::Open(_))
                    && entry.file_type == FileType::RegularFile
            };
            entry.file_type == FileType::Symlink || self.naming.looks_inside() && was_read()
        };
        let kept = Kept {
            listing: listing.clone(),
            stamp,
            is_settled,
            rules: config.generation,
            started,
            cost,
            expires: entries.iter().any(may_change).then(|| Instant::now() + STALEST.max(4 * cost)),
        };
        let _evicted = self.kept.lock().put(folder.path().to_owned(), kept, entries.len() as u64 + 4);
        Ok(Scanned { listing, stamp })
    }

    fn report_shadowed(&self, folder: &Location, listing: &Listing) {
        for (source, winner) in &listing.shadowed {
            let source = folder.join(source).absolute();
            let (key, mut reported) = (Digest::of(&(source.as_os_str(), winner)), self.reported.lock());
            if reported.get(&key).is_none() {
                reported.put(key, (), 1);
                tracing::info!(
                    "{} is shadowed by {}, so no twin of it is listed",
                    shown(&source),
                    shown(winner.as_ref())
                );
            }
        }
    }
}

fn scan(folder: &Location, config: &Config, naming: &Naming) -> io::Result<Vec<Found>> {
    let mut found = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name == "." || name == ".." {
            continue;
        }
        let location = folder.join(name);
        let file_type = match entry.file_type() {
            FileType::Unknown => {
                location.stamp().map_or(FileType::Unknown, |stamp| FileType::from_raw_mode(stamp.mode))
            }
            known => known,
        };
        found.push(classify(&location, file_type, entry.ino(), config, naming));
    }
    Ok(found)
}
