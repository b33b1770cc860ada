//! The handles that were just closed, and may be about to be released.
//!
//! `close` waits for its `flush`, but not for the `release` that follows if it was the last of its handle. Until that is
//! done, the file seems to have a writer, and its locks are held. So whoever would be misled by that waits for it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use fuser::FileHandle;
use futures_timer::Delay;
use parking_lot::Mutex;

use crate::fs::Identity;

/// A handle that is not released this long after a `flush` has other descriptors.
const LONGEST: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Closing(Mutex<HashMap<u64, Flush>>);

#[derive(Clone, Copy, PartialEq)]
struct Flush {
    at: Instant,
    /// `None` for a twin.
    file: Option<Identity>,
}

impl Closing {
    pub fn flushed(&self, handle: FileHandle, file: Option<Identity>) {
        self.0.lock().insert(handle.0, Flush { at: Instant::now(), file });
    }

    pub fn released(&self, handle: FileHandle) {
        self.0.lock().remove(&handle.0);
    }

    /// Waits for the handles that are closing now and whose file `matters`.
    pub async fn wait(&self, matters: impl Fn(Option<Identity>) -> bool) {
        let is_awaited = |flush: &Flush| flush.at.elapsed() < LONGEST && matters(flush.file);
        let mut awaited = Vec::new();
        for (&handle, &flush) in self.0.lock().iter().filter(|(_, flush)| is_awaited(flush)) {
            awaited.push((handle, flush));
        }
        for (handle, flush) in &awaited {
            while self.0.lock().get(handle) == Some(flush) && flush.at.elapsed() < LONGEST {
                Delay::new(Duration::from_millis(1)).await;
            }
        }
    }

    pub fn tidy(&self) {
        self.0.lock().retain(|_, flush| flush.at.elapsed() < LONGEST);
    }
}
