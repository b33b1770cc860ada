//! The kernel adapter: the only place that names `fuser` or answers with an errno.

mod adapter;
mod attr;
mod callers;
mod closing;
mod contents;
pub(crate) mod control;
mod daemon;
mod dispatch;
mod filesystem;
mod inodes;
mod interrupts;
mod listings;
mod locking;
mod locks;
mod metadata;
pub(crate) mod mountpoint;
mod names;
mod open_files;
mod queries;
mod real;
mod removals;
mod reports;
mod retries;
mod session;
mod twins;
mod walks;

pub use session::{Mount, mount};
pub(crate) use session::{Mounting, mount_as};
