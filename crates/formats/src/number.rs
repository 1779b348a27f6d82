//! Numbers as people and programs write them.

use crate::{DecimalMark, dtype::Number};

/// Spreadsheets take "-inf" for a formula, and every parser takes this for the same value.
pub(crate) const MINUS_INFINITY: &str = "-1e999";

/// What a cell says.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Parsed {
    /// The same with either decimal mark.
    Plain(Number),
    /// A number only if this is the decimal mark.
    Marked(Number, DecimalMark),
    /// Like "1,234": `fraction` if `mark` is the decimal mark, and `whole` if it groups thousands.
    Ambiguous { mark: DecimalMark, fraction: Number, whole: Number },
}

/// A number with a decimal point and no grouping, as programs write them.
pub(crate) fn parse_plain(text: &str) -> Option<Number> {
    if let Ok(int) = text.parse::<i64>() {
        return Some(if int == 0 && text.starts_with('-') { Number::Float(-0.0) } else { Number::Int(int.into()) });
    }
    match text.parse::<f64>() {
        Ok(float) if float.abs() < 2f64.powi(53) || float.is_nan() => Some(Number::Float(float)),
        Ok(float) if float.is_finite() => Some(text.parse().map_or(Number::Float(float), Number::Int)),
        // Digits that overflow are not a way to write infinity.
        Ok(float) => (text == MINUS_INFINITY || text.ends_with(['f', 'F', 'y', 'Y'])).then_some(Number::Float(float)),
        // The typographic minus, and Fortran's double-precision exponent.
        Err(_) if text.contains('\u{2212}') => parse_plain(&text.replace('\u{2212}', "-")),
        Err(_) if ["D+", "D-", "d+", "d-"].iter().any(|exponent| text.contains(exponent)) => {
            parse_plain(&text.replace(['D', 'd'], "e"))
        }
        Err(_) => None,
    }
}

/// A number with either decimal mark, and perhaps with its thousands grouped.
pub(crate) fn parse(text: &str) -> Option<Parsed> {
    let with_point = parse_plain(text);
    if let Some(number) = with_point {
        let Some(point) = text.bytes().position(|byte| byte == b'.') else { return Some(Parsed::Plain(number)) };
        if text.len() - point != 4 {
            return Some(Parsed::Marked(number, DecimalMark::Point));
        }
    }
    match (with_point.or_else(|| parse_with(text, '.', ',')), parse_with(text, ',', '.')) {
        (Some(point), Some(comma)) if point == comma => Some(Parsed::Plain(point)),
        (Some(point), Some(comma)) => Some(match text.contains('.') {
            true => Parsed::Ambiguous { mark: DecimalMark::Point, fraction: point, whole: comma },
            false => Parsed::Ambiguous { mark: DecimalMark::Comma, fraction: comma, whole: point },
        }),
        (Some(point), None) => Some(Parsed::Marked(point, DecimalMark::Point)),
        (None, Some(comma)) => Some(Parsed::Marked(comma, DecimalMark::Comma)),
        (None, None) => None,
    }
}

fn parse_with(text: &str, decimal: char, thousands: char) -> Option<Number> {
    let (whole, fraction) = text.split_at(text.find(decimal).unwrap_or(text.len()));
    if fraction.contains(thousands) {
        return None;
    }
    let digits = whole.trim_start_matches(['-', '+', '\u{2212}']);
    let separator = digits.chars().find(|&char| char == thousands || " '\u{2019}\u{a0}\u{2009}\u{202f}".contains(char));
    let mut plain = match separator {
        Some(separator) if is_grouped(digits, separator) => whole.replace(separator, ""),
        Some(_) => return None,
        None => whole.to_owned(),
    };
    if let Some(fraction) = fraction.strip_prefix(decimal) {
        plain.extend([".", fraction]);
    }
    parse_plain(&plain)
}

fn is_grouped(digits: &str, separator: char) -> bool {
    let is_group = |(index, group): (usize, &str)| {
        let fits =
            if index == 0 { (1..=3).contains(&group.len()) && !group.starts_with('0') } else { group.len() == 3 };
        fits && group.bytes().all(|byte| byte.is_ascii_digit())
    };
    digits.split(separator).enumerate().all(is_group)
}
