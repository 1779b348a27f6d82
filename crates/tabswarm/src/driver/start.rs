//! Bringing a coordinator up: its keys, its device and its place on the server.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use futures::{
    FutureExt, TryFutureExt,
    channel::mpsc,
    future::{OptionFuture, join, try_join},
};
use tabswarm_core::{Coordinator, CoordinatorOptions};
use tabswarm_data::ChunkStore;
use tabswarm_gpu::Device;
use tabswarm_net::{HostOptions, Identity, Secret};
use tabswarm_platform::random_bytes;
use tabswarm_protocol::{ErrorCode, SwarmError};

use super::{Announcer, Driver, Inbox, Sources, intake::Intake};
use crate::{
    SwarmOptions,
    engine::Processor,
    invalid,
    store::{
        Claim, claim_soon,
        roster::{Membership, Roster},
        standings::Standings,
        tuning::keep_tuning,
    },
    swarm::{State, Swarm},
};

/// What makes a swarm the same one from run to run. Join links in use depend on these derivations staying as they are.
pub struct Keys {
    root: [u8; 32],
    has_key: bool,
    pub membership: Membership,
    _claim: Option<Claim>,
}

impl Keys {
    async fn new(options: &SwarmOptions) -> Result<Self, SwarmError> {
        let root = match options.key.as_deref() {
            Some("") => return Err(invalid("`key` is empty; give a long random secret, or leave it out")),
            Some(key) => blake3::derive_key("tabswarm 1 swarm key", key.as_bytes()),
            None => random_bytes(),
        };
        let swarm = identity(&root).id();
        let (membership, claim) = match options.store.as_deref().filter(|_| options.key.is_some()) {
            Some(store) => {
                let claim = claim_soon(store, &Roster::name(swarm)).await?.ok_or_else(|| {
                    let message = "another tab or process coordinates with this key; close it, or use another key";
                    SwarmError::new(ErrorCode::SwarmTaken, message)
                })?;
                (Membership::load(store, swarm).await?, Some(claim))
            }
            None => (Membership::new(swarm), None),
        };
        Ok(Self { root, has_key: options.key.is_some(), membership, _claim: claim })
    }

    pub fn is_lasting(&self) -> bool {
        self.has_key
    }

    pub fn secret(&self) -> Secret {
        let material = [&self.root[..], &self.membership.roster.revoked_links.to_le_bytes()].concat();
        let derived = blake3::derive_key("tabswarm 1 link secret", &material);
        Secret(std::array::from_fn(|index| derived[index]))
    }
}

fn identity(root: &[u8; 32]) -> Identity {
    Identity::from_seed(blake3::derive_key("tabswarm 1 coordinator identity", root))
}

pub(super) async fn start(mut options: SwarmOptions) -> Result<(Driver, Sources, Swarm), SwarmError> {
    let keys = Keys::new(&options).await?;
    if let Some(device) = &mut options.device {
        device.tuning = keep_tuning(options.store.clone()).await;
    }
    let hosting = tabswarm_net::host(HostOptions {
        token: options.token,
        fingerprint: options.fingerprint,
        name: Some(options.name.clone()).filter(|name| !name.is_empty()),
        ..HostOptions::new(options.server, identity(&keys.root), keys.secret())
    });
    // They may be back before the device has opened.
    let hosting = hosting.inspect_ok(|(node, _)| node.set_members(keys.membership.members.clone()));
    let opening = OptionFuture::from(options.device.clone().map(Device::open));
    let recalling = OptionFuture::from(options.store.as_deref().map(Standings::load));
    let ((node, links), (device, standings)) = try_join(hosting, join(opening, recalling).map(Ok)).await?;

    let defaults = CoordinatorOptions::new(random_bytes());
    let max_peers = options.max_peers.unwrap_or(defaults.max_peers);
    let coordinator = Coordinator::new(CoordinatorOptions {
        name: options.name.clone(),
        is_local_working: options.is_local_working,
        is_peer_transfer_on: options.is_peer_transfer_on,
        admit: options.admit,
        trusted: options.trusted,
        removed: keys.membership.roster.removed.iter().copied().collect(),
        approved: keys.membership.approved.iter().copied().collect(),
        max_peers,
        ..defaults
    });
    let state = Arc::new(Mutex::new(State {
        join_url: node.join_link().to_string(),
        is_online: true,
        max_peers,
        ..State::default()
    }));
    let ((commands, command_inbox), (inbox, inputs)) = (mpsc::unbounded(), mpsc::unbounded());
    let device_error = device.as_ref().and_then(|device| device.as_ref().err().cloned());
    let swarm = Swarm {
        id: node.id(),
        serial: u32::from_le_bytes(random_bytes()),
        state: state.clone(),
        commands,
        device_error,
    };
    let (inbox, (announcer, hashes)) = (Inbox(inbox), mpsc::unbounded());
    let mut driver = Driver {
        coordinator,
        state,
        publisher: Default::default(),
        node,
        keys,
        intake: Intake::new(options.store.clone(), inbox.clone()),
        store: options.store,
        chunks: ChunkStore::default(),
        engine: None,
        jobs: BTreeMap::new(),
        jobs_under_way: 0,
        arrays: BTreeMap::new(),
        engines: 0,
        is_local_working: options.is_local_working,
        inbox,
        hashes: Announcer(announcer),
        on_change: options.on_change,
    };

    driver.apply_membership();
    // Coordinating should not hang on storage, which some browsers refuse.
    match standings.transpose() {
        Ok(standings) => driver.restore_standings(standings.unwrap_or_default()),
        Err(error) => log::warn!("going on without the record of convicted peers: {error}"),
    }
    if let (Some(Ok(device)), Some(device_options)) = (device, options.device) {
        driver.attach_engine(options.name, Processor::Gpu(device, device_options));
    } else {
        driver.attach_cpu();
    }
    Ok((driver, Sources { commands: command_inbox, inputs, hashes, links }, swarm))
}
