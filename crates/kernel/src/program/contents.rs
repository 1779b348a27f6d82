//! Lays out what a binding starts with.

use bytes::Bytes;
use tabswarm_protocol::SwarmError;

use super::Item;
use crate::{
    Data, TextureShape, Type, binding_error,
    prepare::{bytes_with, typed, typed::Purpose},
};

#[derive(Debug, Clone)]
pub(super) enum Holds {
    Buffer(Type),
    Texture(TextureShape),
}

/// Turns values and arrays into the bytes of one binding.
#[derive(Debug, Clone)]
pub struct Encoder {
    pub(super) name: String,
    pub(super) holds: Holds,
    pub(super) is_output: bool,
}

impl Encoder {
    /// The bytes of the instance numbered `index`, which must be as many as the first one's.
    pub fn instance(&self, index: u64, item: Item, len_bytes: u64) -> Result<Bytes, SwarmError> {
        let name = format!("{}[{index}]", self.name);
        match self.encode(&name, item)? {
            bytes if bytes.len() as u64 == len_bytes => Ok(bytes),
            bytes => Err(binding_error(
                &name,
                format!("has {} bytes, and the first instance's has {len_bytes}; pad them to one size", bytes.len()),
            )),
        }
    }

    pub(super) fn encode(&self, name: &str, item: Item) -> Result<Bytes, SwarmError> {
        match (item, &self.holds) {
            (Item::Value(value), Holds::Buffer(ty)) => Ok(ty.encode(name, &value)?.into()),
            (Item::Value(_), Holds::Texture(_)) => {
                Err(binding_error(name, "is a texture, so it needs an array of texels"))
            }
            (Item::Array(data), holds) => self.fit(name, holds, data),
        }
    }

    /// The bytes of all instances in turn, and how many each has.
    pub(super) fn stacked(
        &self,
        data: Data,
        per_instance: Option<u64>,
        instances: Option<u32>,
    ) -> Result<(Bytes, u64), SwarmError> {
        let holds = match &self.holds {
            Holds::Buffer(ty) => Holds::Buffer(stack_of(ty)),
            texture => texture.clone(),
        };
        let bytes = self.fit(&self.name, &holds, data)?;
        let (total_bytes, has_fixed_size) = (bytes.len() as u64, self.size(None).is_ok());
        let len_bytes = match (per_instance, instances) {
            (None, Some(count)) if !has_fixed_size => total_bytes / u64::from(count),
            (None, None) if !has_fixed_size => {
                return Err(binding_error(&self.name, "needs `perInstance`, the number of elements that each has"));
            }
            (len, _) => self.size(len)?,
        };
        if total_bytes == 0 || total_bytes.checked_rem(len_bytes) != Some(0) {
            let problem = format!(
                "has {total_bytes} bytes, which are not one or more instances of {len_bytes} each; check `perInstance`"
            );
            return Err(binding_error(&self.name, problem));
        }
        Ok((bytes, len_bytes))
    }

    /// The bytes of `len` elements, or of the whole type.
    pub(super) fn size(&self, len: Option<u64>) -> Result<u64, SwarmError> {
        match (&self.holds, len) {
            (Holds::Texture(shape), _) => Ok(shape.len_bytes()),
            (_, Some(0)) => Err(binding_error(&self.name, "has a length of 0; give 1 or more")),
            (Holds::Buffer(ty), Some(len)) => Ok(bytes_with(ty, len)),
            (Holds::Buffer(ty), None) if ty.tail().is_none() => Ok(ty.size_bytes()),
            (Holds::Buffer(ty), None) => {
                Err(binding_error(&self.name, format!("is a {ty}, so it needs a length or first contents")))
            }
        }
    }

    fn fit(&self, name: &str, holds: &Holds, data: Data) -> Result<Bytes, SwarmError> {
        let purpose = if self.is_output { Purpose::FirstContents } else { Purpose::Input };
        match (data, holds) {
            (Data::Typed(bytes, numbers), Holds::Buffer(ty)) => typed::fit(name, ty, bytes, numbers, purpose),
            (Data::Typed(bytes, numbers), Holds::Texture(shape)) => {
                typed::fit_texels(name, shape.format, bytes, numbers, purpose)
            }
            (Data::Bytes(bytes) | Data::Stored(bytes), _) => Ok(bytes),
            (Data::OnDevice { .. } | Data::OnDemand { .. }, _) => {
                Err(binding_error(name, "is made in parts; use `each` with a function"))
            }
        }
    }
}

/// A type that holds the same numbers as many of `ty` do, one after the other.
fn stack_of(ty: &Type) -> Type {
    let array = |element: Type| {
        let stride_bytes = element.size_bytes() as u32;
        Type::Array { element: Box::new(element), len: None, stride_bytes }
    };
    match (ty.tail(), ty.scalar()) {
        (None, _) => array(ty.clone()),
        (Some(tail), Some(scalar)) if tail.offset_bytes > 0 => array(Type::Scalar { scalar, is_atomic: false }),
        (Some(tail), None) if tail.offset_bytes > 0 => {
            // Only the first instance's fields lie where the type says.
            let Type::Struct { name, members, size_bytes } = ty.clone() else { return ty.clone() };
            let fixed = |member: crate::Member| match member.ty {
                Type::Array { element, len: None, stride_bytes } => {
                    crate::Member { ty: Type::Array { element, len: Some(1), stride_bytes }, ..member }
                }
                _ => member,
            };
            Type::Struct { name, members: members.into_iter().map(fixed).collect(), size_bytes }
        }
        _ => ty.clone(),
    }
}
