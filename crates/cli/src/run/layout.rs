//! Between a file's plain numbers and a WGSL buffer, with its padding and its mixed types.

use tabswarm::kernel::Type;
use tabswarm_formats::{Array, DType};

use crate::failure::{Result, invalid};

/// Each number of an element is listed, and a shader can declare billions in one line.
const MAX_ELEMENT_BYTES: u64 = 4 << 20;

/// A buffer as some leading fields, and then an array of elements. Any other type is an array of one.
pub struct Layout {
    head: Vec<Field>,
    element: Vec<Field>,
    start_bytes: usize,
    stride_bytes: usize,
    /// Absent where the buffer's size decides it.
    len: Option<usize>,
    least_bytes: usize,
}

struct Field {
    /// Such as "pos.x"; empty for a bare scalar.
    name: String,
    offset_bytes: usize,
    dtype: DType,
}

impl Layout {
    pub fn of(ty: &Type) -> Result<Self> {
        let is_tail = |ty: &Type, is_alone| matches!(ty, Type::Array { len, .. } if len.is_none() || is_alone);
        let (head, start_bytes, rest) = match ty {
            Type::Struct { members, .. } => match members.split_last() {
                Some((last, head)) if is_tail(&last.ty, head.is_empty()) => (head, last.offset_bytes, &last.ty),
                _ => (&[][..], 0, ty),
            },
            _ => (&[][..], 0, ty),
        };
        let (element, stride_bytes, len) = match rest {
            Type::Array { element, len, stride_bytes } => (&**element, u64::from(*stride_bytes), *len),
            _ => (rest, rest.size_bytes(), Some(1)),
        };
        if stride_bytes.max(start_bytes.into()) > MAX_ELEMENT_BYTES {
            return Err(invalid(format_args!("its elements are over {MAX_ELEMENT_BYTES} bytes; use a .bin file")));
        }
        let mut layout = Self {
            head: Vec::new(),
            element: Vec::new(),
            start_bytes: start_bytes as usize,
            stride_bytes: stride_bytes as usize,
            len: len.map(|len| len as usize),
            least_bytes: ty.size_bytes() as usize,
        };
        head.iter().for_each(|member| list(&member.ty, &member.name, member.offset_bytes, &mut layout.head));
        list(element, "", 0, &mut layout.element);
        Ok(layout)
    }

    /// An array of `dtype`.
    pub fn flat(dtype: DType) -> Self {
        let element = vec![Field { name: String::new(), offset_bytes: 0, dtype }];
        Self { head: Vec::new(), element, start_bytes: 0, stride_bytes: dtype.size_bytes(), len: None, least_bytes: 0 }
    }

    /// The type of its numbers in a file. f64 holds any mix exactly.
    pub fn dtype(&self) -> DType {
        let first = self.element[0].dtype;
        if self.head.iter().chain(&self.element).all(|field| field.dtype == first) { first } else { DType::F64 }
    }

    /// The names of an element's numbers, if it has several.
    pub fn columns(&self) -> Vec<String> {
        let has_columns = self.head.is_empty() && self.element.len() > 1;
        self.element.iter().filter(|_| has_columns).map(|field| field.name.clone()).collect()
    }

    /// The shape of the numbers in a buffer of `len_bytes`.
    pub fn shape(&self, len_bytes: usize) -> Vec<usize> {
        let elements = self.len.unwrap_or(len_bytes.saturating_sub(self.start_bytes) / self.stride_bytes);
        match (self.head.len(), self.element.len()) {
            (0, width @ 2..) => vec![elements, width],
            (head, width) => vec![head + elements * width],
        }
    }

    /// The buffer for `array`, which is of [`Layout::dtype`].
    pub fn pack(&self, array: Array, is_order_chosen: bool) -> Result<Vec<u8>> {
        let (count, width) = (array.shape.iter().product::<usize>(), self.element.len());
        let elements = count.saturating_sub(self.head.len()) / width;
        // Rows of three must not be poured into elements of four.
        let row_len = if self.head.is_empty() && elements > 1 { array.shape.iter().skip(1).product() } else { 1 };
        let is_whole = self.head.len() + elements * width == count && (row_len == 1 || row_len % width == 0);
        if !is_whole || elements == 0 || self.len.is_some_and(|len| len != elements) {
            let len = self.len.map_or("one or more".to_owned(), |len| len.to_string());
            let head = if self.head.is_empty() { String::new() } else { format!("{} numbers, then ", self.head.len()) };
            return Err(invalid(format_args!(
                "the file's shape is {:?}, but the shader takes {head}{len} elements of {width} numbers",
                array.shape
            )));
        }
        let by_name = self.order_by_name(&array.columns).filter(|_| !is_order_chosen);
        let len_bytes = self.least_bytes.max(self.start_bytes + elements * self.stride_bytes);
        if by_name.is_none() && self.is_dense() && len_bytes == array.bytes.len() {
            return Ok(array.bytes);
        }
        let mut buffer = vec![0; len_bytes];
        for (index, value) in array.values().enumerate() {
            let index = by_name.as_ref().map_or(index, |order| index - index % width + order[index % width]);
            let (field, offset) = self.locate(index);
            field
                .dtype
                .set(value, &mut buffer[offset..][..field.dtype.size_bytes()])
                .map_err(|error| invalid(format_args!("row {}, field `{}`: {error}", index / width + 1, field.name)))?;
        }
        Ok(buffer)
    }

    /// The numbers of `buffer` as [`Layout::dtype`], or `None` if it is just that already.
    pub fn unpack(&self, buffer: &[u8]) -> Option<Vec<u8>> {
        let (count, dtype) = (self.shape(buffer.len()).iter().product::<usize>(), self.dtype());
        if self.is_dense() && count * dtype.size_bytes() == buffer.len() {
            return None;
        }
        let mut numbers = Vec::with_capacity(count * dtype.size_bytes());
        for (field, offset) in (0..count).map(|index| self.locate(index)) {
            let bytes = &buffer[offset..][..field.dtype.size_bytes()];
            match field.dtype == dtype {
                true => numbers.extend_from_slice(bytes),
                false => numbers.extend(field.dtype.get(bytes).to_le_bytes()),
            }
        }
        Some(numbers)
    }

    /// Whether its numbers are of one type, with no padding between them.
    fn is_dense(&self) -> bool {
        let size = self.dtype().size_bytes();
        self.dtype() == self.element[0].dtype
            && self.start_bytes == self.head.len() * size
            && self.stride_bytes == self.element.len() * size
    }

    /// For each column, the field of the same name, if every column has one.
    fn order_by_name(&self, columns: &[String]) -> Option<Vec<usize>> {
        let fields = self.columns();
        let position = |column: &String| fields.iter().position(|field| field.eq_ignore_ascii_case(column));
        let order: Vec<_> = columns.iter().map(position).collect::<Option<_>>()?;
        let is_permutation = !order.is_empty() && (0..fields.len()).all(|field| order.contains(&field));
        (is_permutation && order.len() == fields.len()).then_some(order)
    }

    /// The field of the buffer's `index`th number, and where that is.
    fn locate(&self, index: usize) -> (&Field, usize) {
        let Some(index) = index.checked_sub(self.head.len()) else {
            return (&self.head[index], self.head[index].offset_bytes);
        };
        let field = &self.element[index % self.element.len()];
        (field, self.start_bytes + index / self.element.len() * self.stride_bytes + field.offset_bytes)
    }
}

/// Adds the scalars of `ty`, in the order of memory.
fn list(ty: &Type, name: &str, offset_bytes: u32, fields: &mut Vec<Field>) {
    let mut inner = |ty: &Type, part: &dyn std::fmt::Display, offset: u32| {
        let name = if name.is_empty() { part.to_string() } else { format!("{name}.{part}") };
        list(ty, &name, offset_bytes + offset, fields);
    };
    match *ty {
        Type::Scalar { scalar, .. } => {
            // WGSL's scalars and a file's have the same names.
            let dtype = crate::console::word(&scalar).parse().unwrap_or(DType::U32);
            fields.push(Field { name: name.to_owned(), offset_bytes: offset_bytes as usize, dtype });
        }
        Type::Vector { scalar, len } => {
            for (index, lane) in (0..len).zip("xyzw".chars()) {
                inner(&Type::Scalar { scalar, is_atomic: false }, &lane, index * scalar.size_bytes() as u32);
            }
        }
        Type::Matrix { scalar, columns, rows } => {
            let (column, stride) = (Type::Vector { scalar, len: rows }, ty.size_bytes() as u32 / columns);
            (0..columns).for_each(|index| inner(&column, &index, index * stride));
        }
        Type::Array { ref element, len, stride_bytes } => {
            (0..len.unwrap_or(0)).for_each(|index| inner(element, &index, index * stride_bytes));
        }
        Type::Struct { ref members, .. } => {
            members.iter().for_each(|member| inner(&member.ty, &member.name, member.offset_bytes));
        }
    }
}
