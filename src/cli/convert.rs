//! `twinfs convert`.

use std::fs::{File, Permissions};
use std::io::{BufWriter, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::{SettingsArgs, complain, explain};
use crate::error::{Fault, IoContext, Result, shown};
use crate::format::Format;
use crate::locate::Located;
use crate::model::names::without_extension;
use crate::twin::Spec;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A CSV, Parquet or ORC file
    file: PathBuf,
    /// A name that ends in .parquet or .csv, or - for stdout
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    settings: SettingsArgs,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let located = Located::new(&args.file, &args.settings.options())?;
    let out = &args.output;
    let is_stream = out == Path::new("-") || out.metadata().is_ok_and(|existing| !existing.is_file());
    let name = out.file_name().unwrap_or_default().as_encoded_bytes();
    let spec = match Format::all().find(|format| without_extension(name, format.extension()).is_some()) {
        Some(format) => located.spec_in(format)?,
        _ if is_stream => located.spec(&located.path, None)?,
        _ => {
            return Err(Fault::Usage(format!(
                "{} names no format; end it in .parquet or .csv, or use - for stdout",
                shown(out)
            )));
        }
    };
    let source = spec.source.path();
    let written = if is_stream { to_stream(&located, spec, out) } else { to_file(&located, spec, out) };
    match written {
        Ok(notes) => notes.iter().for_each(|note| complain(&format_args!("note: {note}"))),
        Err(fault) => {
            let rule = explain::mending_rule(&located, &source, &fault).ok_or(fault.clone())?;
            complain(&format_args!("{fault}\n\n{rule}"));
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn to_stream(located: &Located, spec: Spec, out: &Path) -> Result<Vec<String>> {
    // Rust's own stdout would search all of the text for line ends.
    let opened = if out == Path::new("-") {
        std::io::stdout().as_fd().try_clone_to_owned().map(File::from)
    } else {
        File::create(out)
    };
    let file = opened.or_cannot("write to", out)?;
    if spec.to == Format::Parquet && file.is_terminal() {
        return Err(Fault::Usage(
            "Parquet is not for a terminal; name a file after -o, or redirect the output".into(),
        ));
    }
    located.write(spec, &mut BufWriter::new(file))
}

/// The file appears whole or not at all.
fn to_file(located: &Located, spec: Spec, out: &Path) -> Result<Vec<String>> {
    let stamp = spec.source.stamp;
    if out.metadata().is_ok_and(|existing| (existing.dev(), existing.ino()) == (stamp.device, stamp.inode)) {
        return Err(Fault::Usage(format!("{} is the source itself; name another file", shown(out))));
    }
    let target = crate::fuse::mountpoint::resolve(out)?;
    let mut draft = tempfile::Builder::new();
    let draft = draft.prefix(".twinfs-").permissions(Permissions::from_mode(0o600 | stamp.mode & 0o066));
    let mut draft = draft
        .tempfile_in(target.parent().unwrap_or(&target))
        .map_err(|cause| cause.kind())
        .or_cannot("write", out)?;
    let notes = located.write(spec, &mut BufWriter::new(draft.as_file_mut()))?;
    draft.persist(&target).or_cannot("write", out)?;
    Ok(notes)
}
