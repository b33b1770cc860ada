//! A place below the folder that files are reached from.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Dir, OFlags};

use super::dentry::{Dentry, Place};
use super::path_fd::PathFd;
use super::root::Root;
use super::stamp::Stamp;
use super::walk::Reached;
use crate::digest::Digest;

/// A path below a [`Root`].
#[derive(Clone)]
pub(crate) struct Location {
    root: Arc<Root>,
    path: Arc<Path>,
    anchor: Option<Anchor>,
}

/// The very folder that the start of a location's path stands for.
#[derive(Clone)]
struct Anchor {
    path: Arc<Path>,
    folder: Arc<Dentry>,
}

impl Root {
    /// The root itself is at the empty path.
    pub fn join(self: &Arc<Self>, path: impl AsRef<Path>) -> Location {
        Location { root: self.clone(), path: path.as_ref().into(), anchor: None }
    }
}

impl Place {
    pub fn location(&self) -> Location {
        self.folder.location().join(&self.name)
    }
}

impl Dentry {
    /// Where it is now. Below a folder that is tied, a location fails with `ESTALE` once another has taken
    /// that folder's place.
    pub fn location(self: &Arc<Self>) -> Location {
        if self.identity().is_some_and(|identity| identity.is_folder()) {
            let path: Arc<Path> = self.path().into();
            let anchor = Some(Anchor { path: path.clone(), folder: self.clone() });
            return Location { root: self.root().clone(), path, anchor };
        }
        match self.place() {
            Some(place) => place.location(),
            None => self.root().join(""),
        }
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
        if self.is_root() { self.root.path().to_owned() } else { self.root.path().join(&self.path) }
    }

    pub fn is_root(&self) -> bool {
        self.path.as_os_str().is_empty()
    }

    /// Equal for locations of one root with the same path and anchor.
    pub fn key(&self) -> Digest {
        Digest::of(&(self.path.as_os_str(), self.anchor.as_ref().map(|anchor| anchor.folder.identity())))
    }

    pub fn join(&self, name: impl AsRef<Path>) -> Self {
        Self { path: self.path.join(name).into(), ..self.clone() }
    }

    pub fn parent(&self) -> Option<Self> {
        let path = self.path.parent()?;
        let anchor = self.anchor.clone().filter(|anchor| path.starts_with(&anchor.path));
        Some(Self { root: self.root.clone(), path: path.into(), anchor })
    }

    fn open(&self, flags: OFlags) -> io::Result<Reached> {
        let Some(anchor) = &self.anchor else {
            return self.root.open(&self.path, flags);
        };
        let below = self.path.strip_prefix(&anchor.path).map_err(io::Error::other)?;
        self.root.walker.open(anchor.folder.open()?.as_fd(), below, flags)
    }

    /// What is here, even if that is a link.
    pub fn path_fd(&self) -> io::Result<PathFd> {
        Ok(PathFd::new(self.open(OFlags::PATH | OFlags::NOFOLLOW)?.file))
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

    pub fn disk(&self) -> io::Result<rustix::fs::StatVfs> {
        Ok(rustix::fs::fstatvfs(self.open(OFlags::PATH)?.file)?)
    }
}
