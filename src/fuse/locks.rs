//! The locks on one inode of a writable mount. They are taken on the source, so they hold against programs that
//! use it directly too.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::sync::Arc;

use fuser::FileHandle;
use parking_lot::Mutex;
use rustix::fs::MemfdFlags;

use super::open_files::{Access, OpenFile};
use crate::fs::{LockFile, PathFd, RecordLock};

/// Who asks for a lock, and through which handle.
pub(super) struct Locker {
    /// The kernel's number for a process or, with `flock` and `F_OFD_SETLK`, for an open file.
    pub owner: u64,
    pub handle: FileHandle,
    /// `None` for a twin.
    pub file: Option<Arc<OpenFile>>,
}

#[derive(Default)]
pub(super) struct Locks(Mutex<State>);

#[derive(Default)]
struct State {
    by_owner: BTreeMap<u64, Holder>,
    /// An empty file that takes the locks of a twin.
    stand_in: Option<PathFd>,
}

struct Holder {
    locks: LockFile,
    /// That of its first lock. Its locks end with that, if they have not before.
    handle: FileHandle,
    pid: u32,
}

impl State {
    fn open(&mut self, locker: &Locker) -> io::Result<LockFile> {
        if let Some(open) = &locker.file {
            return LockFile::open(&open.file.clone().into(), open.access != Access::Read);
        }
        let stand_in = match self.stand_in.take() {
            Some(stand_in) => stand_in,
            None => Arc::new(File::from(rustix::fs::memfd_create("locks", MemfdFlags::CLOEXEC)?)).into(),
        };
        LockFile::open(self.stand_in.insert(stand_in), false)
    }

    fn holder(&mut self, locker: &Locker, pid: u32) -> io::Result<&mut Holder> {
        let holder = match self.by_owner.remove(&locker.owner) {
            Some(holder) => holder,
            None => Holder { locks: self.open(locker)?, handle: locker.handle, pid },
        };
        Ok(self.by_owner.entry(locker.owner).or_insert(holder))
    }
}

impl Locks {
    /// Fails with `EAGAIN` at a conflict.
    pub fn set(&self, locker: &Locker, lock: RecordLock) -> io::Result<()> {
        let mut state = self.0.lock();
        if lock.kind == libc::F_WRLCK && !state.holder(locker, lock.pid)?.locks.is_writable() {
            let writable = state.open(locker)?;
            let holder = state.holder(locker, lock.pid)?;
            writable.share_locks_of(&holder.locks)?;
            holder.locks = writable;
        }
        state.holder(locker, lock.pid)?.locks.set(lock)
    }

    /// Fails with `EAGAIN` at a conflict.
    pub fn flock(&self, locker: &Locker, kind: i32, pid: u32) -> io::Result<()> {
        self.0.lock().holder(locker, pid)?.locks.flock(kind)
    }

    pub fn conflict(&self, locker: &Locker, lock: RecordLock) -> io::Result<RecordLock> {
        let mut state = self.0.lock();
        let found = state.holder(locker, lock.pid)?.locks.conflict(lock)?;
        // The source does not know who holds a lock that was taken here. If only one can, that is who.
        let mut others = state.by_owner.iter().filter(|(owner, _)| **owner != locker.owner);
        Ok(match (found.pid, others.next(), others.next()) {
            (0, Some((_, holder)), None) => RecordLock { pid: holder.pid, ..found },
            _ => found,
        })
    }

    /// Ends the record locks of a process, as any `close` of the file does. Returns whether `handle` has locks left.
    pub fn flush(&self, owner: u64, handle: FileHandle) -> bool {
        let mut state = self.0.lock();
        state.by_owner.remove(&owner);
        state.by_owner.values().any(|holder| holder.handle == handle)
    }

    pub fn release(&self, handle: FileHandle) {
        let mut state = self.0.lock();
        state.by_owner.retain(|_, holder| holder.handle != handle);
        if state.by_owner.is_empty() {
            state.stand_in = None;
        }
    }
}
