//! Which answers are worth another try, and how long to wait for it.

use std::time::{Duration, SystemTime};

use http::StatusCode;

use crate::Response;

/// A run holds its lock while it waits, so a server cannot make it wait for hours.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug)]
pub struct Retries {
    /// How many tries may follow the first.
    pub count: u32,
    /// Doubles with each try.
    pub first_pause: Duration,
    pub longest_pause: Duration,
}

impl Default for Retries {
    fn default() -> Self {
        Self { count: 3, first_pause: Duration::from_millis(200), longest_pause: Duration::from_secs(20) }
    }
}

impl Retries {
    pub const NONE: Self = Self { count: 0, first_pause: Duration::ZERO, longest_pause: Duration::ZERO };

    /// The pause after `failures` earlier pauses. Chance keeps throttled clients from returning together.
    pub(crate) fn pause(&self, failures: u32) -> Duration {
        let doubled = self.first_pause.saturating_mul(1 << failures.min(20)).min(self.longest_pause);
        doubled.saturating_add(doubled.mul_f64(rand::random_range(0.0..0.25))).min(self.longest_pause)
    }
}

/// Whether a server that answers so may do better later.
pub fn is_transient(status: StatusCode) -> bool {
    matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
        || (status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED)
}

/// The pause that `Retry-After` asks for, in seconds or as a date.
pub(crate) fn asked_pause<Body>(response: &Response<Body>) -> Option<Duration> {
    let text = response.header("retry-after")?.trim();
    let pause = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default(),
    };
    Some(pause.min(LONGEST_RETRY_AFTER))
}
