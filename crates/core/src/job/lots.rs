//! Which units, and whose, were merged into each of the driver's accumulators.

use std::{collections::BTreeMap, ops::Range};

use serde::{Deserialize, Serialize};
use tabswarm_protocol::PeerId;

use crate::{Lot, ranges::RangeSet};

/// Holds work that needs no undoing: that of trusted devices, proved tiles, and settled conflicts.
pub(super) const SAFE_LOT: Lot = 0;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Lots {
    lots: BTreeMap<Lot, Contents>,
    /// How often each lot was dropped, which tells whether a merge under way has since been undone.
    generations: BTreeMap<Lot, u32>,
    handed_out: u64,
    pub items: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Contents {
    units: RangeSet,
    tallies: BTreeMap<PeerId, Tally>,
}

/// Merged work.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub items: u64,
    pub pieces: u64,
    pub untrusted_pieces: u64,
    /// Untrusted pieces that anyone or anything has confirmed.
    pub checked_pieces: u64,
    /// What rests on untrusted peers alone.
    pub unproven_pieces: u64,
    pub unproven_items: u64,
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        self.items = self.items.saturating_add(other.items);
        self.pieces = self.pieces.saturating_add(other.pieces);
        self.untrusted_pieces = self.untrusted_pieces.saturating_add(other.untrusted_pieces);
        self.checked_pieces = self.checked_pieces.saturating_add(other.checked_pieces);
        self.unproven_pieces = self.unproven_pieces.saturating_add(other.unproven_pieces);
        self.unproven_items = self.unproven_items.saturating_add(other.unproven_items);
    }
}

impl Lots {
    /// A lot for one more peer. They are shared only when there are more peers than lots. The last is for newcomers.
    pub fn hand_out(&mut self, max_lots: u16) -> Lot {
        let lot = 1 + self.handed_out % u64::from(max_lots - 2).max(1);
        self.handed_out = self.handed_out.wrapping_add(1);
        lot as Lot
    }

    pub fn generation(&self, lot: Lot) -> u32 {
        self.generations.get(&lot).copied().unwrap_or(0)
    }

    pub fn add(&mut self, lot: Lot, units: Range<u64>, peer: PeerId, tally: &Tally) {
        let contents = self.lots.entry(lot).or_default();
        contents.units.insert(units);
        contents.tallies.entry(peer).or_default().add(tally);
        self.items += tally.items;
    }

    pub fn tally_mut(&mut self, lot: Lot, peer: PeerId) -> Option<&mut Tally> {
        self.lots.get_mut(&lot)?.tallies.get_mut(&peer)
    }

    /// Empties `lot` and returns the units that it held.
    pub fn drop_lot(&mut self, lot: Lot) -> RangeSet {
        self.generations.insert(lot, self.generation(lot).wrapping_add(1));
        let contents = self.lots.remove(&lot).unwrap_or_default();
        self.items -= contents.tallies.values().map(|tally| tally.items).sum::<u64>();
        contents.units
    }

    /// The lots that would be wrong if `peer` had lied wherever it could.
    pub fn tainted_by(&self, peer: PeerId) -> Vec<Lot> {
        let is_tainted = |contents: &Contents| contents.tallies.get(&peer).is_some_and(|t| t.unproven_pieces > 0);
        self.lots.iter().filter(|(_, contents)| is_tainted(contents)).map(|(&lot, _)| lot).collect()
    }

    pub fn tallies(&self) -> impl Iterator<Item = (&PeerId, &Tally)> {
        self.lots.values().flat_map(|contents| &contents.tallies)
    }

    pub fn total(&self) -> Tally {
        let mut total = Tally::default();
        self.tallies().for_each(|(_, tally)| total.add(tally));
        total
    }

    pub fn ranges(&self) -> impl Iterator<Item = (Lot, Range<u64>)> {
        self.lots.iter().flat_map(|(&lot, contents)| contents.units.iter().map(move |units| (lot, units)))
    }

    pub fn fragments(&self) -> usize {
        self.lots.values().map(|contents| contents.units.fragments()).sum()
    }
}
