//! Replays a Delta log: its newest checkpoint with any sidecars, and then the commits after it.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::LoggedTable;
use super::checkpoint::LogSegment;
use super::log_folder::{LogFolder, for_each_line};
use super::paths::Uri;
use super::snapshot::{Action, Snapshot, damaged};
use crate::error::Result;
use crate::format::{Format, Kind};
use crate::fs::Location;
use crate::model::Input;
use crate::pipeline::stream_text;

pub(super) const LOG_FOLDER: &str = "_delta_log";

pub(super) fn read(table: &Location, log: &mut LogFolder) -> Result<LoggedTable> {
    let segment = LogSegment::latest(log).map_err(|fault| fault.at(&log.location().absolute()))?;
    let (mut snapshot, mut changed_at) = (Snapshot::new(table), SystemTime::UNIX_EPOCH);
    let mut sidecars = Vec::new();
    for name in &segment.checkpoint {
        changed_at = for_each_action(log, name.as_ref(), |mut action| {
            sidecars.extend(action.sidecar.take());
            snapshot.apply_from_checkpoint(action);
        })?;
    }
    for sidecar in sidecars {
        // However its path is spelled, the protocol puts a sidecar in this folder.
        let path = Uri::parse(&sidecar.path).path;
        let name = path.file_name().ok_or_else(|| damaged("a sidecar has no name"))?;
        let path = Path::new("_sidecars").join(name);
        for_each_action(log, &path, |action| snapshot.apply_from_checkpoint(action))?;
    }
    for name in &segment.commits {
        changed_at = for_each_action(log, name.as_ref(), |action| snapshot.apply(action))?;
    }
    snapshot.into_table(changed_at)
}

/// Returns when the file was written. A checkpoint's rows have the shape of a commit's lines, so one that is
/// not JSON is turned into that on the way.
fn for_each_action(log: &mut LogFolder, name: &Path, mut take: impl FnMut(Action)) -> Result<SystemTime> {
    let mut take_line = |line: &[u8]| {
        take(serde_json::from_slice(line).map_err(damaged)?);
        Ok(())
    };
    log.read_file(name, |file, len| match Kind::of_path(name).filter(|kind| kind.text_reader().is_none()) {
        Some(kind) => {
            let input = Input::new(Arc::new(file), len, Arc::default());
            let take_lines = |lines: &[u8]| for_each_line(lines, &mut take_line);
            stream_text(input, kind, Format::Jsonl, Action::has_field, take_lines)
        }
        None => for_each_line(file, take_line),
    })
}
