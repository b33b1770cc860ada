//! `stat`, `open` and `readlink` of what is real in the source folder.

use std::io;
use std::sync::Arc;

use fuser::{Errno, FileAttr, FopenFlags, ReplyOpen};
use parking_lot::Mutex;

use super::attr;
use super::daemon::{Daemon, Handle};
use super::inodes::{OpenFile, Opened};
use crate::fs::{Location, Stamp};

/// `ESTALE` makes the kernel look the name up again.
fn stale_if_gone(cause: io::Error) -> Errno {
    if cause.kind() == io::ErrorKind::NotFound { Errno::ESTALE } else { cause.into() }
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
    opened: &Mutex<Opened>,
) -> Result<FileAttr, Errno> {
    let open = opened.lock().file.upgrade();
    let stamp = open
        .map_or_else(|| daemon.tree.stamp(file), |open| Stamp::of_file(&open.file))
        .map_err(stale_if_gone)?;
    if stamp.is_same_file(known) { Ok(attr::real(file.path(), &stamp)) } else { Err(Errno::ESTALE) }
}

/// Hands the file to the kernel if that will take it, so that its reads never come here. The
/// kernel wants all opens of an inode to agree on this, so the first decides for those that overlap it.
pub(super) fn open(
    daemon: &Daemon,
    location: &Location,
    known: &Stamp,
    opened: &Mutex<Opened>,
    reply: ReplyOpen,
) {
    let (file, stamp) = match location.open_regular() {
        Ok((file, stamp)) if stamp.is_same_file(known) => (file, stamp),
        Ok(_) => return reply.error(Errno::ESTALE),
        Err(cause) => return reply.error(stale_if_gone(cause)),
    };
    let mut opened = opened.lock();
    let first = || Arc::new(OpenFile { backing: reply.open_backing(&file).ok(), file });
    let open = opened.file.upgrade().unwrap_or_else(first);
    let is_cached = opened.cached.is_some_and(|cached| cached.is_same_version(&stamp));
    let cached = (open.backing.is_none() && stamp.time_to_settle().is_zero()).then_some(stamp);
    *opened = Opened { file: Arc::downgrade(&open), cached };
    drop(opened);
    let handle = daemon.handles.add(Handle::File(open.clone()));
    match &open.backing {
        Some(backing) => reply.opened_passthrough(handle, FopenFlags::empty(), backing),
        None if is_cached => reply.opened(handle, FopenFlags::FOPEN_KEEP_CACHE),
        None => reply.opened(handle, FopenFlags::empty()),
    }
}

pub(super) fn read_link(link: &Location) -> Result<Vec<u8>, Errno> {
    link.read_link().map_err(stale_if_gone)
}
