//! The locks of one owner on one file, taken on a descriptor of their own.
//!
//! They are open file description locks, which conflict with those of other descriptors in this process and with
//! the record locks of other processes. Closing the descriptor ends them.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use rustix::fs::{FlockOperation, OFlags};

use super::path_fd::PathFd;

/// The last byte of a range that has no end.
const LAST: u64 = i64::MAX as u64;

#[derive(Clone, Copy)]
pub(crate) struct RecordLock {
    /// `F_RDLCK`, `F_WRLCK` or `F_UNLCK`.
    pub kind: i32,
    pub start: u64,
    /// Inclusive.
    pub end: u64,
    /// 0 if it is not known.
    pub pid: u32,
}

pub(crate) struct LockFile {
    file: File,
    is_writable: bool,
}

impl LockFile {
    /// A descriptor that is open for writing counts as a writer, so there is none unless the owner has one.
    pub fn open(file: &PathFd, is_writable: bool) -> io::Result<Self> {
        let file = match is_writable {
            true => file.open(OFlags::RDWR).or_else(|_| file.open(OFlags::WRONLY))?,
            false => file.open(OFlags::RDONLY)?,
        };
        Ok(Self { file, is_writable })
    }

    pub fn is_writable(&self) -> bool {
        self.is_writable
    }

    /// Fails with `EAGAIN` at a conflict.
    pub fn set(&self, lock: RecordLock) -> io::Result<()> {
        fcntl(&self.file, libc::F_OFD_SETLK, lock).map(drop)
    }

    /// The lock of another owner that is in the way of `lock`, or else one of the kind `F_UNLCK`.
    pub fn conflict(&self, lock: RecordLock) -> io::Result<RecordLock> {
        fcntl(&self.file, libc::F_OFD_GETLK, lock)
    }

    /// Fails with `EAGAIN` at a conflict.
    pub fn flock(&self, kind: i32) -> io::Result<()> {
        let operation = match kind {
            libc::F_RDLCK => FlockOperation::NonBlockingLockShared,
            libc::F_WRLCK => FlockOperation::NonBlockingLockExclusive,
            _ => FlockOperation::Unlock,
        };
        Ok(rustix::fs::flock(&self.file, operation)?)
    }

    /// Takes the record locks of `other` too, which is open for reading only.
    pub fn share_locks_of(&self, other: &Self) -> io::Result<()> {
        let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", other.file.as_raw_fd()))?;
        for line in info.lines().filter(|line| line.starts_with("lock:") && line.contains("OFDLCK")) {
            // It ends in the first byte and the last, or "EOF".
            let mut bounds = line.rsplit(' ').map(|bound| bound.parse().unwrap_or(LAST));
            let (end, start) = (bounds.next().unwrap_or(LAST), bounds.next().unwrap_or(0));
            self.set(RecordLock { kind: libc::F_RDLCK, start, end, pid: 0 })?;
        }
        Ok(())
    }
}

fn fcntl(file: &File, command: libc::c_int, lock: RecordLock) -> io::Result<RecordLock> {
    let mut flock = libc::flock {
        l_type: lock.kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: lock.start as _,
        l_len: if lock.end >= LAST { 0 } else { (lock.end.saturating_sub(lock.start) + 1) as _ },
        l_pid: 0,
    };
    // SAFETY: the descriptor is open, and both commands read and write one `flock` and nothing else.
    if unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut flock) } == -1 {
        return Err(io::Error::last_os_error());
    }
    let (start, len) = (flock.l_start as u64, flock.l_len as u64);
    let end = if len == 0 { LAST } else { start + len - 1 };
    Ok(RecordLock { kind: flock.l_type.into(), start, end, pid: flock.l_pid.max(0) as u32 })
}
