//! The attributes that the kernel is told.
//!
//! `st_ino` goes by name, but for what is real in a writable mount, where programs follow files through renames and
//! hard links.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use fuser::{FileAttr, FileType, INodeNo};

use super::inodes::ROOT;
use crate::digest::checksum;
use crate::fs::{Stamp, in_nanos, time};
use crate::twin::{Spec, Version};

/// The size of a twin in a lookup, until it is measured. The kernel asks again before it shows a
/// size, unless a program forbids that. It is huge so that, should it ever count, nothing stops short.
pub(super) const PROVISIONAL_SIZE: u64 = 1 << 50;

/// Programs size their buffers by this.
const BLOCK_SIZE: u32 = 128 << 10;

pub(super) fn inode_number(path: &Path) -> u64 {
    match path.as_os_str().as_encoded_bytes() {
        [] => ROOT,
        name => (checksum(name) >> 1).max(ROOT + 1),
    }
}

/// The source's own number, unless the file is on another filesystem below it, whose numbers could be the same.
pub(super) fn real_inode_number(root: &Stamp, device: u64, inode: u64) -> u64 {
    if device == root.device {
        return inode;
    }
    checksum([device, inode].map(u64::to_le_bytes).as_flattened()) >> 1
}

/// In a writable mount, all is as the source has it, since programs copy modes and times from one file to another.
pub(super) fn writable(root: &Stamp, metadata: &Metadata) -> FileAttr {
    let at = |seconds, nanos| time(in_nanos(seconds, nanos));
    let mtime = at(metadata.mtime(), metadata.mtime_nsec());
    FileAttr {
        ino: INodeNo(real_inode_number(root, metadata.dev(), metadata.ino())),
        size: metadata.size(),
        blocks: metadata.blocks(),
        atime: at(metadata.atime(), metadata.atime_nsec()),
        mtime,
        ctime: at(metadata.ctime(), metadata.ctime_nsec()),
        crtime: mtime,
        kind: FileType::from_std(metadata.file_type()).unwrap_or(FileType::RegularFile),
        perm: (metadata.mode() & 0o7777) as u16,
        nlink: metadata.nlink() as u32,
        uid: metadata.uid(),
        gid: metadata.gid(),
        rdev: metadata.rdev() as u32,
        blksize: BLOCK_SIZE,
        flags: 0,
    }
}

pub(super) fn real(path: &Path, stamp: &Stamp) -> FileAttr {
    FileAttr {
        ino: INodeNo(inode_number(path)),
        size: stamp.size,
        blocks: stamp.blocks,
        atime: stamp.modified(),
        mtime: stamp.modified(),
        ctime: stamp.changed(),
        crtime: stamp.modified(),
        kind: FileType::from_std(stamp.kind).unwrap_or(FileType::RegularFile),
        perm: (stamp.mode & 0o7777) as u16,
        // For a folder, this tells `find` not to count on the number of subfolders.
        nlink: 1,
        uid: stamp.uid,
        gid: stamp.gid,
        rdev: stamp.rdev as u32,
        blksize: BLOCK_SIZE,
        flags: 0,
    }
}

fn twin(path: &Path, source: &Stamp, size: u64, mtime: SystemTime) -> FileAttr {
    let real = real(path, source);
    FileAttr {
        size,
        blocks: size.div_ceil(512),
        atime: mtime,
        mtime,
        ctime: real.ctime.max(mtime),
        kind: FileType::RegularFile,
        perm: real.perm & 0o444,
        ..real
    }
}

pub(super) fn measured(path: &Path, version: &Version) -> FileAttr {
    twin(path, &version.stamp, version.size, version.mtime)
}

pub(super) fn unmeasured(spec: &Spec, size: u64) -> FileAttr {
    twin(&spec.name, &spec.source.stamp, size, spec.mtime())
}

/// For a lister, and for a twin that failed. It is never empty, since Spark passes over an empty file
/// without a word.
pub(super) fn estimated(spec: &Spec) -> FileAttr {
    unmeasured(spec, spec.estimate())
}

pub(super) fn control(path: &Path, root: &Stamp) -> FileAttr {
    FileAttr { perm: 0o444, ..twin(path, root, 0, root.modified()) }
}

pub(super) fn file_type(listed: rustix::fs::FileType) -> FileType {
    use rustix::fs::FileType as Listed;
    match listed {
        Listed::Directory => FileType::Directory,
        Listed::Symlink => FileType::Symlink,
        Listed::Fifo => FileType::NamedPipe,
        Listed::Socket => FileType::Socket,
        Listed::CharacterDevice => FileType::CharDevice,
        Listed::BlockDevice => FileType::BlockDevice,
        Listed::RegularFile | Listed::Unknown => FileType::RegularFile,
    }
}
