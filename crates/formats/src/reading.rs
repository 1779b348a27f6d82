//! What all the arrays of one file share: the size limit and the notes.

use crate::{
    DType, FileError, ReadOptions,
    dtype::Number,
    error::{invalid, list, quote},
};

#[derive(Clone)]
pub(crate) struct Reading<'a> {
    pub options: &'a ReadOptions,
    claimed_bytes: u128,
    notes: Vec<String>,
    /// Values that a narrower float type turned into zero.
    vanished: u64,
    /// Whole numbers that a float type could not hold exactly.
    rounded: u64,
}

impl<'a> Reading<'a> {
    pub fn new(options: &'a ReadOptions) -> Self {
        Self { options, claimed_bytes: 0, notes: Vec::new(), vanished: 0, rounded: 0 }
    }

    /// Counts `bytes` against the size limit.
    pub fn claim(&mut self, bytes: u128) -> Result<(), FileError> {
        self.claimed_bytes = self.claimed_bytes.saturating_add(bytes);
        if self.claimed_bytes <= self.options.max_bytes.into() {
            return Ok(());
        }
        Err(FileError::TooLarge(format!(
            "it needs {} bytes or more, over the size limit of {}; raise the limit if the file is sound",
            self.claimed_bytes, self.options.max_bytes
        )))
    }

    /// Writes `number` to `slot` as a `dtype`, counting what is lost beyond ordinary rounding.
    pub fn store(&mut self, dtype: DType, number: Number, slot: &mut [u8]) -> Result<(), FileError> {
        /// Even f16 holds every whole number up to here.
        const ALWAYS_EXACT: u128 = 2048;
        match (number, dtype.encode(number, slot)?) {
            (Number::Float(given), Number::Float(stored)) if stored == 0.0 && given != 0.0 => self.vanished += 1,
            (Number::Int(given), Number::Float(stored)) if given.unsigned_abs() > ALWAYS_EXACT => {
                self.rounded += u64::from(stored as i128 != given);
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether the array called `name` is to be read.
    pub fn wants(&self, name: &str) -> bool {
        self.options.array.as_ref().is_none_or(|wanted| wanted == name)
    }

    pub fn expect_wanted_among<'n>(&self, names: impl Iterator<Item = &'n str> + Clone) -> Result<(), FileError> {
        match &self.options.array {
            Some(wanted) if !names.clone().any(|name| name == wanted) => {
                Err(invalid!("it has no array {}; it has {}", quote(wanted), list(names)))
            }
            _ => Ok(()),
        }
    }

    pub fn note(&mut self, note: String) {
        self.notes.push(note);
    }

    pub fn into_notes(mut self) -> Vec<String> {
        let dtype = self.options.dtype.unwrap_or(DType::F64);
        if self.vanished > 0 {
            self.notes.push(format!("Values too small for {dtype} became zero: {}.", self.vanished));
        }
        if self.rounded > 0 {
            self.notes.push(format!("Whole numbers with too many digits for {dtype} were rounded: {}.", self.rounded));
        }
        self.notes
    }
}

/// Zeroed memory, or an error where the system refuses it. Pages that stay zero cost nothing natively.
pub(crate) fn zeroed(len_bytes: u128) -> Result<Vec<u8>, FileError> {
    let bytes = usize::try_from(len_bytes).ok().and_then(|len| bytemuck::allocation::try_zeroed_vec(len).ok());
    bytes.ok_or_else(|| out_of_memory(len_bytes))
}

pub(crate) fn out_of_memory(len_bytes: u128) -> FileError {
    FileError::TooLarge(format!("there is not enough memory for its {len_bytes} bytes"))
}
