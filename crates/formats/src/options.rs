//! What the user can say about a file.

use std::{convert::Infallible, str::FromStr};

use serde::Deserialize;

use crate::DType;

/// The default size limit. A page has 4 GiB of address space, which must also hold the job.
pub const DEFAULT_MAX_BYTES: u64 = if cfg!(target_arch = "wasm32") { 1 << 30 } else { 8 << 30 };

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReadOptions {
    /// The type to convert to. Without it a binary file keeps its own, and a table gives f64.
    pub dtype: Option<DType>,
    /// The one array to take from an .npz or safetensors file.
    pub array: Option<String>,
    /// The columns to keep, in this order; all if empty.
    pub columns: Vec<Column>,
    pub delimiter: Option<Delimiter>,
    pub decimal: Option<DecimalMark>,
    /// Whether a table's first row holds names. Without it, the rows above the data are found by their text.
    pub header: Option<bool>,
    /// Lines to pass over at the top of a table.
    pub skip_lines: u64,
    /// What an empty or "n/a" cell stands for. Without it, one is an error.
    pub missing: Option<f64>,
    /// The most bytes that the arrays may take together.
    pub max_bytes: u64,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            dtype: None,
            array: None,
            columns: Vec::new(),
            delimiter: None,
            decimal: None,
            header: None,
            skip_lines: 0,
            missing: None,
            max_bytes: DEFAULT_MAX_BYTES,
        }
    }
}

/// One column or a run of them. Numbers count from 1.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(untagged, expecting = "a column's name, its number from 1, or a range such as \"1-64\"")]
pub enum Column {
    Number(usize),
    /// A name in the header. Failing that, a number or a range: "3", "1-64" or "2-".
    Text(String),
}

impl FromStr for Column {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self::Text(text.to_owned()))
    }
}

/// What separates a table's cells. A space stands for any run of spaces and tabs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Delimiter(pub(crate) u8);

impl Delimiter {
    pub(crate) const COMMA: Self = Self(b',');
    pub(crate) const SEMICOLON: Self = Self(b';');
    pub(crate) const TAB: Self = Self(b'\t');
    pub(crate) const BAR: Self = Self(b'|');
    pub(crate) const SPACES: Self = Self(b' ');
}

impl FromStr for Delimiter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.as_bytes() {
            b"tab" | b"\\t" | b"\t" => Ok(Self::TAB),
            b"space" | b" " => Ok(Self::SPACES),
            &[byte] if byte.is_ascii_punctuation() && !b"\".+-".contains(&byte) => Ok(Self(byte)),
            _ => Err(format!("{text:?} cannot be a delimiter; give one punctuation mark, \"tab\" or \"space\"")),
        }
    }
}

impl TryFrom<String> for Delimiter {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum DecimalMark {
    #[serde(rename = ".", alias = "point")]
    Point,
    #[serde(rename = ",", alias = "comma")]
    Comma,
}

impl FromStr for DecimalMark {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "." | "point" => Ok(Self::Point),
            "," | "comma" => Ok(Self::Comma),
            _ => Err(format!("{text:?} cannot be a decimal mark; give \".\" or \",\"")),
        }
    }
}
