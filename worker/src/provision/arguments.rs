//! Typed access to the arguments of a provisioner or a connection.

use nigari_value::Value;

/// Names the argument, and never quotes its value, which may be a secret.
#[derive(Debug, thiserror::Error)]
#[error("The argument `{name}` {problem}.")]
pub(super) struct InvalidArgument {
    name: String,
    problem: &'static str,
}

pub(super) fn invalid(name: &str, problem: &'static str) -> InvalidArgument {
    InvalidArgument { name: name.to_owned(), problem }
}

#[derive(Clone, Copy)]
pub(super) struct Arguments<'a>(pub &'a Value);

impl<'a> Arguments<'a> {
    pub fn get(self, name: &str) -> Option<&'a Value> {
        self.0.get_attr(name).filter(|value| !value.is_null())
    }

    /// An empty string counts as none.
    pub fn text(self, name: &str) -> Option<&'a str> {
        self.get(name)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn required(self, name: &str) -> Result<&'a str, InvalidArgument> {
        self.text(name).ok_or_else(|| invalid(name, "must be given, and must not be empty"))
    }

    pub fn flag(self, name: &str) -> Option<bool> {
        self.get(name)?.as_bool()
    }

    pub fn list(self, name: &str) -> impl Iterator<Item = Option<&'a str>> {
        self.get(name).into_iter().flat_map(Value::values).map(Value::as_str)
    }

    /// Zero counts as none.
    pub fn port(self, name: &str) -> Result<Option<u16>, InvalidArgument> {
        let Some(value) = self.get(name) else { return Ok(None) };
        let port = value.as_i64().and_then(|port| u16::try_from(port).ok());
        Ok(Some(port.ok_or_else(|| invalid(name, "must be a port number"))?).filter(|port| *port != 0))
    }
}
