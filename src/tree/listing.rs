//! The naming rules: from the real entries of one folder to the names that the mount shows there.
//!
//! The aim is that `*.parquet` and `*.csv` never count a table twice.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use rustix::fs::FileType;

use crate::format::{DEFAULT_TWINS, Format, Kind, Packing};

/// A real entry of a folder.
pub(super) struct Found {
    pub name: OsString,
    pub file_type: FileType,
    /// If it is a source: its kind, and the length of its name without the extension.
    pub table: Option<(Kind, usize)>,
    /// It is a link that leads to a folder.
    pub leads_to_folder: bool,
}

pub(crate) struct Shown {
    pub name: OsString,
    pub file_type: FileType,
    pub is_twin: bool,
}

pub(crate) struct Listing {
    /// Sorted by name.
    pub shown: Vec<Shown>,
    /// Each source that lacks a twin, with the name that stands in its way.
    pub shadowed: Vec<(OsString, OsString)>,
    found: Vec<Found>,
    /// Every name that resolves to a twin, listed or not, with the index of its source.
    twins: HashMap<OsString, (usize, Format)>,
}

impl Found {
    fn stem(&self) -> &[u8] {
        &self.name.as_bytes()[..self.table.map_or(0, |(_, len)| len)]
    }

    /// Equal for the plain and the compressed forms of one table.
    fn identity(&self) -> (&[u8], Packing) {
        let (packing, name) = Packing::of(self.name.as_bytes());
        (name, packing)
    }
}

fn named(stem: &[u8], format: Format) -> OsString {
    OsStr::from_bytes(&[stem, format.extension().as_bytes()].concat()).to_owned()
}

impl Listing {
    pub(super) fn new(mut found: Vec<Found>, only: Option<Format>) -> Self {
        found.sort_by(|a, b| a.name.cmp(&b.name));
        let real: HashSet<&OsStr> = found.iter().map(|entry| entry.name.as_os_str()).collect();
        let mut shadowed = Vec::new();
        let mut twins = HashMap::new();

        // Of the forms of one table, the plainest stands for all.
        let mut sources: Vec<usize> = (0..found.len()).filter(|&at| found[at].table.is_some()).collect();
        sources.sort_by_key(|&at| found[at].identity());
        let tables = sources.chunk_by(|&a, &b| found[a].identity().0 == found[b].identity().0).map(|forms| {
            shadowed.extend(
                forms[1..].iter().map(|&form| (found[form].name.clone(), found[forms[0]].name.clone())),
            );
            forms[0]
        });
        let tables: Vec<usize> = tables.collect();
        let is_in = |at: usize, format| found[at].table.is_some_and(|(kind, _)| kind.is(format));

        let passes = |at: usize| {
            only.is_none() || found[at].file_type == FileType::Directory || found[at].leads_to_folder
        };
        let native = tables.iter().copied().filter(|&at| only.is_some_and(|format| is_in(at, format)));
        let passed = (0..found.len()).filter(|&at| passes(at)).map(|at| (at, found[at].file_type));
        let mut shown: Vec<Shown> = passed
            .chain(native.clone().map(|at| (at, FileType::RegularFile)))
            .map(|(at, file_type)| Shown { name: found[at].name.clone(), file_type, is_twin: false })
            .collect();
        let native: HashMap<&[u8], &OsString> =
            native.map(|at| (found[at].stem(), &found[at].name)).collect();

        for format in DEFAULT_TWINS.into_iter().filter(|&format| only.is_none_or(|only| only == format)) {
            let mut claims: BTreeMap<&[u8], Vec<usize>> = BTreeMap::new();
            tables
                .iter()
                .filter(|&&at| !is_in(at, format))
                .for_each(|&at| claims.entry(found[at].stem()).or_default().push(at));
            // Shorter stems come first, so a long name is given out before a short name could take it.
            for (stem, claimants) in claims {
                let short = named(stem, format);
                let winner = native.get(stem).copied().or(real.contains(&*short).then_some(&short));
                for &at in &claimants {
                    let long = named(found[at].name.as_bytes(), format);
                    let name = if claimants.len() == 1 && !twins.contains_key(&short) {
                        short.clone()
                    } else {
                        long
                    };
                    match winner.or(real.contains(&*name).then_some(&name)) {
                        Some(winner) => shadowed.push((found[at].name.clone(), winner.clone())),
                        None => {
                            shown.push(Shown {
                                name: name.clone(),
                                file_type: FileType::RegularFile,
                                is_twin: true,
                            });
                            twins.insert(name, (at, format));
                        }
                    }
                }
            }
            for &at in sources.iter().filter(|&&at| !is_in(at, format)) {
                twins.entry(named(found[at].name.as_bytes(), format)).or_insert((at, format));
            }
        }
        shown.sort_by(|a, b| a.name.cmp(&b.name));
        shadowed.sort();
        Self { shown, shadowed, found, twins }
    }

    pub(super) fn len(&self) -> usize {
        self.found.len()
    }

    pub(super) fn has_links(&self) -> bool {
        self.found.iter().any(|entry| entry.file_type == FileType::Symlink)
    }

    pub(super) fn shows_real(&self, name: &OsStr) -> bool {
        self.shown
            .binary_search_by(|shown| shown.name.as_os_str().cmp(name))
            .is_ok_and(|at| !self.shown[at].is_twin)
    }

    /// The source of the twin called `name`, its kind, and the twin's format.
    pub fn twin(&self, name: &OsStr) -> Option<(&OsStr, Kind, Format)> {
        let &(at, format) = self.twins.get(name)?;
        Some((&self.found[at].name, self.found[at].table?.0, format))
    }

    /// The names of the twins that are listed.
    pub fn twins(&self) -> impl Iterator<Item = &OsStr> {
        self.shown.iter().filter(|shown| shown.is_twin).map(|shown| shown.name.as_os_str())
    }

    pub fn folders(&self) -> impl DoubleEndedIterator<Item = &OsStr> {
        self.shown
            .iter()
            .filter(|shown| shown.file_type == FileType::Directory)
            .map(|shown| shown.name.as_os_str())
    }
}
