//! `twinfs warm`: it opens each twin, which makes the daemon measure it.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use super::complain;
use crate::error::{Fault, IoContext, Result, counted, shown};
use crate::fuse::control::{self, Status};
use crate::locate::Located;
use crate::options::Options;
use crate::tree::Entry;

const REFRESH: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub(super) struct Args {
    /// Twins, sources or folders in a mount
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

struct Job {
    mountpoint: PathBuf,
    name: PathBuf,
    source_bytes: u64,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let mut jobs = Vec::new();
    for path in &args.paths {
        jobs.extend(twins_below(path)?);
    }
    jobs.sort_by(|a, b| (&a.mountpoint, &a.name).cmp(&(&b.mountpoint, &b.name)));
    jobs.dedup_by(|a, b| (&a.mountpoint, &a.name) == (&b.mountpoint, &b.name));
    let (started, total) = (Instant::now(), jobs.iter().map(|job| job.source_bytes).sum());
    let failed = open_all(&jobs, total);

    let mut causes: HashMap<&Path, HashMap<String, String>> = HashMap::new();
    for (job, error) in &failed {
        let of_mount = causes.entry(&job.mountpoint).or_insert_with(|| {
            let failed = Status::read(&job.mountpoint).into_iter().flat_map(|status| status.failed);
            failed.map(|failed| (failed.twin, failed.cause)).collect()
        });
        let cause = of_mount
            .get(&shown(&job.name))
            .cloned()
            .unwrap_or_else(|| format!("{error}; twinfs explain tells why"));
        complain(&format_args!("{} failed: {cause}", shown(&job.mountpoint.join(&job.name))));
    }
    let (twins, seconds) = (counted(jobs.len() as u64, "twin"), started.elapsed().as_secs_f64());
    complain(&format_args!(
        "{twins} of {} of sources in {seconds:.1} s, {} failed",
        HumanBytes(total),
        failed.len()
    ));
    Ok(if failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn twins_below(path: &Path) -> Result<Vec<Job>> {
    let located = Located::new(path, &Options::new())?;
    let Some(mountpoint) = &located.mountpoint else {
        return Err(Fault::Usage(format!(
            "{} is not in a twinfs mount; name a path below the mount point",
            shown(path)
        )));
    };
    let (tree, folder) = (&located.tree, located.path.parent().unwrap_or(&located.path));
    let mut names = Vec::new();
    match tree.lookup(&tree.at(&located.path)).or_cannot("find", path)? {
        Entry::Twin(_) => names.push(located.path.clone()),
        Entry::Real(stamp) if stamp.kind.is_dir() => tree.walk(&located.path, |folder, listing| {
            names.extend(listing.twins().map(|name| folder.join(name)));
            true
        }),
        Entry::Real(_) => {
            let listing = tree.list(&tree.at(folder)).or_cannot("list the folder of", path)?;
            let is_its_twin = |name: &&std::ffi::OsStr| {
                listing.listed_twin(name).map(|origin| origin.name()) == located.path.file_name()
            };
            names.extend(listing.twins().filter(is_its_twin).map(|name| folder.join(name)));
        }
    }
    let jobs = names.into_iter().filter_map(|name| match tree.lookup(&tree.at(&name)) {
        Ok(Entry::Twin(spec)) => {
            Some(Job { mountpoint: mountpoint.clone(), source_bytes: spec.source.stamp.size, name })
        }
        _ => None,
    });
    Ok(jobs.collect())
}

/// Returns the jobs that failed. The bar shows only on a terminal.
fn open_all(jobs: &[Job], total: u64) -> Vec<(&Job, std::io::Error)> {
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left");
    let bar = ProgressBar::new(total).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let (next, (sender, finished)) = (&AtomicUsize::new(0), mpsc::channel());
    let mut mountpoints: Vec<&PathBuf> = jobs.iter().map(|job| &job.mountpoint).collect();
    mountpoints.dedup();
    std::thread::scope(|scope| {
        for sender in std::iter::repeat_n(sender, Options::new().thread_count() + 1) {
            scope.spawn(move || {
                while let Some(job) = jobs.get(next.fetch_add(1, Relaxed)) {
                    // Asking for the size first spares the daemon making text that nobody will read.
                    let path = job.mountpoint.join(&job.name);
                    let _ = sender.send((job, path.metadata().and_then(|_| File::open(&path)).err()));
                }
            });
        }
        let (mut failed, mut done) = (Vec::new(), 0);
        loop {
            let under_way: f64 = match finished.recv_timeout(REFRESH) {
                Ok((job, error)) => {
                    done += job.source_bytes;
                    failed.extend(error.map(|error| (job, error)));
                    0.0
                }
                Err(RecvTimeoutError::Timeout) => {
                    let measures = mountpoints
                        .iter()
                        .filter(|_| !bar.is_hidden())
                        .flat_map(|point| control::measuring(point).unwrap_or_default());
                    measures.map(|measure| measure.progress * measure.source_bytes as f64).sum()
                }
                Err(RecvTimeoutError::Disconnected) => break,
            };
            bar.set_position((done + under_way as u64).clamp(bar.position(), total));
        }
        bar.finish_and_clear();
        failed
    })
}
