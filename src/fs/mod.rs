//! Access to the source folder. Every file in it is reached from a descriptor of that folder through
//! one walker, which decides what links may be followed and never steps into the daemon's own mount.

mod acl;
mod location;
mod stamp;
mod walk;
mod writers;

use std::io;
use std::os::fd::AsFd;

pub(crate) use self::location::{Location, Root};
pub(crate) use self::stamp::{Stamp, nanos, time};
pub(crate) use self::walk::{Links, OwnMount};
pub(crate) use self::writers::has_writer;

/// Reads as much of `len` bytes as there are. Unlike `read_exact_at`, it need not zero them first.
pub(crate) fn read_up_to(file: impl AsFd, offset: u64, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(len);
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

#[cfg(test)]
mod tests;
