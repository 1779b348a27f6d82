//! A small cache that forgets what was used longest ago.

use std::{cell::RefCell, collections::VecDeque};

/// Look-up is linear, which suits a few hundred entries. Values are handles, such as `Rc`s.
pub(crate) struct Lru<K, V> {
    /// The most recently used comes last.
    entries: RefCell<VecDeque<(K, V)>>,
    capacity: usize,
}

impl<K: PartialEq, V: Clone> Lru<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self { entries: RefCell::default(), capacity }
    }

    /// The value under `key`, from `make` if there is none. `make` may use the cache.
    pub fn get_or_insert_with(&self, key: K, make: impl FnOnce() -> V) -> V {
        let value = self.take_oldest(|known, _| *known == key).unwrap_or_else(make);
        let mut entries = self.entries.borrow_mut();
        if entries.len() == self.capacity {
            entries.pop_front();
        }
        entries.push_back((key, value.clone()));
        value
    }

    /// Removes the least recently used entry that `is_wanted`.
    pub fn take_oldest(&self, is_wanted: impl Fn(&K, &V) -> bool) -> Option<V> {
        let mut entries = self.entries.borrow_mut();
        let index = entries.iter().position(|(key, value)| is_wanted(key, value))?;
        entries.remove(index).map(|(_, value)| value)
    }

    pub fn clear(&self) {
        self.entries.take();
    }
}
