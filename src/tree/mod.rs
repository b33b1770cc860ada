//! Which names a mount has, and what each stands for. It reads names and `stat`s, never a source.
//!
//! Paths here are relative to the source folder, and the folder itself is the empty path.

mod config;
mod listing;
mod scan;
mod siblings;

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::config::{Config, LiveConfig};
pub(crate) use self::listing::Listing;
use self::scan::Scanner;
pub(crate) use self::siblings::{partition, table_folder};
use crate::error::Result;
use crate::format::{Format, Kind};
use crate::options::Options;
use crate::settings::SchemaScope;
use crate::twin::{Links, SourceFile, Spec, Stamp};

pub(crate) struct Tree {
    /// Absolute, with no link in it.
    root: PathBuf,
    links: Links,
    only: Option<Format>,
    config: LiveConfig,
    scanner: Scanner,
    families: siblings::Families,
}

pub(crate) enum Entry {
    Real(Stamp),
    Twin(Box<Spec>),
}

/// Where the paths of rules are taken to start.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Anchor {
    Root,
    /// The source folder is only a guess, so any tail of a path will do.
    Unknown,
}

impl Tree {
    /// Links are never followed into `mountpoint`, where the daemon would wait for itself.
    pub fn new(
        root: PathBuf,
        mountpoint: Option<PathBuf>,
        options: &Options,
        anchor: Anchor,
    ) -> Result<Self> {
        let links = if options.allow_other { Links::Refuse } else { Links::Follow };
        Ok(Self {
            config: LiveConfig::new(&root, options, anchor)?,
            scanner: Scanner::new(mountpoint),
            families: siblings::Families::default(),
            only: options.only,
            links,
            root,
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn links(&self) -> Links {
        self.links
    }

    pub fn config_file(&self) -> Option<&Path> {
        self.config.file()
    }

    pub fn absolute(&self, path: &Path) -> PathBuf {
        if path.as_os_str().is_empty() { self.root.clone() } else { self.root.join(path) }
    }

    /// Under `--only`, a link to a table shows as the table, since what it leads to may be hidden.
    pub fn stamp(&self, path: &Path) -> io::Result<Stamp> {
        let stamp = self.links.stamp(&self.absolute(path))?;
        let target = self.only.and_then(|_| self.followed(path, stamp).ok());
        Ok(target.filter(Stamp::is_file).unwrap_or(stamp))
    }

    fn followed(&self, path: &Path, stamp: Stamp) -> io::Result<Stamp> {
        if stamp.kind.is_symlink() && self.links == Links::Follow {
            return self.links.stamp(&self.scanner.follow(&self.absolute(path))?);
        }
        Ok(stamp)
    }

    pub fn list(&self, folder: &Path) -> io::Result<Arc<Listing>> {
        self.list_with(folder, |_| true)
    }

    /// A listing that has what is sought, or else a current one, so that a new name is never denied.
    fn list_with(&self, folder: &Path, is_there: impl FnOnce(&Listing) -> bool) -> io::Result<Arc<Listing>> {
        self.scanner.list(self, folder, &self.config.current(), is_there)
    }

    pub fn lookup(&self, path: &Path) -> io::Result<Entry> {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return self.stamp(path).map(Entry::Real);
        };
        let is_absent =
            |cause: &io::Error| matches!(cause.raw_os_error(), Some(libc::ENOENT | libc::ENAMETOOLONG));
        let shows = |listing: &Listing| listing.shows_real(name);
        match self.stamp(path) {
            Ok(stamp)
                if self.only.is_none() || stamp.kind.is_dir() || shows(&*self.list_with(folder, shows)?) =>
            {
                return Ok(Entry::Real(stamp));
            }
            Err(cause) if !is_absent(&cause) => return Err(cause),
            _ => {}
        }
        let not_found = || io::Error::from_raw_os_error(libc::ENOENT);
        let may_be_twin = [Format::Parquet, Format::Csv]
            .iter()
            .any(|format| name.as_encoded_bytes().ends_with(format.extension().as_bytes()));
        let has_twin = |listing: &Listing| listing.twin(name).is_some();
        let listing = if may_be_twin { self.list_with(folder, has_twin)? } else { return Err(not_found()) };
        let (source, kind, to) = listing.twin(name).ok_or_else(not_found)?;
        Ok(Entry::Twin(Box::new(self.spec(path, &folder.join(source), kind, to)?)))
    }

    /// The kind of source that the file at `path` is, by its name and the settings.
    pub fn kind_of(&self, path: &Path) -> Option<Kind> {
        let name = path.file_name().map(OsStr::as_encoded_bytes)?;
        scan::table_of(self, path, name, &self.config.current()).map(|(kind, _)| kind)
    }

    /// The twin called `name` of the source at `path`, whether or not it is listed.
    pub fn spec(&self, name: &Path, path: &Path, kind: Kind, to: Format) -> io::Result<Spec> {
        let config = self.config.current();
        let source = self.source(path, kind, &config)?;
        let is_alone = source.settings.schema == SchemaScope::File || !matches!(kind, Kind::Csv(_));
        Ok(Spec {
            name: name.to_owned(),
            siblings: if is_alone { None } else { self.families.of(self, path, &source, &config) },
            settled_at: config.settled_at(path),
            broken: config.broken.clone(),
            source,
            to,
        })
    }

    fn source(&self, path: &Path, kind: Kind, config: &Config) -> io::Result<SourceFile> {
        let stamp = self.followed(path, self.stamp(path)?)?;
        if !stamp.is_file() {
            return Err(io::Error::from_raw_os_error(libc::ENOENT));
        }
        Ok(SourceFile {
            path: self.absolute(path),
            links: self.links,
            kind,
            stamp,
            settings: Arc::new(config.settings(path)),
        })
    }

    /// Calls `visit` with each folder at or below `top` that can be listed, until it returns false.
    pub fn walk(&self, top: &Path, mut visit: impl FnMut(&Path, &Listing) -> bool) {
        let mut folders = vec![top.to_owned()];
        while let Some(folder) = folders.pop() {
            let Ok(listing) = self.list(&folder) else { continue };
            if !visit(&folder, &listing) {
                return;
            }
            folders.extend(listing.folders().rev().map(|name| folder.join(name)));
        }
    }
}

#[cfg(test)]
mod tests;
