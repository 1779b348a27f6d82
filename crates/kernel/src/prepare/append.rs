//! Outputs that collect records.

use tabswarm_data::{OutputPlan, SortKey};
use tabswarm_protocol::{ErrorCode, OutputKind, OutputSpec, SwarmError};

use super::{Builder, Form};
use crate::{
    AppendOptions, Type,
    analysis::{self, Global},
    binding_error,
    layout::append::{counter, records, slot_fate},
};

/// How the kernel lays out what it appends, in elements.
struct Slots {
    /// For each that the counter counts.
    per_count: u32,
    /// That belong together, and stay together in the result.
    per_record: u32,
}

impl Builder<'_> {
    pub(super) fn append(
        &mut self,
        global: &Global,
        ty: &Type,
        capacity: u64,
        options: AppendOptions,
    ) -> Result<OutputSpec, SwarmError> {
        let (AppendOptions { counter: path, order_by, limit, stop_after, tolerance }, name) = (options, &global.name);
        let records = records(ty).ok_or_else(|| binding_error(name, format!("is a {ty}; `append` needs an array")))?;
        if let Some(len) = records.len.filter(|&len| u64::from(len) != capacity) {
            return Err(binding_error(name, format!("is declared with {len} slots, so its capacity must be that")));
        }
        let (holder, offset_bytes) = counter(self.kernel, global, &path)?;
        let slots = self.slots(global, holder, offset_bytes, !order_by.is_empty());
        let slots = slots.map_err(|problem| {
            SwarmError::new(
                ErrorCode::NotSplittable,
                format!("`{name}` {problem}, or use `strategy: \"single\"` with plain outputs"),
            )
        })?;
        let order = order_by.iter().map(|key| sort_key(name, records.ty, key)).collect::<Result<_, _>>()?;
        let stride_bytes = records.stride_bytes as u32;
        let lanes = Type::Array { element: Box::new(records.ty.clone()), len: None, stride_bytes }.lanes();
        let plan =
            OutputPlan { lanes, order, limit, stop_after: stop_after.map(u64::from), tolerance, ..Default::default() };
        self.plan(name, plan, Form::Records(records.ty.clone()));
        let [record_bytes, count_bytes] =
            [slots.per_record, slots.per_count].map(|each| each.saturating_mul(stride_bytes));
        let kind = OutputKind::Append { record_bytes, count_bytes, counter: path };
        Ok(OutputSpec { len_bytes: capacity.saturating_mul(records.stride_bytes), share: None, initial: None, kind })
    }

    /// How to bind the output that takes its slots from the word at `offset_bytes` of `holder`, if one plainly does.
    pub(super) fn append_advice(&self, holder: &Global, offset_bytes: u64) -> Option<String> {
        let accesses = self.accesses_by_slot(holder, offset_bytes)?;
        let is_by_slot = |global: &&Global| {
            let mut plain =
                accesses.get(&global.handle).into_iter().flatten().filter(|access| !access.is_atomic).peekable();
            global.is_written
                && plain.peek().is_some()
                && plain.all(|access| access.index.and_then(|it| it.by_slot()).is_some())
        };
        let [list] = self.kernel.globals.iter().filter(is_by_slot).collect::<Vec<_>>()[..] else { return None };
        self.slots(list, holder, offset_bytes, false)
            .ok()
            .filter(|_| !slot_fate(self.kernel, list, holder, offset_bytes).escapes)?;
        let path = holder.ty()?.path_to(offset_bytes);
        let path = if list.handle == holder.handle {
            path.trim_start_matches('.').to_owned()
        } else {
            holder.name.clone() + &path
        };
        counter(self.kernel, list, &path).ok()?;
        Some(format!("bind `{}` with `append(capacity, {{ counter: \"{path}\" }})`", list.name))
    }

    fn accesses_by_slot(&self, holder: &Global, offset_bytes: u64) -> Option<analysis::Accesses> {
        self.follow_indices(Some((holder.handle, offset_bytes)))
    }

    /// Where the shader does not show its indices, each piece checks that it wrote only slots that it took.
    fn slots(
        &self,
        global: &Global,
        holder: &Global,
        offset_bytes: u64,
        is_ordered: bool,
    ) -> Result<Slots, &'static str> {
        let mut amounts =
            holder.atomics.iter().filter(|atomic| atomic.place.word() == Some(offset_bytes)).map(|it| it.amount);
        let amount = amounts.next().flatten().filter(|&first| first > 0 && amounts.all(|other| other == Some(first)));
        let accesses = self.accesses_by_slot(holder, offset_bytes).and_then(|mut all| all.remove(&global.handle));
        let indices =
            accesses.iter().flatten().filter(|access| !access.is_atomic).map(|access| access.index?.by_slot());
        let indices: Vec<_> = indices.collect::<Option<_>>().unwrap_or_default();

        let per_count = indices.first().map_or(Ok(1), |&(factor, ..)| u32::try_from(factor)).unwrap_or(0);
        let per_take = amount.map(|amount| amount.saturating_mul(per_count));
        let is_inside = |&(factor, low, high): &(i128, i128, i128)| {
            factor == per_count.into() && low >= 0 && per_take.is_none_or(|elements| high < elements.into())
        };
        if !indices.iter().all(is_inside) {
            return Err("is written outside the slots that the counter hands out; index it from the slot alone");
        }
        // A workgroup may take slots for all its invocations at once.
        let is_pooled = indices.is_empty()
            && self.kernel.sees_its_workgroup()
            && (self.kernel.workgroup_memory_bytes() > 0 || self.kernel.features().subgroups);
        match per_take {
            _ if is_ordered && per_count > 1 => {
                Err("has several elements in a slot, which `orderBy` would part; make them one struct")
            }
            _ if is_ordered || is_pooled => Ok(Slots { per_count, per_record: 1 }),
            Some(per_record) => Ok(Slots { per_count, per_record }),
            None => Err(
                "is given runs of slots that vary in length, which a sorted list would part; if each element stands alone give `orderBy`",
            ),
        }
    }
}

fn sort_key(name: &str, record: &Type, key: &str) -> Result<SortKey, SwarmError> {
    match record.field(key.trim_start_matches(['-', '+'])) {
        Some((offset_bytes, Type::Scalar { scalar, .. })) => {
            Ok(SortKey { offset_bytes: offset_bytes as usize, scalar, is_descending: key.starts_with('-') })
        }
        _ => Err(binding_error(
            name,
            format!("is ordered by {key:?}, which is no number in a {record}; name one, as in \"score\" or \"-pos.x\""),
        )),
    }
}
