//! Which part of an array each item or workgroup owns: as its binding says, or as the shader shows.

use naga::{GlobalVariable, Handle};
use tabswarm_protocol::{Grid, Share, SwarmError};

use super::{Builder, Cutting, element_bytes};
use crate::{
    Type,
    analysis::{self, Affine, Global},
    binding_error,
};

/// Below these, an array costs less whole. Peers keep a whole input for later jobs.
const LEAST_CUT_OUTPUT_BYTES: u64 = 64 << 10;
const LEAST_CUT_INPUT_BYTES: u64 = 1 << 20;

impl Builder<'_> {
    /// An array of fixed size is bound whole, which gives the same answer.
    pub(super) fn stated_share(
        name: &str,
        ty: &Type,
        per_item: Option<u32>,
        per_workgroup: Option<u32>,
    ) -> Result<Option<Share>, SwarmError> {
        let bytes = |elements: u32| element_bytes(ty) * u64::from(elements);
        match (per_item, per_workgroup) {
            (Some(_), Some(_)) => Err(binding_error(name, "has both `perItem` and `perWorkgroup`; give one")),
            _ => Ok(per_item.map(bytes).map(Share::Item).or(per_workgroup.map(bytes).map(Share::Workgroup))),
        }
    }

    /// The share of an array that is bound whole, where cutting it is safe and pays.
    pub(super) fn unasked_share(&self, global: &Global, ty: &Type, len_bytes: u64) -> Option<Share> {
        let least_bytes = if global.is_written { LEAST_CUT_OUTPUT_BYTES } else { LEAST_CUT_INPUT_BYTES };
        let is_worth_it = self.cutting == Cutting::Inferred && len_bytes >= least_bytes && ty.tail().is_some();
        let share = is_worth_it.then(|| self.shown_share(global, ty)).flatten();
        share.filter(|&share| len_bytes <= self.owned_bytes(share) && len_bytes.is_multiple_of(element_bytes(ty)))
    }

    /// `counter` is the word whose `atomicAdd` gives an append's slot.
    pub(super) fn follow_indices(&self, counter: Option<(Handle<GlobalVariable>, u64)>) -> Option<analysis::Accesses> {
        let contents = self.inputs.iter().map(|(&handle, bytes)| (handle, &bytes[..])).collect();
        let (grid, has_missed) = (&self.prepared.task.grid, &self.has_missed_bytes);
        analysis::accesses(self.kernel, &analysis::Given { grid, contents, has_missed, counter })
    }

    /// The share within which the shader shows every access to stay.
    pub(super) fn shown_share(&self, global: &Global, ty: &Type) -> Option<Share> {
        let (task, elements) = (&self.prepared.task, ty.elements().filter(|elements| elements.offset_bytes == 0)?);
        let all = self.accesses.get_or_init(|| self.follow_indices(None));
        let accesses = all.as_ref()?.get(&global.handle)?;
        let common = |elements_of: fn(Affine, &Grid) -> Option<u64>| {
            let mut each = accesses.iter().map(|access| elements_of(access.index?, &task.grid));
            let first = each.next()??;
            each.all(|other| other == Some(first)).then_some(first * elements.stride_bytes)
        };
        // Surplus invocations of a 2D or 3D grid would take the numbers of items in the next row.
        let has_surplus = (0..3).any(|axis| !task.grid.items[axis].is_multiple_of(task.grid.workgroup_size[axis]));
        let is_flat = task.grid.items[1..] == [1, 1] && task.grid.workgroup_size[1..] == [1, 1];
        let are_items_apart = is_flat || !has_surplus || !self.kernel.sees_its_workgroup();
        let by_item = common(Affine::elements_per_item).filter(|_| are_items_apart).map(Share::Item);
        by_item.or_else(|| common(Affine::elements_per_workgroup).map(Share::Workgroup))
    }

    /// Refuses a split input with rows that no item would read.
    pub(super) fn check_rows(&self, name: &str, share: Share, len_bytes: u64) -> Result<(), SwarmError> {
        let owned_bytes = self.owned_bytes(share);
        if len_bytes <= owned_bytes || share.bytes() == 0 {
            return Ok(());
        }
        let (rows, owners) = (len_bytes.div_ceil(share.bytes()), owned_bytes / share.bytes());
        let (what, option) =
            if let Share::Item(_) = share { ("items", "perItem") } else { ("workgroups", "perWorkgroup") };
        let problem = format!(
            "has {rows} rows, but the grid has only {owners} {what}, so the rest would never be read; make the grid \
             larger, set `{option}`, or pass only the rows that are meant"
        );
        Err(binding_error(name, problem))
    }

    fn owned_bytes(&self, share: Share) -> u64 {
        let grid = &self.prepared.task.grid;
        share.bytes().saturating_mul(if let Share::Item(_) = share {
            grid.item_count()
        } else {
            grid.workgroup_count()
        })
    }
}
