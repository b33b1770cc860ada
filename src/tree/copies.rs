//! Tells which files of a table only repeat the rows of another.

use std::collections::{HashMap, HashSet};

use crate::format::{Kind, Packing};
use crate::model::names::without_extension;
use crate::twin::Part;

/// What editors, downloads and writers put after the name of a backup or an unfinished file.
const LEFTOVER_ENDINGS: [&str; 11] = [
    "~",
    ".bak",
    ".backup",
    ".old",
    ".orig",
    ".tmp",
    ".temp",
    ".partial",
    ".crdownload",
    ".inprogress",
    "._copying_",
];

/// A source in one folder.
pub(super) struct Candidate<'a> {
    pub name: &'a [u8],
    pub kind: Kind,
    /// It has an extension that no source has, and only its first bytes make it one.
    pub has_odd_name: bool,
}

impl Candidate<'_> {
    pub fn is_leftover(&self) -> bool {
        self.has_odd_name
            && LEFTOVER_ENDINGS.iter().any(|ending| without_extension(self.name, ending).is_some())
    }

    fn stem(&self) -> &[u8] {
        Kind::of(self.name).map_or(Packing::of(self.name).1, |(_, stem)| stem)
    }

    /// The least is the best: a typed file needs no guessing, and a plain one no unpacking.
    fn rank(&self) -> (bool, bool, &[u8]) {
        (self.kind.text_reader().is_some(), self.kind.packing != Packing::Plain, self.name)
    }
}

/// For each source, whether it is another in another format or packing, or has another's name and an ending.
pub(super) fn find_copies(sources: &[Candidate]) -> Vec<bool> {
    let mut best: HashMap<&[u8], &Candidate> = HashMap::new();
    for source in sources {
        let best = best.entry(source.stem()).or_insert(source);
        *best = std::cmp::min_by_key(*best, source, |source| source.rank());
    }
    let names: HashSet<&[u8]> = sources.iter().map(|source| source.name).collect();
    let extends_a_name = |name: &[u8]| {
        (1..name.len()).any(|end| name[end].is_ascii_punctuation() && names.contains(&name[..end]))
    };
    let is_copy = |source: &Candidate| {
        best[source.stem()].name != source.name || source.has_odd_name && extends_a_name(source.name)
    };
    sources.iter().map(is_copy).collect()
}

/// Splits `links` into those that only give one of `parts` another name, as `latest.csv` does, and the rest. A link
/// that puts a part into another partition is of the rest.
pub(super) fn split_aliases(links: Vec<Part>, parts: &[Part]) -> (Vec<Part>, Vec<Part>) {
    let file = |part: &Part| (part.source.stamp.device, part.source.stamp.inode);
    let by_file: HashMap<_, &Part> = parts.iter().map(|part| (file(part), part)).collect();
    links.into_iter().partition(|link| {
        let target = by_file.get(&file(link));
        target.is_some_and(|target| {
            link.partition_values.iter().all(|value| target.partition_values.contains(value))
        })
    })
}
