//! Lays a file of native syntax out in the canonical style. Line breaks stay where the author put them: only
//! the spaces in a line change, and a few spellings of old releases.

mod layout;
mod respell;
mod scan;
mod spacing;

#[cfg(test)]
mod tests;

use nigari_value::{ArcStr, Diagnostic, Diagnostics, Span};

use crate::respell::Unwrap;
use crate::scan::{Kind, Token};

/// The canonical form of a file, or its syntax errors, which point into [`readable`]`(source)`.
pub fn format(file: &ArcStr, source: &[u8]) -> Result<Vec<u8>, Diagnostics> {
    let text = readable(source);
    nigari_lang::parse_native(file, &text)?;
    let (tokens, trailing_blanks) = scan::tokens(&text, source);
    check_encoding(file, source, &tokens)?;
    let laid_out = |unwrap| {
        let mut result = layout::lines(&respell::file(&tokens, unwrap));
        result.resize(result.len() + trailing_blanks, b' ');
        result
    };
    let result = laid_out(Unwrap::Yes);
    // A few expressions, such as `(a)` and `+ (b)` on two lines, hold together only inside `"${ }"`.
    let sound = result == source || nigari_lang::parse_native(file, &readable(&result)).is_ok();
    Ok(if sound { result } else { laid_out(Unwrap::No) })
}

/// The source with a question mark for each byte that is not UTF-8, as comments may have. Offsets stay.
pub fn readable(source: &[u8]) -> String {
    let mut text = String::with_capacity(source.len());
    for chunk in source.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| '?'));
    }
    text
}

fn check_encoding(file: &ArcStr, source: &[u8], tokens: &[Token<'_>]) -> Result<(), Diagnostic> {
    if str::from_utf8(source).is_ok() {
        return Ok(());
    }
    let mut code = tokens.iter().filter(|token| !matches!(token.kind, Kind::LineComment | Kind::Comment));
    match code.find_map(|token| Some(token.start + str::from_utf8(&token.text).err()?.valid_up_to())) {
        None => Ok(()),
        Some(offset) => {
            let detail = "This is not valid UTF-8. Save the file in the UTF-8 encoding.";
            let span = Span::new(file, offset as u32, offset as u32 + 1);
            Err(Diagnostic::error("Invalid character encoding", detail).at(&span))
        }
    }
}
