//! The kernel adapter: the only place that names `fuser` or answers with an errno.

mod attr;
mod callers;
pub(crate) mod control;
mod daemon;
mod dispatch;
mod filesystem;
mod inodes;
mod interrupts;
pub(crate) mod mountpoint;
mod queries;
mod real;
mod reports;
mod retries;
mod session;
mod twins;
mod walks;

pub use session::{Mount, mount};
pub(crate) use session::{Owner, mount_as};
