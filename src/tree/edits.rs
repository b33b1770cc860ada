//! The latest changes that were made through the mount.
//!
//! Listings, lists of parts and the versions of logs each serve for a moment without being checked. None may
//! outlast a change that the daemon itself has made.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Longer than anything serves unchecked.
const KEPT: Duration = Duration::from_secs(10);

/// By the path of their folder.
#[derive(Default)]
pub(super) struct Edits(Mutex<HashMap<PathBuf, FolderEdits>>);

struct FolderEdits {
    /// The last change in the folder or below it.
    last: Instant,
    /// The last change of each name, or of the file that has it.
    by_name: BTreeMap<Vec<u8>, Instant>,
    /// When a name last came or went, and the ctime that this gave the folder.
    naming: Option<(Instant, i128)>,
}

impl Edits {
    /// `folder_ctime` is given if the name came or went.
    pub fn note(&self, path: &Path, folder_ctime: Option<i128>) {
        let mut folders = self.0.lock();
        let now = Instant::now();
        for (at, folder) in path.ancestors().skip(1).enumerate() {
            let new = || FolderEdits { last: now, by_name: BTreeMap::new(), naming: None };
            let edits = folders.entry(folder.to_owned()).or_insert_with(new);
            edits.last = now;
            if at == 0 {
                edits.by_name.insert(path.file_name().unwrap_or_default().as_bytes().to_vec(), now);
                edits.naming = folder_ctime.map(|ctime| (now, ctime)).or(edits.naming);
            }
        }
    }

    pub fn of_file(&self, path: &Path) -> Option<Instant> {
        self.0.lock().get(path.parent()?)?.by_name.get(path.file_name()?.as_bytes()).copied()
    }

    pub fn below(&self, folder: &Path) -> Option<Instant> {
        Some(self.0.lock().get(folder)?.last)
    }

    /// The ctime that the folder was left with, if a name has come or gone `since`.
    pub fn naming_since(&self, folder: &Path, since: Instant) -> Option<i128> {
        let (at, ctime) = self.0.lock().get(folder)?.naming?;
        (at >= since).then_some(ctime)
    }

    /// Whether a change `since` can have made or ended a twin called `name`. A twin's name and its source's agree up
    /// to the first dot.
    pub fn bear_on(&self, folder: &Path, name: &OsStr, since: Instant) -> bool {
        let stem = name.as_bytes().split(|&byte| byte == b'.').next().unwrap_or_default();
        let with_extension = [stem, b"."].concat()..[stem, b"/"].concat();
        self.0.lock().get(folder).is_some_and(|edits| {
            let longer = edits.by_name.range(with_extension).map(|(_, at)| at);
            longer.chain(edits.by_name.get(stem)).any(|&at| at >= since)
        })
    }

    pub fn tidy(&self) {
        let now = Instant::now();
        self.0.lock().retain(|_, edits| {
            edits.by_name.retain(|_, at| now - *at < KEPT);
            now - edits.last < KEPT
        });
    }
}
