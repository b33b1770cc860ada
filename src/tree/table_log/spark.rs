//! The log of Spark's streaming file sink. Batch `N` lists its files in `N`, or all files so far in
//! `N.compact`.

use std::collections::BTreeSet;
use std::time::SystemTime;

use serde::Deserialize;

use super::log_folder::{LogFolder, for_each_line};
use super::paths::{TablePaths, Uri};
use super::{LoggedFile, LoggedTable};
use crate::error::{Fault, Result, excerpt};
use crate::fs::Location;

pub(super) const LOG_FOLDER: &str = "_spark_metadata";
const FORMAT: &str = "Spark log";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    path: String,
    #[serde(default)]
    is_dir: bool,
    action: Action,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Add,
    Delete,
}

pub(super) fn read(table: &Location, log: &mut LogFolder) -> Result<LoggedTable> {
    let (mut live, mut changed_at) = (BTreeSet::new(), SystemTime::UNIX_EPOCH);
    for name in batches(log).map_err(|fault| fault.at(&log.location().absolute()))? {
        changed_at = log.read_file(name.as_ref(), |file, _| {
            let mut is_first = true;
            for_each_line(file, |line| match std::mem::take(&mut is_first) {
                true => check_version(line),
                false => apply(line, &mut live),
            })
        })?;
    }
    // The log has the address that the stream wrote to, and the folder may have been copied from there. The
    // name of each file holds a UUID, so a file of that name is the one meant.
    let mut table_paths = TablePaths::default();
    let files = live.iter().map(|uri| {
        let path = table_paths.inside(&Uri::parse(uri).path, |_, below| table.join(below).stamp().is_ok());
        let missing = || {
            let action = format!("find {}, which {LOG_FOLDER} names, in the folder", excerpt(uri.as_bytes()));
            Fault::io(action, rustix::io::Errno::NOENT)
        };
        Ok(LoggedFile { path: path.ok_or_else(missing)?, partition_values: None })
    });
    Ok(LoggedTable { files: files.collect::<Result<_>>()?, columns: None, changed_at })
}

/// The files to read, in order.
fn batches(log: &LogFolder) -> Result<Vec<String>> {
    let compacted = log.names().filter_map(|name| name.strip_suffix(".compact")?.parse::<u32>().ok()).max();
    let last = log.names().filter_map(|name| name.parse().ok()).max().max(compacted);
    let last = last.ok_or_else(|| Fault::Unsupported("the stream has committed no batch yet".into()))?;
    let names = (compacted.unwrap_or(0)..=last).map(|batch| {
        let names = [format!("{batch}.compact"), batch.to_string()];
        let found = names.into_iter().find(|name| log.has(name));
        found.ok_or_else(|| Fault::damaged(FORMAT, format!("batch {batch} of {last} is missing")))
    });
    names.collect()
}

fn check_version(line: &[u8]) -> Result<()> {
    if line == b"v1" {
        return Ok(());
    }
    Err(Fault::Unsupported(format!("the log has version \"{}\", and twinfs reads only v1", excerpt(line))))
}

fn apply(line: &[u8], live: &mut BTreeSet<String>) -> Result<()> {
    let entry: Entry = serde_json::from_slice(line).map_err(|cause| Fault::damaged(FORMAT, cause))?;
    match entry.action {
        Action::Add if entry.is_dir => {}
        Action::Add => {
            live.insert(entry.path);
        }
        Action::Delete => {
            live.remove(&entry.path);
        }
    }
    Ok(())
}
