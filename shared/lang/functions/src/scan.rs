//! Reading text from its front, as the parsers of formats, patterns, durations and CSV do.

/// Removes the leading characters that pass the test, and returns them.
pub fn take_while<'a>(text: &mut &'a str, test: impl Fn(char) -> bool) -> &'a str {
    let taken;
    (taken, *text) = text.split_at(text.find(|c| !test(c)).unwrap_or(text.len()));
    taken
}
