//! Reads folders, and keeps their listings for as long as they hold.

use std::ffi::OsStr;
use std::io;
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;
use rustix::fs::{Dir, FileType, OFlags};

use super::Tree;
use super::config::Config;
use super::listing::{Found, Listing};
use crate::digest::Digest;
use crate::error::shown;
use crate::format::Kind;
use crate::twin::{Links, Stamp};

/// The names that all kept listings may hold, beyond those of the newest.
const MOST_NAMES: usize = 100_000;
/// How stale a scan of the source folder may ever be.
const STALEST: Duration = Duration::from_millis(400);

/// How long to reuse a scan of this many names that may be out of date, so that a huge folder that
/// keeps changing does not take all of the daemon's time. A small one is always scanned again. Its
/// cost alone cannot show that it is small: on a busy machine, any scan may wait for a core.
pub(super) fn grace(names: usize, cost: Duration) -> Duration {
    const FEW: usize = 64;
    const QUICK: Duration = Duration::from_millis(2);
    if names <= FEW || cost < QUICK { Duration::ZERO } else { STALEST.min(20 * cost) }
}

pub(super) struct Scanner {
    mountpoint: Option<PathBuf>,
    /// With the number of names in them all.
    kept: Mutex<(LruCache<PathBuf, Kept>, usize)>,
    reported: Mutex<LruCache<Digest, ()>>,
}

struct Kept {
    listing: Arc<Listing>,
    /// The folder's stamp, unless it was too fresh to prove anything.
    stamp: Option<Stamp>,
    rules: u64,
    /// It is good until then whatever the stamp, and after `expires` not at all.
    spared: Instant,
    expires: Option<Instant>,
}

/// The kind of source that a file called `name` is, and the length of its stem.
pub(super) fn table_of(tree: &Tree, path: &Path, name: &[u8], config: &Config) -> Option<(Kind, usize)> {
    let is_declared = || {
        config.declares_csv
            && Some(&*tree.absolute(path)) != tree.config_file()
            && config.settings(path).is_csv
    };
    let found = Kind::of(name).or_else(|| is_declared().then(|| Kind::declared_csv(name)));
    found.map(|(kind, stem)| (kind, stem.len()))
}

impl Scanner {
    pub fn new(mountpoint: Option<PathBuf>) -> Self {
        let reported = LruCache::sparse(NonZeroUsize::new(MOST_NAMES).unwrap_or(NonZeroUsize::MIN));
        Self { mountpoint, kept: Mutex::new((LruCache::unbounded(), 0)), reported: Mutex::new(reported) }
    }

    /// A listing that may be out of date, within its [`grace`], is returned only if it `will_do`.
    pub fn list(
        &self,
        tree: &Tree,
        folder: &Path,
        config: &Config,
        will_do: impl FnOnce(&Listing) -> bool,
    ) -> io::Result<Arc<Listing>> {
        let (stamp, started) = (tree.stamp(folder)?, Instant::now());
        if let Some(kept) = self.kept.lock().0.get(folder).filter(|kept| kept.rules == config.generation) {
            let is_current = kept.stamp.is_some_and(|then| then.is_same_version(&stamp))
                && kept.expires.is_none_or(|at| started < at);
            if is_current || started < kept.spared && will_do(&kept.listing) {
                return Ok(kept.listing.clone());
            }
        }
        let is_settled = stamp.time_to_settle().is_zero();
        let listing = Arc::new(Listing::new(self.scan(tree, folder, config)?, tree.only));
        self.report_shadowed(tree, folder, &listing);
        let kept = Kept {
            listing: listing.clone(),
            stamp: is_settled.then_some(stamp),
            rules: config.generation,
            spared: Instant::now() + grace(listing.len(), started.elapsed()),
            // Where a link leads can change while its folder does not.
            expires: listing.has_links().then(|| Instant::now() + STALEST),
        };
        let (listings, names) = &mut *self.kept.lock();
        let weight = |kept: &Kept| kept.listing.len() + 4;
        *names += weight(&kept);
        *names -= listings.put(folder.to_owned(), kept).as_ref().map_or(0, weight);
        while *names > MOST_NAMES + listing.len() && listings.len() > 2 {
            *names -= listings.pop_lru().map_or(0, |(_, oldest)| weight(&oldest));
        }
        Ok(listing)
    }

    fn scan(&self, tree: &Tree, folder: &Path, config: &Config) -> io::Result<Vec<Found>> {
        let mut found = Vec::new();
        for entry in Dir::new(tree.links.open(&tree.absolute(folder), OFlags::DIRECTORY)?)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            let path = folder.join(name);
            let file_type = match entry.file_type() {
                FileType::Unknown => {
                    tree.stamp(&path).map_or(FileType::Unknown, |stamp| FileType::from_raw_mode(stamp.mode))
                }
                known => known,
            };
            let is_followed = file_type == FileType::Symlink && tree.links == Links::Follow;
            let target = is_followed.then(|| self.follow(&tree.absolute(&path)).ok()).flatten();
            let table = match &target {
                _ if file_type == FileType::RegularFile => table_of(tree, &path, name.as_bytes(), config),
                Some(target) if target.is_file() => table_of(tree, &path, name.as_bytes(), config)
                    .or_else(|| Some((Kind::of_path(target)?, name.len()))),
                _ => None,
            };
            found.push(Found {
                name: name.to_owned(),
                file_type,
                table,
                leads_to_folder: target.is_some_and(|target| target.is_dir()),
            });
        }
        Ok(found)
    }

    /// Like `canonicalize`, but it stops before it would step into the mount.
    pub fn follow(&self, path: &Path) -> io::Result<PathBuf> {
        const MOST_LINKS: usize = 40;
        let (mut resolved, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
        loop {
            let mut components = rest.components();
            match components.next() {
                None => return Ok(resolved),
                Some(Component::ParentDir) => _ = resolved.pop(),
                Some(component) => resolved.push(component),
            }
            rest = components.as_path().to_owned();
            if self.mountpoint.as_ref().is_some_and(|mountpoint| resolved.starts_with(mountpoint))
                || links > MOST_LINKS
            {
                return Err(io::Error::from_raw_os_error(libc::ELOOP));
            }
            if resolved.symlink_metadata()?.is_symlink() {
                rest = resolved.read_link()?.join(rest);
                resolved.pop();
                links += 1;
            }
        }
    }

    fn report_shadowed(&self, tree: &Tree, folder: &Path, listing: &Listing) {
        for (source, winner) in &listing.shadowed {
            let source = tree.absolute(&folder.join(source));
            if self.reported.lock().put(Digest::of(&(source.as_os_str(), winner)), ()).is_none() {
                tracing::info!(
                    "{} is shadowed by {}, so no twin of it is listed",
                    shown(&source),
                    shown(winner.as_ref())
                );
            }
        }
    }
}
