//! What outlives a process: checkpoints, a volunteer's key, a swarm's removed peers and revoked links, the
//! peers that were caught, and the device's tuning.

pub mod checkpoint;
#[cfg(not(target_arch = "wasm32"))]
mod folder;
pub(crate) mod identity;
pub(crate) mod made;
pub mod roster;
pub(crate) mod standings;
pub(crate) mod tuning;

use std::any::Any;

use bytes::Bytes;
#[cfg(not(target_arch = "wasm32"))]
pub use folder::FolderStore;
use futures::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};
use tabswarm_protocol::{ErrorCode, SwarmError};

/// The answer of a [`Store`]. Its errors have the code `StorageFailed`.
pub type Stored<'a, T> = BoxFuture<'a, Result<T, SwarmError>>;

/// Holds a name until it is dropped, or its process ends.
pub type Claim = Box<dyn Any + Send>;

/// Bytes by name. Names may hold any text.
pub trait Store: Send + Sync {
    fn load<'a>(&'a self, name: &'a str) -> Stored<'a, Option<Bytes>>;

    /// At least the first `len_bytes`, or all if there are fewer. A store that can spare the rest should.
    fn load_start<'a>(&'a self, name: &'a str, len_bytes: usize) -> Stored<'a, Option<Bytes>> {
        let _ = len_bytes;
        self.load(name)
    }

    /// Replaces the bytes atomically: after a crash the old ones or the new ones are there, whole.
    fn save<'a>(&'a self, name: &'a str, bytes: Bytes) -> Stored<'a, ()>;

    /// Deleting what is not there succeeds.
    fn delete<'a>(&'a self, name: &'a str) -> Stored<'a, ()>;

    fn names(&self) -> Stored<'_, Vec<String>>;

    /// Takes the name for this caller alone, or gives `None` if another tab or process has it.
    fn claim<'a>(&'a self, name: &'a str) -> Stored<'a, Option<Claim>>;
}

/// Claims `name`, allowing for a page that is still unloading.
pub(crate) async fn claim_soon(store: &dyn Store, name: &str) -> Result<Option<Claim>, SwarmError> {
    const TRIES: usize = 20;
    for _ in 1..TRIES {
        if let Some(claim) = store.claim(name).await? {
            return Ok(Some(claim));
        }
        tabswarm_platform::sleep(std::time::Duration::from_millis(100)).await;
    }
    store.claim(name).await
}

/// A JSON record of the `newest` version, or an older one.
async fn load_record<T: DeserializeOwned>(store: &dyn Store, name: &str, newest: u64) -> Result<Option<T>, SwarmError> {
    store.load(name).await?.map(|bytes| parse_record(&bytes, name, newest)).transpose()
}

fn parse_record<T: DeserializeOwned>(bytes: &[u8], name: &str, newest: u64) -> Result<T, SwarmError> {
    let unusable = |why: &str| SwarmError::new(ErrorCode::StorageFailed, format!("the stored record `{name}` {why}"));
    let damaged = |_| unusable("is damaged; delete it to start afresh");
    let record: serde_json::Value = serde_json::from_slice(bytes).map_err(damaged)?;
    if record["version"].as_u64().is_some_and(|version| version > newest) {
        return Err(unusable("was written by a newer tabswarm; update this one"));
    }
    serde_json::from_value(record).map_err(damaged)
}

async fn save_record(store: &dyn Store, name: &str, version: u64, record: &impl Serialize) -> Result<(), SwarmError> {
    store.save(name, record_text(version, record).into()).await
}

fn record_text(version: u64, record: &impl Serialize) -> String {
    let mut record = serde_json::json!(record);
    record["version"] = version.into();
    record.to_string()
}
