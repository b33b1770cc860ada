//! `twinfs mount`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::{SettingsArgs, background, log, note};
use crate::error::{Fault, Result, shown};
use crate::format::Format;
use crate::fuse::mountpoint::{resolve, through_link};
use crate::fuse::{Mounting, mount_as};
use crate::options::{Options, Sources};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The folder that holds the files
    source: PathBuf,
    /// A new or empty folder outside SOURCE [default: SOURCE itself, writable]
    mountpoint: Option<PathBuf>,
    /// Pass changes to real files and folders through to SOURCE
    #[arg(long)]
    writable: bool,
    /// Take no changes, even in place
    #[arg(long)]
    read_only: bool,
    /// Stay in the foreground and log to stderr; SIGINT and SIGTERM unmount
    #[arg(short, long)]
    foreground: bool,
    /// Size of the memory cache
    #[arg(long, value_name = "SIZE", default_value = "512MiB", value_parser = size)]
    cache_size: u64,
    /// Where the disk cache is kept [default: the user's cache folder]
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,
    /// Cap on the disk cache; 0 stores layouts only
    #[arg(long, value_name = "SIZE", default_value = "10GiB", value_parser = size)]
    disk_cache: u64,
    /// Cap on the decoded copies of compressed sources [default: 64GiB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    decoded_size: Option<u64>,
    /// Number of workers [default: one for each processor]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Show folders and each table once, in this format, and no other file
    #[arg(long, value_name = "FORMAT")]
    only: Option<Format>,
    /// List the twins in these formats, such as parquet,arrow, or none [default: parquet,csv]
    #[arg(long, value_name = "LIST", value_parser = formats)]
    twins: Option<FormatList>,
    /// List the twins of these sources
    #[arg(long, value_name = "WHICH", default_value = "default")]
    sources: Sources,
    /// Keep twins that are not listed from opening by name
    #[arg(long)]
    listed_only: bool,
    /// Make ls and head wait for exact sizes too
    #[arg(long)]
    exact_listings: bool,
    /// Let other users in, with the rights that they have in SOURCE
    #[arg(long)]
    allow_other: bool,
    /// Append the log to FILE [default: stderr with -f, or else syslog]
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Log each measure and render too
    #[arg(long)]
    debug: bool,
    /// These flags in the form of /etc/fstab, such as only=parquet,allow_other
    #[arg(short = 'o', value_name = "OPTIONS")]
    pub(super) options: Vec<String>,
    #[command(flatten)]
    settings: SettingsArgs,
    /// Only ever given through -o.
    #[arg(long, hide = true)]
    noexec: bool,
}

fn size(text: &str) -> Result<u64, &'static str> {
    parse_size::parse_size(text).map_err(|_| "expected a size such as 512MiB, 2GB or 0")
}

#[derive(Clone)]
struct FormatList(Vec<Format>);

/// A plus sign serves in place of a comma, which an option of fstab cannot hold.
fn formats(text: &str) -> Result<FormatList, String> {
    let names = text.split([',', '+']).map(str::trim).filter(|_| text != "none");
    let formats =
        names.map(|name| <Format as clap::ValueEnum>::from_str(name, true)).collect::<Result<_, _>>();
    formats.map(FormatList).map_err(|_| {
        let known: Vec<&str> = Format::all().map(|format| &format.extension()[1..]).collect();
        format!("expected none, or some of {}", known.join(","))
    })
}

pub(super) fn run(args: Args) -> Result<ExitCode> {
    if !args.foreground && !background::is_child() {
        return background::start();
    }
    if let Some(log) = &args.log
        && resolve(log)?.starts_with(resolve(&args.source)?)
    {
        return Err(Fault::Usage(format!("the log {} must be outside the source folder", shown(log))));
    }
    log::start(args.log.as_deref(), args.foreground, args.debug)?;
    // Each open twin holds its source open.
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit { current: getrlimit(Resource::Nofile).maximum, ..getrlimit(Resource::Nofile) },
    );
    let options = Options {
        cache_size: args.cache_size,
        cache_dir: args.cache_dir,
        disk_cache: args.disk_cache,
        decoded_size: args.decoded_size,
        threads: args.threads.and_then(|threads| NonZeroUsize::new(threads.into())),
        only: args.only,
        twins: args.twins.map(|list| list.0),
        sources: args.sources,
        listed_only: args.listed_only,
        exact_listings: args.exact_listings,
        allow_other: args.allow_other,
        ..args.settings.options()
    };
    let mut signals =
        Signals::new([SIGINT, SIGTERM, SIGHUP]).map_err(|cause| Fault::io("watch for signals", cause))?;
    let watch = signals.handle();
    // A line of fstab or a unit has to name the folder twice. With no option, that is more likely a slip.
    let is_meant = args.writable || !args.options.is_empty();
    let is_twice = |point: &&Path| is_meant && resolve(point).ok() == resolve(&args.source).ok();
    let mountpoint = args.mountpoint.as_deref().filter(|point| !is_twice(point));
    let mounting = Mounting {
        is_writable: (args.writable || mountpoint.is_none()) && !args.read_only,
        noexec: args.noexec,
        on_end: Some(Box::new(move || watch.close())),
    };
    let source = resolve(&args.source)?;
    let is_inside = std::env::current_dir().is_ok_and(|here| here.starts_with(&source));
    let mount = mount_as(&args.source, mountpoint, &options, mounting)?;
    let point = shown(mountpoint.unwrap_or(&args.source));
    tracing::info!("mounted {} at {point}", shown(&args.source));
    if mountpoint.is_none() {
        let who =
            if is_inside { "this shell is inside it, and" } else { "a shell that is inside it already" };
        note(format_args!(
            "{} is mounted in place; {who} sees no twins until it runs: cd \"$PWD\"",
            shown(&source)
        ));
    }
    if through_link(&args.source).is_some() {
        note(format_args!(
            "{} leads through a link to {}, and the mount stays with that folder if the link is moved",
            shown(&args.source),
            shown(&source)
        ));
    }
    if !args.foreground {
        background::detach()?;
    }
    signals.forever().next();
    drop(mount);
    tracing::info!("unmounted {point}");
    Ok(ExitCode::SUCCESS)
}
