//! Text in any common encoding, as lines with any ending.

use std::io::{self, BufRead, BufReader, Read};

use crate::{FileError, error::invalid};

/// A row of ten million numbers fits. Without a bound, a file with no line ends would be held whole.
pub(crate) const MAX_LINE_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Encoding {
    /// With Latin-1 for any line that is not valid UTF-8, which leaves digits the same in every older code page.
    Utf8,
    Utf16 {
        is_big_endian: bool,
    },
}

impl Encoding {
    pub fn of(head: &[u8]) -> Self {
        match head {
            [0xff, 0xfe, ..] | [1..=0x7f, 0, 1..=0x7f, 0, ..] => Self::Utf16 { is_big_endian: false },
            [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, 1..=0x7f, ..] => Self::Utf16 { is_big_endian: true },
            _ => Self::Utf8,
        }
    }
}

pub(crate) struct Lines<'a> {
    input: Box<dyn BufRead + 'a>,
    raw: Vec<u8>,
    is_after_cr: bool,
    /// The number of the line last read, from 1.
    pub number: u64,
}

impl<'a> Lines<'a> {
    /// `head` is a copy of the start of `input`.
    pub fn new(head: &[u8], input: Box<dyn BufRead + 'a>) -> Self {
        let input = match Encoding::of(head) {
            Encoding::Utf8 => input,
            Encoding::Utf16 { is_big_endian } => Box::new(BufReader::new(Utf16 { input, is_big_endian })),
        };
        Self { input, raw: Vec::new(), is_after_cr: false, number: 0 }
    }

    /// Replaces `line` with the next one, without its ending or a byte-order mark. False at the end.
    pub fn next(&mut self, line: &mut String) -> Result<bool, FileError> {
        line.clear();
        if !self.read_raw()? {
            return Ok(false);
        }
        self.number += 1;
        let raw = self.raw.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.raw);
        match str::from_utf8(raw) {
            Ok(text) => line.push_str(text),
            Err(_) => line.extend(raw.iter().map(|&byte| char::from(byte))),
        }
        Ok(true)
    }

    fn read_raw(&mut self) -> Result<bool, FileError> {
        self.raw.clear();
        if std::mem::take(&mut self.is_after_cr) && self.input.fill_buf()?.first() == Some(&b'\n') {
            self.input.consume(1);
        }
        loop {
            let buffer = self.input.fill_buf()?;
            if buffer.is_empty() {
                return Ok(!self.raw.is_empty());
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let len = end.unwrap_or(buffer.len());
            if self.raw.len() + len > MAX_LINE_BYTES {
                return Err(invalid!("line {} is longer than {MAX_LINE_BYTES} bytes", self.number + 1));
            }
            self.raw.extend_from_slice(&buffer[..len]);
            if end.is_some() {
                self.is_after_cr = buffer[len] == b'\r';
                self.input.consume(len + 1);
                return Ok(true);
            }
            self.input.consume(len);
        }
    }
}

/// Without the white space around it, and the zero-width marks and padding that exports leave.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(|char: char| char.is_whitespace() || matches!(char, '\0' | '\u{1a}' | '\u{200b}' | '\u{feff}'))
}

/// UTF-16 as UTF-8. It is read only through a `BufReader`, whose buffer has room for any character.
struct Utf16<'a> {
    input: Box<dyn BufRead + 'a>,
    is_big_endian: bool,
}

impl Utf16<'_> {
    fn unit(&mut self) -> io::Result<u16> {
        let mut pair = [0; 2];
        self.input.read_exact(&mut pair)?;
        Ok(if self.is_big_endian { u16::from_be_bytes(pair) } else { u16::from_le_bytes(pair) })
    }
}

impl Read for Utf16<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const LONGEST_CHAR_BYTES: usize = 4;
        let mut len = 0;
        while buffer.len() - len >= LONGEST_CHAR_BYTES && !self.input.fill_buf()?.is_empty() {
            let first = self.unit()?;
            let second = if (0xd800..0xdc00).contains(&first) { self.unit()? } else { 0 };
            let Some(Ok(char)) = char::decode_utf16([first, second]).next() else {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "invalid UTF-16"));
            };
            len += char.encode_utf8(&mut buffer[len..]).len();
        }
        Ok(len)
    }
}
