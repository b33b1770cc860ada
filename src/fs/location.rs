//! A folder that files are reached from, and a place below it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use rustix::fs::{Dir, OFlags};

use super::stamp::Stamp;
use super::walk::{Links, OwnMount, Reached, Walker};
use crate::digest::Digest;

/// How long the folder that is held open is taken to be the one at the root's path.
const ROOT_TRUST: Duration = Duration::from_millis(100);

/// Whichever folder is at a path.
pub(crate) struct Root {
    /// Absolute.
    path: PathBuf,
    walker: Walker,
    held: Mutex<Option<(Arc<File>, Instant)>>,
}

impl Root {
    pub fn new(path: PathBuf, links: Links, own_mount: OwnMount) -> Arc<Self> {
        Arc::new(Self { path, walker: Walker { links, own_mount }, held: Mutex::default() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn links(&self) -> Links {
        self.walker.links
    }

    /// The root itself is at the empty path.
    pub fn join(self: &Arc<Self>, path: impl AsRef<Path>) -> Location {
        Location { root: self.clone(), path: path.as_ref().into(), anchor: None }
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
        let identity = |folder: &File| FolderIdentity::of(folder).ok();
        self.open().is_ok_and(|now| identity(&now) != identity(&before))
    }

    fn open(&self) -> io::Result<Arc<File>> {
        if let Some((folder, since)) = &*self.held.lock()
            && since.elapsed() < ROOT_TRUST
        {
            return Ok(folder.clone());
        }
        let folder = self.walker.open(rustix::fs::CWD, &self.path, OFlags::PATH | OFlags::DIRECTORY)?;
        let folder = Arc::new(folder.file);
        let _before = self.held.lock().replace((folder.clone(), Instant::now()));
        Ok(folder)
    }
}

/// A path below a [`Root`].
#[derive(Clone)]
pub(crate) struct Location {
    root: Arc<Root>,
    path: Arc<Path>,
    anchor: Option<Arc<Anchor>>,
}

/// The very folder that the start of a location's path has to lead to.
struct Anchor {
    path: Arc<Path>,
    identity: FolderIdentity,
    /// A new folder can get the inode number of a removed one. Where no birth time tells them apart,
    /// holding the folder open keeps its number in use.
    _held: Option<File>,
}

#[derive(PartialEq, serde::Serialize)]
struct FolderIdentity {
    device: u64,
    inode: u64,
    born: Option<i128>,
}

impl FolderIdentity {
    fn of(folder: &File) -> io::Result<Self> {
        let metadata = folder.metadata()?;
        let born = metadata.created().ok().filter(|&born| born != SystemTime::UNIX_EPOCH);
        Ok(Self { device: metadata.dev(), inode: metadata.ino(), born: born.map(super::nanos) })
    }
}

impl Location {
    pub fn root(&self) -> &Arc<Root> {
        &self.root
    }

    /// From the root.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn name(&self) -> Option<&OsStr> {
        self.path.file_name()
    }

    pub fn absolute(&self) -> PathBuf {
        if self.is_root() { self.root.path.clone() } else { self.root.path.join(&self.path) }
    }

    pub fn is_root(&self) -> bool {
        self.path.as_os_str().is_empty()
    }

    /// Equal for locations of one root with the same path and anchor.
    pub fn key(&self) -> Digest {
        Digest::of(&(self.path.as_os_str(), self.anchor.as_ref().map(|anchor| &anchor.identity)))
    }

    pub fn join(&self, name: impl AsRef<Path>) -> Self {
        Self { path: self.path.join(name).into(), ..self.clone() }
    }

    pub fn parent(&self) -> Option<Self> {
        let path = self.path.parent()?;
        let anchor = self.anchor.clone().filter(|anchor| path.starts_with(&anchor.path));
        Some(Self { root: self.root.clone(), path: path.into(), anchor })
    }

    /// Ties this location, and all that are joined to it, to the folder that is here now. Once another
    /// folder has taken its place, they fail with `ESTALE`.
    pub fn anchored(&self) -> io::Result<(Self, Stamp)> {
        let folder = self.open(OFlags::PATH | OFlags::DIRECTORY)?.file;
        let (identity, stamp) = (FolderIdentity::of(&folder)?, Stamp::of_path_only(&folder)?);
        let anchor =
            Anchor { path: self.path.clone(), _held: identity.born.is_none().then_some(folder), identity };
        Ok((Self { anchor: Some(Arc::new(anchor)), ..self.clone() }, stamp))
    }

    fn open(&self, flags: OFlags) -> io::Result<Reached> {
        let (root, walker) = (self.root.open()?, &self.root.walker);
        let Some(anchor) = &self.anchor else {
            return walker.open(root.as_fd(), &self.path, flags);
        };
        let folder = walker.open(root.as_fd(), &anchor.path, OFlags::PATH | OFlags::DIRECTORY)?.file;
        match self.path.strip_prefix(&anchor.path) {
            Ok(below) if FolderIdentity::of(&folder)? == anchor.identity => {
                walker.open(folder.as_fd(), below, flags)
            }
            _ => Err(io::Error::from_raw_os_error(libc::ESTALE)),
        }
    }

    /// The stamp of what is here, even if that is a link.
    pub fn stamp(&self) -> io::Result<Stamp> {
        Stamp::of_path_only(&self.open(OFlags::PATH | OFlags::NOFOLLOW)?.file)
    }

    /// The stamp of what this leads to.
    pub fn target_stamp(&self) -> io::Result<Stamp> {
        Ok(self.target()?.0)
    }

    /// The stamp of what this leads to, and its name if a link leads there.
    pub fn target(&self) -> io::Result<(Stamp, Option<OsString>)> {
        let Reached { file, target_name } = self.open(OFlags::PATH)?;
        Ok((Stamp::of_path_only(&file)?, target_name))
    }

    /// Opens for reading, without waiting on a FIFO.
    pub fn open_regular(&self) -> io::Result<(File, Stamp)> {
        let file = self.open(OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?.file;
        let stamp = Stamp::of_file(&file)?;
        if !stamp.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        Ok((file, stamp))
    }

    pub fn read_dir(&self) -> io::Result<Dir> {
        Ok(Dir::new(self.open(OFlags::RDONLY | OFlags::DIRECTORY)?.file)?)
    }

    pub fn read_link(&self) -> io::Result<Vec<u8>> {
        let link = self.open(OFlags::PATH | OFlags::NOFOLLOW)?.file;
        Ok(rustix::fs::readlinkat(link, "", Vec::new())?.into_bytes())
    }

    pub fn disk(&self) -> io::Result<rustix::fs::StatVfs> {
        Ok(rustix::fs::fstatvfs(self.open(OFlags::PATH)?.file)?)
    }
}
