//! The inode that a lookup gets for a twin whose size is not known yet.
//!
//! No page is read through it unless it has come to stand for one version. Most never do, and `open` moves on to another
//! inode. But one that was [prefilled](super::prefill) is adopted by the version whose pages it holds.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use fuser::INodeNo;
use parking_lot::RwLock;

use super::prefill::Prefill;
use crate::pipeline::Segment;
use crate::twin::{Outlet, Twin, Version};

pub(super) struct Provisional {
    pub made: Instant,
    /// It is open for a preview.
    pub is_open: AtomicBool,
    /// Set before the kernel hears of the inode, or never.
    pub prefill: OnceLock<Prefill>,
    /// Each store holds it for reading, so none ends after the state has changed.
    state: RwLock<State>,
}

#[derive(Clone, Copy)]
enum State {
    New,
    /// Its size and all its pages are those of this version.
    Filled(Version),
    /// The kernel may have another size for it than its pages need.
    Spoiled,
    /// It serves this version and no other.
    Pinned(Version),
}

impl Provisional {
    pub fn new() -> Self {
        Self {
            made: Instant::now(),
            is_open: false.into(),
            prefill: OnceLock::new(),
            state: State::New.into(),
        }
    }

    pub fn pinned(&self) -> Option<Version> {
        match *self.state.read() {
            State::Pinned(version) => Some(version),
            _ => None,
        }
    }

    /// Ends the prefill, and returns the inode's number if this call has made it fit to stand for `twin`.
    pub fn finish(&self, twin: &Twin) -> Option<INodeNo> {
        let mut state = self.state.write();
        let (State::New, Some(prefill)) = (*state, self.prefill.get()) else {
            return None;
        };
        let is_filled = prefill.is_part_of(&twin.layout) && prefill.finish(&twin.layout).is_ok();
        *state = if is_filled { State::Filled(twin.version) } else { State::Spoiled };
        is_filled.then_some(prefill.inode)
    }

    /// Call it before the kernel is told `size`. If that returns a version, tell the size of that instead.
    pub fn before_telling(&self, size: u64) -> Option<Version> {
        let mut state = self.state.write();
        match *state {
            State::Pinned(version) => return Some(version),
            State::Filled(version) if version.size == size => {}
            _ => *state = State::Spoiled,
        }
        None
    }

    /// Lets no more segments in, since the measure that they came from was given up.
    pub fn stop_filling(&self) {
        let mut state = self.state.write();
        if matches!(*state, State::New) {
            *state = State::Spoiled;
        }
    }

    /// Pins it to the version that it was filled with, if it is still fit for that.
    pub fn adopt(&self) -> bool {
        let mut state = self.state.write();
        let State::Filled(version) = *state else {
            return false;
        };
        *state = State::Pinned(version);
        true
    }

    /// Pins it for direct reads, as in a bind mount, and returns the version that it then serves. The kernel drops its
    /// pages as it opens it for those.
    pub fn pin(&self, version: Version) -> io::Result<Version> {
        let mut state = self.state.write();
        if let State::Pinned(pinned) = *state {
            return Ok(pinned);
        }
        *state = State::Spoiled;
        // `sendfile` and `mmap` would stop at the size that it has.
        self.prefill.get().map_or(Ok(()), |prefill| prefill.extend_to(version.size))?;
        *state = State::Pinned(version);
        Ok(version)
    }
}

impl Outlet for Provisional {
    fn take(&self, segment: &Segment, bytes: &[u8]) -> bool {
        let state = self.state.read();
        matches!(*state, State::New)
            && self.prefill.get().is_some_and(|prefill| prefill.store(segment, bytes).is_ok())
    }
}
