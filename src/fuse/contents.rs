//! Opening, writing, syncing and closing in a writable mount.
//!
//! A write is one call on the real file, with no buffer here, so the source has whatever was acknowledged.

use std::fs::File;
use std::io::{self, IoSlice};
use std::sync::Arc;

use fuser::{BackingId, Errno, FileHandle, FopenFlags, WriteFlags};
use rustix::fs::{FallocateFlags, OFlags};
use rustix::io::ReadWriteFlags;

use super::callers::Requester;
use super::daemon::{Daemon, Handle};
use super::inodes::{Inode, Target};
use super::open_files::{Access, OpenFile};
use super::real;
use crate::fs::{self, PathFd, Stamp};

/// Whether an `open` with these flags can change the file.
pub(super) fn is_for_writing(flags: i32) -> bool {
    flags & libc::O_ACCMODE != libc::O_RDONLY || flags & libc::O_TRUNC != 0
}

/// Those of a caller's flags that are for the source. The kernel sees to `O_SYNC`, and tells of `O_APPEND` with each write.
pub(super) fn source_flags(flags: i32) -> OFlags {
    OFlags::from_bits_retain((flags & (libc::O_ACCMODE | libc::O_TRUNC)) as u32)
}

pub(super) fn open(
    daemon: &Daemon,
    requester: Requester,
    inode: &Inode,
    flags: i32,
    hand_over: impl FnOnce(&File) -> io::Result<BackingId>,
) -> Result<(Arc<OpenFile>, FopenFlags), Errno> {
    let real = real::writable(inode)?;
    let open = || real.open(source_flags(flags));
    // The kernel has checked a reader, who may be running a program that is not for reading.
    let file = if is_for_writing(flags) { daemon.change(requester, open)? } else { open()? };
    opened(daemon, requester, inode, Arc::new(file), flags, hand_over)
}

/// Takes in a `file` that was opened or created with `flags`.
pub(super) fn opened(
    daemon: &Daemon,
    requester: Requester,
    inode: &Inode,
    file: Arc<File>,
    flags: i32,
    hand_over: impl FnOnce(&File) -> io::Result<BackingId>,
) -> Result<(Arc<OpenFile>, FopenFlags), Errno> {
    let (Target::Writable(open_files), Some(identity)) = (&inode.target, inode.dentry.identity()) else {
        return Err(Errno::EISDIR);
    };
    let stamp = Stamp::of_file(&file)?;
    let access = if flags & libc::O_ACCMODE == libc::O_RDONLY {
        Access::Read
    } else {
        inode.dentry.root().writers.opened(identity);
        Access::Write(daemon.credentials(requester))
    };
    if flags & libc::O_TRUNC != 0 {
        daemon.edited(requester.thread, inode);
    }
    // The kernel opens the file anew for each caller. What it is given outlasts a writer, so it must not count as one.
    let hand_over = || match daemon.tree.is_shared() {
        // It would write with the daemon's rights, and so past the caller's quota.
        true => Err(io::ErrorKind::Unsupported.into()),
        false => hand_over(&PathFd::from(file.clone()).open(OFlags::RDONLY)?),
    };
    Ok(open_files.add(file.clone(), stamp, access, hand_over))
}

/// The answer to an `open` for writing of what is not real. A twin that is not listed gives way: `ESTALE` makes the kernel
/// look its name up again, which then finds nothing, and creates the file.
pub(super) fn refuse_write(daemon: &Daemon, thread: u32, inode: &Inode) -> Errno {
    let location = inode.location();
    if !daemon.is_writable {
        return Errno::EROFS;
    }
    if matches!(inode.target, Target::Control) || daemon.tree.lists_twin(&location).unwrap_or(false) {
        return Errno::EACCES;
    }
    if daemon.tree.twin(&location).is_some() {
        daemon.removals.hide_for_retry(thread, location.path());
    }
    Errno::ESTALE
}

/// Makes a call on a file that is open for writing, with the rights of whoever opened it, or of the `requester` if that is
/// another user.
pub(super) fn as_writer<T>(
    daemon: &Daemon,
    requester: Option<Requester>,
    handle: FileHandle,
    call: impl FnOnce(&File) -> io::Result<T>,
) -> Result<T, Errno> {
    let open = daemon.handles.file(handle).ok_or(Errno::EBADF)?;
    let Access::Write(opener) = &open.access else {
        return Err(Errno::EBADF);
    };
    let opener_uid = opener.as_ref().map_or(daemon.info.uid, |opener| opener.uid);
    Ok(match (requester.filter(|requester| requester.uid != opener_uid), opener) {
        (Some(other), _) => daemon.change(other, || call(&open.file)),
        (None, Some(opener)) => opener.apply_to(|| call(&open.file)),
        (None, None) => call(&open.file),
    }?)
}

pub(super) struct Write {
    pub handle: FileHandle,
    pub offset: u64,
    pub write_flags: WriteFlags,
    pub open_flags: i32,
}

/// Returns how much was written, which is less than all only if the rest could not be.
pub(super) fn write(
    daemon: &Daemon,
    requester: Requester,
    inode: &Inode,
    write: &Write,
    bytes: &[u8],
) -> Result<usize, Errno> {
    // Pages of a mapping are sent by the kernel, on behalf of nobody.
    let is_page = write.write_flags.contains(WriteFlags::FUSE_WRITE_CACHE);
    // The kernel's idea of the end is wrong if somebody appends past the mount.
    let appends = !is_page && write.open_flags & libc::O_APPEND != 0;
    let flags = if appends { ReadWriteFlags::APPEND } else { ReadWriteFlags::empty() };
    daemon.queries.end_own(requester.thread, &inode.dentry.lineage());
    as_writer(daemon, (!is_page).then_some(requester), write.handle, |file| {
        let mut done = 0;
        while done < bytes.len() {
            let rest = [IoSlice::new(&bytes[done..])];
            match rustix::io::retry_on_intr(|| {
                rustix::io::pwritev2(file, &rest, write.offset + done as u64, flags)
            }) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => done += count,
                // The kernel would take a page that is written in part for done.
                Err(_) if done > 0 && !is_page => break,
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(done)
    })
}

pub(super) fn allocate(
    daemon: &Daemon,
    requester: Requester,
    handle: FileHandle,
    (offset, len): (u64, u64),
    mode: i32,
) -> Result<(), Errno> {
    let mode = FallocateFlags::from_bits_retain(mode as u32);
    as_writer(daemon, Some(requester), handle, |file| Ok(rustix::fs::fallocate(file, mode, offset, len)?))
}

pub(super) fn sync(
    daemon: &Daemon,
    inode: &Inode,
    handle: FileHandle,
    is_data_only: bool,
) -> Result<(), Errno> {
    let file = match daemon.handles.get(handle) {
        Some(Handle::File(open)) if daemon.is_writable => open.file.clone(),
        Some(Handle::Folder(_)) if daemon.is_writable => {
            Arc::new(real::writable(inode)?.open(OFlags::RDONLY | OFlags::DIRECTORY)?)
        }
        _ => return Ok(()),
    };
    Ok(if is_data_only { file.sync_data() } else { file.sync_all() }?)
}

fn writer(daemon: &Daemon, handle: FileHandle) -> Option<Arc<OpenFile>> {
    daemon.handles.file(handle).filter(|open| open.access != Access::Read)
}

/// Comes with each `close`, which waits for it.
pub(super) fn flush(
    daemon: &Daemon,
    thread: u32,
    inode: &Inode,
    handle: FileHandle,
    owner: u64,
) -> Result<(), Errno> {
    let (has_locks, writer) = (inode.locks.flush(owner, handle), writer(daemon, handle));
    if has_locks || writer.is_some() {
        daemon.closing.flushed(handle, inode.dentry.identity());
    }
    let Some(open) = writer else {
        return Ok(());
    };
    daemon.edited(thread, inode);
    Ok(fs::flush(&open.file)?)
}

pub(super) fn release(daemon: &Daemon, inode: Option<&Inode>, handle: FileHandle) {
    let was_writer = writer(daemon, handle).is_some();
    daemon.handles.replace(handle, None);
    if let Some(inode) = inode {
        inode.locks.release(handle);
        if let Some(identity) = inode.dentry.identity().filter(|_| was_writer) {
            inode.dentry.root().writers.closed(identity);
            daemon.tree.edited(&inode.dentry.path(), None);
        }
    }
    daemon.closing.released(handle);
}
