//! What the daemon answers through the files of [`control`].

use std::path::Path;
use std::time::{Duration, Instant};

use fuser::{Errno, FopenFlags};

use super::control::{self, Failed, Shadowed, Status};
use super::daemon::{Daemon, Handle};
use crate::error::shown;

/// How long a status may spend looking through the tree for shadowed sources.
const SEARCH: Duration = Duration::from_secs(2);

pub(super) fn open(daemon: &Daemon, path: &Path, uid: u32) -> Result<(Handle, FopenFlags), Errno> {
    let json = match path.to_str() {
        Some(control::INFO) => serde_json::to_vec(&daemon.info),
        _ if uid != 0 && uid != daemon.info.uid => return Err(Errno::EACCES),
        Some(control::STATUS) => serde_json::to_vec(&status(daemon)),
        _ => serde_json::to_vec(&daemon.engine.measuring()),
    };
    Ok((Handle::Text(json.or(Err(Errno::EIO))?.into()), FopenFlags::FOPEN_DIRECT_IO))
}

fn status(daemon: &Daemon) -> Status {
    let tree = &daemon.tree;
    let is_current = |name: &Path, key| tree.twin(&tree.at(name)).is_some_and(|spec| spec.key() == key);
    let failures = daemon.engine.failures().into_iter().filter(|(name, key, _)| is_current(name, *key));
    let mut failed: Vec<Failed> =
        failures.map(|(name, _, fault)| Failed { twin: shown(&name), cause: fault.to_string() }).collect();
    failed.sort();
    let (mut shadowed, mut shadowed_is_complete, started) = (Vec::new(), true, Instant::now());
    tree.walk(Path::new(""), |folder, listing| {
        let pairs = listing.shadowed.iter();
        shadowed.extend(pairs.map(|(source, by)| Shadowed {
            source: shown(&folder.join(source)),
            by: shown(&folder.join(by)),
        }));
        shadowed_is_complete = started.elapsed() < SEARCH;
        shadowed_is_complete
    });
    Status {
        version: env!("CARGO_PKG_VERSION").into(),
        pid: std::process::id(),
        source: shown(tree.root()),
        source_link: None,
        mountpoint: shown(&daemon.mountpoint),
        writable: daemon.is_writable,
        engine: daemon.engine.status(),
        nodes: daemon.inodes.len(),
        open_handles: daemon.handles.len(),
        failed,
        shadowed,
        shadowed_is_complete,
    }
}
