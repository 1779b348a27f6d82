//! The types that buffers hold, with WGSL's layout.

use std::fmt;

use naga::{ArraySize, Handle, Module, TypeInner};
use serde::Serialize;
use tabswarm_data::Lanes;
use tabswarm_protocol::Scalar;

/// Structs of structs can describe millions of fields in a few lines; real ones have dozens.
const MAX_TYPE_NODES: usize = 4096;

/// The most scalars listed to describe a type that mixes floats and integers.
const MAX_LANES: u64 = 1 << 22;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Type {
    Scalar {
        scalar: Scalar,
        is_atomic: bool,
    },
    Vector {
        scalar: Scalar,
        len: u32,
    },
    Matrix {
        scalar: Scalar,
        columns: u32,
        rows: u32,
    },
    /// `len` is absent where the buffer's size decides it.
    Array {
        element: Box<Type>,
        len: Option<u32>,
        stride_bytes: u32,
    },
    Struct {
        name: String,
        members: Vec<Member>,
        size_bytes: u32,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub name: String,
    pub offset_bytes: u32,
    #[serde(rename = "type")]
    pub ty: Type,
}

/// The array whose elements a binding's sizes count.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Elements<'a> {
    pub offset_bytes: u64,
    pub stride_bytes: u64,
    /// Absent for a runtime-sized array.
    pub len: Option<u32>,
    pub ty: &'a Type,
}

impl Type {
    /// `None` if no buffer can hold the type, or it has too many fields.
    pub(crate) fn new(module: &Module, handle: Handle<naga::Type>) -> Option<Self> {
        Self::within(module, handle, &mut { MAX_TYPE_NODES })
    }

    fn within(module: &Module, handle: Handle<naga::Type>, nodes_left: &mut usize) -> Option<Self> {
        *nodes_left = nodes_left.checked_sub(1)?;
        let scalar_of = |scalar| match scalar {
            naga::Scalar::U32 => Some(Scalar::U32),
            naga::Scalar::I32 => Some(Scalar::I32),
            naga::Scalar::F32 => Some(Scalar::F32),
            naga::Scalar::F16 => Some(Scalar::F16),
            _ => None,
        };
        let ty = &module.types[handle];
        Some(match ty.inner {
            TypeInner::Scalar(scalar) => Self::Scalar { scalar: scalar_of(scalar)?, is_atomic: false },
            TypeInner::Atomic(scalar) => Self::Scalar { scalar: scalar_of(scalar)?, is_atomic: true },
            TypeInner::Vector { size, scalar } => Self::Vector { scalar: scalar_of(scalar)?, len: size.into() },
            TypeInner::Matrix { columns, rows, scalar } => {
                Self::Matrix { scalar: scalar_of(scalar)?, columns: columns.into(), rows: rows.into() }
            }
            TypeInner::Array { base, size, stride } => {
                let len = match size {
                    ArraySize::Constant(len) => Some(len.get()),
                    ArraySize::Dynamic => None,
                    ArraySize::Pending(_) => return None,
                };
                Self::Array { element: Box::new(Self::within(module, base, nodes_left)?), len, stride_bytes: stride }
            }
            TypeInner::Struct { ref members, span } => {
                let members = members.iter().map(|member| {
                    let ty = Self::within(module, member.ty, nodes_left)?;
                    Some(Member { name: member.name.clone()?, offset_bytes: member.offset, ty })
                });
                Self::Struct { name: ty.name.clone()?, members: members.collect::<Option<_>>()?, size_bytes: span }
            }
            _ => return None,
        })
    }

    /// With one element in a runtime-sized array: the least that WebGPU will bind.
    pub fn size_bytes(&self) -> u64 {
        match *self {
            Self::Scalar { scalar, .. } => scalar.size_bytes() as u64,
            Self::Vector { scalar, len } => scalar.size_bytes() as u64 * u64::from(len),
            Self::Matrix { scalar, columns, rows } => column_bytes(scalar, rows) * u64::from(columns),
            Self::Array { len, stride_bytes, .. } => u64::from(len.unwrap_or(1)) * u64::from(stride_bytes),
            Self::Struct { size_bytes, .. } => size_bytes.into(),
        }
    }

    /// The type itself if it is an array, or a struct's last member if that is runtime-sized or the only one.
    pub(crate) fn elements(&self) -> Option<Elements<'_>> {
        match self {
            Self::Array { element, len, stride_bytes } => {
                Some(Elements { offset_bytes: 0, stride_bytes: (*stride_bytes).into(), len: *len, ty: element })
            }
            Self::Struct { members, .. } => {
                let last = members.last()?;
                let elements = last.ty.elements().filter(|elements| elements.len.is_none() || members.len() == 1)?;
                Some(Elements { offset_bytes: last.offset_bytes.into(), ..elements })
            }
            _ => None,
        }
    }

    /// The runtime-sized array that ends the type.
    pub(crate) fn tail(&self) -> Option<Elements<'_>> {
        self.elements().filter(|elements| elements.len.is_none())
    }

    /// Whether `test` holds for some scalar in the type, which it is given along with whether that is atomic.
    pub(crate) fn has(&self, test: &impl Fn(Scalar, bool) -> bool) -> bool {
        match *self {
            Self::Scalar { scalar, is_atomic } => test(scalar, is_atomic),
            Self::Vector { scalar, .. } | Self::Matrix { scalar, .. } => test(scalar, false),
            Self::Array { ref element, .. } => element.has(test),
            Self::Struct { ref members, .. } => members.iter().any(|member| member.ty.has(test)),
        }
    }

    /// The type's scalar, if it has only one.
    pub fn scalar(&self) -> Option<Scalar> {
        let mut scalars = [Scalar::U32, Scalar::I32, Scalar::F32, Scalar::F16].into_iter();
        scalars.find(|&only| !self.has(&|scalar, _| scalar != only))
    }

    /// The offset and type of the part that `path` names: `""`, `"score"`, `"pos.x"` or `"key[1]"`.
    pub(crate) fn field(&self, path: &str) -> Option<(u64, Self)> {
        let mut steps = path.split(['.', '[', ']']).filter(|step| !step.is_empty());
        steps.try_fold((0, self.clone()), |(offset, ty), step| {
            let (inner_offset, inner) = match &ty {
                Self::Struct { members, .. } => {
                    let member = members.iter().find(|member| member.name == step)?;
                    (member.offset_bytes.into(), member.ty.clone())
                }
                _ => {
                    let (element, stride_bytes, len) = ty.sequence()?;
                    let component = ["x", "y", "z", "w"].iter().position(|&name| name == step);
                    let index = component.map(|index| index as u32).or(step.parse().ok())?;
                    (index < len?).then_some((u64::from(index) * stride_bytes, element))?
                }
            };
            Some((offset + inner_offset, inner))
        })
    }

    /// The element, stride and length of a vector, a matrix or an array.
    pub(crate) fn sequence(&self) -> Option<(Self, u64, Option<u32>)> {
        match *self {
            Self::Vector { scalar, len } => {
                Some((Self::Scalar { scalar, is_atomic: false }, scalar.size_bytes() as u64, Some(len)))
            }
            Self::Matrix { scalar, columns, rows } => {
                Some((Self::Vector { scalar, len: rows }, column_bytes(scalar, rows), Some(columns)))
            }
            Self::Array { ref element, len, stride_bytes } => Some(((**element).clone(), stride_bytes.into(), len)),
            Self::Scalar { .. } | Self::Struct { .. } => None,
        }
    }

    /// Where the floats are, for comparing results within a tolerance.
    pub(crate) fn lanes(&self) -> Lanes {
        if let Some(scalar) = self.scalar() {
            return uniform_lanes(scalar);
        }
        let whole = Elements { offset_bytes: 0, stride_bytes: self.size_bytes(), len: Some(1), ty: self };
        let elements = self.elements().unwrap_or(whole);
        if (elements.offset_bytes + elements.stride_bytes) / 4 > MAX_LANES {
            return uniform_lanes(Scalar::U32);
        }
        let (mut head, mut repeat) = (LaneList::default(), LaneList::default());
        if let (Self::Struct { members, .. }, 1..) = (self, elements.offset_bytes) {
            members[..members.len() - 1].iter().for_each(|member| head.add(&member.ty, member.offset_bytes.into()));
            head.pad_to(elements.offset_bytes);
        }
        repeat.add(elements.ty, 0);
        repeat.pad_to(elements.stride_bytes);
        Lanes { head: head.scalars, repeat: repeat.scalars }
    }
}

/// The lanes of bytes that all hold one `scalar`.
pub(crate) fn uniform_lanes(scalar: Scalar) -> Lanes {
    Lanes { head: Vec::new(), repeat: vec![scalar] }
}

/// A column of three is as wide as one of four.
fn column_bytes(scalar: Scalar, rows: u32) -> u64 {
    scalar.size_bytes() as u64 * u64::from(rows.next_power_of_two())
}

#[derive(Default)]
struct LaneList {
    scalars: Vec<Scalar>,
    end_bytes: u64,
}

impl LaneList {
    fn add(&mut self, ty: &Type, offset_bytes: u64) {
        match (ty, ty.sequence()) {
            (&Type::Scalar { scalar, .. }, _) => {
                self.pad_to(offset_bytes);
                self.push(scalar);
            }
            (Type::Struct { members, .. }, _) => {
                members.iter().for_each(|member| self.add(&member.ty, offset_bytes + u64::from(member.offset_bytes)));
            }
            (_, Some((element, stride_bytes, Some(len)))) => {
                (0..u64::from(len)).for_each(|index| self.add(&element, offset_bytes + index * stride_bytes));
            }
            _ => {}
        }
    }

    fn pad_to(&mut self, offset_bytes: u64) {
        while self.end_bytes < offset_bytes {
            let is_word = self.end_bytes.is_multiple_of(4) && offset_bytes - self.end_bytes >= 4;
            self.push(if is_word { Scalar::U32 } else { Scalar::F16 });
        }
    }

    fn push(&mut self, scalar: Scalar) {
        self.scalars.push(scalar);
        self.end_bytes += scalar.size_bytes() as u64;
    }
}

pub(crate) fn scalar_name(scalar: Scalar) -> &'static str {
    match scalar {
        Scalar::U32 => "u32",
        Scalar::I32 => "i32",
        Scalar::F32 => "f32",
        Scalar::F16 => "f16",
        Scalar::U8 => "u8",
    }
}

/// As WGSL spells it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar { scalar, is_atomic: false } => f.write_str(scalar_name(*scalar)),
            Self::Scalar { scalar, is_atomic: true } => write!(f, "atomic<{}>", scalar_name(*scalar)),
            Self::Vector { scalar, len } => write!(f, "vec{len}<{}>", scalar_name(*scalar)),
            Self::Matrix { scalar, columns, rows } => write!(f, "mat{columns}x{rows}<{}>", scalar_name(*scalar)),
            Self::Array { element, len: Some(len), .. } => write!(f, "array<{element}, {len}>"),
            Self::Array { element, len: None, .. } => write!(f, "array<{element}>"),
            Self::Struct { name, .. } => f.write_str(name),
        }
    }
}
