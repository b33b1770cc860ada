use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::Duration;

use futures_channel::oneshot;
use futures_lite::future::block_on;

use super::*;
use crate::error::Fault;

const PATIENCE: Duration = Duration::from_secs(60);

#[test]
fn a_panic_fails_its_own_task_alone() {
    let pool = Pool::new(1).unwrap();
    let queue = pool.queue(Priority::Awaited);
    let crashed: Result<()> = block_on(queue.spawn(LIGHT, async { panic!("bad page") }));
    assert!(matches!(crashed, Err(Fault::Panic(text)) if text == "bad page"));
    assert_eq!(block_on(queue.spawn(LIGHT, async { Ok(7) })).unwrap(), 7);
}

#[test]
fn workers_that_sleep_in_a_job_hold_up_no_other() {
    let pool = Pool::new(1).unwrap();
    let (releases, stalled): (Vec<_>, Vec<_>) = (0..8)
        .map(|_| {
            let (release, held) = mpsc::channel::<()>();
            let wait = async move { Ok(held.recv_timeout(PATIENCE)) };
            (release, pool.queue(Priority::Awaited).spawn(LIGHT, wait))
        })
        .unzip();
    block_on(pool.queue(Priority::Awaited).spawn(LIGHT, async { Ok(()) })).unwrap();
    drop(releases);
    for task in stalled {
        assert_eq!(block_on(task).unwrap(), Err(mpsc::RecvTimeoutError::Disconnected));
    }
}

#[test]
fn an_endless_task_takes_turns_and_ends_when_it_is_dropped() {
    let pool = Pool::new(1).unwrap();
    let (alive, ended) = mpsc::channel::<()>();
    let endless: Task<()> = pool.queue(Priority::Awaited).spawn(LIGHT, async move {
        let _alive = alive;
        loop {
            pause(LIGHT).await;
        }
    });
    block_on(pool.queue(Priority::Awaited).spawn(LIGHT, async { Ok(()) })).unwrap();
    drop(endless);
    assert_eq!(ended.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected));
}

#[test]
fn concurrent_waiters_share_one_call_and_later_ones_start_another() {
    static STARTS: AtomicUsize = AtomicUsize::new(0);
    let pool = Pool::new(2).unwrap();
    let (calls, caller) = (SingleFlight::new(Priority::Background), pool.queue(Priority::Awaited));
    let join = |gate: oneshot::Receiver<()>| {
        calls.join("key", &caller, LIGHT, |_| {
            ((), async {
                let _ = gate.await;
                Ok(STARTS.fetch_add(1, Relaxed))
            })
        })
    };
    let (open, gate) = oneshot::channel();
    let (first, second) = (join(gate), join(oneshot::channel().1));
    drop((first, open));
    assert_eq!(block_on(second).unwrap(), 0);
    let later = join(oneshot::channel().1);
    assert_eq!(block_on(later).unwrap(), 1);
}

#[test]
fn closing_the_pool_fails_those_who_wait() {
    let pool = Pool::new(1).unwrap();
    let calls = SingleFlight::<(), ()>::new(Priority::Background);
    let endless = async {
        loop {
            pause(LIGHT).await;
        }
    };
    let waiter = calls.join((), &pool.queue(Priority::Awaited), LIGHT, |_| ((), endless));
    pool.close();
    assert!(matches!(block_on(waiter), Err(Fault::Stopped)));
}
