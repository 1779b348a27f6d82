//! The fastest kernels that this machine's devices have found.

use std::sync::Arc;

use futures::StreamExt;
use serde::{Deserialize, Serialize};
use tabswarm_gpu::{Tuned, Tuning};
use tabswarm_platform::spawn;
use tabswarm_protocol::SwarmError;

use super::{Store, load_record, save_record};

const VERSION: u64 = 1;
const NAME: &str = "tuning";
/// Past this many, the oldest are forgotten.
const MAX_ENTRIES: usize = 256;

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// Oldest first.
    found: Vec<Tuned>,
}

/// What is stored, and from now on kept there. A store that fails costs only a search.
pub async fn keep_tuning(store: Option<Arc<dyn Store>>) -> Tuning {
    let Some(store) = store else { return Tuning::default() };
    let (tuning, mut found) = Tuning::watched(load(&*store).await.unwrap_or_default().found);
    spawn(async move {
        while let Some(entry) = found.next().await {
            add(&*store, entry).await.unwrap_or_else(|error| log::warn!("the tuning is not kept: {error}"));
        }
    });
    tuning
}

async fn load(store: &dyn Store) -> Result<Record, SwarmError> {
    Ok(load_record(store, NAME, VERSION).await?.unwrap_or_default())
}

async fn add(store: &dyn Store, entry: Tuned) -> Result<(), SwarmError> {
    let mut record = load(store).await?;
    record.found.retain(|(question, _)| *question != entry.0);
    record.found.push(entry);
    record.found.drain(..record.found.len().saturating_sub(MAX_ENTRIES));
    save_record(store, NAME, VERSION, &record).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::FolderStore;

    #[test]
    fn a_version_1_record_opens_and_takes_a_newer_answer_in_place_of_an_older() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(NAME), include_str!("../../tests/fixtures/tuning-1")).unwrap();
        tabswarm_platform::block_on(async {
            let store = FolderStore::new(folder.path());
            let [first, second] = load(&store).await.unwrap().found.try_into().unwrap();
            let newer = (first.0, "another".to_owned());
            add(&store, newer.clone()).await.unwrap();
            assert_eq!(load(&store).await.unwrap().found, [second, newer]);
        });
    }
}
