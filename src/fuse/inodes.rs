//! The inodes that the kernel knows by number, each kept until the kernel forgets it.
//!
//! An inode stands for one real file or one version of a twin, so the pages that the kernel caches
//! for it never mix two. The `st_ino` that programs see is another matter: it goes by name.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use fuser::BackingId;
use parking_lot::Mutex;

use crate::digest::{Digest, checksum};
use crate::fs::{Location, Stamp};
use crate::twin::Version;

pub(super) const ROOT: u64 = 1;
/// How long the kernel may trust a name, or a folder's attributes. The name of a measured twin gets no
/// time at all, as its inode stands for one version.
pub(super) const TRUST: Duration = Duration::from_millis(400);

pub(super) struct Inode {
    pub location: Location,
    pub target: Target,
}

pub(super) enum Target {
    /// Whichever folder is at its location.
    Folder,
    /// Anything else that is real.
    File(Stamp, Mutex<Opened>),
    Measured(Version),
    /// A twin whose size is not known yet. Each lookup gets an inode of its own, and none is ever read
    /// through the page cache.
    Provisional(Provisional),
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

/// What is known of a real file from opening it.
#[derive(Default)]
pub(super) struct Opened {
    pub file: Weak<OpenFile>,
    /// The version whose pages the kernel may hold.
    pub cached: Option<Stamp>,
}

/// A real file, shared by all who have its inode open.
pub(super) struct OpenFile {
    pub file: File,
    /// Set if the kernel reads the file by itself.
    pub backing: Option<BackingId>,
}

impl Inode {
    /// Equal for inodes that are one and the same.
    fn identity(&self) -> Option<Digest> {
        let place = self.location.key();
        match &self.target {
            Target::Folder => Some(place),
            Target::File(stamp, _) => {
                Some(Digest::of(&(place, stamp.device, stamp.inode, stamp.mode & libc::S_IFMT)))
            }
            Target::Measured(version) => Some(Digest::of(&(place, "twin", version.id))),
            Target::Provisional(_) | Target::Control => None,
        }
    }
}

/// The `st_ino` of a name.
pub(super) fn inode_number(path: &Path) -> u64 {
    match path.as_os_str().as_encoded_bytes() {
        [] => ROOT,
        name => (checksum(name) >> 1).max(ROOT + 1),
    }
}

pub(super) struct Inodes(Mutex<InodeTable>);

struct InodeTable {
    /// Each with the number of lookups that the kernel has not forgotten.
    by_number: HashMap<u64, (Arc<Inode>, u64)>,
    by_identity: HashMap<Digest, u64>,
    last_number: u64,
}

impl Inodes {
    pub fn new(root: Location) -> Self {
        let root = Inode { location: root, target: Target::Folder };
        let by_number = HashMap::from([(ROOT, (Arc::new(root), u64::MAX))]);
        Self(Mutex::new(InodeTable { by_number, by_identity: HashMap::new(), last_number: ROOT }))
    }

    pub fn get(&self, number: u64) -> Option<Arc<Inode>> {
        self.0.lock().by_number.get(&number).map(|(inode, _)| inode.clone())
    }

    pub fn len(&self) -> usize {
        self.0.lock().by_number.len()
    }

    /// Counts one lookup, and returns the inode's number. Numbers are never used twice.
    pub fn looked_up(&self, inode: Inode) -> u64 {
        let identity = inode.identity();
        let table = &mut *self.0.lock();
        table.last_number += 1;
        let fresh = table.last_number;
        let number = identity.map_or(fresh, |identity| *table.by_identity.entry(identity).or_insert(fresh));
        table.by_number.entry(number).or_insert_with(|| (Arc::new(inode), 0)).1 += 1;
        number
    }

    pub fn forget(&self, number: u64, lookups: u64) {
        let table = &mut *self.0.lock();
        let Some((inode, left)) = table.by_number.get_mut(&number) else { return };
        *left = left.saturating_sub(lookups);
        if *left == 0 {
            if let Some(identity) = inode.identity() {
                table.by_identity.remove(&identity);
            }
            table.by_number.remove(&number);
        }
    }
}
