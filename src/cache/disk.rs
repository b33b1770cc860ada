//! The disk cache: it keeps to its cap, and writes segments behind the backs of readers.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use parking_lot::{Condvar, Mutex};

use super::shelves::{Shelf, Shelves, check_room, footprint};
use crate::digest::Digest;
use crate::error::{Result, shown};
use crate::pool::spawn_thread;

pub(crate) struct Disk {
    shared: Arc<Shared>,
    writer: Mutex<Option<std::thread::JoinHandle<()>>>,
}

struct Shared {
    shelves: Shelves,
    /// The most bytes that may wait to be written.
    backlog_limit: u64,
    backlog: Mutex<Backlog>,
    wake: Condvar,
    /// The bytes on disk at the last count, with what this daemon has added since.
    used: AtomicU64,
    /// What it has added since. Other daemons add too, so it counts again every so often.
    added: Mutex<Option<u64>>,
    has_warned: AtomicBool,
}

#[derive(Default)]
struct Backlog {
    segments: VecDeque<(Digest, Bytes)>,
    bytes: u64,
    is_closed: bool,
}

impl Disk {
    pub fn new(dir: PathBuf, cap: u64, backlog_limit: u64) -> Result<Self> {
        let shared = Arc::new(Shared {
            shelves: Shelves { dir, cap },
            backlog_limit,
            backlog: Mutex::default(),
            wake: Condvar::new(),
            used: AtomicU64::new(0),
            added: Mutex::new(None),
            has_warned: AtomicBool::new(false),
        });
        let writer = shared.clone();
        Ok(Self {
            shared,
            writer: Mutex::new(Some(spawn_thread("disk-cache", move || writer.write_behind())?)),
        })
    }

    pub fn dir(&self) -> &Path {
        &self.shared.shelves.dir
    }

    pub fn cap(&self) -> u64 {
        self.shared.shelves.cap
    }

    pub fn used(&self) -> u64 {
        self.shared.used.load(Relaxed)
    }

    /// Counts what is on disk, and brings it under the cap.
    pub fn trim(&self) {
        self.shared.recount(&mut self.shared.added.lock(), 0);
    }

    pub fn get(&self, shelf: Shelf, key: Digest) -> Option<Bytes> {
        if shelf == Shelf::Segments {
            let backlog = self.shared.backlog.lock();
            if let Some((_, bytes)) = backlog.segments.iter().find(|(waiting, _)| *waiting == key) {
                return Some(bytes.clone());
            }
        }
        self.shared.shelves.read(shelf, key)
    }

    /// A layout is on disk when this returns. A segment may follow later.
    pub fn put(&self, shelf: Shelf, key: Digest, bytes: Bytes) {
        const MOST_WAITING: usize = 1024;
        if shelf == Shelf::Segments {
            if bytes.len() as u64 > self.cap() / 2 {
                return;
            }
            let mut backlog = self.shared.backlog.lock();
            let has_room = backlog.bytes + bytes.len() as u64 <= self.shared.backlog_limit
                && backlog.segments.len() < MOST_WAITING;
            if has_room && !backlog.is_closed {
                backlog.bytes += bytes.len() as u64;
                backlog.segments.push_back((key, bytes));
                self.shared.wake.notify_one();
                return;
            }
        }
        self.shared.store(shelf, key, &bytes);
    }

    pub fn remove(&self, shelf: Shelf, key: Digest) {
        self.shared.shelves.remove(shelf, key);
    }

    /// A file with no name, for a decoded copy.
    pub fn scratch_file(&self) -> io::Result<File> {
        let folder = self.shared.shelves.prepare(Shelf::Segments)?;
        check_room(&folder, 0)?;
        tempfile::tempfile_in(folder)
    }

    /// Returns once all that was put is on disk.
    pub fn close(&self) {
        self.shared.backlog.lock().is_closed = true;
        self.shared.wake.notify_one();
        // The writer may be starved, and there are no readers left to make way for.
        while self.shared.write_next() {}
        let _ = self.writer.lock().take().map(|writer| writer.join());
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    fn write_behind(&self) {
        // On Linux this lowers the calling thread alone.
        let _ = rustix::process::setpriority_process(None, 19);
        loop {
            while self.write_next() {}
            let mut backlog = self.backlog.lock();
            if backlog.is_closed {
                return;
            }
            if backlog.segments.is_empty() {
                self.wake.wait(&mut backlog);
            }
        }
    }

    fn write_next(&self) -> bool {
        let Some((key, bytes)) = self.backlog.lock().segments.pop_front() else {
            return false;
        };
        self.store(Shelf::Segments, key, &bytes);
        self.backlog.lock().bytes -= bytes.len() as u64;
        true
    }

    fn recount(&self, added: &mut Option<u64>, incoming: u64) {
        self.used.store(self.shelves.trim(incoming), Relaxed);
        *added = Some(0);
    }

    fn store(&self, shelf: Shelf, key: Digest, payload: &[u8]) {
        let (size, limit) = (footprint(payload.len() as u64), self.shelves.limit());
        if size > limit {
            return;
        }
        // Whoever holds the lock is counting already, and nobody should wait for that.
        if let Some(mut added) = self.added.try_lock() {
            if added.is_none_or(|added| added > limit / 16) || self.used.load(Relaxed) + size > limit {
                self.recount(&mut added, size);
            }
            *added = added.map(|added| added + size);
        }
        match self.shelves.write(shelf, key, payload) {
            Ok(()) => _ = self.used.fetch_add(size, Relaxed),
            Err(cause) if !self.has_warned.swap(true, Relaxed) => {
                tracing::warn!(
                    "cannot write to the cache folder {}, which costs time only: {cause}",
                    shown(&self.shelves.dir)
                );
            }
            Err(_) => {}
        }
    }
}
