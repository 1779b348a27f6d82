//! Gathers the commands of pieces that are ready together into one submit.
//!
//! A submit costs far more than a small piece's work. Commands wait here only until every task that can run has run.
//! A write through the queue would overtake them, so a stream flushes its own commands before it writes, and a buffer
//! that is given back is neither reused nor destroyed until they are submitted.

use std::{cell::RefCell, future::poll_fn, rc::Rc, task::Poll};

use futures::FutureExt;
use tabswarm_platform::spawn;

use crate::{
    backend::Poller,
    ledger::Ledger,
    scope::scoped,
    timeline::{StreamStatus, TimedDispatch, Timeline},
};

/// Bounds a submit of dispatches whose cost is only estimated.
const MAX_DISPATCHES: usize = 16;

#[derive(Default)]
struct Contents {
    encoder: Option<wgpu::CommandEncoder>,
    /// How often commands have been added to it.
    additions: usize,
    /// The streams that the commands belong to.
    owners: Vec<Rc<StreamStatus>>,
    dispatches: Vec<TimedDispatch>,
    /// Mapping the buffers that the commands fill, and giving back those that they may use.
    afterwards: Vec<Box<dyn FnOnce()>>,
}

pub(crate) struct Batch {
    device: wgpu::Device,
    queue: wgpu::Queue,
    ledger: Rc<Ledger>,
    timeline: Rc<Timeline>,
    poller: Poller,
    contents: RefCell<Contents>,
}

impl Batch {
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue, ledger: Rc<Ledger>, timeline: Rc<Timeline>) -> Self {
        let poller = Poller::start(device);
        Self { device: device.clone(), queue: queue.clone(), ledger, timeline, poller, contents: RefCell::default() }
    }

    pub fn holds_commands_of(&self, stream: &Rc<StreamStatus>) -> bool {
        self.contents.borrow().owners.iter().any(|owner| Rc::ptr_eq(owner, stream))
    }

    /// Whether `next` may share the submit: it must stay short, and hold one dispatch of each stream.
    pub fn has_room_for(&self, next: &TimedDispatch) -> bool {
        let dispatches = &self.contents.borrow().dispatches;
        let load: f64 = dispatches.iter().chain([next]).map(|dispatch| dispatch.sizer.load(dispatch.units)).sum();
        let is_new = !dispatches.iter().any(|dispatch| Rc::ptr_eq(&dispatch.status, &next.status));
        dispatches.is_empty() || (is_new && load <= 1.0 && dispatches.len() < MAX_DISPATCHES)
    }

    /// Has the submit timed on behalf of `dispatch`, whose commands have been added.
    pub fn time(&self, dispatch: TimedDispatch) {
        dispatch.status.in_flight.update(|count| count + 1);
        self.contents.borrow_mut().dispatches.push(dispatch);
    }

    /// Does `action` once the commands added so far are submitted, or now if there are none.
    pub fn after_submit(&self, action: impl FnOnce() + 'static) {
        if self.len() == 0 { action() } else { self.contents.borrow_mut().afterwards.push(Box::new(action)) }
    }

    fn len(&self) -> usize {
        self.contents.borrow().additions
    }

    /// Adds commands to the next submit. An invalid one fails every stream that has a part in it.
    pub fn enqueue<T>(
        self: &Rc<Self>,
        owner: &Rc<StreamStatus>,
        encode: impl FnOnce(&mut wgpu::CommandEncoder) -> T,
    ) -> T {
        if !self.holds_commands_of(owner) {
            self.contents.borrow_mut().owners.push(owner.clone());
        }
        let value = {
            let Contents { encoder, additions, .. } = &mut *self.contents.borrow_mut();
            *additions += 1;
            encode(encoder.get_or_insert_with(|| self.device.create_command_encoder(&Default::default())))
        };
        if self.len() == 1 {
            let batch = Rc::downgrade(self);
            spawn(async move {
                let mut seen = 0;
                while let Some(len) = batch.upgrade().map(|batch| batch.len()).filter(|&len| len > seen) {
                    seen = len;
                    let_ready_tasks_run().await;
                }
                if let Some(batch) = batch.upgrade() {
                    batch.flush();
                }
            });
        }
        value
    }

    /// Submits whatever is waiting.
    pub fn flush(&self) {
        let Contents { encoder: Some(mut encoder), owners, dispatches, afterwards, .. } = self.contents.take() else {
            return;
        };
        let ((), pending_error) = scoped(&self.device, || {
            self.ledger.count(&mut encoder);
            let submitted = tabswarm_platform::now();
            self.queue.submit([encoder.finish()]);
            if !dispatches.is_empty() {
                self.timeline.watch(&self.queue, submitted, dispatches);
            }
            afterwards.into_iter().for_each(|action| action());
            self.poller.wait_for_last_submit(&self.queue);
        });
        let pending_error = pending_error.shared();
        for owner in owners {
            owner.pending_errors.borrow_mut().push(pending_error.clone().boxed_local());
        }
    }
}

/// Goes to the back of the tasks that are ready. Unlike a turn of the event loop, it takes next to no time.
async fn let_ready_tasks_run() {
    let mut has_waited = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
