//! Access to the source folder. Every file in it is reached from a descriptor of that folder through
//! one walker, which decides what links may be followed and never steps into the daemon's own mount.

mod acl;
mod credentials;
mod dentry;
mod filesystems;
mod location;
mod locks;
mod path_fd;
mod root;
mod stamp;
mod walk;
mod writers;

use std::io;
use std::os::fd::{AsFd, IntoRawFd};

pub(crate) use self::credentials::Credentials;
pub(crate) use self::dentry::{Dentry, Place};
pub(crate) use self::location::Location;
pub(crate) use self::locks::{LockFile, RecordLock};
pub(crate) use self::path_fd::PathFd;
pub(crate) use self::root::Root;
pub(crate) use self::stamp::{Identity, Stamp, in_nanos, nanos, time};
pub(crate) use self::walk::{Links, OwnMount};

/// Reads as much of `len` bytes as there are. Unlike `read_exact_at`, it need not zero them first.
pub(crate) fn read_up_to(file: impl AsFd, offset: u64, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = crate::memory::buffer(len);
    while bytes.len() < len {
        let at = offset + bytes.len() as u64;
        let count = rustix::io::retry_on_intr(|| {
            rustix::io::pread(&file, rustix::buffer::spare_capacity(&mut bytes), at)
        })?;
        if count == 0 {
            break;
        }
    }
    bytes.truncate(len);
    Ok(bytes)
}

/// Closes a copy of the descriptor. That is when a network filesystem tells of a write that failed.
pub(crate) fn flush(file: impl AsFd) -> io::Result<()> {
    let copy = file.as_fd().try_clone_to_owned()?.into_raw_fd();
    // SAFETY: nothing else has this descriptor.
    if unsafe { libc::close(copy) } == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

#[cfg(test)]
mod tests;
