//! Finds the parts of a folder's table.
//!
//! That takes a `stat` of each, so a list serves for a moment, unless the folder itself has changed.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use globset::GlobMatcher;
use parking_lot::Mutex;

use super::config::Config;
use super::listing::{Found, Role};
use super::partitions::partition_values;
use super::roles::{kind_by_contents, source_file};
use super::scan::Scanner;
use super::table_log::{LoggedTable, TableLogs};
use crate::digest::Digest;
use crate::error::{Fault, IoContext, Result, counted, shown};
use crate::format::{Kind, Packing};
use crate::fs::{Location, Stamp};
use crate::lru::WeightedLru;
use crate::settings::compile_glob;
use crate::twin::{Part, PartList, Table};

/// The parts that all kept lists may hold, beyond those of the newest.
const KEPT_PARTS: u64 = 50_000;
const MOST_FILES: usize = 1_000_000;
/// How long a list serves at least.
const MOMENT: Duration = Duration::from_millis(400);
/// A list serves for this many times as long as it took, so that listing never takes most of the time.
const REST: u32 = 4;

/// A folder's table, and the stamp of its twins.
#[derive(Clone)]
pub(super) struct FolderTable {
    pub table: Arc<Table>,
    /// The folder's, with the size of all parts, their latest times, and the rights that they all grant.
    pub stamp: Stamp,
}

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
        let mut walk = Walk::new(folder, scanner, config)?;
        walk.run(stamp, &self.logs)?;
        let found = walk.finish(stamp);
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

/// One search for the parts below a folder.
struct Walk<'a> {
    top: &'a Location,
    scanner: &'a Scanner,
    config: &'a Config,
    /// From the setting `parts`.
    glob: Option<GlobMatcher>,
    /// Whether that asks for names that start with `_` or `.`.
    takes_hidden: bool,
    list: PartList,
    folder_stamps: Vec<Stamp>,
    /// The files that are no sources, and those that are another form of a part.
    strangers: Vec<PathBuf>,
    copies: Vec<PathBuf>,
}

/// Engines pass over these.
pub(crate) fn is_hidden(name: &[u8]) -> bool {
    matches!(name, [b'.' | b'_', ..])
}

impl<'a> Walk<'a> {
    fn new(top: &'a Location, scanner: &'a Scanner, config: &'a Config) -> Result<Self> {
        let glob = config.folder_settings(top.path()).parts;
        let takes_hidden = glob
            .iter()
            .flat_map(|glob| glob.split('/'))
            .any(|name| name != "." && is_hidden(name.as_bytes()));
        let glob = glob.as_deref().map(compile_glob).transpose().map_err(Fault::Settings)?;
        Ok(Self {
            top,
            scanner,
            config,
            glob,
            takes_hidden,
            list: PartList::default(),
            folder_stamps: Vec::new(),
            strangers: Vec::new(),
            copies: Vec::new(),
        })
    }

    fn run(&mut self, stamp: Stamp, logs: &TableLogs) -> Result<()> {
        let (mut folders, mut seen) = (vec![self.top.clone()], HashSet::from([(stamp.device, stamp.inode)]));
        while let Some(folder) = folders.pop() {
            // No listing that lags will do, as it might lack a part.
            let scanned = self
                .scanner
                .list(&folder, None, self.config, |_| false)
                .or_cannot("list", &folder.absolute())?;
            self.folder_stamps.push(scanned.stamp);
            // Only a folder with one of these can be the top of another table.
            let may_be_log = |entry: &Found| {
                matches!(entry.role, Role::Folder { .. })
                    && (is_hidden(entry.name.as_bytes()) || entry.name == "metadata")
            };
            if (folder.path() == self.top.path() || scanned.listing.entries().iter().any(may_be_log))
                && let Some(logged) = logs.read(&folder).map_err(|fault| fault.at(&folder.absolute()))?
            {
                self.add_logged(&folder, &logged)?;
                continue;
            }
            let entries = scanned
                .listing
                .entries()
                .iter()
                .filter(|entry| self.takes_hidden || !is_hidden(entry.name.as_bytes()));
            let (subfolders, files): (Vec<&Found>, _) =
                entries.partition(|entry| matches!(entry.role, Role::Folder { .. }));
            for subfolder in subfolders.into_iter().map(|entry| folder.join(&entry.name)) {
                let stamp = subfolder.target_stamp().or_cannot("read", &subfolder.absolute())?;
                // Links can lead to one folder twice, or in a circle.
                if !self.config.excludes(&subfolder.path().join(""))
                    && seen.insert((stamp.device, stamp.inode))
                {
                    folders.push(subfolder);
                }
            }
            self.add_files(&folder, &files)?;
            if self.list.parts.len() + self.strangers.len() + self.folder_stamps.len() > MOST_FILES {
                return Err(Fault::Limit {
                    what: "the number of files in a table's folder".into(),
                    limit: MOST_FILES.to_string(),
                });
            }
        }
        let top = self.top.path();
        self.list.parts.sort_by(|a, b| natural_order(a.path_from(top), b.path_from(top)));
        Ok(())
    }

    fn path_from_top(&self, file: &Location) -> PathBuf {
        file.path().strip_prefix(self.top.path()).unwrap_or(file.path()).to_owned()
    }

    fn is_chosen(&self, file: &Location) -> bool {
        self.glob.as_ref().is_none_or(|glob| glob.is_match(self.path_from_top(file)))
            && !self.config.excludes(file.path())
    }

    /// Adds the live files of the table with a log in `folder`.
    fn add_logged(&mut self, folder: &Location, logged: &LoggedTable) -> Result<()> {
        if folder.path() == self.top.path() {
            self.list.declared.clone_from(&logged.columns);
        }
        self.list.logged_at = self.list.logged_at.max(Some(logged.changed_at));
        let mut folders = HashSet::new();
        for file in &logged.files {
            let location = folder.join(&file.path);
            if !self.is_chosen(&location) {
                continue;
            }
            let cannot_read = |cause| {
                Fault::io(format!("read {}, which the table's log names", shown(&location.absolute())), cause)
            };
            let kind = match Kind::of_path(&file.path) {
                Some(kind) => Some(kind),
                None => kind_by_contents(&location).map_err(cannot_read)?,
            };
            let kind = kind.ok_or_else(|| cannot_read(std::io::Error::other("it is no source")))?;
            for above in file.path.ancestors().skip(1).take_while(|&above| folders.insert(above)) {
                self.folder_stamps.push(folder.join(above).target_stamp().map_err(cannot_read)?);
            }
            let partition_values = match &file.partition_values {
                Some(values) => {
                    [partition_values(&self.path_from_top(folder).join("log")), values.clone()].concat()
                }
                None => partition_values(&self.path_from_top(&location)),
            };
            let source = source_file(location.clone(), kind, self.config).map_err(cannot_read)?;
            self.list.parts.push(Part { source, partition_values });
        }
        Ok(())
    }

    fn add_files(&mut self, folder: &Location, files: &[&Found]) -> Result<()> {
        let mut sources = Vec::new();
        for entry in files {
            let location = folder.join(&entry.name);
            let path = self.path_from_top(&location);
            if !self.is_chosen(&location) {
                continue;
            }
            let kind = match entry.role {
                Role::Source(kind) => Some(kind),
                _ => kind_by_contents(&location).or_cannot("read", &location.absolute())?,
            };
            match kind {
                Some(kind) => sources.push((*entry, kind, location, path)),
                None if self.glob.is_some() => {
                    let problem = "parts chooses this file, but it is no source; to read it as CSV, set format = \"csv\"";
                    return Err(Fault::Settings(problem.into()).at(&location.absolute()));
                }
                None if entry.name != crate::settings::CONFIG_NAME => self.strangers.push(path),
                None => {}
            }
        }
        let names: HashSet<&OsStr> = sources.iter().map(|(entry, ..)| entry.name.as_os_str()).collect();
        for (entry, kind, location, path) in &sources {
            if is_copy(entry, *kind, &names) {
                self.copies.push(path.clone());
                continue;
            }
            let source =
                source_file(location.clone(), *kind, self.config).or_cannot("read", &location.absolute())?;
            self.list.parts.push(Part { source, partition_values: partition_values(path) });
        }
        Ok(())
    }

    fn finish(mut self, top: Stamp) -> FolderTable {
        for (mut paths, why) in [
            (self.strangers, "that twinfs cannot read as a table"),
            (self.copies, "with the name of another part in another form"),
        ] {
            paths.sort();
            if let Some(first) = paths.first() {
                self.list.notes.push(format!(
                    "left out {} {why}, first {}; the setting parts chooses the files",
                    counted(paths.len() as u64, "file"),
                    shown(first)
                ));
            }
        }
        let parts = || self.list.parts.iter().map(|part| part.source.stamp);
        let mut stamp = Stamp { size: parts().map(|part| part.size).sum(), ..top };
        let logged_at = self.list.logged_at.map(crate::fs::nanos);
        stamp.mtime = parts().map(|part| part.mtime).chain(logged_at).max().unwrap_or(top.mtime);
        stamp.ctime = parts().map(|part| part.ctime).chain(logged_at).max().unwrap_or(top.ctime);
        stamp.mode &= parts()
            .chain(self.folder_stamps.iter().copied())
            .fold(!0, |mode, below| mode & readers_within(&top, &below));
        FolderTable { table: Arc::new(Table::new(self.list)), stamp }
    }
}

/// Whether a file is a packed form of another among `names`, or the text that a typed one was made from. A
/// listing has those as one table too.
fn is_copy(entry: &Found, kind: Kind, names: &HashSet<&OsStr>) -> bool {
    let (packing, unpacked) = Packing::of(entry.name.as_bytes());
    let converted =
        [&entry.name.as_bytes()[..entry.stem_len], kind.usual_twin().extension().as_bytes()].concat();
    let has = |name: &[u8]| names.contains(OsStr::from_bytes(name));
    packing != Packing::Plain && has(unpacked) || kind.text_reader().is_some() && has(&converted)
}

/// The mode bits of the owner, the group and the others of `top` that can stay, given a file or a folder
/// `below` it that they would have to read too.
fn readers_within(top: &Stamp, below: &Stamp) -> u32 {
    let needed = if below.kind.is_dir() { 0o5 } else { 0o4 };
    let [owner, group, others] = [6, 3, 0].map(|shift| below.mode >> shift & needed == needed);
    let everybody = owner && group && others;
    let has_same_owners = (below.uid, below.gid) == (top.uid, top.gid);
    let kept = [
        (below.uid == top.uid && owner, 0o700),
        (has_same_owners && group, 0o070),
        (has_same_owners && others, 0o007),
    ];
    kept.into_iter()
        .filter(|&(may_read, _)| may_read || everybody)
        .fold(!0o777, |mode, (_, bits)| mode | bits)
}

/// Compares name by name, and runs of digits by their values, so that `part-9` comes before `part-10`.
fn natural_order(a: &Path, b: &Path) -> Ordering {
    /// Digits sort among the other bytes as one digit would, and then by their number.
    fn runs(name: &OsStr) -> impl Iterator<Item = (u8, usize, &[u8])> {
        name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()).map(|run| {
            let digits = &run[run.iter().take_while(|&&byte| byte == b'0').count()..];
            if run[0].is_ascii_digit() { (b'0', digits.len(), digits) } else { (run[0], 0, run) }
        })
    }
    let differing = a.iter().zip(b).find(|(a, b)| a != b);
    differing.map_or_else(|| a.cmp(b), |(a, b)| runs(a).cmp(runs(b)).then(a.cmp(b)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_sort_by_the_values_of_their_numbers() {
        let sorted = ["d=2/x", "d=10/a", "p-09.csv", "p-9.csv", "p-10.csv", "p-a.csv"].map(Path::new);
        let mut paths = sorted;
        paths.reverse();
        paths.sort_by(|a, b| natural_order(a, b));
        assert_eq!(paths, sorted);
    }
}
