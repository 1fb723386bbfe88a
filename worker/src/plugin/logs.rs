//! Turns what a plugin prints into lines of nigari's log, at the level that `TF_LOG_PROVIDER` or `TF_LOG` asks for.

use std::fmt::Write;
use std::sync::Arc;

use serde_json::{Map, Value};
use tracing::Level;

use crate::site::Site;

#[derive(Clone)]
pub(super) struct Logs {
    provider: Arc<str>,
    /// The most detailed level that is shown, if any is.
    wanted: Option<Level>,
}

impl Logs {
    pub fn new(provider: &str, site: &Site) -> Self {
        let asked = site.var("TF_LOG_PROVIDER").or_else(|| site.var("TF_LOG"));
        // As in OpenTofu, any word that is not a level means everything.
        let wanted = asked.filter(|word| !word.eq_ignore_ascii_case("off"));
        Self { provider: provider.into(), wanted: wanted.map(|word| level(&word).unwrap_or(Level::TRACE)) }
    }

    pub fn are_off(&self) -> bool {
        self.wanted.is_none()
    }

    pub fn show(&self, line: &str) {
        let Some(wanted) = self.wanted else { return };
        let (provider, (level, text)) = (&*self.provider, read(line));
        match level {
            _ if level > wanted => {}
            Level::ERROR => tracing::error!(target: "provider", provider, "{text}"),
            Level::WARN => tracing::warn!(target: "provider", provider, "{text}"),
            Level::INFO => tracing::info!(target: "provider", provider, "{text}"),
            Level::DEBUG => tracing::debug!(target: "provider", provider, "{text}"),
            _ => tracing::trace!(target: "provider", provider, "{text}"),
        }
    }
}

/// Log records may hold anything that the provider was sent; a crash report is plain text.
pub(super) fn is_record(line: &str) -> bool {
    line.starts_with("{\"@") || ["[TRACE]", "[DEBUG]", "[INFO]"].iter().any(|level| line.contains(level))
}

fn level(word: &str) -> Option<Level> {
    word.parse().ok().filter(|_| word.parse::<u8>().is_err())
}

/// Providers log JSON objects, or plain lines with a level in brackets.
fn read(line: &str) -> (Level, String) {
    let record = serde_json::from_str::<Map<String, Value>>(line).ok();
    let Some(record) = record.filter(|record| record.contains_key("@message")) else {
        let tagged = line.split_once('[').and_then(|(_, rest)| level(rest.split_once(']')?.0));
        return (tagged.unwrap_or(Level::DEBUG), line.to_owned());
    };
    let field = |name| record.get(name).and_then(Value::as_str);
    let mut text = field("@message").unwrap_or_default().to_owned();
    for (name, value) in record.iter().filter(|(name, _)| !name.starts_with('@')) {
        let _ = match value.as_str().filter(|word| !word.is_empty() && !word.contains(char::is_whitespace)) {
            Some(word) => write!(text, " {name}={word}"),
            None => write!(text, " {name}={value}"),
        };
    }
    (field("@level").and_then(level).unwrap_or(Level::DEBUG), text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_has_a_level_and_readable_text() {
        let record =
            r#"{"@level":"warn","@message":"Slow","@timestamp":"x","a":"b c","rpc":"Read","tries":2}"#;
        assert_eq!(read(record), (Level::WARN, r#"Slow a="b c" rpc=Read tries=2"#.into()));
        assert_eq!(read("2026/01/02 03:04:05 [ERROR] no").0, Level::ERROR);
        for plain in ["goroutine [1] is running", r#"{"id":1}"#] {
            assert_eq!(read(plain), (Level::DEBUG, plain.into()));
        }
    }
}
