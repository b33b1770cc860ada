//! `twinfs ddl`: finds the files of a table, and hands them to a dialect.

mod database;
mod warehouse;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::{SettingsArgs, complain, print};
use crate::error::{Fault, IoContext, Result, shown};
use crate::format::{Format, Kind, Packing};
use crate::locate::Located;
use crate::tree::{Entry, partition, partition_values};
use crate::twin::Spec;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A file or a folder, best named through its mount
    path: PathBuf,
    /// The engine that is to run it
    #[arg(long, default_value = "hive")]
    dialect: Dialect,
    #[command(flatten)]
    settings: SettingsArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Dialect {
    Hive,
    Impala,
    Spark,
    #[value(alias = "postgresql")]
    Postgres,
    Sqlite,
}

/// What a statement is made from. Paths are within the tree.
struct Table {
    located: Located,
    name: String,
    /// Never empty. Each is in the format that the engine reads, and may be real or a twin.
    files: Vec<PathBuf>,
    is_folder: bool,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let located = Located::new(&args.path, &args.settings.options())?;
    if located.mountpoint.is_none() {
        complain(
            &"note: the path is not in a mount, so the statement names twins where none are; run ddl on the mounted path",
        );
    }
    print(match args.dialect {
        Dialect::Postgres | Dialect::Sqlite => {
            database::statements(&Table::find(located, Format::Csv)?, args.dialect)?
        }
        _ => warehouse::statements(&Table::find(located, Format::Parquet)?, args.dialect)?,
    })
}

impl Table {
    fn find(located: Located, format: Format) -> Result<Self> {
        let (path, outside) = (&located.path, located.outside(&located.path));
        let is_folder = located.tree.at(path).target_stamp().is_ok_and(|stamp| stamp.kind.is_dir());
        let name = outside.file_name().unwrap_or_default().as_encoded_bytes();
        let stem = Kind::of(name).filter(|_| !is_folder).map_or(name, |(_, stem)| stem);
        let loose_files = if is_folder { loose_files(&located, format)? } else { None };
        let (files, is_folder) = match loose_files {
            Some(files) => (files, true),
            None if is_folder => (vec![folder_twin(&located, format)?], false),
            None => (vec![file_for(&located, format)?], false),
        };
        Ok(Self { name: String::from_utf8_lossy(stem).into(), files, is_folder, located })
    }

    /// The key and the value of each `key=value` folder above a file. A control character stays escaped.
    fn levels(&self, file: &Path) -> Vec<(String, Option<String>)> {
        let escaped = |text: String| -> String {
            text.chars()
                .map(|c| if c.is_ascii_control() { format!("%{:02X}", c as u8) } else { c.into() })
                .collect()
        };
        let below = file.strip_prefix(&self.located.path).ok().filter(|_| self.is_folder);
        below
            .into_iter()
            .flat_map(partition_values)
            .map(|(key, value)| (escaped(key), value.map(escaped)))
            .collect()
    }

    fn partition_keys(&self) -> Result<Vec<String>> {
        self.agreed("partitions", "keep all files at the same depth, under the same keys", |file| {
            Ok(self.levels(file).into_iter().map(|(key, _)| key).collect())
        })
    }

    /// The one value that all files give, or a fault that names two that differ.
    fn agreed<T: PartialEq>(&self, what: &str, advice: &str, of: impl Fn(&Path) -> Result<T>) -> Result<T> {
        let first = of(&self.files[0])?;
        for file in &self.files[1..] {
            if of(file)? != first {
                return Err(Fault::Usage(format!(
                    "{} and {} differ in their {what}; {advice}",
                    shown(&self.files[0]),
                    shown(file)
                )));
            }
        }
        Ok(first)
    }
}

/// Engines pass over these.
fn is_hidden(name: &std::ffi::OsStr) -> bool {
    matches!(name.as_encoded_bytes(), [b'.' | b'_', ..])
}

/// The files in `format` that an engine finds in the located folder, if those are just the parts of its table.
fn loose_files(located: &Located, format: Format) -> Result<Option<Vec<PathBuf>>> {
    let (tree, spec) = (&located.tree, located.spec(&located.path, Some(format))?);
    if let Some(fault) = spec.broken {
        return Err(fault.at(&located.outside(&located.path)));
    }
    let files = files_below(located, &located.path, format)?;
    let source_of = |file: &PathBuf| match tree.lookup(&tree.at(file)) {
        Ok(Entry::Twin(spec)) => spec.source.location.path().to_owned(),
        _ => file.clone(),
    };
    let found: BTreeSet<PathBuf> = files.iter().map(source_of).collect();
    let list = spec.table.as_ref().map(|table| &table.list).filter(|list| list.logged_at.is_none());
    let parts =
        list.map(|list| list.parts.iter().map(|part| part.source.location.path().to_owned()).collect());
    Ok((parts == Some(found)).then_some(files))
}

/// The name under which the located folder is one file in `format`.
fn folder_twin(located: &Located, format: Format) -> Result<PathBuf> {
    let (tree, folder) = (&located.tree, &located.path);
    let mut name = folder.as_os_str().to_owned();
    name.push(format.extension());
    match tree.lookup(&tree.at(&name)) {
        Ok(Entry::Twin(spec)) if spec.source.location.path() == folder => Ok(name.into()),
        _ => Err(Fault::Usage(format!(
            "{} has other parts than the files that an engine would find there, and the mount has no twin of it; \
             mount the folder above it, leave its name with {} free, and list it with table = true",
            shown(&located.outside(folder)),
            format.extension()
        ))),
    }
}

/// The tables in `format` in a folder and its partitions.
fn files_below(located: &Located, folder: &Path, format: Format) -> Result<Vec<PathBuf>> {
    let listing = located.tree.list(&located.tree.at(folder)).or_cannot("list", &located.outside(folder))?;
    let mut files = Vec::new();
    for entry in listing.shown.iter().filter(|entry| !is_hidden(&entry.name)) {
        let path = folder.join(&entry.name);
        if entry.file_type == rustix::fs::FileType::Directory {
            files.extend(
                partition(&entry.name)
                    .map(|_| files_below(located, &path, format))
                    .transpose()?
                    .unwrap_or_default(),
            );
        } else if Kind::of_path(&path).is_some_and(|kind| kind.is(format)) {
            files.push(path);
        }
    }
    Ok(files)
}

/// The name under which the table at the located path shows in `format`.
fn file_for(located: &Located, format: Format) -> Result<PathBuf> {
    let spec = located.spec(&located.path, Some(format))?;
    let source = spec.source.location.path();
    let is_twin = matches!(located.tree.lookup(&located.tree.at(&located.path)), Ok(Entry::Twin(_)));
    if is_twin && spec.to == format {
        return Ok(located.path.clone());
    }
    if is_real_in(&spec, format) {
        return Ok(source.to_owned());
    }
    let (folder, mut long_name) = (source.parent().unwrap_or(source), source.as_os_str().to_owned());
    long_name.push(format.extension());
    let listing = located.tree.list(&located.tree.at(folder)).or_cannot("list", &located.outside(folder))?;
    let is_its_twin = |name: &&std::ffi::OsStr| {
        name.as_encoded_bytes().ends_with(format.extension().as_bytes())
            && listing.listed_twin(name).map(|origin| origin.name()) == source.file_name()
    };
    Ok(listing.twins().find(is_its_twin).map_or(long_name.into(), |name| folder.join(name)))
}

/// Whether the source of `spec` is a file that a reader of `format` can take as it is.
fn is_real_in(spec: &Spec, format: Format) -> bool {
    let kind = spec.source.kind;
    spec.table.is_none()
        && kind.is(format)
        && (kind.packing == Packing::Plain || kind.text_reader().is_some())
}

/// A path as text that a statement can hold on one line.
fn plain_text(path: &Path) -> Result<&str> {
    let text = path.to_str().filter(|text| !text.contains(char::is_control));
    text.ok_or_else(|| {
        Fault::Usage(format!("{} cannot be written in SQL; rename it, or link to it", shown(path)))
    })
}
