//! What the kernel's calls in `filesystem.rs` have in common: finding whom and what they are about, and answering.

use std::ffi::OsStr;
use std::io::{self, IoSlice};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fuser::{
    Errno, FileHandle, Generation, INodeNo, InitFlags, KernelConfig, ReplyData, ReplyEmpty, ReplyEntry,
    ReplyXattr, Request,
};
use rustix::fs::AtFlags;

use super::callers::Requester;
use super::daemon::{Daemon, Found};
use super::dispatch::Dispatcher;
use super::inodes::Inode;
use super::interrupts::{Caller, Interrupts};
use super::locks::Locker;
use super::names::New;
use super::{locking, metadata, names};
use crate::fs::Place;

/// The value of a result, or else answers with its errno and returns.
macro_rules! or_answer {
    ($reply:ident, $result:expr) => {
        match $result {
            Ok(value) => value,
            Err(errno) => return $reply.error(errno.into()),
        }
    };
}

pub(super) use or_answer;

pub(super) struct Adapter {
    pub daemon: Arc<Daemon>,
    pub dispatcher: Dispatcher,
    pub interrupts: Interrupts,
}

impl Adapter {
    /// `threads` is the number of those that read the kernel's requests.
    pub fn new(daemon: Arc<Daemon>, threads: usize) -> Self {
        Self { daemon, dispatcher: Dispatcher::new(threads), interrupts: Interrupts::default() }
    }

    /// Agrees with the kernel on what the mount can do.
    pub fn negotiate(&self, config: &mut KernelConfig) -> io::Result<()> {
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
        if self.daemon.is_writable {
            let mut needed = InitFlags::FUSE_DONT_MASK
                | InitFlags::FUSE_ATOMIC_O_TRUNC
                | InitFlags::FUSE_POSIX_LOCKS
                | InitFlags::FUSE_FLOCK_LOCKS;
            needed.set(InitFlags::FUSE_POSIX_ACL, self.daemon.tree.is_shared());
            config
                .add_capabilities(needed)
                .map_err(|lacking| io::Error::other(format!("FUSE lacks {lacking:?}")))?;
            // The source's filesystem clears set-user-ID bits. Saying so saves a question before each write.
            let _ = config
                .add_capabilities(InitFlags::FUSE_HANDLE_KILLPRIV_V2)
                .or_else(|_| config.add_capabilities(InitFlags::FUSE_HANDLE_KILLPRIV));
        }
        Ok(())
    }

    pub fn caller(&self, request: &Request) -> Caller {
        self.interrupts.register(request.request_id().0, request.pid())
    }

    pub fn place(&self, folder: INodeNo, name: &OsStr) -> Result<Place, Errno> {
        Ok(Place::new(&self.daemon.inode(folder)?.dentry, name))
    }

    /// Answers with what `call` makes of an inode, on a thread that may wait for the source.
    pub fn with_inode(
        &self,
        inode: INodeNo,
        reply: ReplyEmpty,
        call: impl FnOnce(&Daemon, &Arc<Inode>) -> Result<(), Errno> + Send + 'static,
    ) {
        let (daemon, inode) = (self.daemon.clone(), or_answer!(reply, self.daemon.inode(inode)));
        self.dispatcher.answer_from_source(async move { send_empty(reply, call(&daemon, &inode)) });
    }

    pub fn make(&self, request: &Request, folder: INodeNo, name: &OsStr, new: New, reply: ReplyEntry) {
        let place = or_answer!(reply, self.place(folder, name));
        let (daemon, requester) = (self.daemon.clone(), requester(request));
        self.dispatcher.answer_from_source(async move {
            send_entry(reply, names::make(&daemon, requester, place, &new))
        });
    }

    pub fn remove(
        &self,
        request: &Request,
        folder: INodeNo,
        name: &OsStr,
        flags: AtFlags,
        reply: ReplyEmpty,
    ) {
        let (requester, place) = (requester(request), or_answer!(reply, self.place(folder, name)));
        self.with_inode(folder, reply, move |daemon, _| names::remove(daemon, requester, place, flags));
    }

    pub fn read_xattrs(
        &self,
        request: &Request,
        inode: INodeNo,
        name: Option<&OsStr>,
        room: u32,
        reply: ReplyXattr,
    ) {
        let (inode, name) = (or_answer!(reply, self.inode_if_writable(inode)), name.map(OsStr::to_owned));
        let (daemon, requester) = (self.daemon.clone(), requester(request));
        self.dispatcher.answer_from_source(async move {
            metadata::read_xattrs(&daemon, requester, &inode, (name.as_deref(), room), reply);
        });
    }

    pub fn locker(&self, owner: u64, handle: FileHandle) -> Locker {
        Locker { owner, handle, file: self.daemon.handles.file(handle) }
    }

    pub fn lock(
        &self,
        request: &Request,
        inode: INodeNo,
        waits: bool,
        reply: ReplyEmpty,
        take: impl Fn(&Inode) -> io::Result<()> + Send + Sync + 'static,
    ) {
        let inode = or_answer!(reply, self.daemon.inode(inode));
        let (daemon, caller, locked) = (self.daemon.clone(), self.caller(request), inode.clone());
        self.dispatcher.answer_from_source(async move {
            send_empty(reply, locking::lock(&daemon, caller, &inode, waits, move || take(&locked)).await);
        });
    }

    /// After `ENOSYS`, the kernel never makes the same call again.
    pub fn inode_if_writable(&self, number: INodeNo) -> Result<Arc<Inode>, Errno> {
        if self.daemon.is_writable { self.daemon.inode(number) } else { Err(Errno::ENOSYS) }
    }
}

pub(super) fn requester(request: &Request) -> Requester {
    /// Only a mount that maps ids leaves them out.
    const NOBODY: u32 = 65534;
    Requester {
        thread: request.pid(),
        uid: request.uid().unwrap_or(NOBODY),
        gid: request.gid().unwrap_or(NOBODY),
    }
}

fn send_empty(reply: ReplyEmpty, result: Result<(), Errno>) {
    or_answer!(reply, result);
    reply.ok();
}

pub(super) fn send_entry(reply: ReplyEntry, found: Result<Found, Errno>) {
    let found = or_answer!(reply, found);
    reply.entry_with_ttls(&Duration::ZERO, &found.trust, &found.attr, Generation(0));
}

pub(super) fn send_pieces(reply: ReplyData, pieces: Result<Vec<Bytes>, Errno>) {
    /// With the reply's header, `writev` takes no more.
    const MOST_PIECES: usize = 1000;
    let pieces = or_answer!(reply, pieces);
    if pieces.len() > MOST_PIECES {
        return reply.data(&pieces.concat());
    }
    reply.data_vectored(&pieces.iter().map(|piece| IoSlice::new(piece)).collect::<Vec<_>>());
}
