//! What a file's ACL leaves of its mode.

use parking_lot::Mutex;
use rustix::io::Errno;

pub(super) const ACL: &str = "system.posix_acl_access";

/// A device, an inode, and a ctime that any change of the ACL is sure to alter.
type Version = (u64, u64, i128);

/// The files that were lately found to have no ACL, by their inode numbers. Asking costs more than a `stat`.
static WITHOUT_ACL: [Mutex<Option<Version>>; 1024] = [const { Mutex::new(None) }; _];

/// With an ACL the group bits are only a mask, and its entries may shut out people whom the bits
/// for others would let in. So the group gets nothing, and others what every entry allows.
pub(super) fn allowed_bits(
    version: Option<Version>,
    read_acl: impl FnOnce(&mut [u8]) -> rustix::io::Result<usize>,
) -> u32 {
    const NAMED_OR_MASK: [u8; 3] = [0x02, 0x08, 0x10];
    let slot = version.map(|(_, inode, _)| &WITHOUT_ACL[inode as usize % WITHOUT_ACL.len()]);
    if slot.is_some_and(|slot| *slot.lock() == version) {
        return u32::MAX;
    }
    let mut acl = [0; 1024];
    let others = match read_acl(&mut acl) {
        Err(Errno::NODATA | Errno::NOTSUP) => {
            slot.inspect(|slot| *slot.lock() = version);
            return u32::MAX;
        }
        // A version of four bytes, then a tag, rights and an id for each entry.
        Ok(len) => acl[4..len.max(4)]
            .chunks_exact(8)
            .filter(|entry| NAMED_OR_MASK.contains(&entry[0]))
            .fold(7, |rights, entry| rights & entry[2]),
        Err(_) => 0,
    };
    !0o077 | u32::from(others)
}
