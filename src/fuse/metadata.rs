//! Modes, owners, times, sizes and extended attributes. Only what is real in a writable mount takes a change to any.

use std::ffi::OsStr;
use std::io;
use std::time::Duration;

use fuser::{Errno, FileAttr, FileHandle, FileType, ReplyXattr, TimeOrNow};
use rustix::fs::{Access, OFlags, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT};

use super::callers::Requester;
use super::daemon::Daemon;
use super::inodes::{Inode, TRUST, Target};
use super::interrupts::Caller;
use super::{attr, contents, real, twins};
use crate::fs::{PathFd, nanos};

/// The attributes of any inode, and how long the kernel may trust them.
pub(super) async fn get(
    daemon: &Daemon,
    caller: Caller,
    inode: &Inode,
) -> Result<(FileAttr, Duration), Errno> {
    let mut attr = match &inode.target {
        Target::Folder => real::folder_attr(daemon, &inode.location())?,
        Target::File(known, open_files) => real::file_attr(daemon, &inode.location(), known, open_files)?,
        Target::Writable(_) => real::writable_attr(daemon, inode)?,
        Target::Measured(version) => twins::stat_measured(daemon, &caller, &inode.location(), version),
        Target::Lingering | Target::Control => attr::control(&inode.dentry.path(), &daemon.root_stamp),
        Target::Provisional(provisional) => match provisional.pinned.get() {
            Some(version) => attr::measured(&inode.dentry.path(), version),
            None => twins::stat_unmeasured(daemon, caller, &inode.location(), provisional).await?,
        },
    };
    attr.perm |= inode.write_bits;
    // A stale size would cut short a file that has just been written again, and a stale mode would
    // let others into a source folder that has just been replaced.
    let is_trusted = attr.kind == FileType::Directory && !(inode.dentry.is_root() && daemon.tree.is_shared());
    Ok((attr, if is_trusted { TRUST } else { Duration::ZERO }))
}

pub(super) struct Changes {
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub size: Option<u64>,
    pub atime: Option<TimeOrNow>,
    pub mtime: Option<TimeOrNow>,
    /// That of an `ftruncate`, which needs no right but to have opened it.
    pub handle: Option<FileHandle>,
}

fn timespec(time: Option<TimeOrNow>) -> Timespec {
    const SECOND: i128 = 1_000_000_000;
    match time {
        None => Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        Some(TimeOrNow::Now) => Timespec { tv_sec: 0, tv_nsec: UTIME_NOW },
        Some(TimeOrNow::SpecificTime(time)) => Timespec {
            tv_sec: nanos(time).div_euclid(SECOND) as _,
            tv_nsec: nanos(time).rem_euclid(SECOND) as _,
        },
    }
}

pub(super) fn set(
    daemon: &Daemon,
    requester: Requester,
    inode: &Inode,
    changes: &Changes,
) -> Result<FileAttr, Errno> {
    let file = real::writable(inode)?;
    let Changes { mode, uid, gid, size, atime, mtime, handle } = *changes;
    if let Some((size, handle)) = size.zip(handle) {
        contents::as_writer(daemon, Some(requester), handle, |open| open.set_len(size))?;
    }
    daemon.change(requester, || {
        if let Some(size) = size.filter(|_| handle.is_none()) {
            file.open(OFlags::WRONLY)?.set_len(size)?;
        }
        if uid.is_some() || gid.is_some() {
            file.set_owner(uid, gid)?;
        }
        if let Some(mode) = mode {
            file.set_mode(mode)?;
        }
        if atime.is_some() || mtime.is_some() {
            file.set_times(&Timestamps { last_access: timespec(atime), last_modification: timespec(mtime) })?;
        }
        Ok(())
    })?;
    daemon.edited(requester.thread, inode);
    Ok(attr::writable(&daemon.root_stamp, &file.metadata()?))
}

/// The kernel asks this only if no other user can come in, so the daemon's rights are the caller's.
pub(super) fn access(daemon: &Daemon, inode: &Inode, access: Access) -> Result<(), Errno> {
    let is_for_reading = Access::READ_OK.contains(access);
    match inode.target {
        // With its source gone, the mount can still be entered.
        Target::Writable(_) if inode.dentry.is_root() && inode.dentry.open().is_err() => Ok(()),
        Target::Writable(_) => Ok(real::writable(inode)?.check_access(access)?),
        Target::Provisional(_) if daemon.tree.lookup(&inode.location()).is_err() => Err(Errno::ESTALE),
        Target::Lingering => Ok(()),
        _ if is_for_reading => Ok(()),
        _ => Err(Errno::EACCES),
    }
}

/// The value of the extended attribute `name` or, with none, the list of names. `room` is 0 to ask for the length alone.
pub(super) fn read_xattrs(
    daemon: &Daemon,
    requester: Requester,
    inode: &Inode,
    (name, room): (Option<&OsStr>, u32),
    reply: ReplyXattr,
) {
    let mut bytes = vec![0; room as usize];
    let len = match (&inode.target, name) {
        (Target::Writable(_), Some(name)) => {
            real::writable(inode).and_then(|file| Ok(file.xattr(name, &mut bytes)?))
        }
        // Some names are for root's eyes alone.
        (Target::Writable(_), None) => {
            as_caller(daemon, requester, inode, |file| file.list_xattrs(&mut bytes))
        }
        (_, Some(_)) => Err(Errno::ENODATA),
        (_, None) => Ok(0),
    };
    match len {
        Ok(len) if room == 0 => reply.size(len as u32),
        Ok(len) => reply.data(&bytes[..len]),
        Err(errno) => reply.error(errno),
    }
}

/// Makes a call on a real file with the caller's rights.
pub(super) fn as_caller<T>(
    daemon: &Daemon,
    requester: Requester,
    inode: &Inode,
    call: impl FnOnce(&PathFd) -> io::Result<T>,
) -> Result<T, Errno> {
    let file = real::writable(inode)?;
    Ok(daemon.change(requester, || call(&file))?)
}
