//! `stat`, `open` and `readlink` of what is real in the source folder.

use std::io;
use std::path::Path;
use std::sync::Arc;

use fuser::{Errno, FileAttr, FopenFlags, ReplyOpen};
use parking_lot::Mutex;
use rustix::fs::OFlags;

use super::attr;
use super::daemon::{Daemon, Handle};
use super::nodes::{Node, OpenFile, Opened};
use crate::twin::Stamp;

/// `ESTALE` makes the kernel look the name up again.
fn stale_if_gone(cause: io::Error) -> Errno {
    if cause.kind() == io::ErrorKind::NotFound { Errno::ESTALE } else { cause.into() }
}

impl Daemon {
    pub fn folder_attr(&self, path: &Path) -> Result<FileAttr, Errno> {
        match self.tree.stamp(path) {
            Ok(stamp) if stamp.kind.is_dir() => Ok(attr::real(path, &stamp)),
            // With its source gone, the mount can still be asked for its status and unmounted.
            _ if path.as_os_str().is_empty() => Ok(attr::real(path, &self.root_stamp)),
            Ok(_) => Err(Errno::ESTALE),
            Err(cause) => Err(stale_if_gone(cause)),
        }
    }

    /// A file that is open keeps its attributes when its name goes to another.
    pub fn file_attr(&self, path: &Path, known: &Stamp, opened: &Mutex<Opened>) -> Result<FileAttr, Errno> {
        let open = opened.lock().file.upgrade();
        let stamp = open
            .map_or_else(|| self.tree.stamp(path), |open| Stamp::of_file(&open.file))
            .map_err(stale_if_gone)?;
        if stamp.is_same_file(known) { Ok(attr::real(path, &stamp)) } else { Err(Errno::ESTALE) }
    }

    /// Hands the file to the kernel if that will take it, so that its reads never come here. The
    /// kernel wants all opens of a node to agree on this, so the first decides for those that overlap it.
    pub fn open_file(&self, path: &Path, known: &Stamp, opened: &Mutex<Opened>, reply: ReplyOpen) {
        let (file, stamp) = match self.tree.links().open_regular(&self.tree.absolute(path)) {
            Ok((file, stamp)) if stamp.is_same_file(known) => (file, stamp),
            Ok(_) => return reply.error(Errno::ESTALE),
            Err(cause) => return reply.error(stale_if_gone(cause)),
        };
        let mut opened = opened.lock();
        let first = || Arc::new(OpenFile { backing: reply.open_backing(&file).ok(), file });
        let open = opened.file.upgrade().unwrap_or_else(first);
        let is_cached = opened.cached.is_some_and(|cached| cached.is_same_version(&stamp));
        let cached = (open.backing.is_none() && stamp.time_to_settle().is_zero()).then_some(stamp);
        *opened = Opened { file: Arc::downgrade(&open), cached };
        drop(opened);
        let handle = self.handles.add(Handle::File(open.clone()));
        match &open.backing {
            Some(backing) => reply.opened_passthrough(handle, FopenFlags::empty(), backing),
            None if is_cached => reply.opened(handle, FopenFlags::FOPEN_KEEP_CACHE),
            None => reply.opened(handle, FopenFlags::empty()),
        }
    }

    pub fn read_link(&self, node: &Node) -> Result<Vec<u8>, Errno> {
        let link = self
            .tree
            .links()
            .open(&self.tree.absolute(&node.path), OFlags::PATH | OFlags::NOFOLLOW)
            .map_err(stale_if_gone)?;
        Ok(rustix::fs::readlinkat(link, "", Vec::new()).map_err(|_| Errno::ESTALE)?.into_bytes())
    }
}
