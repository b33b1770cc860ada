//! The state of a mount, and how a name in it becomes a node.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use fuser::{Errno, FileAttr, FileHandle, INodeNo};
use parking_lot::Mutex;

use super::attr;
use super::callers::Listings;
use super::control::{self, MountInfo};
use super::nodes::{Node, Nodes, OpenFile, Provisional, Target};
use super::twins::{Early, Retries};
use super::waits::Waits;
use crate::tree::{Entry, Listing, Tree};
use crate::twin::{Engine, Reader, Stamp};

/// How long the kernel may trust a name, or a folder's attributes. The name of a measured twin gets no
/// time at all, as its node stands for one version.
pub(super) const TRUST: Duration = Duration::from_millis(400);

pub(super) struct Daemon {
    pub tree: Tree,
    pub engine: Arc<Engine>,
    pub info: MountInfo,
    pub mountpoint: PathBuf,
    /// Of the source folder, when it was mounted.
    pub root_stamp: Stamp,
    pub exact_listings: bool,
    pub nodes: Nodes,
    pub handles: Handles,
    pub waits: Waits,
    pub listings: Listings,
    pub retries: Retries,
}

#[derive(Clone)]
pub(super) enum Handle {
    Folder(Arc<Listing>),
    File(Arc<OpenFile>),
    Twin(Arc<Reader>),
    Early(Arc<Early>),
    Text(Arc<[u8]>),
}

#[derive(Default)]
pub(super) struct Handles {
    open: Mutex<HashMap<u64, Handle>>,
    last: AtomicU64,
}

impl Handles {
    pub fn add(&self, handle: Handle) -> FileHandle {
        let number = self.last.fetch_add(1, Relaxed) + 1;
        self.open.lock().insert(number, handle);
        FileHandle(number)
    }

    pub fn get(&self, number: FileHandle) -> Option<Handle> {
        self.open.lock().get(&number.0).cloned()
    }

    /// Closing can be slow, so the old handle is dropped outside the lock.
    pub fn replace(&self, number: FileHandle, handle: Option<Handle>) {
        let _old = match handle {
            Some(handle) => self.open.lock().insert(number.0, handle),
            None => self.open.lock().remove(&number.0),
        };
    }

    pub fn len(&self) -> usize {
        self.open.lock().len()
    }
}

impl Daemon {
    pub fn node(&self, number: INodeNo) -> Result<Arc<Node>, Errno> {
        self.nodes.get(number.0).ok_or(Errno::ESTALE)
    }

    /// Returns the attributes, with the node's number in place of the inode's, and how long the
    /// name may be trusted.
    pub fn lookup(&self, path: &Path, pid: u32) -> Result<(FileAttr, Duration), Errno> {
        let measured = |version| (attr::measured(path, &version), Target::Measured(version), Duration::ZERO);
        let (attr, target, trust) =
            match self.retries.version(pid, path).ok_or_else(|| self.tree.lookup(path)) {
                Ok(version) => measured(version),
                Err(Ok(Entry::Real(stamp))) if stamp.kind.is_dir() => {
                    (attr::real(path, &stamp), Target::Folder, TRUST)
                }
                Err(Ok(Entry::Real(stamp))) => {
                    (attr::real(path, &stamp), Target::File(stamp, Mutex::default()), TRUST)
                }
                Err(Ok(Entry::Twin(spec))) => match self.engine.known(&spec) {
                    Some(Ok(version)) => measured(version),
                    _ => (
                        attr::unmeasured(&spec, attr::PROVISIONAL_SIZE),
                        Target::Provisional(Provisional::new()),
                        TRUST,
                    ),
                },
                Err(Err(_)) if control::is_name(path) => {
                    (attr::control(path, &self.root_stamp), Target::Control, Duration::ZERO)
                }
                Err(Err(cause)) => return Err(cause.into()),
            };
        let number = self.nodes.looked_up(Node { path: path.into(), target });
        Ok((FileAttr { ino: INodeNo(number), ..attr }, trust))
    }

    pub fn tidy(&self) {
        self.engine.tidy();
        self.listings.tidy();
        self.retries.tidy();
        for handle in self.handles.open.lock().values() {
            if let Handle::Twin(reader) = handle {
                reader.tidy();
            }
        }
    }
}
