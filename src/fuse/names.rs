//! Making, removing and moving names in a writable mount.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use fuser::Errno;
use rustix::fs::{AtFlags, FileType, RenameFlags};

use super::callers::Requester;
use super::contents::source_flags;
use super::control;
use super::daemon::{Daemon, Found};
use super::inodes::Inode;
use super::real::{self, stale_if_gone};
use crate::fs::{Dentry, Identity, PathFd, Place, in_nanos};

/// What a new name is for.
pub(super) enum New {
    Folder {
        mode: u32,
        umask: u32,
    },
    /// A FIFO, a socket, a device or an empty file.
    Node {
        mode: u32,
        umask: u32,
        device: u32,
    },
    Symlink(PathBuf),
    Link(Arc<Inode>),
}

/// A name that is about to change, with its folder open.
struct Name<'a> {
    daemon: &'a Daemon,
    thread: u32,
    place: Place,
    folder: PathFd,
    path: PathBuf,
}

/// What has a [`Name`] now.
struct Occupant {
    file: PathFd,
    identity: Identity,
    /// Set if the kernel knows it.
    dentry: Option<Arc<Dentry>>,
    has_other_names: bool,
}

impl<'a> Name<'a> {
    fn open(daemon: &'a Daemon, requester: Requester, place: Place) -> Result<Self, Errno> {
        let path = place.folder.path().join(&place.name);
        if control::is_name(&path) {
            return Err(Errno::EPERM);
        }
        let folder = place.folder.open().map_err(stale_if_gone)?;
        Ok(Self { daemon, thread: requester.thread, place, folder, path })
    }

    fn file(&self) -> io::Result<PathFd> {
        self.place.folder.root().entry(&self.folder, &self.place.name)
    }

    fn occupant(&self) -> Result<Option<Occupant>, Errno> {
        let file = match self.file() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            found => found?,
        };
        let metadata = file.metadata()?;
        let identity = self.place.folder.root().identity(&metadata);
        let dentry = self.daemon.inodes.writable(identity).map(|inode| inode.dentry.clone());
        Ok(Some(Occupant {
            file,
            identity,
            dentry,
            has_other_names: !metadata.is_dir() && metadata.nlink() > 1,
        }))
    }

    fn is_twin(&self) -> bool {
        self.daemon.tree.twin(&self.place.location()).is_some()
    }

    /// Sees to it that no answer from now on is older than the change. `before` had the name.
    fn changed(&self, before: Option<&Occupant>) {
        let ctime = |folder: Metadata| in_nanos(folder.ctime(), folder.ctime_nsec());
        self.daemon.tree.edited(&self.path, Some(self.folder.metadata().map_or(0, ctime)));
        let mut sources = self.place.folder.lineage();
        sources.extend(before.map(|occupant| occupant.identity));
        self.daemon.queries.edited(self.thread, &sources);
        self.daemon.removals.created(self.thread, &self.path);
    }
}

/// Makes a `call` that takes its name from `occupant`.
fn displace(
    daemon: &Daemon,
    occupant: Option<&Occupant>,
    call: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    let Some(Occupant { file, identity, dentry: Some(dentry), has_other_names: false }) = occupant else {
        return call();
    };
    dentry.hold(file);
    call().inspect(|()| daemon.inodes.retire(*identity)).inspect_err(|_| dentry.let_go())
}

pub(super) fn make(daemon: &Daemon, requester: Requester, place: Place, new: &New) -> Result<Found, Errno> {
    let at = Name::open(daemon, requester, place)?;
    let (folder, name) = (&at.folder, &at.place.name);
    match *new {
        New::Folder { mode, umask } => {
            let mode = folder.mode_for_new(mode, umask);
            daemon.change(requester, || folder.make_folder(name, mode))
        }
        New::Node { mode, umask, device } => {
            let (kind, mode) = (FileType::from_raw_mode(mode), folder.mode_for_new(mode, umask));
            daemon.change(requester, || folder.make_node(name, kind, mode, device.into()))
        }
        New::Symlink(ref target) => daemon.change(requester, || folder.make_symlink(name, target)),
        New::Link(ref inode) => {
            let file = real::writable(inode)?;
            daemon.change(requester, || folder.make_link(name, &file))
        }
    }?;
    at.changed(None);
    daemon.found_writable(at.place.clone(), &at.file()?)
}

pub(super) fn create(
    daemon: &Daemon,
    requester: Requester,
    place: Place,
    (mode, umask): (u32, u32),
    flags: i32,
) -> Result<(Found, Arc<File>), Errno> {
    let at = Name::open(daemon, requester, place)?;
    let mode = at.folder.mode_for_new(mode, umask);
    let file = match daemon.change(requester, || at.folder.create(&at.place.name, source_flags(flags), mode))
    {
        // It was made past the mount just now, so the kernel has to look again and check the caller's rights to it.
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists && flags & libc::O_EXCL == 0 => {
            return Err(Errno::ESTALE);
        }
        created => Arc::new(created?),
    };
    at.changed(None);
    Ok((daemon.found_writable(at.place, &file.clone().into())?, file))
}

/// Removing a twin succeeds and changes nothing, so that a folder can be emptied in any order.
pub(super) fn remove(
    daemon: &Daemon,
    requester: Requester,
    place: Place,
    flags: AtFlags,
) -> Result<(), Errno> {
    let at = Name::open(daemon, requester, place)?;
    let Some(occupant) = at.occupant()? else {
        if !at.is_twin() && !daemon.removals.lingers(at.thread, &at.path) {
            return Err(Errno::ENOENT);
        }
        daemon.removals.hide_after_unlink(at.thread, &at.path);
        return Ok(());
    };
    displace(daemon, Some(&occupant), || {
        daemon.change(requester, || at.folder.remove(&at.place.name, flags))
    })?;
    at.changed(Some(&occupant));
    daemon.removals.removed(at.thread, &at.path);
    Ok(())
}

pub(super) fn rename(
    daemon: &Daemon,
    requester: Requester,
    (from, to): (Place, Place),
    flags: RenameFlags,
) -> Result<(), Errno> {
    let (from, to) = (Name::open(daemon, requester, from)?, Name::open(daemon, requester, to)?);
    let absent = |name: &Name| if name.is_twin() { Errno::EPERM } else { Errno::ENOENT };
    let (moved, other) = (from.occupant()?.ok_or_else(|| absent(&from))?, to.occupant()?);
    let is_exchange = flags.contains(RenameFlags::EXCHANGE);
    if is_exchange && other.is_none() {
        return Err(absent(&to));
    }
    let other = other.filter(|other| other.identity != moved.identity);
    let (exchanged, displaced) = if is_exchange { (other.as_ref(), None) } else { (None, other.as_ref()) };
    let mut moves = Vec::new();
    moves.extend(moved.dentry.clone().map(|dentry| (dentry, to.place.clone())));
    moves.extend(exchanged.and_then(|other| other.dentry.clone()).map(|dentry| (dentry, from.place.clone())));
    let rename = || {
        daemon.change(requester, || from.folder.rename(&from.place.name, &to.folder, &to.place.name, flags))
    };
    displace(daemon, displaced, || Dentry::renaming(&moves, rename))?;
    from.changed(Some(&moved));
    to.changed(other.as_ref());
    Ok(())
}
