//! The state of a mount, and how a name in it becomes an inode.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use fuser::{Errno, FileAttr, FileHandle, INodeNo};
use parking_lot::Mutex;

use super::attr;
use super::callers::Listings;
use super::control::{self, MountInfo};
use super::inodes::{Inode, Inodes, OpenFile, Provisional, TRUST, Target};
use super::queries::Queries;
use super::retries::Retries;
use super::walks::Walks;
use crate::fs::{Location, Stamp};
use crate::tree::{Entry, Listing, Tree};
use crate::twin::{Engine, Preview, Reader, Spec};

pub(super) struct Daemon {
    pub tree: Arc<Tree>,
    pub engine: Arc<Engine>,
    pub info: MountInfo,
    pub mountpoint: PathBuf,
    /// Of the source folder, when it was mounted.
    pub root_stamp: Stamp,
    pub exact_listings: bool,
    pub inodes: Inodes,
    pub handles: Handles,
    pub listings: Listings,
    pub retries: Retries,
    pub queries: Queries,
    pub walks: Arc<Walks>,
}

#[derive(Clone)]
pub(super) enum Handle {
    Folder(Arc<Listing>),
    File(Arc<OpenFile>),
    Twin(Arc<Reader>),
    Preview(Arc<PreviewHandle>),
    Text(Arc<[u8]>),
}

/// `head`'s hold on a twin that is not measured.
pub(super) struct PreviewHandle {
    pub preview: Preview,
    pub spec: Spec,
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
    pub fn inode(&self, number: INodeNo) -> Result<Arc<Inode>, Errno> {
        self.inodes.get(number.0).ok_or(Errno::ESTALE)
    }

    /// Returns the attributes, with the inode's number in place of `st_ino`, and how long the name may be
    /// trusted.
    pub fn lookup(&self, location: Location, pid: u32) -> Result<(FileAttr, Duration), Errno> {
        let (inode, attr) = self.find(location, pid)?;
        let trust = match inode.target {
            Target::Folder | Target::File(..) | Target::Provisional(_) => TRUST,
            Target::Measured(_) | Target::Control => Duration::ZERO,
        };
        Ok((FileAttr { ino: INodeNo(self.inodes.looked_up(inode)), ..attr }, trust))
    }

    fn find(&self, location: Location, pid: u32) -> Result<(Inode, FileAttr), Errno> {
        let path = location.path();
        let measured = |version| (Target::Measured(version), attr::measured(path, &version));
        let (target, attr) = if control::is_name(path) {
            (Target::Control, attr::control(path, &self.root_stamp))
        } else if let Some(version) = self.retries.version(pid, &location) {
            measured(version)
        } else {
            match self.tree.lookup(&location)? {
                // The kernel checks a caller's rights on the way to a folder, and not again for as long as
                // the caller stays in it. So the inode must never come to stand for another folder.
                Entry::Real(stamp) if stamp.kind.is_dir() && self.tree.is_shared() => {
                    let (location, stamp) = location.anchored()?;
                    return Ok((Inode { location, target: Target::Folder }, attr::real(path, &stamp)));
                }
                Entry::Real(stamp) if stamp.kind.is_dir() => (Target::Folder, attr::real(path, &stamp)),
                Entry::Real(stamp) => (Target::File(stamp, Mutex::default()), attr::real(path, &stamp)),
                Entry::Twin(spec) => {
                    let kept = self.queries.looked_up(pid, &location, &spec);
                    match self.engine.known(&spec) {
                        Some(Ok(version)) if kept.is_none_or(|kept| kept.id == version.id) => {
                            measured(version)
                        }
                        _ => (
                            Target::Provisional(Provisional::new()),
                            attr::unmeasured(&spec, attr::PROVISIONAL_SIZE),
                        ),
                    }
                }
            }
        };
        Ok((Inode { location, target }, attr))
    }

    pub fn tidy(&self) {
        self.tree.tidy();
        self.engine.tidy();
        self.listings.tidy();
        self.retries.tidy();
        self.queries.tidy();
        self.walks.tidy();
        for handle in self.handles.open.lock().values() {
            if let Handle::Twin(reader) = handle {
                reader.tidy();
            }
        }
    }
}
