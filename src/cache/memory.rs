//! One LRU for a whole mount, weighed in bytes.

use std::any::Any;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use crate::digest::Digest;

/// The key, the links of the list and the allocations behind an entry.
const OVERHEAD: u64 = 160;

pub(crate) struct Memory {
    limit: u64,
    state: Mutex<State>,
}

struct State {
    entries: LruCache<Digest, (Arc<dyn Any + Send + Sync>, u64)>,
    used: u64,
}

impl Memory {
    pub fn new(limit: u64) -> Self {
        Self { limit, state: Mutex::new(State { entries: LruCache::unbounded(), used: 0 }) }
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    pub fn used(&self) -> u64 {
        self.state.lock().used
    }

    pub fn get<T: Any + Send + Sync>(&self, key: Digest) -> Option<Arc<T>> {
        self.state.lock().entries.get(&key)?.0.clone().downcast().ok()
    }

    /// `held_elsewhere` is memory that counts against the limit but cannot be evicted.
    pub fn put<T: Any + Send + Sync>(&self, key: Digest, value: Arc<T>, weight: u64, held_elsewhere: u64) {
        let (weight, room) = (weight + OVERHEAD, self.limit.saturating_sub(held_elsewhere));
        if weight > room {
            return;
        }
        // Freeing can be slow, so it waits until the lock is released.
        let mut evicted = Vec::new();
        let mut state = self.state.lock();
        state.used += weight;
        let mut oldest = state.entries.put(key, (value, weight));
        loop {
            if let Some((value, weight)) = oldest {
                state.used -= weight;
                evicted.push(value);
            }
            if state.used <= room {
                return;
            }
            oldest = state.entries.pop_lru().map(|(_, entry)| entry);
        }
    }

    pub fn remove(&self, key: Digest) {
        let mut state = self.state.lock();
        state.used -= state.entries.pop(&key).map_or(0, |(_, weight)| weight);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evicts_the_least_recently_used_by_weight() {
        let memory = Memory::new(3 * (1000 + OVERHEAD));
        let key = |name: char| Digest::of(&name);
        let held =
            || "abcde".chars().filter(|&name| memory.get::<char>(key(name)).is_some()).collect::<String>();
        "abc".chars().for_each(|name| memory.put(key(name), Arc::new(name), 1000, 0));
        assert_eq!(memory.get::<char>(key('a')).as_deref(), Some(&'a'));
        memory.put(key('d'), Arc::new('d'), 1000, 0);
        assert_eq!(held(), "acd");
        memory.put(key('e'), Arc::new('e'), 10_000, 0);
        assert_eq!(held(), "acd", "what can never fit evicts nothing");
        memory.put(key('e'), Arc::new('e'), 1000, 1000);
        assert_eq!(held(), "de");
        assert_eq!(memory.used(), 2 * (1000 + OVERHEAD));
    }
}
