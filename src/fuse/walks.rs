//! Measures the small twins of a folder ahead of a program that goes through them in order.
//!
//! An engine calls `stat` on each file of a glob in turn. Each would else wait for a measure of its own, with all
//! but one processor idle.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future::{block_on, or};
use futures_timer::Delay;
use parking_lot::Mutex;

use crate::fs::Location;
use crate::tree::Tree;
use crate::twin::{Engine, IfReplaced, Purpose};

/// Only sources of at most this many bytes count as steps, and are measured ahead.
const SMALL: u64 = 4 << 20;
/// So many steps forward make a walk, if each follows the last within a `PAUSE`.
const STEPS: usize = 8;
const PAUSE: Duration = Duration::from_secs(1);
/// It looks ahead by four names for each step so far, up to this many.
const FURTHEST: usize = 512;

pub(super) struct Walks {
    tree: Arc<Tree>,
    engine: Arc<Engine>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    by_folder: HashMap<PathBuf, Walk>,
    waiting: VecDeque<Location>,
    /// The threads that take twins from `waiting`.
    runners: usize,
}

/// Places are among the names that the folder shows.
struct Walk {
    place: usize,
    /// The first place that has not been handed to the runners.
    ahead: usize,
    steps: usize,
    stepped: Instant,
}

impl Walks {
    pub fn new(tree: Arc<Tree>, engine: Arc<Engine>) -> Arc<Self> {
        Arc::new(Self { tree, engine, state: Mutex::default() })
    }

    /// Notes that a program has to wait for the twin at `location`, whose source has at most `bytes`.
    pub fn step(self: &Arc<Self>, location: &Location, bytes: u64) {
        let Some((folder, name)) = location.parent().zip(location.name()).filter(|_| bytes <= SMALL) else {
            return;
        };
        let Ok(listing) = self.tree.list(&folder) else { return };
        let Ok(place) = listing.shown.binary_search_by(|shown| shown.name.as_os_str().cmp(name)) else {
            return;
        };
        let State { by_folder, waiting, runners } = &mut *self.state.lock();
        let start = || Walk { place, ahead: place, steps: 0, stepped: Instant::now() };
        let walk = by_folder.entry(folder.path().to_owned()).or_insert_with(start);
        if place < walk.place || walk.stepped.elapsed() > PAUSE {
            *walk = start();
        }
        walk.steps += usize::from(place > walk.place);
        (walk.place, walk.stepped) = (place, Instant::now());
        if walk.steps < STEPS {
            return;
        }
        let is_alike = |other: &OsStr| Path::new(other).extension() == Path::new(name).extension();
        let end = listing.shown.len().min(place + 1 + FURTHEST.min(4 * walk.steps));
        if waiting.len() < FURTHEST {
            let following = &listing.shown[walk.ahead.clamp(place + 1, end)..end];
            let twins = following.iter().filter(|shown| shown.is_twin() && is_alike(&shown.name));
            waiting.extend(twins.map(|shown| folder.join(&shown.name)));
            walk.ahead = walk.ahead.max(end);
        }
        while *runners < self.engine.threads().min(waiting.len()) {
            *runners += 1;
            let walks = self.clone();
            blocking::unblock(move || walks.run()).detach();
        }
    }

    fn run(&self) {
        while let Some(location) = self.next() {
            if let Some(spec) = self.tree.twin(&location)
                && spec.source.most_bytes() <= SMALL
                && self.engine.known(&spec).is_none()
            {
                // The outcome is remembered, and a fault is for whoever asks.
                let measured = async { _ = self.engine.open(spec, Purpose::Ahead, IfReplaced::GiveUp).await };
                // A small source can stand for a huge table, and nobody has asked for those.
                let given_up = async {
                    Delay::new(PAUSE).await;
                    self.state.lock().waiting.clear();
                };
                block_on(or(measured, given_up));
            }
        }
    }

    fn next(&self) -> Option<Location> {
        let mut state = self.state.lock();
        let next = state.waiting.pop_front();
        state.runners -= usize::from(next.is_none());
        next
    }

    pub fn tidy(&self) {
        self.state.lock().by_folder.retain(|_, walk| walk.stepped.elapsed() < PAUSE);
    }
}
