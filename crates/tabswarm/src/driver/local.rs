//! The coordinator's own device. It is a peer like any other, under the coordinator's id, but its link is a call.

use tabswarm_core::{Event, LinkKind, WorkerEvent, WorkerOptions};
use tabswarm_protocol::PeerId;

use super::{Driver, Input};
use crate::engine::{Engine, News, Outgoing, Processor};

impl Driver {
    pub(super) fn attach_engine(&mut self, name: String, processor: Processor) {
        self.engines += 1;
        let (inbox, number) = (self.inbox.clone(), self.engines);
        let name = if name.is_empty() { "coordinator".into() } else { name };
        let mut worker = WorkerOptions { name, is_local: true, ..WorkerOptions::default() };
        // Its inputs are the coordinator's own bytes, so the whole limit is the GPU's.
        if let Processor::Gpu(_, options) = &processor {
            worker.memory_bytes = options.memory_bytes;
        }
        let mut engine = Engine::new(worker, processor, move |news| inbox.post(Input::Engine(number, news)));
        engine.handle_event(WorkerEvent::Linked);
        self.engine = Some(engine);
        self.feed(Event::Linked { peer: self.node.id(), link: LinkKind::Local, origin: None });
    }

    /// Stands the CPU in for a missing GPU. The core gives it only the work that it can do.
    pub(super) fn attach_cpu(&mut self) {
        if self.is_local_working {
            self.attach_engine(String::new(), Processor::Cpu);
        }
    }

    pub(super) fn has_working_gpu(&self) -> bool {
        self.is_local_working && self.engine.as_ref().is_some_and(Engine::has_gpu)
    }

    pub(super) fn own_engine(&mut self, peer: PeerId) -> Option<&mut Engine> {
        self.engine.as_mut().filter(|_| peer == self.node.id())
    }

    pub(super) fn handle_news(&mut self, number: u64, news: News) {
        let Some(engine) = self.engine.as_mut().filter(|_| number == self.engines) else { return };
        if let Err(error) = engine.handle_news(news) {
            log::warn!("going on without this machine's GPU: {error}");
            self.detach_engine();
            self.attach_cpu();
        }
    }

    /// Passes on one thing that the engine has to say, if there is any.
    pub(super) fn hear_engine(&mut self) -> bool {
        let Some(outgoing) = self.engine.as_mut().and_then(|engine| engine.poll_outgoing(Some(&self.chunks))) else {
            return false;
        };
        let peer = self.node.id();
        match outgoing {
            Outgoing::Message(message) => self.feed(Event::Received { peer, message }),
            Outgoing::Chunk(chunk, bytes) => self.take_chunk(peer, chunk, bytes),
            Outgoing::Leave(_) => self.detach_engine(),
            Outgoing::Meet(_) | Outgoing::Pass(..) | Outgoing::ViewChanged => {}
        }
        true
    }

    fn detach_engine(&mut self) {
        self.engine = None;
        self.feed(Event::Unlinked { peer: self.node.id() });
    }
}
