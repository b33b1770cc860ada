//! Makes calls with another user's rights, so that the source's own filesystem decides what is allowed, who owns
//! a new file, and whose quota it counts against.
//!
//! The kernel keeps credentials for each thread. It is only libc that changes those of all, and rustix does not.

use std::io;

use rustix::process::{Gid, Uid, getegid, geteuid, getgroups};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

#[derive(Clone, PartialEq)]
pub(crate) struct Credentials {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// Gives the thread its own credentials back when it is dropped.
struct Restore(Uid, Gid, Vec<Gid>);

impl Credentials {
    /// Only root may do this. `call` must start no thread, which would keep the credentials.
    pub fn apply_to<T>(&self, call: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let _restore = Restore(geteuid(), getegid(), getgroups()?);
        set_thread_groups(&self.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
        set_thread_res_gid(None, Gid::from_raw(self.gid), None)?;
        // This also drops root's capabilities, until the saved id is taken up again.
        set_thread_res_uid(None, Uid::from_raw(self.uid), None)?;
        call()
    }
}

impl Drop for Restore {
    fn drop(&mut self) {
        let restored = set_thread_res_uid(None, self.0, None)
            .and_then(|()| set_thread_res_gid(None, self.1, None))
            .and_then(|()| set_thread_groups(&self.2));
        if let Err(cause) = restored {
            tracing::error!("a thread cannot get its own rights back, so the daemon ends: {cause}");
            std::process::abort();
        }
    }
}
