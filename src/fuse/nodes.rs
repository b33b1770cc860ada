//! The nodes that the kernel knows by number, each kept until the kernel forgets it.
//!
//! A node stands for one real file or one version of a twin, so the pages that the kernel caches
//! for it never mix two. The inode number that programs see is another matter: it goes by name.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use fuser::BackingId;
use parking_lot::Mutex;

use crate::digest::{Digest, checksum};
use crate::twin::{Stamp, Version};

pub(super) const ROOT: u64 = 1;

pub(super) struct Node {
    pub path: Arc<Path>,
    pub target: Target,
}

pub(super) enum Target {
    /// Whichever folder has this name.
    Folder,
    /// Anything else that is real.
    File(Stamp, Mutex<Opened>),
    Measured(Version),
    /// A twin whose size is not known yet. Each lookup gets a node of its own, and none is ever read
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

/// A real file, shared by all who have its node open.
pub(super) struct OpenFile {
    pub file: File,
    /// Set if the kernel reads the file by itself.
    pub backing: Option<BackingId>,
}

impl Node {
    /// Equal for nodes that are one and the same.
    fn identity(&self) -> Option<Digest> {
        let path = self.path.as_os_str();
        match &self.target {
            Target::Folder => Some(Digest::of(&path)),
            Target::File(stamp, _) => {
                Some(Digest::of(&(path, stamp.device, stamp.inode, stamp.mode & libc::S_IFMT)))
            }
            Target::Measured(version) => Some(Digest::of(&(path, "twin", version.id))),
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

pub(super) struct Nodes(Mutex<Table>);

struct Table {
    /// Each with the number of lookups that the kernel has not forgotten.
    by_number: HashMap<u64, (Arc<Node>, u64)>,
    by_identity: HashMap<Digest, u64>,
    last_number: u64,
}

impl Default for Nodes {
    fn default() -> Self {
        let root = Node { path: Path::new("").into(), target: Target::Folder };
        let by_number = HashMap::from([(ROOT, (Arc::new(root), u64::MAX))]);
        Self(Mutex::new(Table { by_number, by_identity: HashMap::new(), last_number: ROOT }))
    }
}

impl Nodes {
    pub fn get(&self, number: u64) -> Option<Arc<Node>> {
        self.0.lock().by_number.get(&number).map(|(node, _)| node.clone())
    }

    pub fn len(&self) -> usize {
        self.0.lock().by_number.len()
    }

    /// Counts one lookup, and returns the node's number. Numbers are never used twice.
    pub fn looked_up(&self, node: Node) -> u64 {
        let identity = node.identity();
        let table = &mut *self.0.lock();
        table.last_number += 1;
        let fresh = table.last_number;
        let number = identity.map_or(fresh, |identity| *table.by_identity.entry(identity).or_insert(fresh));
        table.by_number.entry(number).or_insert_with(|| (Arc::new(node), 0)).1 += 1;
        number
    }

    pub fn forget(&self, number: u64, lookups: u64) {
        let table = &mut *self.0.lock();
        let Some((node, left)) = table.by_number.get_mut(&number) else { return };
        *left = left.saturating_sub(lookups);
        if *left == 0 {
            node.identity().into_iter().for_each(|identity| _ = table.by_identity.remove(&identity));
            table.by_number.remove(&number);
        }
    }
}
