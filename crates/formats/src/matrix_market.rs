//! NIST's Matrix Market text, read as a dense matrix.

use crate::{
    Array, DType, FileError,
    array::element_count,
    dtype::Number,
    error::{invalid, quote},
    lines::{Lines, trim},
    number::parse_plain,
    packed::{Packed, Stored},
    reading::{Reading, zeroed},
};

const BANNER_FORM: &str = "%%MatrixMarket matrix coordinate real general";

#[derive(Clone, Copy, PartialEq)]
enum Symmetry {
    General,
    Symmetric,
    Skew,
}

struct Banner {
    is_coordinate: bool,
    is_pattern: bool,
    /// Entries add up in this 8-byte type, and are narrowed once at the end.
    dtype: DType,
    symmetry: Symmetry,
}

struct Matrix {
    banner: Banner,
    shape: [usize; 2],
    bytes: Vec<u8>,
    /// Whether an entry was seen below the diagonal, and above it.
    has_triangle: [bool; 2],
}

pub(crate) fn is_banner(line: &str) -> bool {
    let words = trim(line).strip_prefix('%').map(|rest| rest.trim_start_matches('%').split_whitespace());
    words.is_some_and(|mut words| words.next().is_some_and(|word| word.eq_ignore_ascii_case("MatrixMarket")))
}

pub(crate) fn read(mut lines: Lines, name: &str, reading: &mut Reading) -> Result<Array, FileError> {
    let mut line = String::new();
    while lines.next(&mut line)? && !is_banner(&line) {}
    let at_line = |lines: &Lines, error: FileError| error.at(format_args!("line {}", lines.number));
    let banner = Banner::parse(&line).map_err(|error| at_line(&lines, error))?;

    if !next_content(&mut lines, &mut line)? {
        return Err(invalid!("it is truncated: no size line follows the banner"));
    }
    let (mut matrix, entries) = Matrix::sized(banner, &line, reading).map_err(|error| at_line(&lines, error))?;
    let mut position = matrix.top_of_column(0);
    for entry in 0..entries {
        if !next_content(&mut lines, &mut line)? {
            return Err(invalid!("it is truncated: it ends after {entry} of its {entries} entries; copy it again"));
        }
        let added = match matrix.banner.is_coordinate {
            true => matrix.add_coordinate_entry(&line),
            false => matrix.add_array_entry(&line, &mut position),
        };
        added.map_err(|error| at_line(&lines, error))?;
    }
    if next_content(&mut lines, &mut line)? {
        return Err(at_line(&lines, invalid!("there are more entries than the {entries} that the size line gives")));
    }
    matrix.into_array(name, reading)
}

/// Passes over blank lines, comments and Markdown fences.
fn next_content(lines: &mut Lines, line: &mut String) -> Result<bool, FileError> {
    while lines.next(line)? {
        if trim(line).starts_with(|char| char != '%' && char != '`') {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Banner {
    fn parse(line: &str) -> Result<Self, FileError> {
        let line = line.to_ascii_lowercase();
        let words: Vec<_> = trim(&line).trim_start_matches('%').split_whitespace().collect();
        let unknown = |word: &str| {
            invalid!("the banner has the unknown word {}; it should read like `{BANNER_FORM}`", quote(word))
        };
        let [_, object, layout, field, symmetry] = words[..] else {
            return Err(invalid!("the banner should have five words, like `{BANNER_FORM}`"));
        };
        match object {
            "matrix" => {}
            "vector" => return Err(invalid!("the banner says `vector`, which is not standard; write an n x 1 matrix")),
            _ => return Err(unknown(object)),
        }
        let is_coordinate = match layout {
            "coordinate" => true,
            "array" => false,
            _ => return Err(unknown(layout)),
        };
        let dtype = match field {
            "pattern" if !is_coordinate => return Err(invalid!("a `pattern` matrix must be in `coordinate` layout")),
            "real" | "double" | "pattern" => DType::F64,
            "integer" => DType::I64,
            "unsigned-integer" => DType::U64,
            "complex" => {
                return Err(invalid!("it holds complex numbers; save the real and imaginary parts as separate files"));
            }
            _ => return Err(unknown(field)),
        };
        let symmetry = match symmetry {
            "general" => Symmetry::General,
            "symmetric" | "hermitian" => Symmetry::Symmetric,
            "skew-symmetric" => Symmetry::Skew,
            _ => return Err(unknown(symmetry)),
        };
        Ok(Self { is_coordinate, is_pattern: field == "pattern", dtype, symmetry })
    }
}

impl Matrix {
    const ELEMENT_BYTES: usize = 8;

    /// The zero matrix that the size line describes, and the number of entries to come.
    fn sized(banner: Banner, line: &str, reading: &mut Reading) -> Result<(Self, u128), FileError> {
        let sizes: Option<Vec<usize>> = trim(line).split_whitespace().map(|word| word.parse().ok()).collect();
        let (shape, entries) = match (sizes.as_deref(), banner.is_coordinate) {
            (Some(&[rows, columns, entries]), true) => ([rows, columns], entries as u128),
            (Some(&[rows, columns]), false) => ([rows, columns], banner.symmetry.stored_count(rows, columns)),
            (_, true) => return Err(invalid!("expected the rows, columns and entries, found {}", quote(line))),
            (_, false) => return Err(invalid!("expected the rows and columns, found {}", quote(line))),
        };
        let [rows, columns] = shape;
        if banner.symmetry != Symmetry::General && rows != columns {
            return Err(invalid!("a symmetric matrix must be square, not {rows} x {columns}"));
        }
        let len_bytes = element_count(&shape).saturating_mul(Self::ELEMENT_BYTES as u128);
        reading.claim(len_bytes).map_err(|error| error.at(format_args!("as a dense {rows} x {columns} matrix")))?;
        Ok((Self { banner, shape, bytes: zeroed(len_bytes)?, has_triangle: [false; 2] }, entries))
    }

    fn add_coordinate_entry(&mut self, line: &str) -> Result<(), FileError> {
        let mut words = trim(line).split_whitespace();
        let (row, column, value) = match (words.next(), words.next(), words.next(), words.next()) {
            (Some(row), Some(column), None, _) if self.banner.is_pattern => (row, column, "1"),
            (Some(row), Some(column), Some(value), None) if !self.banner.is_pattern => (row, column, value),
            _ => {
                let form = if self.banner.is_pattern { "a row and a column" } else { "a row, a column and a value" };
                return Err(invalid!("expected {form}, found {}", quote(line)));
            }
        };
        let index = |word: &str, what: &str, len: usize| match word.parse::<usize>() {
            Ok(index) if (1..=len).contains(&index) => Ok(index - 1),
            _ => Err(invalid!("{} is not a {what} from 1 to {len}", quote(word))),
        };
        self.add([index(row, "row", self.shape[0])?, index(column, "column", self.shape[1])?], value)
    }

    /// Array entries run down each column in turn.
    fn add_array_entry(&mut self, line: &str, position: &mut [usize; 2]) -> Result<(), FileError> {
        if trim(line).contains(char::is_whitespace) {
            return Err(invalid!("expected one value a line, column by column, found {}", quote(line)));
        }
        self.add(*position, trim(line))?;
        position[0] += 1;
        if position[0] >= self.shape[0] {
            *position = self.top_of_column(position[1] + 1);
        }
        Ok(())
    }

    fn top_of_column(&self, column: usize) -> [usize; 2] {
        match self.banner.symmetry {
            Symmetry::General => [0, column],
            Symmetry::Symmetric => [column, column],
            Symmetry::Skew => [column + 1, column],
        }
    }

    fn add(&mut self, [row, column]: [usize; 2], text: &str) -> Result<(), FileError> {
        let value = parse_plain(text).ok_or_else(|| invalid!("{} is not a number", quote(text)))?;
        let value = self.banner.dtype.encode(value, &mut [0; Self::ELEMENT_BYTES])?;
        let before = self.accumulate(row, column, value, 1)?;
        if self.banner.symmetry == Symmetry::General || row == column {
            return Ok(());
        }
        self.has_triangle[usize::from(row < column)] = true;
        if self.has_triangle == [true; 2] && before.to_f64() != 0.0 {
            return Err(invalid!("a symmetric file gives this entry in both triangles; make its banner say `general`"));
        }
        self.accumulate(column, row, value, if self.banner.symmetry == Symmetry::Skew { -1 } else { 1 })?;
        Ok(())
    }

    /// Repeated entries add up. Gives the element as it was.
    fn accumulate(&mut self, row: usize, column: usize, value: Number, sign: i8) -> Result<Number, FileError> {
        let slot = &mut self.bytes[(row * self.shape[1] + column) * Self::ELEMENT_BYTES..][..Self::ELEMENT_BYTES];
        let before = self.banner.dtype.decode(slot);
        let sum = match (before, value) {
            (Number::Int(before), Number::Int(value)) => Number::Int(before + i128::from(sign) * value),
            _ => Number::Float(before.to_f64() + f64::from(sign) * value.to_f64()),
        };
        self.banner.dtype.encode(sum, slot)?;
        Ok(before)
    }

    fn into_array(self, name: &str, reading: &mut Reading) -> Result<Array, FileError> {
        let (shape, dtype) = (self.shape.to_vec(), self.banner.dtype);
        if reading.options.dtype.is_none_or(|wanted| wanted == dtype) {
            return Ok(Array::new(name, shape, dtype, self.bytes));
        }
        let packed = Packed { shape, stored: Stored::Plain(dtype), is_big_endian: false, is_column_major: false };
        packed.read(&mut &self.bytes[..], u64::MAX, name, reading)
    }
}

impl Symmetry {
    /// The values in a file of `array` layout.
    fn stored_count(self, rows: usize, columns: usize) -> u128 {
        let (rows, columns) = (rows as u128, columns as u128);
        match self {
            Self::General => rows * columns,
            Self::Symmetric => rows * (rows + 1) / 2,
            Self::Skew => rows * rows.saturating_sub(1) / 2,
        }
    }
}
