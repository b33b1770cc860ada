//! A file that is known by an `O_PATH` descriptor, and the calls that change it or the names in it.
//!
//! No call here follows a link or takes more than one name, so none can be led to another file. Those that do not
//! take such a descriptor are given its name in `/proc`.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{
    Access, AtFlags, CWD, FileType, Gid, Mode, OFlags, RenameFlags, Timestamps, Uid, XattrFlags,
};

#[derive(Clone)]
pub(crate) struct PathFd(Arc<File>);

impl AsFd for PathFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Any descriptor will do.
impl From<Arc<File>> for PathFd {
    fn from(file: Arc<File>) -> Self {
        Self(file)
    }
}

/// A path that leads to the very file of a descriptor.
pub(super) fn in_proc(file: impl AsFd) -> String {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd())
}

impl PathFd {
    pub(super) fn new(file: File) -> Self {
        Self(Arc::new(file))
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        self.0.metadata()
    }

    pub fn open(&self, flags: OFlags) -> io::Result<File> {
        Ok(rustix::fs::open(in_proc(self), flags | OFlags::CLOEXEC, Mode::empty())?.into())
    }

    pub fn read_link(&self) -> io::Result<Vec<u8>> {
        Ok(rustix::fs::readlinkat(self, "", Vec::new())?.into_bytes())
    }

    pub fn check_access(&self, access: Access) -> io::Result<()> {
        Ok(rustix::fs::access(in_proc(self), access)?)
    }

    pub fn set_mode(&self, mode: u32) -> io::Result<()> {
        Ok(rustix::fs::chmod(in_proc(self), Mode::from_raw_mode(mode))?)
    }

    pub fn set_owner(&self, uid: Option<u32>, gid: Option<u32>) -> io::Result<()> {
        Ok(rustix::fs::chownat(
            self,
            "",
            uid.map(Uid::from_raw),
            gid.map(Gid::from_raw),
            AtFlags::EMPTY_PATH,
        )?)
    }

    pub fn set_times(&self, times: &Timestamps) -> io::Result<()> {
        Ok(rustix::fs::utimensat(CWD, in_proc(self), times, AtFlags::empty())?)
    }

    /// With an empty `value`, it only returns the length.
    pub fn xattr(&self, name: &OsStr, value: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::fs::getxattr(in_proc(self), name, value)?)
    }

    /// With empty `names`, it only returns the length.
    pub fn list_xattrs(&self, names: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::fs::listxattr(in_proc(self), names)?)
    }

    pub fn set_xattr(&self, name: &OsStr, value: &[u8], flags: XattrFlags) -> io::Result<()> {
        Ok(rustix::fs::setxattr(in_proc(self), name, value, flags)?)
    }

    pub fn remove_xattr(&self, name: &OsStr) -> io::Result<()> {
        Ok(rustix::fs::removexattr(in_proc(self), name)?)
    }
}

/// The calls on a folder.
impl PathFd {
    /// The mode to ask for a new file with. The daemon has no umask, and a default ACL takes the caller's place.
    pub fn mode_for_new(&self, mode: u32, umask: u32) -> Mode {
        let has_default_acl = self.xattr("system.posix_acl_default".as_ref(), &mut []).is_ok();
        Mode::from_raw_mode(if has_default_acl { mode } else { mode & !umask })
    }

    pub fn create(&self, name: &OsStr, flags: OFlags, mode: Mode) -> io::Result<File> {
        Ok(rustix::fs::openat(self, name, flags | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC, mode)?
            .into())
    }

    pub fn make_folder(&self, name: &OsStr, mode: Mode) -> io::Result<()> {
        Ok(rustix::fs::mkdirat(self, name, mode)?)
    }

    pub fn make_node(&self, name: &OsStr, kind: FileType, mode: Mode, device: u64) -> io::Result<()> {
        Ok(rustix::fs::mknodat(self, name, kind, mode, device)?)
    }

    pub fn make_symlink(&self, name: &OsStr, target: &Path) -> io::Result<()> {
        Ok(rustix::fs::symlinkat(target, self, name)?)
    }

    pub fn make_link(&self, name: &OsStr, file: &Self) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, in_proc(file), self, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    pub fn remove(&self, name: &OsStr, flags: AtFlags) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(self, name, flags)?)
    }

    pub fn rename(&self, name: &OsStr, to: &Self, new_name: &OsStr, flags: RenameFlags) -> io::Result<()> {
        Ok(rustix::fs::renameat_with(self, name, to, new_name, flags)?)
    }
}
