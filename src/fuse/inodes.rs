//! The inodes that the kernel knows by number, each kept until the kernel forgets it.
//!
//! An inode stands for one real file or one version of a twin, so the pages that the kernel caches
//! for it never mix two. The `st_ino` that programs see is another matter; see `attr.rs`.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::locks::Locks;
use super::open_files::OpenFiles;
use crate::digest::Digest;
use crate::fs::{Dentry, Identity, Location, Stamp};
use crate::twin::Version;

pub(super) const ROOT: u64 = 1;
/// How long the kernel may trust a name, or a folder's attributes. The name of a measured twin gets no
/// time at all, as its inode stands for one version.
pub(super) const TRUST: Duration = Duration::from_millis(400);

pub(super) struct Inode {
    pub dentry: Arc<Dentry>,
    pub target: Target,
    /// For a twin whose name may be written to, the bits of its mode that say so.
    pub write_bits: u16,
    pub locks: Locks,
}

pub(super) enum Target {
    /// In a read-only mount, a folder.
    Folder,
    /// In a read-only mount, anything else that is real.
    File(Stamp, OpenFiles),
    /// In a writable mount, a real file or folder, under whichever names it has or gets.
    Writable(OpenFiles),
    Measured(Version),
    /// A twin whose size is not known yet. Each lookup gets an inode of its own, and none is ever read
    /// through the page cache.
    Provisional(Provisional),
    /// A twin whose source is gone, for the caller that is about to remove it.
    Lingering,
    Control,
}

pub(super) struct Provisional {
    pub made: Instant,
    pub is_open: AtomicBool,
    /// The version that was read through it, as in a bind mount. It serves no other.
    pub pinned: OnceLock<Version>,
}

impl Provisional {
    pub fn new() -> Self {
        Self { made: Instant::now(), is_open: false.into(), pinned: OnceLock::new() }
    }
}

impl Inode {
    pub fn new(dentry: Arc<Dentry>, target: Target) -> Self {
        Self { dentry, target, write_bits: 0, locks: Locks::default() }
    }

    pub fn location(&self) -> Location {
        self.dentry.location()
    }

    /// Equal for inodes that are one and the same.
    fn key(&self) -> Option<Digest> {
        let place = || self.location().key();
        match &self.target {
            Target::Folder => Some(place()),
            Target::File(stamp, _) => {
                Some(Digest::of(&(place(), stamp.device, stamp.inode, stamp.mode & libc::S_IFMT)))
            }
            Target::Writable(_) => self.dentry.identity().map(writable_key),
            Target::Measured(version) => Some(Digest::of(&(place(), "twin", version.id, self.write_bits))),
            Target::Provisional(_) | Target::Lingering | Target::Control => None,
        }
    }
}

fn writable_key(identity: Identity) -> Digest {
    Digest::of(&identity)
}

pub(super) struct Inodes(Mutex<InodeTable>);

struct InodeTable {
    by_number: HashMap<u64, Known>,
    by_key: HashMap<Digest, u64>,
    last_number: u64,
}

struct Known {
    inode: Arc<Inode>,
    key: Option<Digest>,
    /// Those that the kernel has not forgotten.
    lookups: u64,
}

impl Inodes {
    pub fn new(root: Inode) -> Self {
        let by_number =
            HashMap::from([(ROOT, Known { inode: Arc::new(root), key: None, lookups: u64::MAX })]);
        Self(Mutex::new(InodeTable { by_number, by_key: HashMap::new(), last_number: ROOT }))
    }

    pub fn get(&self, number: u64) -> Option<Arc<Inode>> {
        self.0.lock().by_number.get(&number).map(|known| known.inode.clone())
    }

    pub fn len(&self) -> usize {
        self.0.lock().by_number.len()
    }

    /// Counts one lookup of `inode`, or of the same one if that is known. Numbers are never used twice.
    pub fn looked_up(&self, inode: Inode) -> (u64, Arc<Inode>) {
        let key = inode.key();
        let table = &mut *self.0.lock();
        table.last_number += 1;
        let fresh = table.last_number;
        let number = key.map_or(fresh, |key| *table.by_key.entry(key).or_insert(fresh));
        let known = table.by_number.entry(number).or_insert_with(|| Known {
            inode: Arc::new(inode),
            key,
            lookups: 0,
        });
        known.lookups += 1;
        (number, known.inode.clone())
    }

    /// The inode of a real file in a writable mount, if the kernel has one.
    pub fn writable(&self, identity: Identity) -> Option<Arc<Inode>> {
        let table = self.0.lock();
        Some(table.by_number.get(table.by_key.get(&writable_key(identity))?)?.inode.clone())
    }

    /// Notes that a real file has lost its last name, so that one which takes its number is not mistaken for it.
    pub fn retire(&self, identity: Identity) {
        let table = &mut *self.0.lock();
        let number = table.by_key.remove(&writable_key(identity));
        if let Some(known) = number.and_then(|number| table.by_number.get_mut(&number)) {
            known.key = None;
        }
    }

    /// Returns the inode once it is forgotten.
    pub fn forget(&self, number: u64, lookups: u64) -> Option<Arc<Inode>> {
        let table = &mut *self.0.lock();
        let known = table.by_number.get_mut(&number)?;
        known.lookups = known.lookups.saturating_sub(lookups);
        if known.lookups > 0 {
            return None;
        }
        if let Some(key) = known.key {
            table.by_key.remove(&key);
        }
        table.by_number.remove(&number).map(|known| known.inode)
    }
}
