//! Decoders that wait in the middle of a row group for the next slice to be asked for.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::render::Cursor;

/// The memory that parked decoders hold, over all sources.
pub(crate) struct Parking {
    used: AtomicU64,
    limit: u64,
    /// A source may keep this many whatever they weigh. With fewer, a sequential reader would pay
    /// for decoding the start of a row group again with each slice.
    reserved: usize,
}

impl Parking {
    pub fn new(limit: u64, reserved: usize) -> Arc<Self> {
        Arc::new(Self { used: AtomicU64::new(0), limit, reserved })
    }

    /// What counts against the memory cache. If the decoders of one very large row group counted in
    /// full, they would evict the text that they have just made.
    pub fn charged(&self) -> u64 {
        self.used.load(Relaxed).min(self.limit)
    }
}

/// The parked decoders of one source, oldest first, with their weights.
pub(super) struct Lot {
    parking: Arc<Parking>,
    parked: Mutex<Vec<(Cursor, u64)>>,
}

impl Lot {
    pub fn new(parking: Arc<Parking>) -> Self {
        Self { parking, parked: Mutex::default() }
    }

    /// The decoder that stands nearest before `row`.
    pub fn take(&self, group: usize, row: u64) -> Option<Cursor> {
        let mut parked = self.parked.lock();
        let usable = (0..parked.len()).filter(|&at| parked[at].0.group == group && parked[at].0.row <= row);
        let nearest = usable.max_by_key(|&at| parked[at].0.row)?;
        Some(self.remove(&mut parked, nearest))
    }

    pub fn park(&self, cursor: Cursor) {
        const SPARE: usize = 16;
        let Parking { used, limit, reserved } = &*self.parking;
        let weight = cursor.weight();
        let mut parked = self.parked.lock();
        used.fetch_add(weight, Relaxed);
        parked.push((cursor, weight));
        while parked.len() > *reserved && (parked.len() > reserved + SPARE || used.load(Relaxed) > *limit) {
            self.remove(&mut parked, 0);
        }
    }

    fn remove(&self, parked: &mut Vec<(Cursor, u64)>, at: usize) -> Cursor {
        let (cursor, weight) = parked.remove(at);
        self.parking.used.fetch_sub(weight, Relaxed);
        cursor
    }
}

impl Drop for Lot {
    fn drop(&mut self) {
        let weights = self.parked.get_mut().iter().map(|(_, weight)| weight);
        self.parking.used.fetch_sub(weights.sum(), Relaxed);
    }
}
