//! The folder that files are reached from.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::fs::OFlags;

use super::filesystems::is_overlay;
use super::path_fd::PathFd;
use super::stamp::Identity;
use super::walk::{Links, OwnMount, Reached, Walker};
use super::writers::Writers;

/// How long the folder that is held open is taken to be the one at the root's path.
const TRUST: Duration = Duration::from_millis(100);

/// Whichever folder is at a path or, if the mount is at that path, the folder under the mount.
pub(crate) struct Root {
    /// Absolute.
    path: PathBuf,
    pub(super) walker: Walker,
    held: Mutex<Option<(Arc<File>, Instant)>>,
    is_overlay: OnceLock<bool>,
    pub writers: Writers,
}

impl Root {
    pub fn new(path: PathBuf, links: Links, own_mount: OwnMount) -> Arc<Self> {
        Arc::new(Self {
            path,
            walker: Walker { links, own_mount },
            held: Mutex::default(),
            is_overlay: OnceLock::new(),
            writers: Writers::default(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn links(&self) -> Links {
        self.walker.links
    }

    /// Lets go of the folder, so that the next access looks for it afresh and an idle mount does not keep
    /// the source's disk busy.
    pub fn close(&self) {
        let _held = self.held.lock().take();
    }

    /// Looks for the folder afresh, and returns whether another has taken the place of the one held.
    pub fn reopen(&self) -> bool {
        let Some((before, _)) = self.held.lock().take() else {
            return false;
        };
        let identity = |folder: &File| folder.metadata().ok().map(|metadata| Identity::with_birth(&metadata));
        self.folder().is_ok_and(|now| identity(&now) != identity(&before))
    }

    /// A new file can get the inode number of a removed one. That matters where it would lend one user's
    /// rights to another, so birth times count on a mount that others use. An overlay changes them at a file's
    /// first write.
    pub fn identity(&self, metadata: &Metadata) -> Identity {
        let is_on_overlay = || *self.is_overlay.get_or_init(|| self.folder().is_ok_and(is_overlay));
        if self.links() == Links::Refuse && !is_on_overlay() {
            Identity::with_birth(metadata)
        } else {
            Identity::of(metadata)
        }
    }

    /// What has `name` in `folder`, even if that is a link.
    pub fn entry(&self, folder: &PathFd, name: &OsStr) -> io::Result<PathFd> {
        Ok(PathFd::new(
            self.walker.open(folder.as_fd(), name.as_ref(), OFlags::PATH | OFlags::NOFOLLOW)?.file,
        ))
    }

    pub(super) fn open(&self, path: &Path, flags: OFlags) -> io::Result<Reached> {
        self.walker.open(self.folder()?.as_fd(), path, flags)
    }

    fn folder(&self) -> io::Result<Arc<File>> {
        if let Some(covered) = self.walker.own_mount.covered_at(&self.path) {
            return Ok(covered);
        }
        if let Some((folder, since)) = &*self.held.lock()
            && since.elapsed() < TRUST
        {
            return Ok(folder.clone());
        }
        let folder = self.walker.open(rustix::fs::CWD, &self.path, OFlags::PATH | OFlags::DIRECTORY)?;
        let folder = Arc::new(folder.file);
        let _before = self.held.lock().replace((folder.clone(), Instant::now()));
        Ok(folder)
    }
}
