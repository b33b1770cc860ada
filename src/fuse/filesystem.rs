//! Translates the kernel's calls. No call here waits for a conversion.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use fuser::{
    AccessFlags, BsdFileFlags, Errno, FileHandle, Filesystem, FopenFlags, Generation, INodeNo, KernelConfig,
    LockOwner, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData, ReplyDirectory, ReplyEmpty,
    ReplyEntry, ReplyLock, ReplyOpen, ReplyStatfs, ReplyWrite, ReplyXattr, Request, RequestId, TimeOrNow,
    WriteFlags,
};
use rustix::fs::{Access, AtFlags, XattrFlags};

use super::adapter::{Adapter, or_answer, requester, send_entry, send_pieces};
use super::daemon::Handle;
use super::inodes::Target;
use super::names::New;
use super::{contents, listings, metadata, names, real, reports, twins};
use crate::fs::{RecordLock, read_up_to};

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        self.negotiate(config)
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
            let (attr, trust) = or_answer!(reply, metadata::get(&daemon, caller, &inode).await);
            reply.attr(&trust, &attr);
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
        let locker = self.locker(owner.0, handle);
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
        let (locker, lock) = (self.locker(owner.0, handle), RecordLock { kind, start, end, pid });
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
        let locker = self.locker(owner.0, handle);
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
