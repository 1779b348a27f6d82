//! From WGSL text to a valid naga module, with errors at their line and column.

use std::{error::Error, fmt::Display};

use naga::{
    Block, Expression, Module, Span, Statement,
    front::wgsl::ParseError,
    valid::{Capabilities, ModuleInfo, ValidationFlags, Validator},
};
use tabswarm_protocol::{ErrorCode, SwarmError, limits::MAX_WGSL_BYTES};

use crate::{
    LIBRARY,
    analysis::{Expr, blocks},
    depth,
};

/// naga has no `subgroupElect`. The lowest active invocation is the one with none before it.
const SUBGROUP_ELECT: &str = "\nfn subgroupElect() -> bool { return subgroupExclusiveAdd(1u) == 0u; }\n";

pub(crate) fn parse(source: &str) -> Result<Module, SwarmError> {
    if source.len() > MAX_WGSL_BYTES {
        let message = format!(
            "the shader has {} bytes, and the limit is {MAX_WGSL_BYTES}; move its tables into bindings",
            source.len()
        );
        return Err(SwarmError::new(ErrorCode::LimitExceeded, message));
    }
    depth::check_text(source)?;
    // Two standard things are unknown to naga. Its parser says where they are, and each is mended once.
    let mut text = source.to_owned();
    let (mut has_directive, mut has_elect) = (false, false);
    let mut module = loop {
        let error = match naga::front::wgsl::parse_str(&text) {
            Ok(module) => break module,
            Err(error) => error,
        };
        let place = error.labels().next().and_then(|(span, _)| span.to_range()).unwrap_or_default();
        match text.get(place.clone()) {
            Some("subgroups") if !has_directive && error.message().contains("enable-extension") => {
                // naga has the functions without the directive. What a kernel needs is read from its code.
                text.replace_range(place, "f16      ");
                has_directive = true;
            }
            Some("subgroupElect") if !has_elect => {
                text.push_str(SUBGROUP_ELECT);
                has_elect = true;
            }
            _ => return Err(syntax_error(source, &error)),
        }
    };
    depth::check_types(&module)?;
    for (_, function) in module.functions.iter_mut() {
        if let Some(result) = &function.result {
            let zero = function.expressions.append(Expression::ZeroValue(result.ty), Span::UNDEFINED);
            mend_returns(&mut function.body, zero);
        }
    }
    validate(source, &module)?;
    Ok(module)
}

/// WGSL lets a function end in a loop that only `return` leaves. naga adds a bare `return` after it, and then objects.
fn mend_returns(block: &mut Block, zero: Expr) {
    match &mut block[..] {
        [.., Statement::Loop { body, break_if: None, .. }, Statement::Return { value }] if !has_break(body) => {
            value.get_or_insert(zero);
        }
        [.., Statement::Block(inner)] => mend_returns(inner, zero),
        [.., Statement::If { accept, reject, .. }] => {
            [accept, reject].into_iter().for_each(|inner| mend_returns(inner, zero))
        }
        [.., Statement::Switch { cases, .. }] => cases.iter_mut().for_each(|case| mend_returns(&mut case.body, zero)),
        _ => {}
    }
}

fn has_break(body: &Block) -> bool {
    body.iter().any(|statement| match statement {
        Statement::Break => true,
        Statement::Loop { .. } | Statement::Switch { .. } => false,
        _ => blocks(statement).into_iter().any(has_break),
    })
}

pub(crate) fn validate(source: &str, module: &Module) -> Result<ModuleInfo, SwarmError> {
    let capabilities = Capabilities::default() | Capabilities::SHADER_FLOAT16 | Capabilities::SUBGROUP;
    Validator::new(ValidationFlags::all(), capabilities).validate(module).map_err(|error| {
        let narrowest = error.spans().map(|&(span, _)| span).filter(Span::is_defined).last();
        error_at(ErrorCode::InvalidShader, source, narrowest.unwrap_or_default(), with_causes(error.as_inner()))
    })
}

/// `error`'s message, and those of its causes.
pub(crate) fn with_causes(error: &dyn Error) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// An error at `span` of `source`, where that is a place in it.
pub(crate) fn error_at(code: ErrorCode, source: &str, span: Span, message: impl Display) -> SwarmError {
    let Some(before) = span.to_range().and_then(|range| source.get(..range.start)) else {
        return SwarmError::new(code, message.to_string());
    };
    let line = before.split('\n').count() as u32;
    let column = before.rsplit('\n').next().unwrap_or_default().encode_utf16().count() as u32 + 1;
    SwarmError::new(code, format!("line {line}, column {column}: {message}")).at(line, column)
}

fn syntax_error(source: &str, error: &ParseError) -> SwarmError {
    let own_len = source.strip_suffix(LIBRARY).unwrap_or(source).len();
    let is_own = |span: Span| span.to_range().is_some_and(|range| range.start <= own_len);
    let own = error.labels().find(|&(span, _)| is_own(span));
    let (span, label) = own.or(error.labels().next()).unwrap_or_default();

    let mut message = error.message().to_owned();
    if !label.is_empty() && !message.contains(label) {
        message += &format!(" ({label})");
    }
    let word = span.to_range().and_then(|range| source.get(range)).unwrap_or_default();
    let is_in_library = ["fn", "struct"].iter().any(|keyword| {
        LIBRARY.contains(&format!("\n{keyword} {word}(")) || LIBRARY.contains(&format!("\n{keyword} {word} "))
    });
    if is_in_library && own_len == source.len() {
        message += &format!("; to use tabswarm's `{word}`, set `library: true`");
    } else if is_in_library && error.labels().any(|(span, _)| !is_own(span)) {
        message += &format!("; tabswarm's library also defines `{word}`");
    }
    error_at(ErrorCode::InvalidShader, source, span, message)
}
