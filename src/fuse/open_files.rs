//! The open descriptors of one real inode.

use std::fs::File;
use std::io;
use std::sync::{Arc, Weak};

use fuser::{BackingId, FopenFlags};
use parking_lot::Mutex;

use crate::fs::{Credentials, Stamp};

pub(super) struct OpenFile {
    pub file: Arc<File>,
    /// Set if the kernel reads and writes the file by itself.
    pub backing: Option<Arc<BackingId>>,
    pub access: Access,
}

#[derive(PartialEq)]
pub(super) enum Access {
    Read,
    /// With the rights of whoever opened it, if those are not the daemon's.
    Write(Option<Credentials>),
}

#[derive(Default)]
pub(super) struct OpenFiles(Mutex<State>);

#[derive(Default)]
struct State {
    files: Vec<Weak<OpenFile>>,
    /// The version whose pages the kernel may hold.
    cached: Option<Box<Stamp>>,
}

impl OpenFiles {
    pub fn any(&self) -> Option<Arc<OpenFile>> {
        self.0.lock().files.iter().find_map(Weak::upgrade)
    }

    /// Adds `file`, which has `stamp`. Readers share one descriptor. The kernel wants all opens of an inode to agree
    /// on passthrough, so only the first of those that overlap calls `hand_over`.
    pub fn add(
        &self,
        file: Arc<File>,
        stamp: Stamp,
        access: Access,
        hand_over: impl FnOnce() -> io::Result<BackingId>,
    ) -> (Arc<OpenFile>, FopenFlags) {
        let mut state = self.0.lock();
        let mut others: Vec<_> = state.files.iter().filter_map(Weak::upgrade).collect();
        let open = match others.iter().find(|other| access == Access::Read && other.access == Access::Read) {
            Some(reader) => reader.clone(),
            None => {
                let backing = match others.first() {
                    Some(other) => other.backing.clone(),
                    None => hand_over().ok().map(Arc::new),
                };
                let open = Arc::new(OpenFile { file, backing, access });
                others.push(open.clone());
                open
            }
        };
        let is_cached = state.cached.as_ref().is_some_and(|cached| cached.is_same_version(&stamp));
        state.cached = (open.backing.is_none() && stamp.time_to_settle().is_zero()).then(|| Box::new(stamp));
        state.files = others.iter().map(Arc::downgrade).collect();
        // Closing can be slow.
        drop(state);
        let keeps_cache = is_cached && open.backing.is_none();
        (open, if keeps_cache { FopenFlags::FOPEN_KEEP_CACHE } else { FopenFlags::empty() })
    }
}
