//! Which job runs next, and whether there is room in memory for it to start.
//!
//! The more urgent queue goes first, and queues of one priority take turns, so a small twin waits for at
//! most one job of a big one.
//!
//! The jobs on the workers are as many as the workers. Those that are paused or stalled could be any
//! number, so what they hold counts against a budget. A job starts only if the rest of that has room
//! for one like it on every worker and one more. Heavy jobs thus never use up the room of light ones.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use super::priority::QueueState;

/// The weight of a job that holds a row group's worth of buffers. None is expected to be heavier.
pub(crate) const HEAVY: u64 = 32 << 20;
/// The weight of a job that holds little more than a thread.
pub(crate) const LIGHT: u64 = 256 << 10;

pub(super) struct Job<R> {
    pub queue: Arc<QueueState>,
    pub stage: Stage,
    /// The memory that it holds or is about to.
    pub weight: u64,
    /// Rises with each task that is spawned.
    pub serial: u64,
    /// Lives as long as somebody wants the task's result.
    pub wanted: Weak<()>,
    pub run: R,
}

impl<R> Job<R> {
    /// Running it then only drops what it holds, so it goes first whatever its priority.
    fn is_cancelled(&self) -> bool {
        self.wanted.strong_count() == 0
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    New,
    /// It has given up its worker in the middle of its work.
    Paused,
    /// What it waited for has come. It carries on at once, since it may have more work to hand out.
    Woken,
}

pub(super) struct Schedule<R> {
    threads: u64,
    /// Each with the time at which it came.
    jobs: Vec<(Job<R>, u64)>,
    clock: u64,
    paused_weight: u64,
    /// Of the jobs that wait for a disk, whose workers have been replaced.
    pub stalled_weight: u64,
}

impl<R> Schedule<R> {
    pub fn new(threads: usize) -> Self {
        Self { threads: threads as u64, jobs: Vec::new(), clock: 0, paused_weight: 0, stalled_weight: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    pub fn push(&mut self, job: Job<R>) {
        // A paused job is as old as its queue's turn, which puts it before that queue's new ones.
        let since = if job.stage == Stage::Paused {
            self.paused_weight += job.weight;
            0
        } else {
            self.clock += 1;
            self.clock
        };
        self.jobs.push((job, since));
    }

    pub fn pop(&mut self) -> Option<Job<R>> {
        let runnable = self.jobs.iter().enumerate().filter(|(_, (job, _))| self.has_room_for(job));
        let (next, _) = runnable.min_by_key(|(_, (job, since))| {
            let turn = job.queue.last_turn.load(Relaxed).max(*since);
            (!job.is_cancelled(), job.queue.priority(), job.stage != Stage::Woken, turn, job.serial)
        })?;
        let (job, _) = self.jobs.swap_remove(next);
        if job.stage == Stage::Paused {
            self.paused_weight -= job.weight;
        }
        if job.stage != Stage::Woken {
            self.clock += 1;
            job.queue.last_turn.store(self.clock, Relaxed);
        }
        Some(job)
    }

    pub fn take_all(&mut self) -> Vec<Job<R>> {
        self.jobs.drain(..).map(|(job, _)| job).collect()
    }

    fn has_room_for(&self, job: &Job<R>) -> bool {
        if job.stage == Stage::Paused || job.is_cancelled() {
            return true;
        }
        let budget = (self.threads + 3) * HEAVY;
        // Stalled jobs have a second budget to fill before they hold up a queue that has none.
        let stalled = if job.queue.stalled_jobs.load(Relaxed) > 0 {
            self.stalled_weight
        } else {
            self.stalled_weight.saturating_sub(budget)
        };
        self.paused_weight + stalled + (self.threads + 1) * job.weight.min(HEAVY) <= budget
    }
}

#[cfg(test)]
mod tests {
    use super::super::Priority;
    use super::*;

    fn job(queue: &Arc<QueueState>, stage: Stage, weight: u64, name: char) -> Job<char> {
        static WANTED: std::sync::LazyLock<Arc<()>> = std::sync::LazyLock::new(Arc::default);
        Job {
            queue: queue.clone(),
            stage,
            weight,
            serial: name.into(),
            wanted: Arc::downgrade(&WANTED),
            run: name,
        }
    }

    fn run_order(schedule: &mut Schedule<char>) -> String {
        std::iter::from_fn(|| schedule.pop()).map(|job| job.run).collect()
    }

    #[test]
    fn work_that_nobody_waits_for_yields() {
        let [idle, wanted] = [(); 2].map(|()| QueueState::new(Priority::Background));
        let ahead = QueueState::new(Priority::ReadAhead);
        let order = || {
            let mut schedule = Schedule::new(1);
            for (queue, name) in [(&idle, 'i'), (&ahead, 'a'), (&wanted, 'w')] {
                queue.last_turn.store(0, Relaxed);
                schedule.push(job(queue, Stage::New, LIGHT, name));
            }
            run_order(&mut schedule)
        };
        let between = QueueState::new(Priority::Background);
        let _inherited = wanted.inherit_from(&between);
        let caller = between.inherit_from(&QueueState::new(Priority::Awaited));
        assert_eq!(order(), "wai");
        drop(caller);
        assert_eq!(order(), "aiw");
    }

    #[test]
    fn a_cancelled_job_lets_go_of_its_memory_before_any_other_runs() {
        let mut schedule = Schedule::new(1);
        schedule.push(job(&QueueState::new(Priority::Awaited), Stage::New, LIGHT, 'w'));
        let idle = job(&QueueState::new(Priority::Background), Stage::New, HEAVY, 'c');
        schedule.push(Job { wanted: Weak::new(), ..idle });
        assert_eq!(run_order(&mut schedule), "cw");
    }

    #[test]
    fn a_small_job_is_not_stuck_behind_a_big_one() {
        let [big, small] = [(); 2].map(|()| QueueState::new(Priority::Awaited));
        let mut schedule = Schedule::new(1);
        for (queue, name) in [(&big, 'a'), (&big, 'b'), (&big, 'c'), (&small, 's')] {
            schedule.push(job(queue, Stage::New, LIGHT, name));
        }
        assert_eq!(run_order(&mut schedule), "asbc");
    }

    #[test]
    fn paused_jobs_keep_heavy_ones_from_starting_but_not_light_ones() {
        let [busy, heavy, light] = [(); 3].map(|()| QueueState::new(Priority::Awaited));
        let mut schedule = Schedule::new(2);
        schedule.push(job(&heavy, Stage::New, HEAVY, 'h'));
        schedule.push(job(&light, Stage::New, LIGHT, 'l'));
        busy.last_turn.store(100, Relaxed);
        schedule.push(job(&busy, Stage::Paused, 3 * HEAVY, 'p'));
        assert_eq!(run_order(&mut schedule), "lph");
    }

    #[test]
    fn slow_sources_hold_up_only_each_other() {
        let [slow, quick] = [(); 2].map(|()| QueueState::new(Priority::Awaited));
        slow.stalled_jobs.store(4, Relaxed);
        let mut schedule = Schedule::new(2);
        schedule.stalled_weight = 4 * HEAVY;
        schedule.push(job(&slow, Stage::New, HEAVY, 's'));
        schedule.push(job(&quick, Stage::New, HEAVY, 'q'));
        assert_eq!(run_order(&mut schedule), "q");
        schedule.stalled_weight = 0;
        assert_eq!(run_order(&mut schedule), "s");
    }
}
