//! Chooses the files of a Delta log that make up its latest version: a checkpoint, and the commits after it.

use std::collections::BTreeMap;
use std::io::Read;

use serde::Deserialize;

use super::log_folder::LogFolder;
use super::snapshot::damaged;
use crate::error::Result;

pub(super) struct LogSegment {
    /// The files of the newest checkpoint that has all its parts.
    pub checkpoint: Vec<String>,
    pub commits: Vec<String>,
}

enum LogFile {
    Commit,
    /// One of `parts` files. A classic checkpoint and one that is named by a UUID have one.
    Checkpoint {
        parts: usize,
    },
}

impl LogSegment {
    pub fn latest(log: &LogFolder) -> Result<Self> {
        let mut latest = last_checkpoint(log);
        let mut checkpoints: BTreeMap<(u64, usize), Vec<String>> = BTreeMap::new();
        for name in log.names() {
            let Some((version, file)) = parse_name(name) else { continue };
            latest = latest.max(Some(version));
            if let LogFile::Checkpoint { parts } = file {
                checkpoints.entry((version, parts)).or_default().push(name.to_owned());
            }
        }
        let latest = latest.ok_or_else(|| damaged("it has no commit"))?;
        let whole = checkpoints.into_iter().rfind(|((_, parts), names)| names.len() >= *parts);
        let (first_commit, checkpoint) = match whole {
            Some(((version, parts), mut names)) => {
                // Several checkpoints of one file may be of the same version, and any of them will do.
                names.truncate(parts);
                (version + 1, names)
            }
            None => (0, Vec::new()),
        };
        let commits = (first_commit..=latest).map(|version| {
            let name = format!("{version:020}.json");
            match log.has(&name) {
                true => Ok(name),
                false => Err(damaged(format!("version {version} of {latest} is missing"))),
            }
        });
        Ok(Self { checkpoint, commits: commits.collect::<Result<_>>()? })
    }
}

/// The version that `_last_checkpoint` names. That file may be stale, torn or missing, so the listing
/// chooses the checkpoint, and this only shows a version that the log must reach.
fn last_checkpoint(log: &LogFolder) -> Option<u64> {
    const MOST_BYTES: u64 = 16 << 20;
    #[derive(Deserialize)]
    struct Hint {
        version: u64,
    }
    let (file, _) = log.location().join("_last_checkpoint").open_regular().ok()?;
    let hint: Hint = serde_json::from_reader(std::io::BufReader::new(file.take(MOST_BYTES))).ok()?;
    Some(hint.version)
}

/// `None` for what a reader may pass over, such as checksums and compacted commits.
fn parse_name(name: &str) -> Option<(u64, LogFile)> {
    let (version, rest) = name.split_once('.').filter(|(version, _)| version.len() == 20)?;
    let file = match rest.split('.').collect::<Vec<_>>()[..] {
        ["json"] => LogFile::Commit,
        ["checkpoint", "parquet"] | ["checkpoint", _, "parquet" | "json"] => LogFile::Checkpoint { parts: 1 },
        ["checkpoint", part, parts, "parquet"] => {
            let (part, parts) = (part.parse::<usize>().ok()?, parts.parse().ok()?);
            (1..=parts).contains(&part).then_some(LogFile::Checkpoint { parts })?
        }
        _ => return None,
    };
    // Delta's versions are signed.
    Some((version.parse::<i64>().ok()?.try_into().ok()?, file))
}
