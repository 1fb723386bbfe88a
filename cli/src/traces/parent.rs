//! The span of the program that started this one, as `TRACEPARENT` and `TRACESTATE` give it.

use crate::context::variable;

pub(super) struct Parent {
    pub trace: String,
    pub span: String,
    pub sampled: bool,
    pub state: String,
}

impl Parent {
    /// W3C Trace Context has a reader begin a trace of its own if the value is malformed.
    pub fn from_environment() -> Option<Self> {
        Self::parse(&variable("TRACEPARENT")?, variable("TRACESTATE").unwrap_or_default())
    }

    fn parse(text: &str, state: String) -> Option<Self> {
        let mut parts = text.trim().split('-');
        let mut digits = |length: usize| {
            let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
            parts.next().filter(|part| part.len() == length && part.bytes().all(is_digit))
        };
        let (version, trace, span, flags) = (digits(2)?, digits(32)?, digits(16)?, digits(2)?);
        let is_zero = |id: &str| id.bytes().all(|byte| byte == b'0');
        let sampled = u8::from_str_radix(flags, 16).ok()? & 1 == 1;
        (version != "ff" && !is_zero(trace) && !is_zero(span)).then(|| Self {
            trace: trace.to_owned(),
            span: span.to_owned(),
            sampled,
            state,
        })
    }
}
