//! Reading inputs and writing outputs, for every command.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use bytesize::ByteSize;
use clap::Args;
use serde::Deserialize;
use tabswarm_formats::{
    Array, ArrayView, Column, DEFAULT_MAX_BYTES, DType, DecimalMark, Delimiter, FileError, ReadOptions, StagedFiles,
};

use crate::{
    console::Console,
    failure::{Result, internal, invalid, unreadable, unwritable},
};

/// How to read a file. These are flags, and also keys of a binding in a job file.
#[derive(Debug, Clone, Default, PartialEq, Args, Deserialize)]
#[command(next_help_heading = "Reading", about = None, long_about = None)]
#[serde(default, deny_unknown_fields)]
pub struct Reading {
    /// The array to take from an .npz or safetensors file
    #[arg(long, value_name = "NAME")]
    pub array: Option<String>,
    /// The columns to keep: names, numbers from 1, or ranges such as 1-64
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    pub columns: Vec<Column>,
    /// What separates cells: a punctuation mark, "tab" or "space"
    #[arg(long, value_name = "MARK")]
    delimiter: Option<Delimiter>,
    /// The decimal mark: "." or ","
    #[arg(long, value_name = "MARK")]
    decimal: Option<DecimalMark>,
    /// Whether a table's first row holds names
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    header: Option<bool>,
    /// Lines to pass over at the top of a table
    #[arg(long, value_name = "N")]
    skip_lines: Option<u64>,
    /// The value of an empty or "n/a" cell, such as 0 or nan
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    missing: Option<f64>,
    /// The most memory that one file's arrays may take [default: 8GiB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_bytes: Option<u64>,
}

impl Reading {
    pub const KEYS: [&str; 8] =
        ["array", "columns", "delimiter", "decimal", "header", "skip_lines", "missing", "max_bytes"];

    pub fn options(&self, dtype: Option<DType>) -> ReadOptions {
        ReadOptions {
            dtype,
            array: self.array.clone(),
            columns: self.columns.clone(),
            delimiter: self.delimiter,
            decimal: self.decimal,
            header: self.header,
            skip_lines: self.skip_lines.unwrap_or(0),
            missing: self.missing,
            max_bytes: self.max_bytes.unwrap_or(DEFAULT_MAX_BYTES),
        }
    }

    /// The one array in `path`. The reader's notes are shown.
    pub fn read(&self, path: &Path, dtype: DType, console: &Console) -> Result<Array> {
        let array = tabswarm_formats::read_path(path, &self.options(Some(dtype))).and_then(|contents| {
            contents.notes.iter().for_each(|note| console.remark(format_args!("{}: {note}", path.display())));
            contents.into_only()
        });
        array.map_err(|error| unreadable(path, error))
    }
}

/// Bytes from text such as "512MB" or "2GiB".
pub fn size(text: &str) -> std::result::Result<u64, String> {
    text.parse::<ByteSize>().map(|size| size.0).map_err(|_| "expected a size such as 512MB or 2GiB".to_owned())
}

/// A text file in UTF-8, without the byte-order mark that some editors add.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).map_err(|error| unreadable(path, FileError::Io(error)))?;
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text =
        text.ok_or_else(|| invalid(format_args!("{}: it is not UTF-8 text; save it as UTF-8", path.display())))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// What a file's extension asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Npy,
    Csv,
    Png,
    Json,
    /// Bytes as the shader lays them out.
    Raw,
}

impl Kind {
    const EXTENSIONS: [(Self, &str); 5] =
        [(Self::Npy, "npy"), (Self::Csv, "csv"), (Self::Png, "png"), (Self::Json, "json"), (Self::Raw, "bin")];

    pub fn of(path: &Path, allowed: &[Self]) -> Result<Self> {
        let choices = || Self::EXTENSIONS.into_iter().filter(|(kind, _)| allowed.contains(kind));
        let extension = path.extension().unwrap_or_default();
        choices().find(|(_, name)| extension.eq_ignore_ascii_case(name)).map(|(kind, _)| kind).ok_or_else(|| {
            let names: Vec<_> = choices().map(|(_, name)| format!(".{name}")).collect();
            invalid(format_args!("{}: this output's name must end in {}", path.display(), names.join(" or ")))
        })
    }

    pub fn write(self, out: &mut dyn Write, array: ArrayView) -> io::Result<()> {
        match self {
            Self::Npy => tabswarm_formats::write_npy(out, array),
            Self::Csv => tabswarm_formats::write_csv(out, array),
            Self::Png => tabswarm_formats::write_png(out, array),
            Self::Raw | Self::Json => out.write_all(array.bytes),
        }
    }
}

/// Finds out before the work, not after it, that its result has nowhere to go.
pub fn check_writable(path: &Path) -> Result<()> {
    StagedFiles::default().stage(path, |_| Ok(())).map(drop).map_err(|error| unwritable(path, error))
}

/// Runs slow work where it cannot delay a signal.
pub async fn in_background<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(internal)?
}
