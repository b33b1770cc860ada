//! Reaching, reading and describing what is real in the source folder.

use std::io;
use std::sync::Arc;

use fuser::{Errno, FileAttr, FopenFlags, ReplyOpen};

use super::attr;
use super::daemon::{Daemon, Handle};
use super::inodes::{Inode, Target};
use super::open_files::{Access, OpenFile, OpenFiles};
use crate::fs::{Location, PathFd, Stamp};

/// `ESTALE` makes the kernel look the name up again.
pub(super) fn stale_if_gone(cause: io::Error) -> Errno {
    match cause.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Errno::ESTALE,
        _ => cause.into(),
    }
}

/// The real file of an inode in a writable mount. Any other inode is not for changing.
pub(super) fn writable(inode: &Inode) -> Result<PathFd, Errno> {
    let Target::Writable(open_files) = &inode.target else {
        return Err(Errno::EPERM);
    };
    match open_files.any() {
        Some(open) => Ok(open.file.clone().into()),
        None => inode.dentry.open().map_err(stale_if_gone),
    }
}

pub(super) fn writable_attr(daemon: &Daemon, inode: &Inode) -> Result<FileAttr, Errno> {
    match writable(inode) {
        Ok(file) => Ok(attr::writable(&daemon.root_stamp, &file.metadata()?)),
        Err(_) if inode.dentry.is_root() => folder_attr(daemon, &inode.location()),
        Err(errno) => Err(errno),
    }
}

pub(super) fn folder_attr(daemon: &Daemon, folder: &Location) -> Result<FileAttr, Errno> {
    match folder.stamp() {
        Ok(stamp) if stamp.kind.is_dir() => Ok(attr::real(folder.path(), &stamp)),
        // With its source gone, the mount can still be asked for its status and unmounted.
        _ if folder.is_root() => Ok(attr::real(folder.path(), &daemon.root_stamp)),
        Ok(_) => Err(Errno::ESTALE),
        Err(cause) => Err(stale_if_gone(cause)),
    }
}

/// A file that is open keeps its attributes when its name goes to another.
pub(super) fn file_attr(
    daemon: &Daemon,
    file: &Location,
    known: &Stamp,
    open_files: &OpenFiles,
) -> Result<FileAttr, Errno> {
    let stamp = open_files
        .any()
        .map_or_else(|| daemon.tree.stamp(file), |open| Stamp::of_file(&open.file))
        .map_err(stale_if_gone)?;
    if stamp.is_same_file(known) { Ok(attr::real(file.path(), &stamp)) } else { Err(Errno::ESTALE) }
}

/// Hands the file to the kernel if that will take it, so that its reads never come here.
pub(super) fn open_read_only(
    location: &Location,
    known: &Stamp,
    open_files: &OpenFiles,
    reply: &ReplyOpen,
) -> Result<(Arc<OpenFile>, FopenFlags), Errno> {
    let (file, stamp) = location.open_regular().map_err(stale_if_gone)?;
    if !stamp.is_same_file(known) {
        return Err(Errno::ESTALE);
    }
    let file = Arc::new(file);
    Ok(open_files.add(file.clone(), stamp, Access::Read, || reply.open_backing(&file)))
}

pub(super) fn answer_open(daemon: &Daemon, (open, flags): (Arc<OpenFile>, FopenFlags), reply: ReplyOpen) {
    let handle = daemon.handles.add(Handle::File(open.clone()));
    match &open.backing {
        Some(backing) => reply.opened_passthrough(handle, flags, backing),
        None => reply.opened(handle, flags),
    }
}

pub(super) fn read_link(link: &Inode) -> Result<Vec<u8>, Errno> {
    match link.target {
        Target::Writable(_) => Ok(writable(link)?.read_link()?),
        _ => link.location().path_fd().and_then(|link| link.read_link()).map_err(stale_if_gone),
    }
}
