//! Requests that wait for a measure. Each is answered once: by its result, its deadline or a signal.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use fuser::{Errno, FileAttr, ReplyAttr, ReplyData, ReplyOpen};
use parking_lot::{Condvar, Mutex};

use super::callers::is_told_to_end;
use crate::pool::Interest;

/// How often an interrupted caller's signals are looked at. The kernel tells only of the first.
const WATCH: Duration = Duration::from_millis(100);

pub(super) enum Reply {
    Attr(ReplyAttr),
    /// A browser's, with what to tell it at its deadline.
    AttrBy(ReplyAttr, Instant, FileAttr),
    Open(ReplyOpen),
    Data(ReplyData),
}

impl Reply {
    pub fn error(self, errno: Errno) {
        match self {
            Self::Attr(reply) | Self::AttrBy(reply, ..) => reply.error(errno),
            Self::Open(reply) => reply.error(errno),
            Self::Data(reply) => reply.error(errno),
        }
    }

    fn deadline(&self) -> Option<Instant> {
        match self {
            Self::AttrBy(_, deadline, _) => Some(*deadline),
            _ => None,
        }
    }
}

struct Wait {
    reply: Reply,
    pid: u32,
    interest: Option<Interest>,
    is_interrupted: bool,
}

/// By the kernel's number for the request.
#[derive(Default)]
pub(super) struct Waits {
    waits: Mutex<HashMap<u64, Wait>>,
    wake: Condvar,
}

impl Waits {
    /// Holds `reply` while `start` begins the work, which ends by calling [`Self::take`].
    pub fn hold(&self, request: u64, pid: u32, reply: Reply, start: impl FnOnce() -> Option<Interest>) {
        let has_deadline = reply.deadline().is_some();
        self.waits.lock().insert(request, Wait { reply, pid, interest: None, is_interrupted: false });
        let interest = start();
        if let Some(wait) = self.waits.lock().get_mut(&request) {
            wait.interest = interest;
        }
        if has_deadline {
            self.wake.notify_one();
        }
    }

    /// `None` if it has been answered.
    pub fn take(&self, request: u64) -> Option<Reply> {
        self.waits.lock().remove(&request).map(|wait| wait.reply)
    }

    pub fn interrupt(&self, request: u64) {
        if let Some(wait) = self.waits.lock().get_mut(&request) {
            wait.is_interrupted = true;
            self.wake.notify_one();
        }
    }

    /// Sleeps for at most `longest`, and then answers the requests that should wait no more.
    pub fn watch(&self, longest: Duration) {
        let mut waits = self.waits.lock();
        let now = Instant::now();
        let checks = waits
            .values()
            .flat_map(|wait| [wait.reply.deadline(), wait.is_interrupted.then_some(now + WATCH)]);
        let next = checks.flatten().fold(now + longest, Instant::min);
        self.wake.wait_until(&mut waits, next);
        let is_late = |wait: &Wait| wait.reply.deadline().is_some_and(|deadline| deadline <= Instant::now());
        let due = waits.iter().filter(|(_, wait)| wait.is_interrupted || is_late(wait));
        let due: Vec<_> = due.map(|(&request, wait)| (request, wait.pid, is_late(wait))).collect();
        drop(waits);
        for (request, pid, is_late) in due {
            match (is_late || is_told_to_end(pid)).then(|| self.take(request)).flatten() {
                Some(Reply::AttrBy(reply, _, estimate)) => reply.attr(&Duration::ZERO, &estimate),
                Some(reply) => reply.error(Errno::EINTR),
                None => {}
            }
        }
    }
}
