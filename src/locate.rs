//! Works out what a path on a command line means, with no daemon's help: the tree that it is in,
//! with the settings of its mount if it is in one.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Error, Fault, IoContext, Result, shown};
use crate::format::{Format, Kind, Packing};
use crate::fs::OwnMount;
use crate::fuse::control::MountInfo;
use crate::fuse::mountpoint;
use crate::model::names::without_extension;
use crate::options::Options;
use crate::settings::CONFIG_NAME;
use crate::tree::{Entry, RuleBase, Tree, table_folder};
use crate::twin::{Engine, Purpose, Reader, Spec};

pub(crate) struct Located {
    pub tree: Tree,
    /// Within the tree.
    pub path: PathBuf,
    /// Where the top of the tree is mounted, if the path is in a mount.
    pub mountpoint: Option<PathBuf>,
    options: Options,
}

impl Located {
    /// In a mount, the settings of `options` come on top of the mount's own.
    pub fn new(given: &Path, options: &Options) -> Result<Self> {
        // A link keeps its own name, as that is what gives it a twin.
        let is_link_to_table = given.read_link().is_ok() && Kind::of_path(given).is_some();
        let resolved = match given.parent().zip(given.file_name()).filter(|_| is_link_to_table) {
            Some((folder, name)) => mountpoint::resolve(&Path::new(".").join(folder))?.join(name),
            None => mountpoint::resolve(given)?,
        };
        let config = options
            .config
            .as_deref()
            .map(std::path::absolute)
            .transpose()
            .or_cannot("find the settings for", given)?;
        let below = |top: &Path| resolved.strip_prefix(top).unwrap_or(&resolved).to_owned();
        if let Some(mount) =
            mountpoint::holding(&resolved).filter(|mount| mount.is_twinfs && mount.part == Path::new("/"))
        {
            let info = MountInfo::read(&mount.point)?;
            let mut mounted = info.options();
            mounted.assignments.extend(options.assignments.iter().cloned());
            mounted.config = config.or(mounted.config);
            let tree = Tree::new(info.source(), &info.own_mount(mount.device)?, &mounted, RuleBase::Root)?;
            return Ok(Self {
                tree,
                path: below(&mount.point),
                mountpoint: Some(mount.point),
                options: mounted,
            });
        }
        // The nearest folder with rules is taken for the source folder.
        let folder = if resolved.is_dir() { &resolved } else { resolved.parent().unwrap_or(&resolved) };
        let with_rules =
            folder.ancestors().find(|above| config.is_none() && above.join(CONFIG_NAME).is_file());
        let root = with_rules.unwrap_or(table_folder(folder));
        let rule_base = if config.is_some() { RuleBase::Unknown } else { RuleBase::Root };
        let options = Options { config, cache_dir: None, allow_other: false, ..options.clone() };
        Ok(Self {
            tree: Tree::new(root.to_owned(), &OwnMount::default(), &options, rule_base)?,
            path: below(root),
            mountpoint: None,
            options,
        })
    }

    pub fn engine(&self) -> Result<Arc<Engine>> {
        Engine::for_command(&self.options)
    }

    /// Where other programs find a path of the tree.
    pub fn outside(&self, path: &Path) -> PathBuf {
        self.mountpoint.as_deref().unwrap_or(self.tree.root()).components().chain(path.components()).collect()
    }

    /// The twin that `path` names, or else a twin of the source or the folder that it names, in the format `to` if
    /// one is given.
    pub fn spec(&self, path: &Path, to: Option<Format>) -> Result<Spec> {
        let (location, outside) = (self.tree.at(path), self.outside(path));
        let entry = self
            .tree
            .lookup(&location)
            .or_else(|absent| self.tree.stamp(&location).map(Entry::Real).or(Err(absent)));
        if let Entry::Twin(spec) = entry.or_cannot("find", &outside)? {
            return Ok(*spec);
        }
        let refuse = |problem: &str| Fault::Usage(format!("{} {problem}", shown(&outside)));
        let stamp = location.target_stamp().or_cannot("find", &outside)?;
        if stamp.kind.is_dir() {
            return self.tree.folder_spec(path, location, to).or_cannot("read", &outside);
        }
        if !stamp.is_file() {
            return Err(refuse("is not a regular file"));
        }
        let kind = self.tree.kind_of(&location).ok_or_else(|| {
            refuse(&format!(
                "is not a source: it should hold a table, have a name that ends in one of {}, and not be excluded. To read it as CSV, set format = \"csv\"",
                Kind::extensions()
            ))
        })?;
        // A file has no twin with its own extension.
        let unpacked_name = Packing::of(path.as_os_str().as_encoded_bytes()).1;
        let to = to
            .filter(|to| without_extension(unpacked_name, to.extension()).is_none())
            .unwrap_or(kind.usual_twin());
        self.tree.spec(path, location, kind, to).or_cannot("read", &outside)
    }

    /// Writes the twin of `spec`, and returns its notes.
    pub fn write(&self, spec: Spec, out: &mut dyn Write) -> Result<Vec<String>> {
        let twin = self.engine()?.open_and_wait(spec, Purpose::Read)?;
        Reader::new(twin.clone()).copy_to(out)?;
        let mut notes = twin.report().notes;
        if twin.is_unfinished() {
            notes.push("the source is still being written, so an unfinished last record was left out; if it is whole, set growing = false".into());
        }
        Ok(notes)
    }

    /// The twin in the format `to`, which must be one that the source has.
    pub fn spec_in(&self, to: Format) -> Result<Spec> {
        let spec = self.spec(&self.path, Some(to))?;
        if spec.to != to {
            let (path, twin) = (shown(&self.outside(&self.path)), spec.to.extension());
            let others: Vec<_> = Format::all().filter(|&other| other != to).map(Format::extension).collect();
            let is_source = self.tree.stamp(&self.tree.at(&self.path)).is_ok();
            let twins = if is_source { others.join(", ") } else { twin.to_owned() };
            return Err(Fault::Usage(format!("{path} converts to {twins}, not to {}", to.extension())));
        }
        Ok(spec)
    }
}

/// Writes the very bytes that the twin of `source` has in a mount, and returns its notes: remarks on
/// choices that a person may want to check, such as a skipped title.
///
/// Unless `options` names a file of rules, they come from the nearest `twinfs.toml` at or above the
/// source.
///
/// # Errors
///
/// If the source cannot be converted to `format`, the settings are wrong, or writing fails. Nothing is
/// written before the whole source has been found to convert.
pub fn convert(
    source: impl AsRef<Path>,
    format: Format,
    options: &Options,
    mut out: impl Write,
) -> Result<Vec<String>, Error> {
    let located = Located::new(source.as_ref(), options)?;
    Ok(located.write(located.spec_in(format)?, &mut out)?)
}
