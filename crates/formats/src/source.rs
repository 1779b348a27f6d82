//! A file's bytes, from the start as often as needed, with gzip undone.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use flate2::read::MultiGzDecoder;

use crate::{FileError, error::invalid, lines::Lines};

/// Deflate cannot expand its input more than this.
pub(crate) const MAX_DEFLATE_RATIO: u64 = 1032;
/// Enough to tell the format by.
const HEAD_BYTES: u64 = 4096;
const BUFFER_BYTES: usize = 64 << 10;

pub(crate) struct Source<F> {
    file: F,
    len_bytes: u64,
    is_gzip: bool,
}

impl<F: Read + Seek> Source<F> {
    pub fn new(mut file: F) -> Result<Self, FileError> {
        let len_bytes = file.seek(SeekFrom::End(0))?;
        let mut source = Self { file, len_bytes, is_gzip: false };
        source.is_gzip = source.head()?.starts_with(&[0x1f, 0x8b]);
        Ok(source)
    }

    /// The contents are no longer than this, so a header that claims more is wrong.
    pub fn most_bytes(&self) -> u64 {
        self.len_bytes.saturating_mul(if self.is_gzip { MAX_DEFLATE_RATIO } else { 1 })
    }

    pub fn head(&mut self) -> io::Result<Vec<u8>> {
        let mut head = Vec::new();
        self.open()?.take(HEAD_BYTES).read_to_end(&mut head)?;
        Ok(head)
    }

    pub fn open(&mut self) -> io::Result<Box<dyn BufRead + '_>> {
        self.file.rewind()?;
        Ok(if self.is_gzip {
            Box::new(BufReader::with_capacity(BUFFER_BYTES, MultiGzDecoder::new(&mut self.file)))
        } else {
            Box::new(BufReader::with_capacity(BUFFER_BYTES, &mut self.file))
        })
    }

    pub fn lines(&mut self) -> io::Result<Lines<'_>> {
        let head = self.head()?;
        Ok(Lines::new(&head, self.open()?))
    }

    /// For the formats that have compression of their own.
    pub fn into_seekable(mut self) -> Result<BufReader<F>, FileError> {
        if self.is_gzip {
            return Err(invalid!("it is compressed twice; run gunzip on it first"));
        }
        self.file.rewind()?;
        Ok(BufReader::with_capacity(BUFFER_BYTES, self.file))
    }
}

/// Reads on to the end, where gzip and zip check their checksums.
pub(crate) fn expect_end(input: &mut dyn Read) -> Result<(), FileError> {
    match input.read(&mut [0])? {
        0 => Ok(()),
        _ => Err(invalid!("more data follows what its header describes; save each array to a file of its own")),
    }
}
