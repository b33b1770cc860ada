//! The state of a mount, and how a name in it becomes an inode.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use fuser::{Errno, FileAttr, FileHandle, INodeNo};
use parking_lot::Mutex;

use super::attr;
use super::callers::{Listings, Requester};
use super::closing::Closing;
use super::control::{self, MountInfo};
use super::inodes::{Inode, Inodes, Provisional, TRUST, Target};
use super::open_files::{OpenFile, OpenFiles};
use super::queries::Queries;
use super::removals::Removals;
use super::retries::Retries;
use super::walks::Walks;
use crate::fs::{Credentials, Location, PathFd, Place, Stamp};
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
    pub is_writable: bool,
    pub inodes: Inodes,
    pub handles: Handles,
    pub listings: Listings,
    pub retries: Retries,
    pub queries: Queries,
    pub walks: Arc<Walks>,
    pub removals: Removals,
    pub closing: Closing,
}

/// The answer to a lookup, which the kernel will count.
pub(super) struct Found {
    pub inode: Arc<Inode>,
    /// With the inode's number in place of `st_ino`, so no program may be shown them.
    pub attr: FileAttr,
    /// How long the name may be trusted.
    pub trust: Duration,
}

#[derive(Clone)]
pub(super) enum Handle {
    /// With its entries, once it has been read.
    Folder(Option<Arc<Listing>>),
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

    /// What it has open, if that is a real file.
    pub fn file(&self, number: FileHandle) -> Option<Arc<OpenFile>> {
        match self.get(number)? {
            Handle::File(open) => Some(open),
            _ => None,
        }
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

    /// The caller's rights, unless they are the daemon's own.
    pub fn credentials(&self, requester: Requester) -> Option<Credentials> {
        let is_own =
            || (requester.uid, requester.gid) == (self.info.uid, rustix::process::getegid().as_raw());
        (self.tree.is_shared() && !is_own()).then(|| requester.credentials())
    }

    /// Makes a change to the source with the caller's rights. All but writes to an open file come through here.
    pub fn change<T>(&self, requester: Requester, call: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        match self.credentials(requester) {
            // Root can remount it.
            _ if !self.is_writable => Err(io::Error::from_raw_os_error(libc::EROFS)),
            Some(credentials) => credentials.apply_to(call),
            None => call(),
        }
    }

    pub fn lookup(&self, place: Place, pid: u32) -> Result<Found, Errno> {
        let location = place.location();
        let path = location.path();
        if control::is_name(path) {
            return Ok(
                self.count(Inode::new(place.loose(), Target::Control), attr::control(path, &self.root_stamp))
            );
        }
        if !self.is_writable {
            return self.find(place, &location, pid);
        }
        match location.path_fd() {
            Ok(file) => self.found_writable(place, &file),
            Err(cause) if !matches!(cause.raw_os_error(), Some(libc::ENOENT | libc::ENAMETOOLONG)) => {
                Err(cause.into())
            }
            Err(_) if self.removals.is_hidden(pid, path) => Err(Errno::ENOENT),
            Err(cause) => match self.find(place.clone(), &location, pid) {
                Err(Errno::ENOENT) if self.removals.lingers(pid, path) => Ok(self.count(
                    Inode::new(place.loose(), Target::Lingering),
                    attr::control(path, &self.root_stamp),
                )),
                Err(Errno::ENOENT) => Err(cause.into()),
                found => found,
            },
        }
    }

    /// Counts a lookup of the real `file` of a writable mount, which is at `place`.
    pub fn found_writable(&self, place: Place, file: &PathFd) -> Result<Found, Errno> {
        let metadata = file.metadata()?;
        let dentry = place.clone().tied_to(file, place.folder.root().identity(&metadata));
        let inode = Inode::new(dentry, Target::Writable(OpenFiles::default()));
        let found = self.count(inode, attr::writable(&self.root_stamp, &metadata));
        found.inode.dentry.found_at(place);
        Ok(found)
    }

    fn find(&self, place: Place, location: &Location, pid: u32) -> Result<Found, Errno> {
        let path = location.path();
        let measured = |version| (Target::Measured(version), attr::measured(path, &version), version.stamp);
        let (target, attr, source) = if let Some(version) = self.retries.version(pid, location) {
            measured(version)
        } else {
            match self.tree.lookup(location)? {
                Entry::Real(stamp) => return self.found_real(place, location, stamp),
                Entry::Twin(spec) => {
                    let kept = self.queries.looked_up(pid, location, &spec);
                    match self.engine.known(&spec) {
                        Some(Ok(version)) if kept.is_none_or(|kept| kept.id == version.id) => {
                            measured(version)
                        }
                        _ => (
                            Target::Provisional(Provisional::new()),
                            attr::unmeasured(&spec, attr::PROVISIONAL_SIZE),
                            spec.source.stamp,
                        ),
                    }
                }
            }
        };
        // Where the kernel goes by the mode, it would not let the `open` through that makes this name a real file.
        let takes_write = self.is_writable && self.tree.is_shared() && !self.tree.lists_twin(location)?;
        let write_bits = if takes_write { (source.mode & 0o222) as u16 } else { 0 };
        Ok(self.count(Inode { write_bits, ..Inode::new(place.loose(), target) }, attr))
    }

    fn found_real(&self, place: Place, location: &Location, stamp: Stamp) -> Result<Found, Errno> {
        if self.is_writable {
            return self.found_writable(place, &location.path_fd()?);
        }
        let inode = if !stamp.kind.is_dir() {
            Inode::new(place.loose(), Target::File(stamp, OpenFiles::default()))
        } else if self.tree.is_shared() {
            // The kernel checks a caller's rights on the way to a folder, and not again for as long as
            // the caller stays in it. So the inode must never come to stand for another folder.
            let folder = location.path_fd()?;
            let identity = location.root().identity(&folder.metadata()?);
            if !identity.is_of(&stamp) || !identity.is_folder() {
                return Err(Errno::ESTALE);
            }
            Inode::new(place.tied_to(&folder, identity), Target::Folder)
        } else {
            Inode::new(place.loose(), Target::Folder)
        };
        Ok(self.count(inode, attr::real(location.path(), &stamp)))
    }

    fn count(&self, inode: Inode, attr: FileAttr) -> Found {
        let trust = match inode.target {
            Target::Folder | Target::File(..) | Target::Writable(_) | Target::Provisional(_) => TRUST,
            Target::Measured(_) | Target::Lingering | Target::Control => Duration::ZERO,
        };
        let (number, inode) = self.inodes.looked_up(inode);
        Found { inode, attr: FileAttr { ino: INodeNo(number), ..attr }, trust }
    }

    /// Notes that a thread has changed what a real file holds, or has closed it after it could.
    pub fn edited(&self, thread: u32, inode: &Inode) {
        self.tree.edited(&inode.dentry.path(), None);
        self.queries.edited(thread, &inode.dentry.lineage());
    }

    pub fn tidy(&self) {
        self.tree.tidy();
        self.engine.tidy();
        self.listings.tidy();
        self.retries.tidy();
        self.queries.tidy();
        self.walks.tidy();
        self.removals.tidy();
        self.closing.tidy();
        for handle in self.handles.open.lock().values() {
            if let Handle::Twin(reader) = handle {
                reader.tidy();
            }
        }
    }
}
