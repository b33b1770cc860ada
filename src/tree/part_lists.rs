//! Keeps the lists of tables' parts. Making one takes a `stat` of each part, so it serves for a moment, unless the
//! folder itself has changed.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::config::Config;
use super::parts::{FolderTable, find_parts};
use super::scan::Scanner;
use super::table_log::TableLogs;
use crate::digest::Digest;
use crate::error::{Fault, Result};
use crate::fs::{Location, Stamp};
use crate::lru::WeightedLru;

/// The parts that all kept lists may hold, beyond those of the newest.
const KEPT_PARTS: u64 = 50_000;
/// How long a list serves at least.
const MOMENT: Duration = Duration::from_millis(400);
/// A list serves for this many times as long as it took, so that listing never takes most of the time.
const REST: u32 = 4;

pub(super) struct PartLists {
    /// By the key of the folder's location.
    kept: Mutex<WeightedLru<Digest, Kept>>,
    logs: TableLogs,
}

struct Kept {
    found: FolderTable,
    folder_stamp: Stamp,
    rules: u64,
    started: Instant,
    cost: Duration,
}

impl Default for PartLists {
    fn default() -> Self {
        Self { kept: Mutex::new(WeightedLru::new(KEPT_PARTS, 1)), logs: TableLogs::default() }
    }
}

impl PartLists {
    /// `stamp` is the folder's.
    pub fn of(
        &self,
        folder: &Location,
        stamp: Stamp,
        scanner: &Scanner,
        config: &Config,
    ) -> Result<FolderTable> {
        if let Some(kept) = self.kept.lock().get(&folder.key()) {
            let (rest, is_unchanged) = (REST * kept.cost, kept.folder_stamp.is_same_version(&stamp));
            let serves =
                (kept.started + kept.cost).elapsed() < if is_unchanged { rest.max(MOMENT) } else { rest };
            let is_edited = scanner.edits.below(folder.path()).is_some_and(|at| at >= kept.started);
            if serves
                && !is_edited
                && kept.rules == config.generation
                && kept.folder_stamp.is_same_file(&stamp)
            {
                return Ok(kept.found.clone());
            }
        }
        let started = Instant::now();
        let found = find_parts(folder, stamp, scanner, config, &self.logs)?;
        if found.table.list.parts.is_empty() && found.table.list.declared.is_none() {
            return Err(Fault::NoParts);
        }
        let kept = Kept {
            found: found.clone(),
            folder_stamp: stamp,
            rules: config.generation,
            started,
            cost: started.elapsed(),
        };
        let _evicted = self.kept.lock().put(folder.key(), kept, found.table.list.parts.len() as u64 + 4);
        Ok(found)
    }
}
