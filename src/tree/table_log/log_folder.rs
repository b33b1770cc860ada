//! The folder of a log: its names, its files as lines, and whether it has changed since it was read.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::time::SystemTime;

use crate::digest::Digest;
use crate::error::{Fault, IoContext, Result};
use crate::fs::{Location, Stamp};

/// The longest line is a schema, and this holds one with as many columns as a twin may have.
const MOST_LINE_BYTES: u64 = 64 << 20;

pub(super) struct LogFolder {
    location: Location,
    stamp: Stamp,
    /// In order. No log has a name that is not UTF-8.
    names: Vec<String>,
    /// Of the files that were opened, the one that changed last.
    newest: Option<(Location, Stamp)>,
    /// Any later change of what was read is sure to alter a stamp.
    is_settled: bool,
}

/// A file of a log does not change once it is whole, so the folder and the file that was written last tell
/// one state of the log from another.
pub(super) struct LogVersion {
    folder: Stamp,
    /// Not every filesystem keeps a folder's times.
    names: Digest,
    newest: (Location, Stamp),
}

impl LogFolder {
    pub fn list(location: Location) -> Result<Self> {
        let path = location.absolute();
        let stamp = location.target_stamp().or_cannot("list", &path)?;
        let is_settled = stamp.time_to_settle().is_zero();
        let mut names = Vec::new();
        for entry in location.read_dir().or_cannot("list", &path)? {
            if let Ok(name) = entry.or_cannot("list", &path)?.file_name().to_str() {
                names.push(name.to_owned());
            }
        }
        names.sort_unstable();
        Ok(Self { location, stamp, names, newest: None, is_settled })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Asks the filesystem, since a listing that is made beside a writer may miss a name and have a later one.
    pub fn has(&self, name: &str) -> bool {
        self.location.join(name).target_stamp().is_ok()
    }

    pub fn is_at(&self, version: &LogVersion) -> bool {
        let (file, stamp) = &version.newest;
        self.stamp.is_same_version(&version.folder)
            && Digest::of(&self.names) == version.names
            && file.target_stamp().is_ok_and(|now| now.is_same_version(stamp))
    }

    /// `None` if a change could still go unnoticed.
    pub fn version_read(self) -> Option<LogVersion> {
        let newest = self.newest.filter(|_| self.is_settled)?;
        Some(LogVersion { folder: self.stamp, names: Digest::of(&self.names), newest })
    }

    /// Gives `read` a file and its length, and names the file in any fault. Returns when it was written.
    pub fn read_file(
        &mut self,
        name: &Path,
        read: impl FnOnce(File, u64) -> Result<()>,
    ) -> Result<SystemTime> {
        let location = self.location.join(name);
        let path = location.absolute();
        let (file, stamp) = location.open_regular().or_cannot("read", &path)?;
        self.is_settled &= stamp.time_to_settle().is_zero();
        if self.newest.as_ref().is_none_or(|(_, newest)| newest.ctime <= stamp.ctime) {
            self.newest = Some((location, stamp));
        }
        if stamp.size == 0 {
            return Err(Fault::Empty.at(&path));
        }
        read(file, stamp.size).map_err(|fault| fault.at(&path))?;
        Ok(stamp.modified())
    }
}

/// Calls `take` with each line that is not blank.
pub(super) fn for_each_line(text: impl Read, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let (mut reader, mut line) = (BufReader::new(text), Vec::new());
    loop {
        line.clear();
        let read = reader.by_ref().take(MOST_LINE_BYTES + 1).read_until(b'\n', &mut line);
        match read.map_err(|cause| Fault::io("read the log", cause))? as u64 {
            0 => return Ok(()),
            len if len > MOST_LINE_BYTES => {
                let limit = format!("{} MiB", MOST_LINE_BYTES >> 20);
                return Err(Fault::Limit { what: "a line of the log".into(), limit });
            }
            _ if line.trim_ascii().is_empty() => {}
            _ => take(line.trim_ascii())?,
        }
    }
}
