//! The worker pool, which does all of the converting.
//!
//! Jobs arrive through [`Lane`]s, one for each measure or render. A lane that somebody waits for
//! goes before one that nobody does, and lanes of one rank take turns, so a small twin waits for at
//! most one job of a big one. A job never waits for another job, and its panic stays its own.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use parking_lot::{Condvar, Mutex};

use crate::error::{Fault, Result, printable};

/// Stops its workers when dropped. Jobs that have not started by then never run.
pub(crate) struct Pool(Arc<Shared>);

struct Shared {
    threads: usize,
    queue: Mutex<Queue>,
    wake: Condvar,
}

#[derive(Default)]
struct Queue {
    jobs: Vec<Job>,
    clock: u64,
    closed: bool,
}

struct Job {
    lane: Arc<Standing>,
    queued_at: u64,
    run: Box<dyn FnOnce() + Send>,
}

struct Standing {
    waiters: AtomicUsize,
    /// Where the lane stands while nobody waits for it.
    idle_rank: Rank,
    last_turn: AtomicU64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    Awaited,
    ReadAhead,
    Background,
}

impl Job {
    fn order(&self) -> (Rank, u64, u64) {
        let rank = match self.lane.waiters.load(Relaxed) {
            0 => self.lane.idle_rank,
            _ => Rank::Awaited,
        };
        let turn = self.queued_at.max(self.lane.last_turn.load(Relaxed));
        (rank, turn, self.queued_at)
    }
}

impl Pool {
    pub fn new(threads: usize) -> Result<Self> {
        let pool = Self(Arc::new(Shared { threads, queue: Mutex::default(), wake: Condvar::new() }));
        for _ in 0..threads {
            let shared = pool.0.clone();
            spawn_thread("worker", move || shared.work())?;
        }
        Ok(pool)
    }

    pub fn threads(&self) -> usize {
        self.0.threads
    }

    pub fn lane(&self, idle_rank: Rank) -> Lane {
        Lane {
            shared: self.0.clone(),
            standing: Arc::new(Standing {
                waiters: AtomicUsize::new(0),
                idle_rank,
                last_turn: AtomicU64::new(0),
            }),
        }
    }

    pub fn close(&self) {
        let dropped = {
            let mut queue = self.0.queue.lock();
            queue.closed = true;
            std::mem::take(&mut queue.jobs)
        };
        drop(dropped);
        self.0.wake.notify_all();
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    fn work(&self) {
        while let Some(job) = self.next() {
            // Jobs report their own panics; this one only keeps the worker alive.
            let _ = catch_unwind(AssertUnwindSafe(job.run));
        }
    }

    fn next(&self) -> Option<Job> {
        let mut queue = self.queue.lock();
        while !queue.closed {
            if let Some(at) = (0..queue.jobs.len()).min_by_key(|&at| queue.jobs[at].order()) {
                queue.clock += 1;
                let job = queue.jobs.swap_remove(at);
                job.lane.last_turn.store(queue.clock, Relaxed);
                return Some(job);
            }
            self.wake.wait(&mut queue);
        }
        None
    }
}

/// The way into the pool for one piece of work.
#[derive(Clone)]
pub(crate) struct Lane {
    shared: Arc<Shared>,
    standing: Arc<Standing>,
}

/// Keeps a lane at the first rank for as long as it lives.
pub(crate) struct Interest(Arc<Standing>);

impl Drop for Interest {
    fn drop(&mut self) {
        self.0.waiters.fetch_sub(1, Relaxed);
    }
}

/// Keeps a worker idle for as long as it lives, so that another thread can work in its place.
pub(crate) struct Turn {
    _release: mpsc::Sender<()>,
}

/// The result of a job, to come.
pub(crate) struct Task<T>(mpsc::Receiver<Result<T>>, Arc<()>);

impl<T> Task<T> {
    pub fn wait(self) -> Result<T> {
        let Self(receiver, _wanted) = self;
        receiver.recv().unwrap_or(Err(Fault::Stopped))
    }
}

impl Lane {
    pub fn threads(&self) -> usize {
        self.shared.threads
    }

    pub fn interest(&self) -> Interest {
        self.standing.waiters.fetch_add(1, Relaxed);
        Interest(self.standing.clone())
    }

    pub fn submit(&self, run: impl FnOnce() + Send + 'static) {
        let mut queue = self.shared.queue.lock();
        if queue.closed {
            return;
        }
        queue.clock += 1;
        let job = Job { lane: self.standing.clone(), queued_at: queue.clock, run: Box::new(run) };
        queue.jobs.push(job);
        self.shared.wake.notify_one();
    }

    /// Runs `job` on the pool, unless its task is dropped first.
    pub fn spawn<T: Send + 'static>(&self, job: impl FnOnce() -> Result<T> + Send + 'static) -> Task<T> {
        let (sender, receiver) = mpsc::sync_channel(1);
        let task = Task(receiver, Arc::new(()));
        let wanted = Arc::downgrade(&task.1);
        self.submit(move || {
            if wanted.strong_count() > 0 {
                let _ = sender.send(guarded(job));
            }
        });
        task
    }

    /// Waits for a worker's place. The `last` one is given up only once this lane is in the queue
    /// again, or lesser work would slip in between.
    pub fn turn(&self, last: Option<Turn>) -> Turn {
        let ((grant, granted), (release, released)) = (mpsc::channel::<()>(), mpsc::channel());
        self.submit(move || {
            drop(grant);
            let _ = released.recv();
        });
        drop(last);
        let _ = granted.recv();
        Turn { _release: release }
    }

    /// Runs `jobs` a few at a time, and yields their results in order.
    pub fn in_order<T, J>(&self, jobs: impl Iterator<Item = J>) -> impl Iterator<Item = Result<T>>
    where
        T: Send + 'static,
        J: FnOnce() -> Result<T> + Send + 'static,
    {
        let mut jobs = jobs.fuse();
        let mut running = VecDeque::new();
        std::iter::from_fn(move || {
            let room = self.window() - running.len();
            running.extend(jobs.by_ref().take(room).map(|job| self.spawn(job)));
            running.pop_front().map(Task::wait)
        })
    }

    /// How many jobs keep every worker busy while the oldest is awaited.
    pub fn window(&self) -> usize {
        2 * self.threads()
    }
}

thread_local! {
    static IS_GUARDED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Whether a panic on this thread would become a fault, and so needs no report of its own.
pub(crate) fn is_guarded() -> bool {
    IS_GUARDED.get()
}

/// Runs `work`, and turns a panic in it into a fault.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = IS_GUARDED.replace(true);
    let result = catch_unwind(AssertUnwindSafe(work));
    IS_GUARDED.set(outer);
    result.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        Err(Fault::Panic(printable(text.unwrap_or("no message"))))
    })
}

pub(crate) fn spawn_thread(
    name: &str,
    run: impl FnOnce() + Send + 'static,
) -> Result<std::thread::JoinHandle<()>> {
    // Room for the deepest schema that the formats accept.
    const STACK: usize = 8 << 20;
    let builder = std::thread::Builder::new().name(name.to_owned());
    builder.stack_size(STACK).spawn(run).map_err(|cause| Fault::io("start a thread", cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Queues one job for each lane given while the only worker is held, and returns the order in
    /// which they ran.
    fn run_order(pool: &Pool, jobs: &[(&Lane, char)]) -> String {
        let (release, held) = mpsc::channel::<()>();
        let (started, running) = mpsc::channel();
        pool.lane(Rank::Awaited).submit(move || {
            started.send(()).unwrap();
            let _ = held.recv();
        });
        running.recv().unwrap();
        let (sender, order) = mpsc::channel();
        for &(lane, name) in jobs {
            let sender = sender.clone();
            lane.submit(move || sender.send(name).unwrap());
        }
        drop((release, sender));
        order.iter().collect()
    }

    #[test]
    fn work_that_nobody_waits_for_yields() {
        let pool = Pool::new(1).unwrap();
        let [idle, wanted] = [(); 2].map(|()| pool.lane(Rank::Background));
        let ahead = pool.lane(Rank::ReadAhead);
        let interest = wanted.interest();
        let jobs = [(&idle, 'i'), (&ahead, 'a'), (&wanted, 'w')];
        assert_eq!(run_order(&pool, &jobs), "wai");
        drop(interest);
        assert_eq!(run_order(&pool, &jobs), "aiw");
    }

    #[test]
    fn a_small_job_is_not_stuck_behind_a_big_one() {
        let pool = Pool::new(1).unwrap();
        let [big, small] = [(); 2].map(|()| pool.lane(Rank::Awaited));
        let jobs = [(&big, 'b'), (&big, 'b'), (&big, 'b'), (&small, 's')];
        assert_eq!(run_order(&pool, &jobs), "bsbb");
    }

    #[test]
    fn a_turn_takes_the_place_of_a_worker() {
        let pool = Pool::new(1).unwrap();
        let [idle, wanted] = [Rank::Background, Rank::Awaited].map(|rank| pool.lane(rank));
        let first = idle.turn(None);
        let (sender, ran) = mpsc::channel();
        wanted.submit(move || sender.send(()).unwrap());
        assert!(ran.recv_timeout(std::time::Duration::from_millis(20)).is_err());
        let _second = idle.turn(Some(first));
        assert!(ran.try_recv().is_ok());
    }

    #[test]
    fn a_panic_fails_its_own_job_alone() {
        let pool = Pool::new(1).unwrap();
        let lane = pool.lane(Rank::Awaited);
        let crashed = lane.spawn(|| -> Result<()> { panic!("bad page") }).wait();
        assert!(matches!(crashed, Err(Fault::Panic(text)) if text == "bad page"));
        assert_eq!(lane.spawn(|| Ok(7)).wait().unwrap(), 7);
    }
}
