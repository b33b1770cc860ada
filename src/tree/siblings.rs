//! Finds the sources that a CSV source may be typed with.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Instant;

use lru::LruCache;
use parking_lot::Mutex;

use super::Tree;
use super::config::Config;
use super::scan::grace;
use crate::digest::Digest;
use crate::format::{Format, Kind};
use crate::settings::SchemaScope;
use crate::twin::{Links, Siblings, SourceFile};

/// The members that all kept scans may hold, beyond those of the newest.
const MOST_MEMBERS: usize = 50_000;

/// The key and the value of a folder called `key=value`.
pub(crate) fn partition(name: &OsStr) -> Option<(&[u8], &[u8])> {
    let name = name.as_encoded_bytes();
    let at = name.iter().position(|&byte| byte == b'=').filter(|&at| at > 0)?;
    Some((&name[..at], &name[at + 1..]))
}

/// The folder of the table that `folder` is part of: itself, or the one above its partitions.
pub(crate) fn table_folder(folder: &Path) -> &Path {
    folder.ancestors().find(|above| above.file_name().and_then(partition).is_none()).unwrap_or(folder)
}

pub(super) struct Families {
    /// The last scan of each table's folder, and the number of members in them all.
    scans: Mutex<(LruCache<PathBuf, Arc<Scan>>, usize)>,
    /// By their keys, so that a family that has not changed keeps what was worked out about it.
    known: Mutex<HashMap<Digest, Weak<Siblings>>>,
}

impl Default for Families {
    fn default() -> Self {
        Self { scans: Mutex::new((LruCache::unbounded(), 0)), known: Mutex::default() }
    }
}

struct Scan {
    rules: u64,
    spared: Instant,
    family_of: HashMap<PathBuf, Arc<Siblings>>,
}

impl Families {
    pub fn of(
        &self,
        tree: &Tree,
        path: &Path,
        source: &SourceFile,
        config: &Config,
    ) -> Option<Arc<Siblings>> {
        let top = table_folder(path.parent()?);
        let known = self.scans.lock().0.get(top).cloned();
        let is_good = |scan: &Arc<Scan>| {
            let family = scan.family_of.get(&source.path);
            // A source that is new to a scan must not go without its siblings, even for a moment.
            let is_listed = || {
                tree.list(path.parent().unwrap_or(top)).is_ok_and(|listing| {
                    listing.shadowed.iter().all(|(name, _)| Some(&**name) != path.file_name())
                })
            };
            let is_current = family.map_or_else(|| !is_listed(), |family| family.has(source));
            scan.rules == config.generation && is_current && Instant::now() < scan.spared
        };
        let scan = known.filter(is_good).unwrap_or_else(|| self.keep(top, Scan::new(tree, top, config)));
        scan.family_of.get(&source.path).filter(|family| family.len() > 1).cloned()
    }

    fn shared(&self, family: Siblings) -> Arc<Siblings> {
        let mut known = self.known.lock();
        if known.len() == known.capacity() {
            known.retain(|_, family| family.strong_count() > 0);
        }
        known.get(&family.key()).and_then(Weak::upgrade).unwrap_or_else(|| {
            let family = Arc::new(family);
            known.insert(family.key(), Arc::downgrade(&family));
            family
        })
    }

    fn keep(&self, top: &Path, scan: Scan) -> Arc<Scan> {
        let (scans, members) = &mut *self.scans.lock();
        let weight = |scan: &Arc<Scan>| scan.family_of.len() + 4;
        let scan = Arc::new(scan);
        *members += weight(&scan);
        *members -= scans.put(top.to_owned(), scan.clone()).as_ref().map_or(0, weight);
        while *members > MOST_MEMBERS + weight(&scan) {
            *members -= scans.pop_lru().map_or(0, |(_, oldest)| weight(&oldest));
        }
        scan
    }
}

impl Scan {
    fn new(tree: &Tree, top: &Path, config: &Config) -> Self {
        let (started, mut names) = (Instant::now(), 0);
        let mut families: HashMap<Digest, Vec<SourceFile>> = HashMap::new();
        // With each folder goes the deepest one above it, or itself, that not everybody can list.
        let mut folders = vec![(top.to_owned(), None)];
        while let Some((folder, closed)) = folders.pop() {
            // No listing that lags will do, as it might lack a sibling.
            let listing = tree.list_with(&folder, |_| false);
            let (Ok(listing), Ok(stamp)) = (listing, tree.stamp(&folder)) else { continue };
            names += listing.len();
            let closed = (stamp.mode & 0o555 != 0o555 && folder != top).then(|| folder.clone()).or(closed);
            let partitions = listing.folders().filter(|name| partition(name).is_some());
            folders.extend(partitions.map(|name| (folder.join(name), closed.clone())));
            for (name, kind, to) in listing.twins().filter_map(|twin| listing.twin(twin)) {
                let is_csv = matches!(kind, Kind::Csv(_)) && to == Format::Parquet;
                let source = is_csv.then(|| tree.source(&folder.join(name), kind, config).ok()).flatten();
                if let Some(source) = source.filter(|source| source.settings.schema != SchemaScope::File) {
                    families.entry(family_key(&source, closed.as_deref())).or_default().push(source);
                }
            }
        }
        let mut family_of = HashMap::new();
        for members in families.into_values() {
            let paths: Vec<PathBuf> = members.iter().map(|member| member.path.clone()).collect();
            let family = tree.families.shared(Siblings::new(members));
            family_of.extend(paths.into_iter().map(|path| (path, family.clone())));
        }
        Self { rules: config.generation, spared: Instant::now() + grace(names, started.elapsed()), family_of }
    }
}

/// Sources are typed together only if their evidence means the same. On a mount that others use,
/// the same people must also be able to read them, or one's columns would show in another's twin.
fn family_key(source: &SourceFile, closed: Option<&Path>) -> Digest {
    let (settings, stamp) = (&source.settings, source.stamp);
    let owners = (stamp.mode & 0o444 != 0o444).then_some((stamp.uid, stamp.gid, stamp.mode & 0o444));
    let readers = (source.links == Links::Refuse).then_some((owners, closed.map(Path::as_os_str)));
    Digest::of(&(
        settings.schema,
        &settings.types,
        settings.all_text,
        settings.decimal,
        settings.date_order,
        readers,
    ))
}
