//! The kinds of filesystem that need telling apart, by their `f_type`.

use std::os::fd::AsFd;

const OVERLAY: u32 = 0x794c_7630;
const LOCAL: [u32; 9] = [
    0x0000_ef53, // ext2, ext3 and ext4
    0x5846_5342, // XFS
    0x9123_683e, // Btrfs
    0x0102_1994, // tmpfs
    OVERLAY,
    0xf2f5_2010, // F2FS
    0x2fc1_2fc1, // ZFS
    0xca45_1a4e, // bcachefs
    0x6573_5546, // FUSE
];

fn kind(file: impl AsFd) -> Option<u32> {
    rustix::fs::fstatfs(file).ok().map(|disk| disk.f_type as u32)
}

/// Whether this kernel alone keeps count of who uses the file.
pub(super) fn is_local(file: impl AsFd) -> bool {
    kind(file).is_some_and(|kind| LOCAL.contains(&kind))
}

pub(super) fn is_overlay(file: impl AsFd) -> bool {
    kind(file) == Some(OVERLAY)
}
