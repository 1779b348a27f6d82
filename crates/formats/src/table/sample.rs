//! The top of a table, split by the delimiter that suits it best.

use std::io::{Read, Seek};

use super::rows::{Row, Rows};
use crate::{DecimalMark, Delimiter, FileError, ReadOptions, error::invalid, number, source::Source};

/// Far more than any title block. The rest of the file is checked against what these rows show.
const SAMPLE_ROWS: usize = 200;
/// Very wide rows end the sample early, once there is a header's worth and a little data.
const SAMPLE_BYTES: usize = 256 << 10;
const LEAST_SAMPLE_ROWS: usize = 4;

/// In order of preference: the rarer a mark is inside cells, the surer it is to be the delimiter.
const DELIMITERS: [Delimiter; 5] =
    [Delimiter::TAB, Delimiter::SEMICOLON, Delimiter::BAR, Delimiter::COMMA, Delimiter::SPACES];

pub(super) struct Sample {
    pub delimiter: Delimiter,
    /// Without comments, but for the last of each run of them, which may be a header.
    pub rows: Vec<Row>,
}

impl Sample {
    pub fn take(source: &mut Source<impl Read + Seek>, options: &ReadOptions) -> Result<Self, FileError> {
        let (stated, skip_lines) = match excel_hint(source)? {
            Some(hinted) => (options.delimiter.or(Some(hinted)), options.skip_lines.max(1)),
            None => (options.delimiter, options.skip_lines),
        };
        if let Some(delimiter) = stated {
            return Self::split_by(source, delimiter, skip_lines);
        }
        let mut best: Option<(_, Self)> = None;
        for delimiter in DELIMITERS {
            // A quote can be left open under the wrong delimiter alone. Under the right one, the reader reports it.
            let sample = match Self::split_by(source, delimiter, skip_lines) {
                Err(error)
                    if delimiter == Delimiter::COMMA && best.as_ref().is_none_or(|(fit, _)| *fit == (0, 0, 0)) =>
                {
                    return Err(error);
                }
                Err(_) => continue,
                Ok(sample) => sample,
            };
            let fit = sample.fit(options);
            if best.as_ref().is_none_or(|(best_fit, _)| fit > *best_fit) {
                best = Some((fit, sample));
            }
        }
        best.map(|(_, sample)| sample).ok_or_else(|| invalid!("it cannot be split into rows"))
    }

    pub fn content(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| !row.is_comment)
    }

    fn split_by(
        source: &mut Source<impl Read + Seek>,
        delimiter: Delimiter,
        skip_lines: u64,
    ) -> Result<Self, FileError> {
        let mut reader = Rows::new(source.lines()?, delimiter, skip_lines)?;
        let (mut rows, mut row, mut len_bytes) = (Vec::<Row>::new(), Row::default(), 0);
        while rows.len() < if len_bytes < SAMPLE_BYTES { SAMPLE_ROWS } else { LEAST_SAMPLE_ROWS }
            && reader.next(&mut row)?
        {
            rows.pop_if(|last| last.is_comment && row.is_comment);
            len_bytes += if row.is_comment { 0 } else { row.len_bytes() };
            rows.push(row.clone());
        }
        Ok(Self { delimiter, rows })
    }

    /// Higher is better: rows split wholly into numbers, then the bytes of numbers in split rows, then single numbers.
    fn fit(&self, options: &ReadOptions) -> (usize, usize, usize) {
        let (mut whole_rows, mut number_bytes, mut single_numbers) = (0, 0, 0);
        for row in self.content() {
            let filled = row.cells().filter(|cell| !cell.is_empty()).count();
            let numbers: Vec<_> = row.cells().filter(|cell| number::parse(cell).is_some()).collect();
            if row.len() == 1 {
                single_numbers += numbers.len();
                continue;
            }
            whole_rows += usize::from(numbers.len() == filled);
            number_bytes += numbers.iter().map(|cell| cell.len()).sum::<usize>();
        }
        match self.delimiter {
            // Spaces find numbers in any title or label, so those count only where nothing else gives any.
            Delimiter::SPACES => (whole_rows, 0, usize::from(number_bytes > 0)),
            // Where the comma is known to be decimal, it delimits only beside quoted cells.
            Delimiter::COMMA if options.decimal == Some(DecimalMark::Comma) => (0, 0, usize::from(number_bytes > 0)),
            _ => (whole_rows, number_bytes, single_numbers),
        }
    }
}

/// The delimiter that a first line such as "sep=;" gives.
fn excel_hint(source: &mut Source<impl Read + Seek>) -> Result<Option<Delimiter>, FileError> {
    let mut line = String::new();
    source.lines()?.next(&mut line)?;
    Ok(line.trim_matches('"').strip_prefix("sep=").and_then(|hint| hint.parse().ok()))
}
