//! GPU buffers: pooled by size, cached by contents, and held under one budget.
//!
//! The queue runs in order, so a buffer may be reused or destroyed while submits that use it are still in flight.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    num::{NonZeroU64, NonZeroUsize},
    rc::{Rc, Weak},
};

use futures::lock::Mutex;
use lru::LruCache;
use tabswarm_data::Name;
use tabswarm_protocol::{ErrorCode, Hash, PieceError, SwarmError};
use wgpu::BufferUsages;

use crate::{batch::Batch, ledger::Ledger, scope::scoped};

/// For everything that a kernel binds.
pub(crate) const BINDABLE: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::UNIFORM).union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);
pub(crate) const READABLE: BufferUsages = BufferUsages::MAP_READ.union(BufferUsages::COPY_DST);

/// Copying this much to or from a buffer holds the thread for a millisecond or two.
pub(crate) const COPY_STEP_BYTES: usize = 1 << 20;

/// Enough for the inputs of many queued jobs, and few enough to search in a line.
const CACHED_ARRAYS: NonZeroUsize = NonZeroUsize::new(256).unwrap();
/// Spare buffers kept for the next pieces: those of a few large ones, or of many small ones.
const SPARE_BYTES: u64 = 256 << 20;
const SPARE_BUFFERS: usize = 256;
const SMALLEST_BUFFER_BYTES: u64 = 256;

/// A handle to a pooled buffer. It starts with whatever its last user left, and its contents stay on the device, for
/// any stream to use, until it is dropped.
pub(crate) struct Buffer {
    /// Usually longer than `len_bytes`, and always a multiple of 16 bytes.
    pub raw: wgpu::Buffer,
    pub len_bytes: u64,
    /// Cleared while the buffer may be mapped, so that it is destroyed if dropped then.
    pub is_reusable: Cell<bool>,
    /// The ledger's when the buffer was lent. In a later one, a submit that wrote to it may have been left undone.
    pub epoch: u64,
    pool: Rc<Pool>,
}

impl Buffer {
    /// Exactly the buffer's length, in whole words, so that `arrayLength` is right.
    pub fn binding(&self) -> wgpu::BindingResource<'_> {
        let size = NonZeroU64::new(self.len_bytes.max(1).next_multiple_of(4));
        wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: &self.raw, offset: 0, size })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let (pool, raw, is_reusable) = (self.pool.clone(), self.raw.clone(), self.is_reusable.get());
        let give_back = move || if is_reusable { pool.keep(raw) } else { pool.destroy(&raw) };
        match self.pool.batch.upgrade() {
            Some(batch) => batch.after_submit(give_back),
            None => give_back(),
        }
    }
}

/// Memory outside the pool, such as a texture's, that counts against the budget until this is dropped.
pub(crate) struct Reservation {
    bytes: u64,
    pool: Rc<Pool>,
}

impl Reservation {
    /// Frees the texture that the memory was for.
    pub fn destroy(&self, texture: &wgpu::Texture) {
        self.pool.flush();
        texture.destroy();
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.pool.live_bytes.update(|live| live - self.bytes);
    }
}

/// A software adapter's buffers are this process's own memory, and an upload is only a copy. So past this many bytes it
/// keeps no spare buffer, and only this many of the latest arrays.
const SOFTWARE_CACHE: (u64, usize) = (256 << 20, 32);

/// A cached array. It is locked while it uploads, and empty until then.
pub(crate) type ArraySlot = Rc<Mutex<Option<Rc<Buffer>>>>;

pub(crate) struct Memory {
    pool: Rc<Pool>,
    ledger: Rc<Ledger>,
    /// Each with its name, if it has one.
    arrays: RefCell<LruCache<Hash, (ArraySlot, Option<u64>)>>,
    refusals: Cell<u64>,
    is_software: bool,
}

impl Memory {
    pub fn new(batch: &Rc<Batch>, ledger: Rc<Ledger>, is_software: bool) -> Self {
        let batch = Rc::downgrade(batch);
        let pool =
            Pool { batch, budget_bytes: Cell::new(u64::MAX), live_bytes: Cell::new(0), spare: RefCell::default() };
        Self {
            pool: Rc::new(pool),
            ledger,
            arrays: RefCell::new(LruCache::new(CACHED_ARRAYS)),
            refusals: Cell::new(0),
            is_software,
        }
    }

    pub fn set_budget(&self, budget_bytes: u64) {
        self.pool.budget_bytes.set(budget_bytes);
        self.trim();
    }

    /// Frees what is over the budget. Arrays that were in use when it was lowered can go only later.
    pub fn trim(&self) {
        self.make_room(0);
    }

    pub fn live_bytes(&self) -> u64 {
        self.pool.live_bytes.get()
    }

    /// How often memory has run out.
    pub fn refusals(&self) -> u64 {
        self.refusals.get()
    }

    pub fn array_slot(&self, id: Hash, name: Option<u64>) -> ArraySlot {
        self.arrays.borrow_mut().get_or_insert(id, || (ArraySlot::default(), name)).0.clone()
    }

    pub fn cached_array(&self, id: Hash) -> Option<Rc<Buffer>> {
        self.arrays.borrow_mut().get(&id)?.0.try_lock()?.clone()
    }

    /// Frees the arrays that nobody can ask for again, since their names are gone.
    pub fn forget_nameless_arrays(&self) {
        let mut arrays = self.arrays.borrow_mut();
        let gone = arrays.iter().filter(|(_, (_, name))| name.is_some_and(|name| Name::find(name).is_none()));
        for id in gone.map(|(&id, _)| id).collect::<Vec<_>>() {
            arrays.pop(&id);
        }
    }

    pub fn forget_arrays(&self) {
        self.arrays.borrow_mut().clear();
    }

    pub fn reserve(&self, bytes: u64) -> Result<Reservation, PieceError> {
        if !self.make_room(bytes) {
            let (needed, budget) = (self.live_bytes().saturating_add(bytes), self.pool.budget_bytes.get());
            return Err(
                self.refuse(format!("a piece needs at least {needed} bytes of GPU memory, but {budget} are lent"))
            );
        }
        self.pool.live_bytes.update(|live| live + bytes);
        Ok(Reservation { bytes, pool: self.pool.clone() })
    }

    pub async fn buffer(
        &self,
        device: &wgpu::Device,
        len_bytes: u64,
        usage: BufferUsages,
    ) -> Result<Buffer, PieceError> {
        let most_bytes = device.limits().max_buffer_size & !15;
        if len_bytes > most_bytes {
            return Err(
                self.refuse(format!("a piece needs a buffer of {len_bytes} bytes, but {most_bytes} fit in one"))
            );
        }
        let size = size_class(len_bytes).min(most_bytes);
        let lend = |raw, is_reusable| Buffer {
            raw,
            len_bytes,
            is_reusable: Cell::new(is_reusable),
            epoch: self.ledger.epoch(),
            pool: self.pool.clone(),
        };
        if let Some(raw) = self.pool.take(size, usage) {
            return Ok(lend(raw, true));
        }
        // From here the buffer accounts for the bytes.
        self.reserve(size)?.bytes = 0;
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        let (buffer, pending_error) = scoped(device, || lend(device.create_buffer(&descriptor), false));
        if pending_error.await.is_some() {
            self.forget_arrays();
            while self.pool.destroy_oldest_spare() {}
            return Err(self.refuse(format!("the GPU has no room for a buffer of {len_bytes} bytes")));
        }
        buffer.is_reusable.set(true);
        Ok(buffer)
    }

    /// Frees spare buffers, then cached arrays that no piece is using, until `bytes` more fit.
    fn make_room(&self, bytes: u64) -> bool {
        let (most_bytes, most_arrays) = SOFTWARE_CACHE;
        let forget_array = || self.arrays.borrow().len() > most_arrays && self.forget_oldest_idle_array();
        while self.is_software
            && self.live_bytes().saturating_add(bytes) > most_bytes
            && (self.pool.destroy_oldest_spare() || forget_array())
        {}
        let is_short = || self.live_bytes().saturating_add(bytes) > self.pool.budget_bytes.get();
        if is_short() {
            self.pool.flush();
        }
        while is_short() {
            if !self.pool.destroy_oldest_spare() && !self.forget_oldest_idle_array() {
                return false;
            }
        }
        true
    }

    fn forget_oldest_idle_array(&self) -> bool {
        let is_idle = |slot: &ArraySlot| {
            slot.try_lock().is_some_and(|held| held.as_ref().is_none_or(|buffer| Rc::strong_count(buffer) == 1))
        };
        let mut arrays = self.arrays.borrow_mut();
        let oldest = arrays.iter().rev().find_map(|(id, (slot, _))| is_idle(slot).then_some(*id));
        oldest.and_then(|id| arrays.pop(&id)).is_some()
    }

    fn refuse(&self, cause: String) -> PieceError {
        self.refusals.update(|refusals| refusals + 1);
        let message = format!("{cause}; wrap large inputs in `split()`, give outputs `perItem`, or lend more memory");
        PieceError::Refused(SwarmError::new(ErrorCode::LimitExceeded, message))
    }
}

struct Pool {
    /// Weak, since the batch holds the buffers that are on their way back here.
    batch: Weak<Batch>,
    budget_bytes: Cell<u64>,
    live_bytes: Cell<u64>,
    /// The most recently returned comes last.
    spare: RefCell<VecDeque<wgpu::Buffer>>,
}

impl Pool {
    /// Commands that are not submitted yet may use what is about to be reused or destroyed.
    fn flush(&self) {
        if let Some(batch) = self.batch.upgrade() {
            batch.flush();
        }
    }

    fn take(&self, size: u64, usage: BufferUsages) -> Option<wgpu::Buffer> {
        let mut spare = self.spare.borrow_mut();
        let index = spare.iter().rposition(|buffer| buffer.size() == size && buffer.usage() == usage)?;
        spare.remove(index)
    }

    fn keep(&self, buffer: wgpu::Buffer) {
        self.spare.borrow_mut().push_back(buffer);
        while self.holds_too_much() && self.destroy_oldest_spare() {}
    }

    fn holds_too_much(&self) -> bool {
        let spare = self.spare.borrow();
        spare.len() > SPARE_BUFFERS
            || spare.iter().map(wgpu::Buffer::size).sum::<u64>() > SPARE_BYTES
            || self.live_bytes.get() > self.budget_bytes.get()
    }

    fn destroy_oldest_spare(&self) -> bool {
        self.spare.borrow_mut().pop_front().inspect(|buffer| self.destroy(buffer)).is_some()
    }

    /// Dropping a buffer frees nothing in a browser.
    fn destroy(&self, buffer: &wgpu::Buffer) {
        self.live_bytes.update(|live| live - buffer.size());
        buffer.destroy();
    }
}

/// Eight sizes to each doubling: pieces of similar size share buffers, and at most an eighth is wasted.
fn size_class(len_bytes: u64) -> u64 {
    let len_bytes = len_bytes.max(SMALLEST_BUFFER_BYTES);
    len_bytes.next_multiple_of(1 << (len_bytes.ilog2() - 3))
}
