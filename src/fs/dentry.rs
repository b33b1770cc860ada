//! A name in a folder. It knows its folder rather than its path, so a rename is one step however much is below.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::fs::OFlags;

use super::filesystems::is_local;
use super::path_fd::PathFd;
use super::root::Root;
use super::stamp::Identity;
use super::walk::Links;

pub(crate) struct Dentry {
    root: Arc<Root>,
    /// The very file that the name has to lead to. With none, whatever is there will do.
    identity: Option<Identity>,
    /// `None` for the root. It is locked for as long as a rename takes, so a path is never read half way.
    place: Mutex<Option<Place>>,
    /// Reaches the file once it has no name.
    held: Mutex<Option<PathFd>>,
    /// Keeps a folder's inode number in use, where no birth time would tell a new folder from it.
    _pin: Option<PathFd>,
}

#[derive(Clone)]
pub(crate) struct Place {
    pub folder: Arc<Dentry>,
    pub name: OsString,
}

fn stale() -> io::Error {
    io::Error::from_raw_os_error(libc::ESTALE)
}

impl Place {
    pub fn new(folder: &Arc<Dentry>, name: &OsStr) -> Self {
        Self { folder: folder.clone(), name: name.to_owned() }
    }

    /// The name, for whatever is there at any time.
    pub fn loose(self) -> Arc<Dentry> {
        self.dentry(None, None)
    }

    /// The name, tied to `file`, which is there now. Once another has taken its place, opening it fails with
    /// `ESTALE`.
    pub fn tied_to(self, file: &PathFd, identity: Identity) -> Arc<Dentry> {
        let is_shared = self.folder.root.links() == Links::Refuse;
        let pin = (is_shared && identity.is_folder() && !identity.has_birth()).then(|| file.clone());
        self.dentry(Some(identity), pin)
    }

    fn dentry(self, identity: Option<Identity>, _pin: Option<PathFd>) -> Arc<Dentry> {
        let root = self.folder.root.clone();
        Arc::new(Dentry { root, identity, place: Mutex::new(Some(self)), held: Mutex::default(), _pin })
    }
}

impl Dentry {
    pub fn of_root(root: Arc<Root>) -> Arc<Self> {
        Arc::new(Self { root, identity: None, place: Mutex::default(), held: Mutex::default(), _pin: None })
    }

    pub fn root(&self) -> &Arc<Root> {
        &self.root
    }

    pub fn identity(&self) -> Option<Identity> {
        self.identity
    }

    pub fn is_root(&self) -> bool {
        self.place.lock().is_none()
    }

    pub fn place(&self) -> Option<Place> {
        self.place.lock().clone()
    }

    /// Its own place and those of the folders above it.
    fn places(&self) -> impl Iterator<Item = Place> {
        std::iter::successors(self.place(), |place| place.folder.place())
    }

    /// Its own identity and those of the folders above it.
    pub fn lineage(&self) -> Vec<Identity> {
        self.identity.into_iter().chain(self.places().filter_map(|place| place.folder.identity)).collect()
    }

    /// From the root.
    pub fn path(&self) -> PathBuf {
        let places: Vec<Place> = self.places().collect();
        places.iter().rev().map(|place| &place.name).collect()
    }

    /// What it stands for, even if that is a link.
    pub fn open(&self) -> io::Result<PathFd> {
        let mut path = self.path();
        loop {
            let cause = match self.open_at(&path) {
                Ok(file) => return Ok(file),
                Err(cause) => cause,
            };
            if let Some(held) = self.held.lock().clone() {
                return Ok(held);
            }
            // A folder above it may just have been renamed.
            let now = self.path();
            if now == path {
                return Err(cause);
            }
            path = now;
        }
    }

    fn open_at(&self, path: &Path) -> io::Result<PathFd> {
        let file = PathFd::new(self.root.open(path, OFlags::PATH | OFlags::NOFOLLOW)?.file);
        match self.identity {
            Some(identity) if self.root.identity(&file.metadata()?) != identity => Err(stale()),
            _ => Ok(file),
        }
    }

    /// Keeps `file` within reach while its last name is removed, for callers that have already looked it up.
    /// On NFS that would leave a hidden name behind, which is in the way of `rmdir`.
    pub fn hold(&self, file: &PathFd) {
        if is_local(file) {
            *self.held.lock() = Some(file.clone());
        }
    }

    pub fn is_held(&self) -> bool {
        self.held.lock().is_some()
    }

    pub fn let_go(&self) {
        let _held = self.held.lock().take();
    }

    /// Notes that it was found at `place`: it has another hard link, or was renamed past the mount.
    pub fn found_at(self: &Arc<Self>, place: Place) {
        /// Two moves at once could each put one folder below the other.
        static MOVING: Mutex<()> = Mutex::new(());
        let is_there = |now: Place| Arc::ptr_eq(&now.folder, &place.folder) && now.name == place.name;
        if self.place().is_none_or(is_there) {
            return;
        }
        let Ok(folder) = place.folder.open() else { return };
        let _moving = self.identity.is_some_and(|identity| identity.is_folder()).then(|| MOVING.lock());
        let is_itself = |above: &Place| Arc::ptr_eq(&above.folder, self);
        if is_itself(&place) || place.folder.places().any(|above| is_itself(&above)) {
            return;
        }
        // A rename may have come between the caller's look and this lock.
        let mut known = self.place.lock();
        let found = self.root.entry(&folder, &place.name).and_then(|file| file.metadata());
        if found.is_ok_and(|metadata| Some(self.root.identity(&metadata)) == self.identity) {
            *known = Some(place);
        }
    }

    /// Calls `rename`, and if that succeeds gives each of `moves`, which are distinct, its new place.
    pub fn renaming(moves: &[(Arc<Self>, Place)], rename: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let mut places: Vec<_> = moves.iter().map(|(dentry, _)| dentry.place.lock()).collect();
        rename()?;
        for (place, (_, new)) in places.iter_mut().zip(moves) {
            **place = Some(new.clone());
        }
        Ok(())
    }
}
