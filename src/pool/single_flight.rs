//! Work that is done once for each key, however many ask for it at the same time.

use std::collections::HashMap;
use std::hash::Hash;
use std::pin::Pin;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Poll};

use futures_channel::oneshot;
use parking_lot::Mutex;

use super::panic::guarded;
use super::priority::{Priority, PriorityGuard};
use super::queue::{JobQueue, Task};
use crate::error::{Fault, Result};

/// The calls under way, each with some `Info` about it. It keeps none alive, and remembers no result.
pub(crate) struct SingleFlight<K, T, Info = ()> {
    /// Of a call that nobody waits for.
    idle_priority: Priority,
    calls: Mutex<HashMap<K, Weak<Call<T, Info>>>>,
}

/// Shared work, on a queue of its own. It is cancelled when the last reference to it goes.
pub(crate) struct Call<T, Info = ()> {
    pub info: Info,
    queue: JobQueue,
    senders: Senders<T>,
    task: OnceLock<Task<()>>,
}

/// One for each waiter, or `None` once the work has ended.
type Senders<T> = Arc<Mutex<Option<Vec<oneshot::Sender<Result<T>>>>>>;

/// The result of a call, to come. It keeps the call alive, and lends it the waiting queue's priority.
pub(crate) struct Waiter<T, Info = ()> {
    pub call: Arc<Call<T, Info>>,
    receiver: oneshot::Receiver<Result<T>>,
    _priority: PriorityGuard,
}

impl<K: Hash + Eq, T: Clone + Send + 'static, Info> SingleFlight<K, T, Info> {
    pub fn new(idle_priority: Priority) -> Self {
        Self { idle_priority, calls: Mutex::default() }
    }

    /// Waits for the call that is under way for `key`. If there is none, `start` gives the info and the
    /// work of a new one, which is spawned with `weight` on the queue that `start` is given.
    pub fn join<F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        key: K,
        waiting: &JobQueue,
        weight: u64,
        start: impl FnOnce(&JobQueue) -> (Info, F),
    ) -> Waiter<T, Info> {
        let mut calls = self.calls.lock();
        if let Some(waiter) = calls.get(&key).and_then(|call| call.upgrade()?.wait(waiting)) {
            return waiter;
        }
        if calls.len() == calls.capacity() {
            calls.retain(|_, call| call.strong_count() > 0);
        }
        let queue = waiting.sibling(self.idle_priority);
        let (info, work) = start(&queue);
        let (sender, receiver) = oneshot::channel();
        let senders = Arc::new(Mutex::new(Some(vec![sender])));
        let call = Arc::new(Call { info, queue, senders: senders.clone(), task: OnceLock::new() });
        calls.insert(key, Arc::downgrade(&call));
        drop(calls);

        let waiter = Waiter { _priority: call.queue.inherit_from(waiting), receiver, call };
        let broadcast = Broadcast(senders);
        let work = async move {
            broadcast.send(&guarded(work).await);
            Ok(())
        };
        waiter.call.task.get_or_init(|| waiter.call.queue.spawn(weight, work));
        waiter
    }

    pub fn running(&self) -> Vec<Arc<Call<T, Info>>> {
        let mut calls: Vec<_> = self.calls.lock().values().filter_map(Weak::upgrade).collect();
        calls.retain(|call| call.is_running());
        calls
    }
}

impl<T, Info> Call<T, Info> {
    pub fn is_running(&self) -> bool {
        self.senders.lock().is_some()
    }

    /// `None` if the call has ended.
    pub fn wait(self: &Arc<Self>, waiting: &JobQueue) -> Option<Waiter<T, Info>> {
        let (sender, receiver) = oneshot::channel();
        {
            let mut senders = self.senders.lock();
            let senders = senders.as_mut()?;
            senders.retain(|sender| !sender.is_canceled());
            senders.push(sender);
        }
        Some(Waiter { call: self.clone(), receiver, _priority: self.queue.inherit_from(waiting) })
    }
}

impl<T, Info> Future for Waiter<T, Info> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<T>> {
        Pin::new(&mut self.receiver).poll(context).map(|result| result.unwrap_or(Err(Fault::Stopped)))
    }
}

/// Ends a call. If it is dropped with no result, as when the pool closes, the waiters fail.
struct Broadcast<T>(Senders<T>);

impl<T: Clone> Broadcast<T> {
    fn send(self, result: &Result<T>) {
        let senders = self.0.lock().take();
        for sender in senders.into_iter().flatten() {
            let _ = sender.send(result.clone());
        }
    }
}

impl<T> Drop for Broadcast<T> {
    fn drop(&mut self) {
        let _senders = self.0.lock().take();
    }
}
