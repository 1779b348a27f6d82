//! Where an input's bytes come from.

use std::{any::TypeId, collections::BTreeMap, ops::Range, sync::Arc};

use bytes::Bytes;
use futures::future::{BoxFuture, Shared};
use tabswarm_core::{ArrayId, array_released};
use tabswarm_kernel::{Data, NumberType};
use tabswarm_protocol::{ErrorCode, SwarmError};

use crate::{
    Element, StoredArray,
    array::{Contents, Made},
    chunked::Chunked,
    resident::Resident,
    work::Supplied,
};

/// Makes a range of a split input's elements. It must give the same bytes each time. An error fails the job.
pub type MakePart =
    Arc<dyn Fn(Range<u64>) -> BoxFuture<'static, Result<(Bytes, NumberType), SwarmError>> + Send + Sync>;

/// An input that is not at hand at the call. The job waits for it, and an error fails the job.
pub type LateBytes = Shared<BoxFuture<'static, Result<Bytes, SwarmError>>>;

#[derive(Clone)]
#[non_exhaustive]
pub enum Source {
    /// Bound as they are.
    Bytes(Bytes),
    /// Numbers, which must be of the variable's type or convert to it exactly.
    Typed(Bytes, NumberType),
    /// The job waits until it has been made. Peers that hold it are not sent it again.
    Stored(StoredArray),
    Late(LateBytes, NumberType),
    /// A split input of `len` elements, whose parts are made when pieces need them.
    Parts {
        len: u64,
        make: MakePart,
    },
}

impl Source {
    /// A copy of `values`. Numbers, and short arrays of them, keep their type; anything else is taken as bytes.
    pub fn copy_of<T: bytemuck::Pod>(values: &[T]) -> Self {
        fn ids<N: 'static>(numbers: NumberType) -> ([TypeId; 4], NumberType) {
            ([TypeId::of::<N>(), TypeId::of::<[N; 2]>(), TypeId::of::<[N; 3]>(), TypeId::of::<[N; 4]>()], numbers)
        }
        use NumberType::{F32, F64, I8, I16, I32, I64, Raw, U16, U32, U64};
        let narrow =
            [ids::<i8>(I8), ids::<u16>(U16), ids::<i16>(I16), ids::<u32>(U32), ids::<i32>(I32), ids::<f32>(F32)];
        let mut known = narrow.into_iter().chain([ids::<u64>(U64), ids::<i64>(I64), ids::<f64>(F64)]);
        Self::Typed(copy_of(values), known.find(|(ids, _)| ids.contains(&TypeId::of::<T>())).map_or(Raw, |it| it.1))
    }

    /// Its bytes, which are `held`, with what it says of them.
    pub(crate) fn data(&self, held: &Held) -> Data {
        let bytes = held.bytes().clone();
        match *self {
            Self::Typed(_, numbers) | Self::Late(_, numbers) => Data::Typed(bytes, numbers),
            Self::Stored(_) => Data::Stored(bytes),
            Self::Bytes(_) | Self::Parts { .. } => Data::Bytes(bytes),
        }
    }
}

impl From<&StoredArray> for Source {
    fn from(array: &StoredArray) -> Self {
        Self::Stored(array.clone())
    }
}

/// What a job draws its inputs from.
pub(crate) struct Stock {
    /// The stored arrays that it binds, as they were when the last of them had been made.
    pub arrays: BTreeMap<ArrayId, Made>,
    pub naming: Naming,
}

/// Which of a job's inputs go without hashes until a volunteer needs them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Naming {
    None,
    /// Those that earlier jobs have kept.
    Kept,
    All,
}

/// A source whose bytes are at hand.
#[derive(Clone)]
pub(crate) enum Held {
    Plain(Bytes),
    Stored(Arc<Contents>),
}

impl Stock {
    /// A stored array keeps its chunks, which peers may hold.
    pub async fn chunked(&self, held: Held) -> Supplied {
        Supplied::Here(match (held, self.naming) {
            (Held::Plain(bytes), Naming::All) => Chunked::named(bytes).await,
            (Held::Plain(bytes), _) => Chunked::new(bytes).await,
            (Held::Stored(contents), Naming::None) => contents.chunked.hashed().await,
            (Held::Stored(contents), _) => contents.chunked.at_best(),
        })
    }

    /// If `source` is on the device, and the job may use it there.
    pub fn resident(&self, source: &Source) -> Option<&Arc<Resident>> {
        let Source::Stored(array) = source else { return None };
        self.arrays.get(&array.id())?.resident().filter(|_| self.naming != Naming::None)
    }

    pub async fn fetch(&self, source: &Source) -> Result<Held, SwarmError> {
        match source {
            Source::Bytes(bytes) | Source::Typed(bytes, _) => Ok(Held::Plain(bytes.clone())),
            Source::Stored(array) => {
                self.arrays.get(&array.id()).ok_or_else(array_released)?.contents().await.map(Held::Stored)
            }
            Source::Late(bytes, _) => bytes.clone().await.map(Held::Plain),
            Source::Parts { .. } => {
                Err(SwarmError::new(ErrorCode::InvalidBinding, "only a split input can be made in parts"))
            }
        }
    }
}

impl Held {
    pub fn bytes(&self) -> &Bytes {
        match self {
            Self::Plain(bytes) => bytes,
            Self::Stored(contents) => &contents.chunked.bytes,
        }
    }

    pub fn element(&self) -> Option<Element> {
        if let Self::Stored(contents) = self { Some(contents.element) } else { None }
    }
}

pub(crate) fn copy_of<T: bytemuck::Pod>(values: &[T]) -> Bytes {
    Bytes::copy_from_slice(bytemuck::cast_slice(values))
}
