//! How urgent a queue's work is. A queue inherits the priority of those that wait for it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;

/// The most urgent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Priority {
    /// A caller waits for it.
    Awaited,
    ReadAhead,
    Background,
}

/// What the schedule knows of a queue.
pub(super) struct QueueState {
    own_priority: Priority,
    waiting_queues: Mutex<Vec<Arc<QueueState>>>,
    /// By the schedule's clock.
    pub last_turn: AtomicU64,
    /// The number of its jobs that wait for a disk.
    pub stalled_jobs: AtomicU64,
}

impl QueueState {
    pub fn new(own_priority: Priority) -> Arc<Self> {
        Arc::new(Self {
            own_priority,
            waiting_queues: Mutex::default(),
            last_turn: AtomicU64::new(0),
            stalled_jobs: AtomicU64::new(0),
        })
    }

    pub fn priority(&self) -> Priority {
        let mut priority = self.own_priority;
        for waiting in self.waiting_queues.lock().iter() {
            if priority == Priority::Awaited {
                break;
            }
            priority = priority.min(waiting.priority());
        }
        priority
    }

    pub fn inherit_from(self: &Arc<Self>, waiting: &Arc<Self>) -> PriorityGuard {
        self.waiting_queues.lock().push(waiting.clone());
        PriorityGuard { awaited: self.clone(), waiting: waiting.clone() }
    }
}

/// Lends one queue's priority to another for as long as it lives.
pub(super) struct PriorityGuard {
    awaited: Arc<QueueState>,
    waiting: Arc<QueueState>,
}

impl Drop for PriorityGuard {
    fn drop(&mut self) {
        let mut queues = self.awaited.waiting_queues.lock();
        if let Some(at) = queues.iter().position(|queue| Arc::ptr_eq(queue, &self.waiting)) {
            queues.swap_remove(at);
        }
    }
}
