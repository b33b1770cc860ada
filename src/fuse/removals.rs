//! The names of twins that one caller sees otherwise than the rest, in a writable mount.
//!
//! The kernel looks a name up before it creates or removes it, and does not say why. So a twin has to step aside for a
//! thread that is about to create its name, and has to linger for an `rm` that removed its source first.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::callers::{is_alive, is_remover};
use crate::digest::Digest;
use crate::format::Format;

/// How long a thread that has removed a twin does not find it.
const AFTER_UNLINK: Duration = Duration::from_secs(1);
/// How long the kernel is given for the second try of an `open`.
const RETRY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Removals(Mutex<State>);

#[derive(Default)]
struct State {
    /// By thread and path.
    hidden: HashMap<(u32, Digest), Hidden>,
    /// For each remover, the paths of what it has removed, cut at each dot.
    stems: HashMap<u32, HashSet<Digest>>,
}

struct Hidden {
    lookups: u32,
    until: Instant,
}

fn key(path: &Path) -> Digest {
    Digest::of(&path.as_os_str())
}

impl Removals {
    /// For the second try of an `open`, in which the kernel checks the name that it knows and then looks it up afresh.
    pub fn hide_for_retry(&self, thread: u32, twin: &Path) {
        self.0
            .lock()
            .hidden
            .insert((thread, key(twin)), Hidden { lookups: 2, until: Instant::now() + RETRY });
    }

    /// `tar` and `git` remove what is in their way, and then insist on a new file.
    pub fn hide_after_unlink(&self, thread: u32, twin: &Path) {
        // Threads that cannot be identified would hide it from each other.
        if thread != 0 {
            let hidden = Hidden { lookups: u32::MAX, until: Instant::now() + AFTER_UNLINK };
            self.0.lock().hidden.insert((thread, key(twin)), hidden);
        }
    }

    pub fn created(&self, thread: u32, path: &Path) {
        self.0.lock().hidden.remove(&(thread, key(path)));
    }

    /// Counts a lookup of a name that is not real.
    pub fn is_hidden(&self, thread: u32, path: &Path) -> bool {
        match self.0.lock().hidden.get_mut(&(thread, key(path))) {
            Some(hidden) if hidden.lookups > 0 && Instant::now() < hidden.until => {
                hidden.lookups -= 1;
                true
            }
            _ => false,
        }
    }

    /// Notes that a real file or folder is gone, and its twins with it.
    pub fn removed(&self, thread: u32, path: &Path) {
        if !is_remover(thread) {
            return;
        }
        let name = path.file_name().unwrap_or_default().as_bytes();
        let ends = memchr::memchr_iter(b'.', name).chain([name.len()]);
        let stems = ends.map(|end| key(&path.with_file_name(OsStr::from_bytes(&name[..end]))));
        self.0.lock().stems.entry(thread).or_default().extend(stems);
    }

    /// Whether `path` can have been the twin of something that this thread has removed.
    pub fn lingers(&self, thread: u32, path: &Path) -> bool {
        let is_twins_name = || {
            let name = path.as_os_str().as_bytes();
            Format::all().any(|format| name.ends_with(format.extension().as_bytes()))
        };
        let state = self.0.lock();
        state
            .stems
            .get(&thread)
            .is_some_and(|stems| is_twins_name() && stems.contains(&key(&path.with_extension(""))))
    }

    pub fn tidy(&self) {
        let mut state = self.0.lock();
        state.hidden.retain(|_, hidden| Instant::now() < hidden.until);
        state.stems.retain(|&thread, _| is_alive(thread));
    }
}
