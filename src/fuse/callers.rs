//! What `/proc` tells of the thread behind a request. Its id is 0 if it is in another namespace.

use std::collections::HashMap;
use std::io::Read;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::fs::Credentials;

/// Programs that stat files only to show or remove them, and never trust the size.
const LISTERS: [&str; 9] = ["ls", "tree", "du", "eza", "lsd", "bash", "zsh", "fish", "rm"];
/// How long one listing may wait for measures in all. The rest of its second is for the listing.
const PATIENCE: Duration = Duration::from_millis(400);
/// A lister that has been quiet this long is taken to start another listing.
const QUIET: Duration = Duration::from_secs(1);

#[derive(PartialEq)]
pub(super) enum Role {
    Lister,
    Head,
    /// `twinfs warm`, which wants exact sizes and no bytes.
    Warmer,
    Other,
}

/// Who sent a request.
#[derive(Clone, Copy)]
pub(super) struct Requester {
    pub thread: u32,
    pub uid: u32,
    pub gid: u32,
}

impl Requester {
    /// A thread that cannot be identified goes without its supplementary groups.
    pub fn credentials(&self) -> Credentials {
        let groups = status_field(self.thread, "Groups:").unwrap_or_default();
        let groups = groups.split_whitespace().filter_map(|group| group.parse().ok()).collect();
        Credentials { uid: self.uid, gid: self.gid, groups }
    }
}

/// Not cached, since a shell's child keeps its id when it becomes another program.
fn with_name<T>(pid: u32, look: impl FnOnce(&[u8]) -> T) -> T {
    let mut name = [0; 32];
    let len = std::fs::File::open(format!("/proc/{pid}/comm")).and_then(|mut comm| comm.read(&mut name));
    look(name[..len.unwrap_or(0)].trim_ascii_end())
}

pub(super) fn role(pid: u32) -> Role {
    with_name(pid, |name| match name {
        b"head" => Role::Head,
        b"twinfs" => Role::Warmer,
        name if LISTERS.iter().any(|lister| lister.as_bytes() == name) => Role::Lister,
        _ => Role::Other,
    })
}

/// Whether it is a program that removes names in an order of its own, and fails at one that is gone.
pub(super) fn is_remover(pid: u32) -> bool {
    with_name(pid, |name| matches!(name, b"rm" | b"find"))
}

fn status_field(thread: u32, name: &str) -> Option<String> {
    let status = std::fs::read(format!("/proc/{thread}/status")).ok()?;
    Some(String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix(name))?.trim().to_owned())
}

/// The process that a thread belongs to.
pub(super) fn process_of(thread: u32) -> Option<u32> {
    status_field(thread, "Tgid:")?.parse().ok()
}

/// How long ago `ancestor` started the child that `thread` is or descends from, to a hundredth of a second.
pub(super) fn started_by(ancestor: u32, thread: u32) -> Option<Duration> {
    let parent_of = |child: &u32| status_field(*child, "PPid:")?.parse().ok().filter(|&parent| parent != 0);
    let child =
        std::iter::successors(Some(thread), parent_of).find(|child| parent_of(child) == Some(ancestor))?;
    let stat = std::fs::read(format!("/proc/{child}/stat")).ok()?;
    // The start is the twentieth field after the name, in hundredths of a second since boot.
    let started: f64 =
        String::from_utf8_lossy(&stat).rsplit(')').next()?.split_whitespace().nth(19)?.parse().ok()?;
    let uptime: f64 = std::fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
    Some(Duration::from_secs_f64((uptime - started / 100.0).max(0.0)))
}

pub(super) fn is_alive(process: u32) -> bool {
    std::fs::exists(format!("/proc/{process}")).unwrap_or(false)
}

/// Whether a thread has a signal pending that is meant to end it. One that merely handles a timer or
/// a child's exit should go on waiting, as it would for a disk.
pub(super) fn is_told_to_end(pid: u32) -> bool {
    let status = std::fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let mask = |name: &str| {
        u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix(name))?.trim(), 16).ok()
    };
    let bits = |signals: &[i32]| signals.iter().fold(0_u64, |bits, signal| bits | 1 << (signal - 1));
    let asks_to_end = bits(&[libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT]);
    let harmless = bits(&[
        libc::SIGCHLD,
        libc::SIGURG,
        libc::SIGWINCH,
        libc::SIGCONT,
        libc::SIGSTOP,
        libc::SIGTSTP,
        libc::SIGTTIN,
        libc::SIGTTOU,
    ]);
    let ending = || {
        let pending = (mask("SigPnd:")? | mask("ShdPnd:")?) & !mask("SigBlk:")? & !mask("SigIgn:")?;
        Some(pending & (asks_to_end | !(harmless | mask("SigCgt:")?)))
    };
    // With nothing to go by, a caller that cannot be killed is the worse mistake.
    ending().is_none_or(|signals| signals != 0)
}

/// For each lister: when its patience ends, and when it last asked.
#[derive(Default)]
pub(super) struct Listings(Mutex<HashMap<u32, (Instant, Instant)>>);

impl Listings {
    /// Until when this lister may still wait.
    pub fn deadline(&self, pid: u32) -> Instant {
        let now = Instant::now();
        let mut listings = self.0.lock();
        let known = listings.get(&pid).filter(|(_, asked)| now < *asked + QUIET);
        let deadline = known.map_or(now + PATIENCE, |(deadline, _)| *deadline);
        listings.insert(pid, (deadline, now.max(deadline)));
        deadline
    }

    pub fn tidy(&self) {
        self.0.lock().retain(|_, (_, asked)| asked.elapsed() < QUIET);
    }
}
