//! Putting arrays on peers, and combining them.
//!
//! Where a method takes `peers`, `None` means every volunteer that is ready now. Each gives a new array with a life of
//! its own. It resolves once the peers hold their copies; one that leaves meanwhile is passed over.

mod reduce;

use std::sync::Arc;

use futures::future::try_join_all;
pub use reduce::Reduction;
use tabswarm_protocol::{PeerId, SwarmError};

use crate::{Array, StoredArray, Swarm, array::Contents, chunked::Chunked, invalid, lock};

impl Swarm {
    /// Keeps `array` in the swarm, and puts it on the peers `on`. Others fetch what their pieces need, and cache it.
    pub async fn store(&self, array: Array, on: &[PeerId]) -> Result<StoredArray, SwarmError> {
        let peers = self.choose(Some(on))?;
        if !array.bytes.len().is_multiple_of(array.element.size_bytes()) {
            return Err(invalid(format!(
                "{} bytes are not a whole number of {:?} elements",
                array.bytes.len(),
                array.element
            )));
        }
        self.place(Contents::new(array.element, Chunked::fine(array.bytes).await, Default::default()), peers).await
    }

    /// A copy on each of `peers`. They pass it on among themselves where they can link.
    pub async fn broadcast(&self, array: &StoredArray, peers: Option<&[PeerId]>) -> Result<StoredArray, SwarmError> {
        let peers = self.choose(peers)?;
        self.place(array.take_for(self).await?, peers).await
    }

    /// A copy on `peer`.
    pub async fn copy(&self, array: &StoredArray, peer: PeerId) -> Result<StoredArray, SwarmError> {
        self.broadcast(array, Some(&[peer])).await
    }

    /// One part on each of `peers`, in their order. The first parts are one element longer where the length is uneven.
    pub async fn scatter(&self, array: &StoredArray, peers: Option<&[PeerId]>) -> Result<Vec<StoredArray>, SwarmError> {
        let peers = self.choose(peers)?;
        if peers.is_empty() {
            return Err(invalid("there is nobody to scatter over; wait for peers first"));
        }
        let whole = array.take_for(self).await?;
        let size = whole.element.size_bytes();
        let (len, count) = (whole.chunked.bytes.len() / size, peers.len());
        let start = |index: usize| (index * (len / count) + index.min(len % count)) * size;
        let place = async |(index, peer): (usize, PeerId)| {
            let hashed = Chunked::fine(whole.chunked.bytes.slice(start(index)..start(index + 1))).await;
            self.place(Contents::new(whole.element, hashed, whole.reliance.clone()), vec![peer]).await
        };
        try_join_all(peers.into_iter().enumerate().map(place)).await
    }

    /// The arrays one after the other, on the peer `on` or else with the coordinator alone.
    pub async fn gather(&self, arrays: &[StoredArray], on: Option<PeerId>) -> Result<StoredArray, SwarmError> {
        self.all_gather(arrays, Some(on.as_slice())).await
    }

    /// The arrays one after the other, on each of `peers`.
    pub async fn all_gather(
        &self,
        arrays: &[StoredArray],
        peers: Option<&[PeerId]>,
    ) -> Result<StoredArray, SwarmError> {
        let peers = self.choose(peers)?;
        let parts = self.take_alike(arrays).await?;
        let hashed = Chunked::joined(&parts.iter().map(|part| &part.chunked).collect::<Vec<_>>()).await?;
        let mut reliance = tabswarm_core::Reliance::default();
        parts.iter().for_each(|part| reliance.include(&part.reliance));
        self.place(Contents::new(parts[0].element, hashed, reliance), peers).await
    }

    /// The arrays combined element by element, on the peer `on` or else with the coordinator alone.
    pub async fn reduce(
        &self,
        arrays: &[StoredArray],
        reduction: Reduction,
        on: Option<PeerId>,
    ) -> Result<StoredArray, SwarmError> {
        self.all_reduce(arrays, reduction, Some(on.as_slice())).await
    }

    /// The arrays combined element by element, on each of `peers`. The arithmetic is a job, checked like any other.
    pub async fn all_reduce(
        &self,
        arrays: &[StoredArray],
        reduction: Reduction,
        peers: Option<&[PeerId]>,
    ) -> Result<StoredArray, SwarmError> {
        let peers = self.choose(peers)?;
        self.place(reduce::reduce(self, self.take_alike(arrays).await?, reduction).await?, peers).await
    }

    async fn take_alike(&self, arrays: &[StoredArray]) -> Result<Vec<Arc<Contents>>, SwarmError> {
        let all = try_join_all(arrays.iter().map(|array| array.take_for(self))).await?;
        let first = all.first().ok_or_else(|| invalid("the list of arrays is empty; give one or more"))?.element;
        match all.iter().position(|contents| contents.element != first) {
            Some(index) => Err(invalid(format!(
                "array {index} holds {:?} and the first {first:?}; give arrays of one type",
                all[index].element
            ))),
            None => Ok(all),
        }
    }

    fn choose(&self, peers: Option<&[PeerId]>) -> Result<Vec<PeerId>, SwarmError> {
        let ready = lock(&self.state).ready_volunteers();
        match peers.into_iter().flatten().find(|&peer| *peer != self.id && !ready.contains(peer)) {
            Some(peer) => {
                Err(invalid(format!("peer {peer} is not a ready member of the swarm; choose from its peers")))
            }
            None => Ok(peers.map_or(ready, <[_]>::to_vec)),
        }
    }

    async fn place(&self, contents: Arc<Contents>, mut peers: Vec<PeerId>) -> Result<StoredArray, SwarmError> {
        // The coordinator has every array anyway.
        peers.retain(|&peer| peer != self.id);
        let (array, placed) = StoredArray::new(self, contents, peers);
        placed.await.map(|()| array)
    }
}
