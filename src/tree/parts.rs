//! Finds the parts of a folder's table.

use std::cmp::Ordering;
use std::collections::{HashSet, VecDeque};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::GlobMatcher;
use rustix::fs::FileType;

use super::config::Config;
use super::copies::{Candidate, find_copies, split_aliases};
use super::listing::{Found, Role};
use super::partitions::partition_values;
use super::roles::{kind_by_contents, source_file};
use super::scan::Scanner;
use super::table_log::{LoggedTable, TableLogs};
use crate::error::{Fault, IoContext, Result, counted, shown};
use crate::format::{ByName, Kind};
use crate::fs::{Location, Stamp};
use crate::settings::{ColumnType, compile_glob};
use crate::twin::{Part, PartList, Table};

const MOST_FILES: usize = 1_000_000;

/// A folder's table, and the stamp of its twins.
#[derive(Clone)]
pub(super) struct FolderTable {
    pub table: Arc<Table>,
    /// The folder's, with the size of all parts, their latest times, and the rights that they all grant.
    pub stamp: Stamp,
}

/// `stamp` is the folder's.
pub(super) fn find_parts(
    folder: &Location,
    stamp: Stamp,
    scanner: &Scanner,
    config: &Config,
    logs: &TableLogs,
) -> Result<FolderTable> {
    let mut walk = Walk::new(folder, scanner, config)?;
    walk.run(logs)?;
    Ok(walk.finish(stamp))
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
    /// The parts and the links to folders that have been met, each by its folder and its path from there.
    met: HashSet<(FolderId, PathBuf)>,
    /// The parts that are links themselves. They join the list last.
    linked_files: Vec<Part>,
    /// The files that are no sources, those that are another form of a part, and the names that links give to parts.
    strangers: Vec<PathBuf>,
    copies: Vec<PathBuf>,
    aliases: Vec<PathBuf>,
}

/// The device and the inode number.
type FolderId = (u64, u64);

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
            met: HashSet::new(),
            linked_files: Vec::new(),
            strangers: Vec::new(),
            copies: Vec::new(),
            aliases: Vec::new(),
        })
    }

    /// Links are followed last, so that a folder goes by its own name, which may hold a partition's key.
    fn run(&mut self, logs: &TableLogs) -> Result<()> {
        let (mut folders, mut links, mut seen) =
            (Vec::new(), VecDeque::from([self.top.clone()]), HashSet::new());
        while let Some((folder, may_be_link)) =
            folders.pop().map(|folder| (folder, false)).or_else(|| Some((links.pop_front()?, true)))
        {
            // No listing that lags will do, as it might lack a part.
            let scanned = self
                .scanner
                .list(&folder, None, self.config, |_| false)
                .or_cannot("list", &folder.absolute())?;
            let id = (scanned.stamp.device, scanned.stamp.inode);
            // A glob may choose the files of a folder by one of its names only.
            if !seen.insert(id) && self.glob.is_none() {
                self.aliases.push(self.path_from_top(&folder));
                continue;
            }
            self.folder_stamps.push(scanned.stamp);
            // Only a folder with one of these can be the top of another table. A link can lead into one.
            let may_be_log = |entry: &Found| {
                matches!(entry.role, Role::Folder { .. })
                    && (is_hidden(entry.name.as_bytes()) || entry.name == "metadata")
            };
            if (may_be_link || scanned.listing.entries().iter().any(may_be_log))
                && let Some(logged) = logs.read(&folder).map_err(|fault| fault.at(&folder.absolute()))?
            {
                self.add_logged(&folder, id, &logged)?;
                continue;
            }
            let entries = scanned
                .listing
                .entries()
                .iter()
                .filter(|entry| self.takes_hidden || !is_hidden(entry.name.as_bytes()));
            let (subfolders, files): (Vec<&Found>, _) =
                entries.partition(|entry| matches!(entry.role, Role::Folder { .. }));
            for entry in subfolders {
                let subfolder = folder.join(&entry.name);
                if self.config.excludes(&subfolder.path().join("")) {
                    continue;
                }
                match entry.file_type {
                    // Links can lead in a circle.
                    FileType::Symlink if !self.met.insert((id, entry.name.clone().into())) => {}
                    FileType::Symlink if entry.name.as_bytes().contains(&b'=') => links.push_front(subfolder),
                    FileType::Symlink => links.push_back(subfolder),
                    _ => folders.push(subfolder),
                }
            }
            self.add_files(&folder, id, &files)?;
            if self.met.len() + self.strangers.len() + self.aliases.len() + self.folder_stamps.len()
                > MOST_FILES
            {
                return Err(Fault::Limit {
                    what: "the number of files in a table's folder".into(),
                    limit: MOST_FILES.to_string(),
                });
            }
        }
        let top = self.top.path();
        let (aliases, others) = split_aliases(std::mem::take(&mut self.linked_files), &self.list.parts);
        self.aliases.extend(aliases.iter().map(|alias| alias.path_from(top).to_owned()));
        self.list.parts.extend(others);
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

    /// Whether the file at `path` in a folder is met for the first time. If not, it is noted by its `location`.
    fn is_new(&mut self, folder: FolderId, path: &Path, location: &Location) -> bool {
        let is_new = self.met.insert((folder, path.to_owned()));
        if !is_new {
            self.aliases.push(self.path_from_top(location));
        }
        is_new
    }

    /// Adds the live files of the table with a log in `folder`.
    fn add_logged(&mut self, folder: &Location, id: FolderId, logged: &LoggedTable) -> Result<()> {
        if folder.path() == self.top.path() {
            self.list.declared.clone_from(&logged.columns);
        }
        for key in logged.columns.iter().flatten().filter(|column| column.is_partition) {
            let kind = key.kind.unwrap_or(ColumnType::Text);
            let known = self.list.key_types.entry(key.name.to_ascii_lowercase()).or_insert(kind);
            if *known != kind {
                *known = ColumnType::Text;
            }
        }
        self.list.logged_at = self.list.logged_at.max(Some(logged.changed_at));
        let mut folders = HashSet::new();
        for file in &logged.files {
            let location = folder.join(&file.path);
            if !self.is_chosen(&location) || !self.is_new(id, &file.path, &location) {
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

    fn add_files(&mut self, folder: &Location, id: FolderId, files: &[&Found]) -> Result<()> {
        let (mut sources, mut places) = (Vec::new(), Vec::new());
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
            let has_odd_name = !matches!(entry.role, Role::Source(_))
                && matches!(Kind::by_name(entry.name.as_bytes()), ByName::NoSource);
            match kind.map(|kind| Candidate { name: entry.name.as_bytes(), kind, has_odd_name }) {
                Some(source) if source.is_leftover() && self.glob.is_none() => self.copies.push(path),
                Some(source) => {
                    sources.push(source);
                    places.push((entry, location, path));
                }
                None if self.glob.is_some() => {
                    let problem = "parts chooses this file, but it is no source; to read it as CSV, set format = \"csv\"";
                    return Err(Fault::Settings(problem.into()).at(&location.absolute()));
                }
                None if entry.name != crate::settings::CONFIG_NAME => self.strangers.push(path),
                None => {}
            }
        }
        for ((source, is_copy), (entry, location, path)) in
            sources.iter().zip(find_copies(&sources)).zip(places)
        {
            if is_copy {
                self.copies.push(path);
            } else if self.is_new(id, entry.name.as_ref(), &location) {
                let source = source_file(location.clone(), source.kind, self.config)
                    .or_cannot("read", &location.absolute())?;
                let parts = if entry.file_type == FileType::Symlink {
                    &mut self.linked_files
                } else {
                    &mut self.list.parts
                };
                parts.push(Part { source, partition_values: partition_values(&path) });
            }
        }
        Ok(())
    }

    fn finish(mut self, top: Stamp) -> FolderTable {
        for (mut paths, noun, why) in [
            (self.strangers, "file", "that twinfs cannot read as a table"),
            (self.copies, "file", "with the name of a backup, or of another part in another form"),
            (self.aliases, "path", "by which a link would repeat rows of the table"),
        ] {
            paths.sort();
            if let Some(first) = paths.first() {
                self.list.notes.push(format!(
                    "left out {} {why}, first {}; the setting parts chooses the files",
                    counted(paths.len() as u64, noun),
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
