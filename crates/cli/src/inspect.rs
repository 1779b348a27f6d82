//! `tabswarm inspect`.

use std::path::PathBuf;

use clap::Args;
use serde_json::{Value, json};
use tabswarm_formats::{Array, DType};

use crate::{
    console::{Console, one_line},
    failure::{Result, unreadable},
    files::Reading,
};

/// Enough values to see that the first row was read, and read the right way round.
const FIRST_VALUES: usize = 6;

#[derive(Args)]
pub struct Flags {
    /// An .npy, .npz, safetensors, Matrix Market, CSV or PNG file, gzipped or not
    file: PathBuf,
    /// Convert to this type, such as f32 or u32, as a shader's input would be
    #[arg(long, value_name = "TYPE")]
    dtype: Option<DType>,
    #[command(flatten)]
    reading: Reading,
}

pub fn show(flags: Flags, console: &Console) -> Result<()> {
    let contents = tabswarm_formats::read_path(&flags.file, &flags.reading.options(flags.dtype))
        .map_err(|error| unreadable(&flags.file, error))?;
    let (arrays, mut lines): (Vec<_>, Vec<_>) = contents.arrays.iter().map(describe).unzip();
    lines.insert(0, format!("{}: {}", flags.file.display(), contents.format));
    lines.extend(contents.notes.iter().map(|note| format!("note: {note}")));
    console.print(json!({ "format": contents.format, "arrays": arrays, "notes": contents.notes }), lines.join("\n"));
    Ok(())
}

fn describe(array: &Array) -> (Value, String) {
    let (mut sum, mut min, mut max, mut non_finite) = (0.0, f64::NAN, f64::NAN, 0u64);
    for value in array.values() {
        (sum, min, max) = (sum + value, min.min(value), max.max(value));
        non_finite += u64::from(!value.is_finite());
    }
    let first: Vec<_> = array.values().take(FIRST_VALUES).collect();
    let json = json!({
        "name": array.name,
        "shape": array.shape,
        "dtype": array.dtype,
        "sum": number(sum),
        "min": number(min),
        "max": number(max),
        "nonFinite": non_finite,
        "first": first.iter().copied().map(number).collect::<Vec<_>>(),
        "columns": array.columns,
    });
    let mut text = format!("{}: {:?} {}", one_line(&array.name), array.shape, array.dtype);
    text += &format!("\n  sum {sum:?}, min {min:?}, max {max:?}\n  starts {first:?}");
    if non_finite > 0 {
        text += &format!("\n  NaN or infinite: {non_finite}");
    }
    if !array.columns.is_empty() {
        text += &format!("\n  columns {}", one_line(&array.columns.join(", ")));
    }
    (json, text)
}

/// JSON has no NaN or infinity, so those are strings, spelled as JavaScript does.
pub fn number(value: f64) -> Value {
    match value {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ if value.is_nan() => "NaN".into(),
        _ => value.into(),
    }
}
