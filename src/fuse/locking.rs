//! Waiting for a lock in a writable mount.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use fuser::Errno;

use super::daemon::Daemon;
use super::inodes::Inode;
use super::interrupts::Caller;

/// Calls `take` until it finds no lock in its way or, unless the caller `waits`, until that is sure. A call that waited
/// in the source would hold a thread, and no signal could end it.
pub(super) async fn lock(
    daemon: &Daemon,
    mut caller: Caller,
    inode: &Inode,
    waits: bool,
    take: impl Fn() -> io::Result<()> + Send + Sync + 'static,
) -> Result<(), Errno> {
    const LONGEST_PAUSE: Duration = Duration::from_millis(50);
    let is_taken = |result: &io::Result<()>| {
        result.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::WouldBlock)
    };
    let result = take();
    if !is_taken(&result) {
        return Ok(result?);
    }
    // After a pause, this runs on the timer's thread, which must not wait for the source.
    let take = Arc::new(take);
    let take_again = || {
        let take = take.clone();
        blocking::unblock(move || take())
    };
    if !waits {
        daemon.closing.wait(|file| file == inode.dentry.identity()).await;
        return Ok(take_again().await?);
    }
    let mut pause = Duration::from_millis(1);
    loop {
        caller.sleep(pause).await?;
        let result = take_again().await;
        if !is_taken(&result) {
            return Ok(result?);
        }
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}
