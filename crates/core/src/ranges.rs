//! Sets of units.

use std::{collections::BTreeMap, ops::Range};

use serde::{Deserialize, Serialize};

/// Disjoint ranges, with neighbours joined.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RangeSet {
    ends: BTreeMap<u64, u64>,
}

impl RangeSet {
    /// The number of ranges.
    pub fn fragments(&self) -> usize {
        self.ends.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.ends.iter().map(|(&start, &end)| start..end)
    }

    /// The units from `unit` to the end of the range that holds it.
    pub fn run_from(&self, unit: u64) -> Option<Range<u64>> {
        self.ends.range(..=unit).next_back().filter(|&(_, &end)| unit < end).map(|(_, &end)| unit..end)
    }

    /// Adds units that are not in the set.
    pub fn insert(&mut self, units: Range<u64>) {
        let end = self.ends.remove(&units.end).unwrap_or(units.end);
        match self.ends.range_mut(..units.start).next_back() {
            Some((_, before)) if *before == units.start => *before = end,
            _ => _ = self.ends.insert(units.start, end),
        }
    }

    /// Takes `units` out. If they are not all there, it changes nothing and returns false.
    pub fn remove(&mut self, units: Range<u64>) -> bool {
        let Some((&start, &end)) = self.ends.range(..=units.start).next_back() else { return false };
        if units.is_empty() || end < units.end {
            return false;
        }
        if start < units.start {
            self.ends.insert(start, units.start);
        } else {
            self.ends.remove(&start);
        }
        if units.end < end {
            self.ends.insert(units.end, end);
        }
        true
    }
}

pub(crate) fn len(range: &Range<u64>) -> u64 {
    range.end - range.start
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn follows_a_bitmap(steps in prop::collection::vec((0..60u64, 1..5u64), 0..80)) {
            let (mut set, mut bits) = (RangeSet::default(), [false; 64]);
            for (start, len) in steps {
                let span = &mut bits[start as usize..(start + len) as usize];
                if span.iter().all(|bit| !bit) {
                    set.insert(start..start + len);
                    span.fill(true);
                } else {
                    let is_there = span.iter().all(|&bit| bit);
                    prop_assert_eq!(set.remove(start..start + len), is_there);
                    span.iter_mut().for_each(|bit| *bit &= !is_there);
                }
                let units: Vec<_> = (0..64).filter(|&unit| bits[unit as usize]).collect();
                prop_assert_eq!(set.iter().flatten().collect::<Vec<_>>(), units);
                prop_assert_eq!(set.fragments(), bits.split(|bit| !bit).filter(|run| !run.is_empty()).count());
            }
        }
    }
}
