//! Gathers the commands of pieces that are ready together into one submit.
//!
//! A submit costs far more than a small piece's work. Commands wait here only until every task that can run has run.
//! Writes through the queue and the destruction of a resource would overtake them, so each of those flushes first.

use std::{cell::RefCell, future::poll_fn, rc::Rc, task::Poll};

use futures::FutureExt;
use tabswarm_platform::spawn;

use crate::{
    gpu::{Gpu, scoped},
    pace::Pace,
    timeline::Tally,
};

/// Bounds a submit of dispatches whose cost is only estimated.
const MAX_DISPATCHES: usize = 16;

/// Some units of one piece.
pub(crate) struct Dispatch {
    pub units: u64,
    pub pace: Rc<Pace>,
    pub tally: Rc<Tally>,
}

#[derive(Default)]
struct Contents {
    commands: Vec<wgpu::CommandBuffer>,
    /// The runs that the commands belong to.
    owners: Vec<Rc<Tally>>,
    dispatches: Vec<Dispatch>,
    /// Requests to map buffers, which can be made only after the commands that fill them are submitted.
    mappings: Vec<Box<dyn FnOnce()>>,
}

#[derive(Default)]
pub(crate) struct Batch(RefCell<Contents>);

impl Batch {
    pub fn holds_commands_of(&self, run: &Rc<Tally>) -> bool {
        self.0.borrow().owners.iter().any(|owner| Rc::ptr_eq(owner, run))
    }

    /// Whether `next` may share the submit: it must stay short, and hold one dispatch of each run.
    pub fn has_room_for(&self, next: &Dispatch) -> bool {
        let dispatches = &self.0.borrow().dispatches;
        let load: f64 = dispatches.iter().chain([next]).map(|dispatch| dispatch.pace.load(dispatch.units)).sum();
        let is_new = !dispatches.iter().any(|dispatch| Rc::ptr_eq(&dispatch.tally, &next.tally));
        dispatches.is_empty() || (is_new && load <= 1.0 && dispatches.len() < MAX_DISPATCHES)
    }

    /// Has the submit timed on behalf of `dispatch`, whose commands have been added.
    pub fn time(&self, dispatch: Dispatch) {
        dispatch.tally.in_flight.update(|count| count + 1);
        self.0.borrow_mut().dispatches.push(dispatch);
    }

    /// Calls `map` once the commands added so far are submitted.
    pub fn then_map(&self, map: impl FnOnce() + 'static) {
        self.0.borrow_mut().mappings.push(Box::new(map));
    }

    fn len(&self) -> usize {
        self.0.borrow().commands.len()
    }
}

impl Gpu {
    /// Adds `commands` to the next submit.
    pub fn enqueue(self: &Rc<Self>, owner: &Rc<Tally>, commands: wgpu::CommandBuffer) {
        if !self.batch.holds_commands_of(owner) {
            self.batch.0.borrow_mut().owners.push(owner.clone());
        }
        self.batch.0.borrow_mut().commands.push(commands);
        if self.batch.len() == 1 {
            let gpu = self.clone();
            spawn(async move {
                let mut seen = 0;
                while gpu.batch.len() > seen {
                    seen = gpu.batch.len();
                    let_ready_tasks_run().await;
                }
                gpu.flush();
            });
        }
    }

    /// Submits whatever is waiting.
    pub fn flush(self: &Rc<Self>) {
        let Contents { commands, owners, dispatches, mappings } = self.batch.0.take();
        if commands.is_empty() {
            return;
        }
        let ((), verdict) = scoped(&self.device, || {
            let submitted = tabswarm_platform::now();
            let index = self.queue.submit(commands);
            if !dispatches.is_empty() {
                self.watch(submitted, dispatches);
            }
            mappings.into_iter().for_each(|map| map());
            self.poller.wait_for(index);
        });
        let verdict = verdict.shared();
        for owner in owners {
            owner.verdicts.borrow_mut().push(verdict.clone().boxed_local());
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
