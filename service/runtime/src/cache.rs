//! A least-recently-used map with a limit in bytes.
//!
//! Eviction is immediate, because some values own processes or folders.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use lru::LruCache;
use optgym_proto::Result;

use crate::lock;
use crate::metrics::{CACHE_BYTES, CACHE_HITS, CACHE_MISSES};

/// What an entry costs beyond its value: key, links and table slot.
const ENTRY_BYTES: usize = 128;

/// A map that threads share, which drops its least recently used values to stay under a limit in bytes.
pub struct Cache<K, V> {
    entries: Mutex<Entries<K, V>>,
    /// A lock for each value that is being computed, so that it is computed once.
    computing: Mutex<HashMap<K, Arc<Mutex<()>>>>,
}

struct Entries<K, V> {
    map: LruCache<K, (V, usize)>,
    bytes: usize,
    limit: usize,
}

impl<K: Hash + Eq, V> Entries<K, V> {
    /// Returns what it evicts, for the caller to drop once the lock is released.
    fn shrink(&mut self) -> Vec<V> {
        let mut evicted = Vec::new();
        while self.bytes > self.limit
            && let Some((_, (value, bytes))) = self.map.pop_lru()
        {
            self.release(bytes);
            evicted.push(value);
        }
        evicted
    }
}

impl<K, V> Entries<K, V> {
    fn release(&mut self, bytes: usize) {
        self.bytes -= bytes;
        CACHE_BYTES.subtract(bytes);
    }
}

impl<K, V> Drop for Entries<K, V> {
    fn drop(&mut self) {
        self.release(self.bytes);
    }
}

impl<K: Hash + Eq + Clone, V: Clone> Cache<K, V> {
    /// An empty cache that holds up to `limit` bytes.
    pub fn new(limit: usize) -> Self {
        let entries = Mutex::new(Entries { map: LruCache::unbounded(), bytes: 0, limit });
        Self { entries, computing: Mutex::default() }
    }

    /// The value under `key`, if it is still there.
    pub fn get(&self, key: &K) -> Option<V> {
        lock(&self.entries).map.get(key).map(|(value, _)| value.clone())
    }

    /// Whether a value of this size would be kept.
    pub fn fits(&self, bytes: usize) -> bool {
        bytes + ENTRY_BYTES <= self.limit()
    }

    /// Replaces any value under `key`. A value larger than the whole cache is not kept.
    pub fn insert(&self, key: K, value: V, bytes: usize) {
        self.remove(&key);
        if !self.fits(bytes) {
            return;
        }
        let mut entries = lock(&self.entries);
        entries.bytes += bytes + ENTRY_BYTES;
        CACHE_BYTES.add(bytes + ENTRY_BYTES);
        if let Some((_, replaced)) = entries.map.put(key, (value, bytes + ENTRY_BYTES)) {
            entries.release(replaced);
        }
        let _evicted = entries.shrink();
        drop(entries);
    }

    /// Takes out the value under `key`.
    pub fn remove(&self, key: &K) -> Option<V> {
        let mut entries = lock(&self.entries);
        let (value, bytes) = entries.map.pop(key)?;
        entries.release(bytes);
        Some(value)
    }

    /// The value under `key`, computed with its size if it is missing. Errors are not kept.
    pub fn get_or_try(&self, key: K, compute: impl FnOnce() -> Result<(V, usize)>) -> Result<V> {
        if let Some(value) = self.get(&key) {
            CACHE_HITS.increment();
            return Ok(value);
        }
        CACHE_MISSES.increment();
        let turn = lock(&self.computing).entry(key.clone()).or_default().clone();
        let _turn = lock(&turn);
        let value = self.get(&key).map(Ok).unwrap_or_else(|| {
            let (value, bytes) = compute()?;
            self.insert(key.clone(), value.clone(), bytes);
            Ok(value)
        });
        lock(&self.computing).remove(&key);
        value
    }

    #[doc(hidden)]
    pub fn bytes(&self) -> usize {
        lock(&self.entries).bytes
    }

    #[doc(hidden)]
    pub fn limit(&self) -> usize {
        lock(&self.entries).limit
    }

    #[doc(hidden)]
    pub fn set_limit(&self, limit: usize) {
        let mut entries = lock(&self.entries);
        entries.limit = limit;
        let _evicted = entries.shrink();
        drop(entries);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_entry_goes_first() {
        let cache = Cache::new(2 * (100 + ENTRY_BYTES));
        cache.insert('a', 1, 100);
        cache.insert('b', 2, 100);
        cache.get(&'a');
        cache.insert('c', 3, 100);
        cache.insert('d', 4, 10_000);
        assert_eq!(['a', 'b', 'c', 'd'].map(|key| cache.get(&key)), [Some(1), None, Some(3), None]);
        assert_eq!(cache.bytes(), cache.limit());
    }

    #[test]
    fn errors_are_not_kept_and_values_are() {
        let cache = Cache::new(1000);
        assert!(cache.get_or_try(1, || Err(optgym_proto::Error::invalid("no"))).is_err());
        assert_eq!(cache.get_or_try(1, || Ok((7, 1))).unwrap(), 7);
        assert_eq!(cache.get_or_try(1, || Ok((8, 1))).unwrap(), 7);
    }
}
