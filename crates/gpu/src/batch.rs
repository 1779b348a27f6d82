//! Gathers the commands of pieces that are ready together into one submit.
//!
//! A submit costs far more than a small piece's work. Commands wait here only until every task that can run has run.
//! A write through the queue would overtake them, so a run flushes its own commands before it writes, and a buffer that
//! is given back is neither reused nor destroyed until they are submitted.

use std::{cell::RefCell, future::poll_fn, rc::Rc, task::Poll};

use futures::FutureExt;
use tabswarm_platform::spawn;

use crate::{
    backend::Baton,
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
    pub baton: Option<Rc<Baton>>,
}

#[derive(Default)]
struct Contents {
    encoder: Option<wgpu::CommandEncoder>,
    /// How often commands have been added to it.
    additions: usize,
    /// The runs that the commands belong to.
    owners: Vec<Rc<Tally>>,
    dispatches: Vec<Dispatch>,
    /// Mapping the buffers that the commands fill, and giving back those that they may use.
    afterwards: Vec<Box<dyn FnOnce()>>,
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

    /// Does `action` once the commands added so far are submitted, or now if there are none.
    pub fn after_submit(&self, action: impl FnOnce() + 'static) {
        if self.len() == 0 { action() } else { self.0.borrow_mut().afterwards.push(Box::new(action)) }
    }

    fn len(&self) -> usize {
        self.0.borrow().additions
    }
}

impl Gpu {
    /// Adds commands to the next submit. An invalid one fails every run that has a part in it.
    pub fn enqueue<T>(self: &Rc<Self>, owner: &Rc<Tally>, encode: impl FnOnce(&mut wgpu::CommandEncoder) -> T) -> T {
        if !self.batch.holds_commands_of(owner) {
            self.batch.0.borrow_mut().owners.push(owner.clone());
        }
        let value = {
            let Contents { encoder, additions, .. } = &mut *self.batch.0.borrow_mut();
            *additions += 1;
            encode(encoder.get_or_insert_with(|| self.device.create_command_encoder(&Default::default())))
        };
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
        value
    }

    /// Submits whatever is waiting.
    pub fn flush(self: &Rc<Self>) {
        let Contents { encoder: Some(encoder), owners, dispatches, afterwards, .. } = self.batch.0.take() else {
            return;
        };
        let ((), verdict) = scoped(&self.device, || {
            let submitted = tabswarm_platform::now();
            let index = self.queue.submit([encoder.finish()]);
            if !dispatches.is_empty() {
                self.watch(submitted, dispatches);
            }
            afterwards.into_iter().for_each(|action| action());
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
