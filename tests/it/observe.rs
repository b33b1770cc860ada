//! What the kernel says of a process: the real thing, where a daemon's counters are only its word.

use std::fs;
use std::time::Duration;

use crate::support::eventually;

/// The number in a line of `/proc/PID/FILE` that has the form `name: number`.
#[track_caller]
pub fn figure(pid: u32, file: &str, name: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    line.unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

/// The most memory that the process has ever had resident.
pub fn peak_resident_mib(pid: u32) -> u64 {
    figure(pid, "status", "VmHWM") / 1024
}

/// Waits until each process is asleep in a system call, and has not run for a while.
#[track_caller]
pub fn until_asleep(pids: &[u32]) {
    let state = |&pid: &u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        assert!(!status.contains("State:\tZ"), "a caller that was to wait has ended");
        (status.contains("State:\tR"), figure(pid, "status", "voluntary_ctxt_switches"))
    };
    eventually("the callers wait in the kernel", || {
        let before: Vec<_> = pids.iter().map(state).collect();
        std::thread::sleep(Duration::from_millis(200));
        before.iter().all(|(is_running, _)| !is_running) && pids.iter().map(state).eq(before)
    });
}
