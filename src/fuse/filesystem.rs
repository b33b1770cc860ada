//! Translates the kernel's calls. No call here waits for a conversion.

use std::ffi::OsStr;
use std::io::{self, IoSlice};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use fuser::{
    AccessFlags, BsdFileFlags, Errno, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo,
    InitFlags, KernelConfig, LockOwner, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData,
    ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyLock, ReplyOpen, ReplyStatfs, ReplyWrite, ReplyXattr,
    Request, RequestId, TimeOrNow, WriteFlags,
};
use rustix::fs::{Access, AtFlags, XattrFlags};

use super::callers::Requester;
use super::daemon::{Daemon, Found, Handle};
use super::dispatch::Dispatcher;
use super::inodes::{Inode, TRUST, Target};
use super::interrupts::{Caller, Interrupts};
use super::names::New;
use super::{attr, contents, listings, metadata, names, real, reports, twins};
use crate::fs::{Place, RecordLock, read_up_to};

/// The value of a result, or else answers with its errno and returns.
macro_rules! or_answer {
    ($reply:ident, $result:expr) => {
        match $result {
            Ok(value) => value,
            Err(errno) => return $reply.error(errno.into()),
        }
    };
}

pub(super) struct Adapter {
    daemon: Arc<Daemon>,
    dispatcher: Dispatcher,
    interrupts: Interrupts,
}

impl Adapter {
    /// `threads` is the number of those that read the kernel's requests.
    pub fn new(daemon: Arc<Daemon>, threads: usize) -> Self {
        Self { daemon, dispatcher: Dispatcher::new(threads), interrupts: Interrupts::default() }
    }

    fn caller(&self, request: &Request) -> Caller {
        self.interrupts.register(request.request_id().0, request.pid())
    }

    fn place(&self, folder: INodeNo, name: &OsStr) -> Result<Place, Errno> {
        Ok(Place::new(&self.daemon.inode(folder)?.dentry, name))
    }

    /// Answers with what `call` makes of an inode, on a thread that may wait for the source.
    fn with_inode(
        &self,
        inode: INodeNo,
        reply: ReplyEmpty,
        call: impl FnOnce(&Daemon, &Arc<Inode>) -> Result<(), Errno> + Send + 'static,
    ) {
        let (daemon, inode) = (self.daemon.clone(), or_answer!(reply, self.daemon.inode(inode)));
        self.dispatcher.answer_from_source(async move { send_empty(reply, call(&daemon, &inode)) });
    }

    fn make(&self, request: &Request, folder: INodeNo, name: &OsStr, new: New, reply: ReplyEntry) {
        let place = or_answer!(reply, self.place(folder, name));
        let (daemon, requester) = (self.daemon.clone(), requester(request));
        self.dispatcher.answer_from_source(async move {
            send_entry(reply, names::make(&daemon, requester, place, &new))
        });
    }

    fn remove(&self, request: &Request, folder: INodeNo, name: &OsStr, flags: AtFlags, reply: ReplyEmpty) {
        let (requester, place) = (requester(request), or_answer!(reply, self.place(folder, name)));
        self.with_inode(folder, reply, move |daemon, _| names::remove(daemon, requester, place, flags));
    }

    fn read_xattrs(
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

    fn lock(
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
            send_empty(reply, contents::lock(&daemon, caller, &inode, waits, move || take(&locked)).await);
        });
    }

    /// After `ENOSYS`, the kernel never makes the same call again.
    fn inode_if_writable(&self, number: INodeNo) -> Result<Arc<Inode>, Errno> {
        if self.daemon.is_writable { self.daemon.inode(number) } else { Err(Errno::ENOSYS) }
    }
}

fn requester(request: &Request) -> Requester {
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

fn send_entry(reply: ReplyEntry, found: Result<Found, Errno>) {
    let found = or_answer!(reply, found);
    reply.entry_with_ttls(&Duration::ZERO, &found.trust, &found.attr, Generation(0));
}

fn send_pieces(reply: ReplyData, pieces: Result<Vec<Bytes>, Errno>) {
    /// With the reply's header, `writev` takes no more.
    const MOST_PIECES: usize = 1000;
    let pieces = or_answer!(reply, pieces);
    if pieces.len() > MOST_PIECES {
        return reply.data(&pieces.concat());
    }
    reply.data_vectored(&pieces.iter().map(|piece| IoSlice::new(piece)).collect::<Vec<_>>());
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

    fn interrupt(&self, _: &Request, interrupted: RequestId) -> Result<(), Errno> {
        self.interrupts.interrupt(interrupted.0);
        Ok(())
    }

    fn lookup(&self, request: &Request, folder: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let place = or_answer!(reply, self.place(folder, name));
        let (daemon, pid) = (self.daemon.clone(), request.pid());
        self.dispatcher.answer_from_source(async move { send_entry(reply, daemon.lookup(place, pid)) });
    }

    fn forget(&self, _: &Request, inode: INodeNo, lookups: u64) {
        // Letting go of a removed file is what frees its blocks.
        if let Some(removed) =
            self.daemon.inodes.forget(inode.0, lookups).filter(|inode| inode.dentry.is_held())
        {
            self.dispatcher.answer_from_source(async move { drop(removed) });
        }
    }

    fn getattr(&self, request: &Request, inode: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        let inode = or_answer!(reply, self.daemon.inode(inode));
        let (daemon, caller) = (self.daemon.clone(), self.caller(request));
        self.dispatcher.answer_from_source(async move {
            let location = &inode.location();
            let attr = match &inode.target {
                Target::Folder => real::folder_attr(&daemon, location),
                Target::File(known, open_files) => real::file_attr(&daemon, location, known, open_files),
                Target::Writable(_) => real::writable_attr(&daemon, &inode),
                Target::Measured(version) => Ok(twins::stat_measured(&daemon, &caller, location, version)),
                Target::Lingering | Target::Control => Ok(attr::control(location.path(), &daemon.root_stamp)),
                Target::Provisional(provisional) => match provisional.pinned.get() {
                    Some(version) => Ok(attr::measured(location.path(), version)),
                    None => twins::stat_unmeasured(&daemon, caller, location, provisional).await,
                },
            };
            let mut attr = or_answer!(reply, attr);
            attr.perm |= inode.write_bits;
            // A stale size would cut short a file that has just been written again, and a stale mode would
            // let others into a source folder that has just been replaced.
            let is_trusted =
                attr.kind == FileType::Directory && !(location.is_root() && daemon.tree.is_shared());
            reply.attr(if is_trusted { &TRUST } else { &Duration::ZERO }, &attr);
        });
    }

    fn setattr(
        &self,
        request: &Request,
        inode: INodeNo,
        mode: Option<u32>,
        uid: Option<u32>,
        gid: Option<u32>,
        size: Option<u64>,
        atime: Option<TimeOrNow>,
        mtime: Option<TimeOrNow>,
        _: Option<SystemTime>,
        handle: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        let inode = or_answer!(reply, self.daemon.inode(inode));
        let (daemon, requester) = (self.daemon.clone(), requester(request));
        let changes = metadata::Changes { mode, uid, gid, size, atime, mtime, handle };
        self.dispatcher.answer_from_source(async move {
            let attr = or_answer!(reply, metadata::set(&daemon, requester, &inode, &changes));
            reply.attr(&Duration::ZERO, &attr);
        });
    }

    fn access(&self, _: &Request, inode: INodeNo, mask: AccessFlags, reply: ReplyEmpty) {
        or_answer!(reply, self.inode_if_writable(inode));
        let access = Access::from_bits_truncate(mask.bits() as _);
        self.with_inode(inode, reply, move |daemon, inode| metadata::access(daemon, inode, access));
    }

    fn getxattr(&self, request: &Request, inode: INodeNo, name: &OsStr, room: u32, reply: ReplyXattr) {
        self.read_xattrs(request, inode, Some(name), room, reply);
    }

    fn listxattr(&self, request: &Request, inode: INodeNo, room: u32, reply: ReplyXattr) {
        self.read_xattrs(request, inode, None, room, reply);
    }

    fn setxattr(
        &self,
        request: &Request,
        inode: INodeNo,
        name: &OsStr,
        value: &[u8],
        flags: i32,
        _: u32,
        reply: ReplyEmpty,
    ) {
        let (requester, name, value) = (requester(request), name.to_owned(), value.to_vec());
        let flags = XattrFlags::from_bits_retain(flags as _);
        self.with_inode(inode, reply, move |daemon, inode| {
            metadata::as_caller(daemon, requester, inode, |file| file.set_xattr(&name, &value, flags))
        });
    }

    fn removexattr(&self, request: &Request, inode: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let (requester, name) = (requester(request), name.to_owned());
        self.with_inode(inode, reply, move |daemon, inode| {
            metadata::as_caller(daemon, requester, inode, |file| file.remove_xattr(&name))
        });
    }

    fn readlink(&self, _: &Request, inode: INodeNo, reply: ReplyData) {
        let inode = or_answer!(reply, self.daemon.inode(inode));
        self.dispatcher.answer_from_source(async move {
            let target = or_answer!(reply, real::read_link(&inode));
            reply.data(&target);
        });
    }

    fn mknod(
        &self,
        request: &Request,
        folder: INodeNo,
        name: &OsStr,
        mode: u32,
        umask: u32,
        device: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        self.make(request, folder, name, New::Node { mode, umask, device }, reply);
    }

    fn mkdir(
        &self,
        request: &Request,
        folder: INodeNo,
        name: &OsStr,
        mode: u32,
        umask: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        self.make(request, folder, name, New::Folder { mode, umask }, reply);
    }

    fn symlink(
        &self,
        request: &Request,
        folder: INodeNo,
        name: &OsStr,
        target: &Path,
        _: Owner,
        reply: ReplyEntry,
    ) {
        self.make(request, folder, name, New::Symlink(target.to_owned()), reply);
    }

    fn link(&self, request: &Request, inode: INodeNo, folder: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let inode = or_answer!(reply, self.daemon.inode(inode));
        self.make(request, folder, name, New::Link(inode), reply);
    }

    fn unlink(&self, request: &Request, folder: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.remove(request, folder, name, AtFlags::empty(), reply);
    }

    fn rmdir(&self, request: &Request, folder: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.remove(request, folder, name, AtFlags::REMOVEDIR, reply);
    }

    fn rename(
        &self,
        request: &Request,
        folder: INodeNo,
        name: &OsStr,
        new_folder: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let (requester, flags) =
            (requester(request), rustix::fs::RenameFlags::from_bits_retain(flags.bits()));
        let from = or_answer!(reply, self.place(folder, name));
        let to = or_answer!(reply, self.place(new_folder, new_name));
        self.with_inode(folder, reply, move |daemon, _| names::rename(daemon, requester, (from, to), flags));
    }

    fn create(
        &self,
        request: &Request,
        folder: INodeNo,
        name: &OsStr,
        mode: u32,
        umask: u32,
        flags: i32,
        _: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        let place = or_answer!(reply, self.place(folder, name));
        let (daemon, requester) = (self.daemon.clone(), requester(request));
        self.dispatcher.answer_from_source(async move {
            let (found, file) =
                or_answer!(reply, names::create(&daemon, requester, place, (mode, umask), flags));
            let opened = contents::opened(&daemon, requester, &found.inode, file, flags, |file| {
                reply.open_backing(file)
            });
            let (open, flags) =
                or_answer!(reply, opened.inspect_err(|_| drop(daemon.inodes.forget(found.attr.ino.0, 1))));
            let (handle, attr) = (daemon.handles.add(Handle::File(open.clone())), &found.attr);
            match &open.backing {
                Some(backing) => {
                    reply.created_passthrough(&Duration::ZERO, attr, Generation(0), handle, flags, backing)
                }
                None => {
                    reply.created_with_ttls(&Duration::ZERO, &found.trust, attr, Generation(0), handle, flags)
                }
            }
        });
    }

    fn open(&self, request: &Request, inode: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        let inode = or_answer!(reply, self.daemon.inode(inode));
        let (daemon, caller, requester) = (self.daemon.clone(), self.caller(request), requester(request));
        self.dispatcher.answer_from_source(async move {
            let opened = match &inode.target {
                Target::Folder => Err(Errno::EISDIR),
                Target::Writable(_) => {
                    let opened =
                        contents::open(&daemon, requester, &inode, flags.0, |file| reply.open_backing(file));
                    return real::answer_open(&daemon, or_answer!(reply, opened), reply);
                }
                _ if contents::is_for_writing(flags.0) => {
                    Err(contents::refuse_write(&daemon, requester.thread, &inode))
                }
                Target::File(known, open_files) => {
                    let opened = real::open_read_only(&inode.location(), known, open_files, &reply);
                    return real::answer_open(&daemon, or_answer!(reply, opened), reply);
                }
                Target::Measured(_) | Target::Provisional(_) => twins::open(&daemon, caller, inode).await,
                Target::Lingering => Err(Errno::ENOENT),
                Target::Control => reports::open(&daemon, &inode.dentry.path(), requester.uid),
            };
            let (handle, flags) = or_answer!(reply, opened);
            reply.opened(daemon.handles.add(handle), flags);
        });
    }

    fn read(
        &self,
        request: &Request,
        _: INodeNo,
        number: FileHandle,
        offset: u64,
        len: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let range = offset..offset.saturating_add(len.into());
        match self.daemon.handles.get(number) {
            Some(Handle::Twin(reader)) => self.dispatcher.answer(async move {
                send_pieces(reply, reader.read(range).await.or(Err(Errno::EIO)));
            }),
            Some(Handle::Preview(handle)) => {
                let (daemon, caller) = (self.daemon.clone(), self.caller(request));
                self.dispatcher.answer_from_source(async move {
                    send_pieces(reply, twins::read_preview(&daemon, caller, number, &handle, range).await);
                });
            }
            Some(Handle::File(open)) => self.dispatcher.answer_from_source(async move {
                let bytes = or_answer!(reply, read_up_to(&open.file, offset, len as usize));
                reply.data(&bytes);
            }),
            Some(Handle::Text(text)) => {
                let within = |offset: u64| offset.min(text.len() as u64) as usize;
                reply.data(&text[within(range.start)..within(range.end)]);
            }
            Some(Handle::Folder(_)) | None => reply.error(Errno::EBADF),
        }
    }

    fn write(
        &self,
        request: &Request,
        inode: INodeNo,
        handle: FileHandle,
        offset: u64,
        bytes: &[u8],
        write_flags: WriteFlags,
        flags: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let (daemon, requester) = (self.daemon.clone(), requester(request));
        let inode = or_answer!(reply, daemon.inode(inode));
        let write = contents::Write { handle, offset, write_flags, open_flags: flags.0 };
        self.dispatcher.answer_with_bytes(bytes, move |bytes| {
            let written = or_answer!(reply, contents::write(&daemon, requester, &inode, &write, bytes));
            reply.written(written as u32);
        });
    }

    fn fallocate(
        &self,
        request: &Request,
        inode: INodeNo,
        handle: FileHandle,
        offset: u64,
        len: u64,
        mode: i32,
        reply: ReplyEmpty,
    ) {
        let requester = requester(request);
        self.with_inode(inode, reply, move |daemon, _| {
            contents::allocate(daemon, requester, handle, (offset, len), mode)
        });
    }

    fn fsync(&self, _: &Request, inode: INodeNo, handle: FileHandle, is_data_only: bool, reply: ReplyEmpty) {
        self.with_inode(inode, reply, move |daemon, inode| {
            contents::sync(daemon, inode, handle, is_data_only)
        });
    }

    fn fsyncdir(
        &self,
        request: &Request,
        inode: INodeNo,
        handle: FileHandle,
        is_data_only: bool,
        reply: ReplyEmpty,
    ) {
        self.fsync(request, inode, handle, is_data_only, reply);
    }

    fn getlk(
        &self,
        _: &Request,
        inode: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        start: u64,
        end: u64,
        kind: i32,
        pid: u32,
        reply: ReplyLock,
    ) {
        let inode = or_answer!(reply, self.daemon.inode(inode));
        let locker = contents::locker(&self.daemon, owner.0, handle);
        self.dispatcher.answer_from_source(async move {
            let found =
                or_answer!(reply, inode.locks.conflict(&locker, RecordLock { kind, start, end, pid }));
            drop(locker);
            reply.locked(found.start, found.end, found.kind, found.pid);
        });
    }

    fn setlk(
        &self,
        request: &Request,
        inode: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        start: u64,
        end: u64,
        kind: i32,
        pid: u32,
        waits: bool,
        reply: ReplyEmpty,
    ) {
        let (locker, lock) =
            (contents::locker(&self.daemon, owner.0, handle), RecordLock { kind, start, end, pid });
        self.lock(request, inode, waits, reply, move |inode| inode.locks.set(&locker, lock));
    }

    fn flock(
        &self,
        request: &Request,
        inode: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        kind: i32,
        pid: u32,
        waits: bool,
        reply: ReplyEmpty,
    ) {
        let locker = contents::locker(&self.daemon, owner.0, handle);
        self.lock(request, inode, waits, reply, move |inode| inode.locks.flock(&locker, kind, pid));
    }

    fn flush(
        &self,
        request: &Request,
        inode: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        reply: ReplyEmpty,
    ) {
        or_answer!(reply, self.inode_if_writable(inode));
        let thread = request.pid();
        self.with_inode(inode, reply, move |daemon, inode| {
            contents::flush(daemon, thread, inode, handle, owner.0)
        });
    }

    fn release(
        &self,
        _: &Request,
        inode: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        let (daemon, inode) = (self.daemon.clone(), self.daemon.inode(inode).ok());
        self.dispatcher.answer_from_source(async move {
            contents::release(&daemon, inode.as_deref(), handle);
            reply.ok();
        });
    }

    fn opendir(&self, _: &Request, inode: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        let (daemon, inode) = (self.daemon.clone(), or_answer!(reply, self.daemon.inode(inode)));
        self.dispatcher.answer_from_source(async move {
            let handle = or_answer!(reply, listings::open(&daemon, &inode));
            reply.opened(handle, FopenFlags::empty());
        });
    }

    fn readdir(
        &self,
        _: &Request,
        inode: INodeNo,
        handle: FileHandle,
        offset: u64,
        mut reply: ReplyDirectory,
    ) {
        let (daemon, inode) = (self.daemon.clone(), or_answer!(reply, self.daemon.inode(inode)));
        self.dispatcher.answer_from_source(async move {
            or_answer!(reply, listings::read(&daemon, &inode, handle, offset, &mut reply));
            reply.ok();
        });
    }

    fn releasedir(&self, _: &Request, _: INodeNo, number: FileHandle, _: OpenFlags, reply: ReplyEmpty) {
        self.daemon.handles.replace(number, None);
        reply.ok();
    }

    /// Shows the disk that the source folder is on.
    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        let root = self.daemon.tree.at("");
        self.dispatcher.answer_from_source(async move {
            let disk = or_answer!(reply, root.disk());
            let [block, name, fragment] =
                [disk.f_bsize, disk.f_namemax, disk.f_frsize].map(|size| size as u32);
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
        });
    }
}
