//! Translates the kernel's calls. No call here waits for a conversion.

use std::ffi::OsStr;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fuser::{
    Errno, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo, InitFlags, KernelConfig,
    LockOwner, OpenFlags, ReplyAttr, ReplyData, ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyOpen,
    ReplyStatfs, Request, RequestId,
};

use super::daemon::{Daemon, Handle, TRUST};
use super::nodes::{Target, inode_number};
use super::twins::{self, Caller};
use super::{attr, control};
use crate::format::input::read_up_to;

pub(super) struct Adapter(pub Arc<Daemon>);

fn caller(request: &Request) -> Caller {
    Caller { request: request.request_id().0, pid: request.pid() }
}

/// The value of a result, or else answers with its errno and returns.
macro_rules! or_answer {
    ($reply:ident, $result:expr) => {
        match $result {
            Ok(value) => value,
            Err(errno) => return $reply.error(errno.into()),
        }
    };
}

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        // At the default of 16, a few slow twins would hold up the reads of every other file.
        let _ = config.set_max_background(4096);
        // This also sets the largest read.
        let _ = config.set_max_write(1 << 20);
        // Passthrough needs a depth. At 2, a source on an overlay would have it too, but no overlay
        // could be put on the mount.
        let _ = config.set_max_stack_depth(1);
        for wanted in [
            InitFlags::FUSE_PARALLEL_DIROPS,
            InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP,
            InitFlags::FUSE_PASSTHROUGH,
        ] {
            let _ = config.add_capabilities(wanted);
        }
        Ok(())
    }

    fn interrupt(&self, _: &Request, interrupted: RequestId) -> Result<(), Errno> {
        self.0.waits.interrupt(interrupted.0);
        Ok(())
    }

    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let path = or_answer!(reply, self.0.node(parent)).path.join(name);
        let (attr, trust) = or_answer!(reply, self.0.lookup(&path, request.pid()));
        // These attributes hold the node's number, so no program may be shown them.
        reply.entry_with_ttls(&Duration::ZERO, &trust, &attr, Generation(0));
    }

    fn forget(&self, _: &Request, node: INodeNo, lookups: u64) {
        self.0.nodes.forget(node.0, lookups);
    }

    fn getattr(&self, request: &Request, node: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        let node = or_answer!(reply, self.0.node(node));
        let (attr, trust) = match &node.target {
            Target::Folder => (self.0.folder_attr(&node.path), TRUST),
            // A stale size would cut a file short that has just been written again.
            Target::File(known, opened) => (self.0.file_attr(&node.path, known, opened), Duration::ZERO),
            Target::Measured(version) => (Ok(attr::measured(&node.path, version)), Duration::ZERO),
            Target::Control => (Ok(attr::control(&node.path, &self.0.root_stamp)), Duration::ZERO),
            Target::Provisional(provisional) => match provisional.pinned.get() {
                Some(version) => (Ok(attr::measured(&node.path, version)), Duration::ZERO),
                None => {
                    let is_open = provisional.is_open.load(Relaxed);
                    return self.0.stat_unmeasured(caller(request), node.path.clone(), is_open, reply);
                }
            },
        };
        let attr = or_answer!(reply, attr);
        reply.attr(&trust, &attr);
    }

    fn readlink(&self, _: &Request, node: INodeNo, reply: ReplyData) {
        let target = or_answer!(reply, self.0.node(node).and_then(|node| self.0.read_link(&node)));
        reply.data(&target);
    }

    fn open(&self, request: &Request, node: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        let node = or_answer!(reply, self.0.node(node));
        match &node.target {
            Target::Folder => reply.error(Errno::EISDIR),
            Target::File(known, opened) => self.0.open_file(&node.path, known, opened, reply),
            Target::Measured(_) | Target::Provisional(_) => self.0.open_twin(caller(request), node, reply),
            Target::Control => control::open(&self.0, &node.path, request.uid(), reply),
        }
    }

    fn read(
        &self,
        request: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        len: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let range = offset..offset.saturating_add(len.into());
        match self.0.handles.get(handle) {
            Some(Handle::Twin(reader)) => twins::read(&reader, range, reply),
            Some(Handle::Early(early)) => self.0.read_early(caller(request), handle, early, range, reply),
            Some(Handle::File(open)) => {
                let bytes = or_answer!(reply, read_up_to(&open.file, offset, len as usize));
                reply.data(&bytes);
            }
            Some(Handle::Text(text)) => {
                let within = |offset: u64| offset.min(text.len() as u64) as usize;
                reply.data(&text[within(range.start)..within(range.end)]);
            }
            Some(Handle::Folder(_)) | None => reply.error(Errno::EBADF),
        }
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.0.handles.replace(handle, None);
        reply.ok();
    }

    fn opendir(&self, _: &Request, node: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        let node = or_answer!(reply, self.0.node(node));
        let listing = or_answer!(reply, self.0.tree.list(&node.path));
        reply.opened(self.0.handles.add(Handle::Folder(listing)), FopenFlags::empty());
    }

    fn readdir(
        &self,
        _: &Request,
        node: INodeNo,
        handle: FileHandle,
        offset: u64,
        mut reply: ReplyDirectory,
    ) {
        let path = &or_answer!(reply, self.0.node(node)).path;
        let Some(Handle::Folder(mut listing)) = self.0.handles.get(handle) else {
            return reply.error(Errno::EBADF);
        };
        // A rewind has to show the folder as it is now.
        if offset == 0 {
            listing = self.0.tree.list(path).unwrap_or(listing);
            self.0.handles.replace(handle, Some(Handle::Folder(listing.clone())));
        }
        for at in offset as usize..listing.shown.len() + 2 {
            let (number, kind, name) = match at {
                0 => (inode_number(path), FileType::Directory, OsStr::new(".")),
                1 => (inode_number(path.parent().unwrap_or(path)), FileType::Directory, OsStr::new("..")),
                _ => {
                    let shown = &listing.shown[at - 2];
                    (inode_number(&path.join(&shown.name)), attr::file_type(shown.file_type), &*shown.name)
                }
            };
            if reply.add(INodeNo(number), at as u64 + 1, kind, name) {
                break;
            }
        }
        reply.ok();
    }

    fn releasedir(&self, _: &Request, _: INodeNo, handle: FileHandle, _: OpenFlags, reply: ReplyEmpty) {
        self.0.handles.replace(handle, None);
        reply.ok();
    }

    /// Shows the disk that the source folder is on.
    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        let disk = or_answer!(reply, rustix::fs::statvfs(self.0.tree.root()).map_err(io::Error::from));
        let [block, name, fragment] = [disk.f_bsize, disk.f_namemax, disk.f_frsize].map(|size| size as u32);
        reply.statfs(
            disk.f_blocks,
            disk.f_bfree,
            disk.f_bavail,
            disk.f_files,
            disk.f_ffree,
            block,
            name,
            fragment,
        );
    }
}
