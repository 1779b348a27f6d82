//! Keeps a shader from overflowing the stack, which no error can report.
//!
//! naga recurses over the operators of an expression, the links of an `else if` chain and the declarations that depend
//! on each other. Their depth is estimated here from punctuation alone, and never too low.

use naga::{Module, Span, TypeInner};
use tabswarm_protocol::{ErrorCode, SwarmError};

use crate::parse::error_at;

/// Twice the nesting that WGSL promises, and well within a page's 1 MiB of stack.
const MAX_DEPTH: usize = 256;
const MAX_DECLARATIONS: usize = 2000;
/// WGSL promises 15.
const MAX_TYPE_DEPTH: usize = 64;

/// What lies between a pair of brackets.
#[derive(Default)]
struct Group {
    /// The operators and `else`s since the last separator.
    links: usize,
    /// The `.` and `[` since the last operator.
    accesses: usize,
    /// The depth of the deepest operand since the last separator.
    deepest_operand: usize,
    /// The depth of the deepest part before that separator.
    deepest_part: usize,
}

impl Group {
    fn depth(&self) -> usize {
        self.deepest_part.max(self.links + self.accesses + self.deepest_operand)
    }

    fn link(&mut self) {
        self.deepest_operand = self.deepest_operand.max(std::mem::take(&mut self.accesses));
        self.links += 1;
    }

    fn separate(&mut self) {
        *self = Self { deepest_part: self.depth(), ..Self::default() };
    }
}

pub(crate) fn check_text(source: &str) -> Result<(), SwarmError> {
    let (mut group, mut outer) = (Group::default(), Vec::<Group>::new());
    let (mut declarations, mut follows_block) = (0, false);
    let mut rest = skip_blanks(source);
    while let Some(first) = rest.chars().next() {
        let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        let len =
            if is_word(first) { rest.find(|letter| !is_word(letter)).unwrap_or(rest.len()) } else { first.len_utf8() };
        let token = &rest[..len];
        if std::mem::replace(&mut follows_block, token == "}") && token != "else" {
            group.separate();
        }
        match token {
            "(" | "[" | "{" => {
                group.accesses += usize::from(token == "[");
                outer.push(std::mem::take(&mut group));
            }
            ")" | "]" | "}" => {
                let inner = std::mem::replace(&mut group, outer.pop().unwrap_or_default());
                group.deepest_operand = group.deepest_operand.max(inner.depth() + 1);
            }
            ";" | "," => group.separate(),
            "." => group.accesses += 1,
            "else" | "+" | "-" | "*" | "/" | "%" | "&" | "|" | "^" | "<" | ">" | "~" | "!" => group.link(),
            _ => {}
        }
        declarations += usize::from(outer.is_empty() && matches!(token, ";" | "}"));

        let offset = (source.len() - rest.len()) as u32;
        let fail =
            |problem: String| Err(error_at(ErrorCode::LimitExceeded, source, Span::new(offset, offset + 1), problem));
        if outer.len() + group.depth() > MAX_DEPTH {
            return fail(format!(
                "the shader nests or chains over {MAX_DEPTH} deep; break it up with `let` or `switch`"
            ));
        }
        if declarations > MAX_DECLARATIONS {
            return fail(format!(
                "the shader has over {MAX_DECLARATIONS} declarations; gather its constants in arrays"
            ));
        }
        rest = skip_blanks(&rest[len..]);
    }
    Ok(())
}

/// A type comes after the types that it holds.
pub(crate) fn check_types(module: &Module) -> Result<(), SwarmError> {
    let mut depths = Vec::new();
    for (_, ty) in module.types.iter() {
        depths.push(match ty.inner {
            TypeInner::Array { base, .. } | TypeInner::Pointer { base, .. } => depths[base.index()] + 1,
            TypeInner::Struct { ref members, .. } => {
                members.iter().map(|member| depths[member.ty.index()] + 1).max().unwrap_or(0)
            }
            _ => 0,
        });
    }
    if depths.iter().all(|&depth| depth <= MAX_TYPE_DEPTH) {
        return Ok(());
    }
    Err(SwarmError::new(
        ErrorCode::LimitExceeded,
        format!("the shader nests types more than {MAX_TYPE_DEPTH} deep; flatten them"),
    ))
}

/// What follows any white space and comments. Block comments nest.
fn skip_blanks(mut text: &str) -> &str {
    const LINE_BREAKS: [char; 7] = ['\n', '\u{b}', '\u{c}', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
    let mut open_comments = 0;
    loop {
        let mut letters = text.chars();
        text = match (text.get(..2), letters.next()) {
            (Some("/*"), _) => {
                open_comments += 1;
                &text[2..]
            }
            (Some("*/"), _) if open_comments > 0 => {
                open_comments -= 1;
                &text[2..]
            }
            (Some("//"), _) if open_comments == 0 => &text[text.find(LINE_BREAKS).unwrap_or(text.len())..],
            (_, Some(letter))
                if open_comments > 0 || letter.is_whitespace() || matches!(letter, '\u{200e}' | '\u{200f}') =>
            {
                letters.as_str()
            }
            _ => return text,
        };
    }
}
