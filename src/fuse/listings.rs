//! `opendir` and `readdir`.

use std::ffi::OsStr;
use std::path::Path;

use fuser::{Errno, FileHandle, FileType, INodeNo, ReplyDirectory};

use super::daemon::{Daemon, Handle};
use super::inodes::Inode;
use super::{attr, control};
use crate::fs::Dentry;

/// It lists nothing yet, as many programs open a folder only to sync it or to find names from it.
pub(super) fn open(daemon: &Daemon, folder: &Inode) -> Result<FileHandle, Errno> {
    folder.location().read_dir()?;
    Ok(daemon.handles.add(Handle::Folder(None)))
}

pub(super) fn read(
    daemon: &Daemon,
    folder: &Inode,
    number: FileHandle,
    offset: u64,
    reply: &mut ReplyDirectory,
) -> Result<(), Errno> {
    let location = folder.location();
    let listing = match daemon.handles.get(number) {
        // A rewind has to show the folder as it is now.
        Some(Handle::Folder(Some(listing))) if offset > 0 => listing,
        Some(Handle::Folder(_)) => {
            let listing = daemon.tree.list(&location)?;
            daemon.handles.replace(number, Some(Handle::Folder(Some(listing.clone()))));
            listing
        }
        _ => return Err(Errno::EBADF),
    };
    let root = &daemon.root_stamp;
    let device_and_inode = |folder: &Dentry| {
        folder.identity().map_or((root.device, root.inode), |identity| (identity.device, identity.inode))
    };
    let (device, inode) = device_and_inode(&folder.dentry);
    let above = folder.dentry.place().map_or((device, inode), |place| device_and_inode(&place.folder));
    let inode_number = |path: &Path, real: Option<(u64, u64)>| match real.filter(|_| daemon.is_writable) {
        Some((device, inode)) => attr::real_inode_number(root, device, inode),
        None => attr::inode_number(path),
    };
    let here = location.path();
    for at in offset as usize..listing.shown.len() + 2 {
        let (path, real, kind, name) = match at {
            0 => (here.to_owned(), Some((device, inode)), FileType::Directory, OsStr::new(".")),
            1 => {
                (here.parent().unwrap_or(here).to_owned(), Some(above), FileType::Directory, OsStr::new(".."))
            }
            _ => {
                // A program that removes a folder's entries in turn then finds each twin still there.
                let shown =
                    &listing.shown[if daemon.is_writable { listing.twins_first()[at - 2] } else { at - 2 }];
                let real = shown.inode.map(|inode| (device, inode));
                (here.join(&shown.name), real, attr::file_type(shown.file_type), &*shown.name)
            }
        };
        if !control::is_name(&path)
            && reply.add(INodeNo(inode_number(&path, real)), at as u64 + 1, kind, name)
        {
            break;
        }
    }
    Ok(())
}
