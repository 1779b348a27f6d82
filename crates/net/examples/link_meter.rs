//! Links in a tab with nothing above them, for bench/links.mjs to time.

#![cfg(target_arch = "wasm32")]

use bytes::Bytes;
use futures::StreamExt;
use js_sys::Function;
use tabswarm_net::{Event, Events, HostOptions, Identity, JoinOptions, Lane, Node, Route, Secret};
use tabswarm_platform::{random_bytes, spawn};
use tabswarm_protocol::limits::CHUNK_BYTES;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
pub struct Meter(Node);

#[wasm_bindgen]
impl Meter {
    pub async fn host(server: String, listener: Function) -> Result<Meter, JsError> {
        let options = HostOptions::new(server, Identity::from_seed(random_bytes()), Secret(random_bytes()));
        Ok(Self::report(tabswarm_net::host(options).await?, listener))
    }

    pub async fn join(link: String, relay_only: bool, listener: Function) -> Result<Meter, JsError> {
        let options = JoinOptions { link: link.parse()?, identity: Identity::from_seed(random_bytes()), relay_only };
        Ok(Self::report(tabswarm_net::join(options).await?, listener))
    }

    pub fn link(&self) -> String {
        self.0.join_link().to_string()
    }

    pub fn send(&self, peer: String, chunk_count: u32) -> Result<(), JsError> {
        let (peer, chunk) = (peer.parse()?, Bytes::from(vec![1; CHUNK_BYTES]));
        Ok((0..chunk_count).try_for_each(|_| self.0.send(peer, Lane::Bulk, chunk.clone()))?)
    }

    /// Calls `listener("direct" | "relay" | "message" | "unlinked", peer)` for each event about a link.
    fn report((node, mut events): (Node, Events), listener: Function) -> Self {
        spawn(async move {
            while let Some(event) = events.next().await {
                let (kind, peer) = match event {
                    Event::Linked { peer, route } | Event::Rerouted { peer, route } => {
                        (if route == Route::Direct { "direct" } else { "relay" }, peer)
                    }
                    Event::Message { peer, .. } => ("message", peer),
                    Event::Unlinked { peer, .. } => ("unlinked", peer),
                    _ => continue,
                };
                listener.call2(&JsValue::NULL, &kind.into(), &peer.to_string().into()).ok();
            }
        });
        Self(node)
    }
}
