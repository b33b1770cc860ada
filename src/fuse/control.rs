//! How commands talk to a daemon: through JSON files at the top of its mount that are never listed.
//!
//! Anybody may read how the mount was made, and commands then work with their own rights. Only the
//! daemon's user and root may read what it is doing, since that names files and quotes their lines.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fuser::{Errno, FopenFlags, ReplyOpen};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::daemon::{Daemon, Handle};
use crate::error::{Fault, IoContext, Result, shown};
use crate::format::Format;
use crate::options::Options;
use crate::pool::spawn_thread;
use crate::tree::Entry;
use crate::twin::{EngineStatus, Progress};

const INFO: &str = ".twinfs-mount";
const STATUS: &str = ".twinfs-status";
const PROGRESS: &str = ".twinfs-progress";
/// How long a status may spend looking through the tree for shadowed sources.
const SEARCH: Duration = Duration::from_secs(2);

/// All that a command needs to see the source folder as the mount does.
#[derive(Serialize, Deserialize)]
pub(crate) struct MountInfo {
    source: OsString,
    config: Option<OsString>,
    assignments: Vec<String>,
    only: Option<Format>,
    allow_other: bool,
    cache_dir: Option<OsString>,
    disk_cache: u64,
    threads: usize,
    uid: u32,
    /// The process, if it ends with the mount.
    pub pid: Option<u32>,
}

/// The output of `status --json`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Status {
    pub version: String,
    pub pid: u32,
    pub source: String,
    pub mountpoint: String,
    #[serde(flatten)]
    pub engine: EngineStatus,
    pub nodes: usize,
    pub open_handles: usize,
    pub failed: Vec<Failed>,
    pub shadowed: Vec<Shadowed>,
    /// False if the tree was too large to search for all of them.
    pub shadowed_is_complete: bool,
}

#[derive(Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Failed {
    pub twin: String,
    pub cause: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Shadowed {
    pub source: String,
    pub by: String,
}

impl MountInfo {
    pub(super) fn new(source: &Path, options: &Options, pid: Option<u32>) -> Self {
        Self {
            source: source.into(),
            config: options.config.clone().map(Into::into),
            assignments: options.assignments.clone(),
            only: options.only,
            allow_other: options.allow_other,
            cache_dir: options.cache_dir.clone().map(Into::into),
            disk_cache: options.disk_cache,
            threads: options.thread_count(),
            uid: rustix::process::geteuid().as_raw(),
            pid,
        }
    }

    pub fn read(mountpoint: &Path) -> Result<Self> {
        ask(mountpoint, INFO)
    }

    pub fn source(&self) -> PathBuf {
        self.source.clone().into()
    }

    /// The mount's options. Its cache is among them only for its own user.
    pub fn options(&self) -> Options {
        let is_own = self.uid == rustix::process::geteuid().as_raw();
        Options {
            config: self.config.clone().map(Into::into),
            assignments: self.assignments.clone(),
            only: self.only,
            allow_other: self.allow_other,
            cache_dir: self.cache_dir.clone().filter(|_| is_own).map(Into::into),
            ..Options::new().disk_cache(self.disk_cache).threads(self.threads)
        }
    }
}

impl Status {
    pub fn read(mountpoint: &Path) -> Result<Self> {
        ask(mountpoint, STATUS)
    }

    fn of(daemon: &Daemon) -> Self {
        let is_current =
            |name: &Path, key| matches!(daemon.tree.lookup(name), Ok(Entry::Twin(spec)) if spec.key() == key);
        let failures = daemon.engine.failures().into_iter().filter(|(name, key, _)| is_current(name, *key));
        let mut failed: Vec<Failed> = failures
            .map(|(name, _, fault)| Failed { twin: shown(&name), cause: fault.to_string() })
            .collect();
        failed.sort();
        let (mut shadowed, mut shadowed_is_complete, started) = (Vec::new(), true, Instant::now());
        daemon.tree.walk(Path::new(""), |folder, listing| {
            let pairs = listing.shadowed.iter();
            shadowed.extend(pairs.map(|(source, by)| Shadowed {
                source: shown(&folder.join(source)),
                by: shown(&folder.join(by)),
            }));
            shadowed_is_complete = started.elapsed() < SEARCH;
            shadowed_is_complete
        });
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            source: shown(daemon.tree.root()),
            mountpoint: shown(&daemon.mountpoint),
            engine: daemon.engine.status(),
            nodes: daemon.nodes.len(),
            open_handles: daemon.handles.len(),
            failed,
            shadowed,
            shadowed_is_complete,
        }
    }
}

pub(crate) fn measuring(mountpoint: &Path) -> Result<Vec<Progress>> {
    ask(mountpoint, PROGRESS)
}

fn ask<T: DeserializeOwned>(mountpoint: &Path, name: &str) -> Result<T> {
    let usage = |problem: &str| Fault::Usage(format!("{}: {problem}", shown(mountpoint)));
    let answer = match std::fs::read(mountpoint.join(name)) {
        Err(cause) if cause.kind() == std::io::ErrorKind::PermissionDenied => {
            Err(usage("only the user who mounted it may ask this"))
        }
        Err(cause) if cause.kind() == std::io::ErrorKind::NotConnected => {
            Err(usage("its daemon is gone; mount it again, or run twinfs unmount"))
        }
        answer => answer.or_cannot("ask the daemon at", mountpoint),
    };
    serde_json::from_slice(&answer?).map_err(|_| {
        usage(&format!("its daemon is of another version, or the source folder has a file called {name}"))
    })
}

pub(super) fn is_name(path: &Path) -> bool {
    [INFO, STATUS, PROGRESS].iter().any(|name| path == Path::new(name))
}

pub(super) fn open(daemon: &Arc<Daemon>, path: &Arc<Path>, uid: Option<u32>, reply: ReplyOpen) {
    if **path != *Path::new(INFO) && uid != Some(0) && uid != Some(daemon.info.uid) {
        return reply.error(Errno::EACCES);
    }
    let (daemon, path) = (daemon.clone(), path.clone());
    // A reply that is dropped answers EIO.
    let _ = spawn_thread("control", move || {
        let json = match path.to_str() {
            Some(INFO) => serde_json::to_vec(&daemon.info),
            Some(STATUS) => serde_json::to_vec(&Status::of(&daemon)),
            _ => serde_json::to_vec(&daemon.engine.measuring()),
        };
        reply.opened(
            daemon.handles.add(Handle::Text(json.unwrap_or_default().into())),
            FopenFlags::FOPEN_DIRECT_IO,
        );
    });
}
