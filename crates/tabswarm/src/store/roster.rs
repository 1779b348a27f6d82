//! Who and what a swarm has shut out.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tabswarm_protocol::{PeerId, SwarmError};

use super::{Store, load_record, save_record};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Roster {
    /// The coordinator's public key.
    pub swarm: PeerId,
    /// How many join links have been revoked. The present link's secret follows from this and the key.
    pub revoked_links: u64,
    pub removed: BTreeSet<PeerId>,
}

impl Roster {
    pub fn new(swarm: PeerId) -> Self {
        Self { swarm, revoked_links: 0, removed: BTreeSet::new() }
    }

    pub fn name(swarm: PeerId) -> String {
        format!("swarm-{swarm}")
    }

    pub async fn load(store: &dyn Store, swarm: PeerId) -> Result<Self, SwarmError> {
        Ok(load_record(store, &Self::name(swarm)).await?.unwrap_or_else(|| Self::new(swarm)))
    }

    /// Adds to what is stored, so that no older copy lets anyone back in.
    pub async fn save(&self, store: &dyn Store) -> Result<(), SwarmError> {
        let mut stored = Self::load(store, self.swarm).await?;
        stored.revoked_links = stored.revoked_links.max(self.revoked_links);
        stored.removed.extend(&self.removed);
        save_record(store, &Self::name(self.swarm), &stored).await
    }
}
