//! The kernel adapter: the only place that names `fuser` or answers with an errno.

mod attr;
mod callers;
pub(crate) mod control;
mod daemon;
mod filesystem;
pub(crate) mod mountpoint;
mod nodes;
mod real;
mod session;
mod twins;
mod waits;

pub use session::{Mount, mount};
pub(crate) use session::{Owner, mount_as};
