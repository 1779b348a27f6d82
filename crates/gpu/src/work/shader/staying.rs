//! The outputs that a piece leaves on the device, unread.

use std::rc::Rc;

use tabswarm_data::delta::{Left, Stayed};
use tabswarm_protocol::{PieceError, Staying};

use crate::{memory::Buffer, ops::non_finite, stream::CommandStream};

#[derive(Default)]
pub(super) struct Unread {
    /// Of their slots.
    pub positions: Vec<usize>,
    /// To be read back in their place: one for each that holds floats.
    pub counts: Vec<Buffer>,
    outputs: Vec<(Staying, usize)>,
}

impl Unread {
    /// Those of `wanted` that can stay. `outputs` are each output's position, and its buffer if that holds just it.
    pub async fn choose(
        stream: &CommandStream,
        wanted: &[Staying],
        outputs: &[(usize, Option<Rc<Buffer>>)],
    ) -> Result<Self, PieceError> {
        let mut unread = Self::default();
        for &staying in wanted {
            let (position, Some(buffer)) = &outputs[staying.output] else { continue };
            unread.positions.push(*position);
            unread.outputs.push((staying, buffer.len_bytes as usize));
            if staying.has_floats {
                unread.counts.push(non_finite::count(stream, buffer).await?);
            }
        }
        Ok(unread)
    }

    /// Given the bytes of its [`counts`](Self::counts).
    pub fn stayed(&self, counts: &[Vec<u8>]) -> Stayed {
        let mut counts = counts.iter().map(|bytes| non_finite::read(bytes));
        let left = |&(Staying { output, has_floats }, len_bytes): &_| {
            (output, Left { len_bytes, non_finite: if has_floats { counts.next() } else { None } })
        };
        self.outputs.iter().map(left).collect()
    }
}
