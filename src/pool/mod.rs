//! The worker pool, which does all of the converting.
//!
//! Work is a future on a [`JobQueue`], one queue for each measure or render. A future that waits for
//! another costs no thread, dropping its [`Task`] cancels it, and its panic stays its own. `schedule`
//! decides what runs next, and `workers` replaces a worker that waits for a disk.

mod panic;
mod priority;
mod queue;
mod schedule;
mod single_flight;
mod workers;

use std::sync::Arc;

pub(crate) use self::panic::{guarded, is_guarded};
pub(crate) use self::priority::Priority;
pub(crate) use self::queue::{JobQueue, Task, pause};
pub(crate) use self::schedule::{HEAVY, LIGHT};
pub(crate) use self::single_flight::{Call, SingleFlight, Waiter};
use self::workers::Workers;
pub(crate) use self::workers::spawn_thread;
use crate::error::Result;

/// Stops its workers when dropped. Tasks that have not ended by then fail.
pub(crate) struct Pool(Arc<Workers>);

impl Pool {
    pub fn new(threads: usize) -> Result<Self> {
        let pool = Self(Workers::new(threads));
        pool.0.start()?;
        Ok(pool)
    }

    pub fn threads(&self) -> usize {
        self.0.threads
    }

    pub fn queue(&self, priority: Priority) -> JobQueue {
        JobQueue::new(self.0.clone(), priority)
    }

    pub fn close(&self) {
        self.0.close();
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.close();
    }
}

#[cfg(test)]
mod tests;
