//! Reads a data source.

use std::sync::Arc;

use nigari_graph::{Found, ReadCall};
use nigari_value::Value;

use super::blame::{INVALID_OBJECT, blame};
use super::prior::encode;
use crate::provider::{Halt, Provider, Remote, Subject};

pub async fn read(
    provider: &impl Provider,
    subject: &mut Subject<'_>,
    ReadCall { config, is_validated, .. }: &ReadCall,
) -> Result<Found, Halt> {
    let plain = config.unmarked_deep();
    if !is_validated {
        provider.validate(subject, &plain).await?;
    }
    let result = provider.read_data(subject, &plain).await?;
    require_complete(provider, &result)?;
    let value = result.mark_sensitive(&config.sensitive_paths());
    let object = encode(subject, None, &value, &Remote::plain(result))?;
    Ok(Found { object: Arc::new(object), value })
}

/// A data source or an ephemeral resource must yield an object with nothing unknown in it.
pub(crate) fn require_complete(provider: &impl Provider, result: &Value) -> Result<(), Halt> {
    let what = match result {
        _ if result.is_null() => "It reported success, and returned no object.",
        _ if !result.is_wholly_known() => "Parts of its result are unknown.",
        _ => return Ok(()),
    };
    Err(Halt::Failed(blame(provider, INVALID_OBJECT, what).into()))
}
