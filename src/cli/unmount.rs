//! `twinfs unmount`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::fuse::control::MountInfo;
use crate::fuse::mountpoint;

/// The daemon lives on if another namespace still has the mount.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(super) struct Args {
    /// Where the folder is mounted
    mountpoint: PathBuf,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let point = mountpoint::twinfs_at(&args.mountpoint)?;
    let pid = MountInfo::read(&point).ok().and_then(|info| info.pid);
    // Whoever is still in a dead mount has nothing to lose.
    mountpoint::release(&point, mountpoint::is_stale(&point))?;
    // A mount that follows at once should find all that this one had to store.
    let started = Instant::now();
    while pid.is_some_and(is_running) && started.elapsed() < LONGEST_WAIT {
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(ExitCode::SUCCESS)
}

/// A process that has ended has no program, even before its parent has waited for it.
fn is_running(pid: u32) -> bool {
    std::fs::read_link(format!("/proc/{pid}/exe")).is_ok()
}
