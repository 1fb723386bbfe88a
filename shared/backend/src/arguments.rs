//! A backend's arguments: checked against its schema, then read with their fallbacks in the environment.

use std::collections::BTreeMap;
use std::path::PathBuf;

use nigari_http::{Client, Proxies, Retries, Settings, Tls};
use nigari_value::{ArcStr, Type, Value, convert, did_you_mean};

use crate::{BackendConfig, BackendKind, Error, Result};

/// An object type from groups of names, separated by white space, that share a type.
pub(crate) fn object_type(groups: &[(Type, &str)]) -> Type {
    Type::object(
        groups.iter().flat_map(|(ty, names)| names.split_whitespace().map(move |name| (name, ty.clone()))),
    )
}

/// The arguments as an object of the kind's schema, with null for those that are not given.
pub(crate) fn conform(kind: BackendKind, given: &BTreeMap<ArcStr, Value>) -> Result<Value> {
    conform_value(&Value::object(given.clone()), &kind.schema(), "")
        .map_err(|problem| Error::Config(format!("in the backend \"{kind}\", {problem}")))
}

fn conform_value(value: &Value, ty: &Type, name: &str) -> Result<Value, String> {
    if !value.is_wholly_known() {
        return Err("every argument must be known before planning".to_owned());
    }
    if let (Some(block), Some(items)) = (block_type(ty), value.as_items()) {
        let blocks = items.iter().map(|item| conform_value(item, block, name));
        return Ok(Value::list(block.clone(), blocks.collect::<Result<Vec<_>, String>>()?));
    }
    let (Some(object), Some(entries)) = (ty.as_object(), value.as_entries()) else {
        return convert(&value.unmarked_deep(), ty).map_err(|error| format!("{name:?} is invalid: {error}"));
    };
    let qualified = |inner: &str| if name.is_empty() { inner.to_owned() } else { format!("{name}.{inner}") };
    // Terraform records its own further arguments as nulls.
    if let Some((unknown, _)) =
        entries.iter().find(|(key, value)| object.get(key).is_none() && !value.is_null())
    {
        let hint = did_you_mean(unknown, object.iter().map(|(key, _)| key));
        return Err(format!("there is no argument {:?}.{hint}", qualified(unknown)));
    }
    let attributes =
        object.iter().map(|(key, ty)| match value.get_attr(key).filter(|given| !given.is_null()) {
            Some(given) => Ok((key.clone(), conform_value(given, ty, &qualified(key))?)),
            None => {
                let no_blocks = block_type(ty).map(|block| Value::list(block.clone(), []));
                Ok((key.clone(), no_blocks.unwrap_or_else(|| Value::null(ty.clone()))))
            }
        });
    Ok(Value::object(attributes.collect::<Result<Vec<_>, String>>()?))
}

/// A list of objects stands for a block that may be repeated.
fn block_type(ty: &Type) -> Option<&Type> {
    ty.element().filter(|element| element.as_object().is_some())
}

/// Typed access to conformed arguments. Names may be dotted, and an empty string counts as not given.
pub(crate) struct Arguments<'a>(&'a BackendConfig);

impl<'a> Arguments<'a> {
    pub fn new(config: &'a BackendConfig) -> Self {
        Self(config)
    }

    pub fn invalid(&self, problem: impl std::fmt::Display) -> Error {
        Error::Config(format!("in the backend \"{}\", {problem}", self.0.kind))
    }

    pub fn get(&self, name: &str) -> Option<&'a Value> {
        name.split('.').try_fold(&self.0.arguments, Value::get_attr).filter(|value| !value.is_null())
    }

    /// A variable that was passed with the configuration.
    pub fn passed_env(&self, variable: &str) -> Option<String> {
        self.0.env.get(variable).filter(|text| !text.is_empty()).cloned()
    }

    /// The first of these variables that is set.
    pub fn env(&self, variables: &[&str]) -> Option<String> {
        let passed = variables.iter().find_map(|variable| self.passed_env(variable));
        passed.or_else(|| {
            variables.iter().filter_map(|name| std::env::var(name).ok()).find(|text| !text.is_empty())
        })
    }

    pub fn text(&self, name: &str, variables: &[&str]) -> Option<String> {
        let given = self.get(name).and_then(Value::as_str).filter(|text| !text.is_empty());
        given.map(str::to_owned).or_else(|| self.env(variables))
    }

    /// As [`Self::text`], but only what a cluster's client can choose: nothing of the process's environment.
    pub fn chosen(&self, name: &str, variables: &[&str]) -> Option<String> {
        self.text(name, &[]).or_else(|| variables.iter().find_map(|variable| self.passed_env(variable)))
    }

    pub fn names_file(&self, name: &str) -> Error {
        self.invalid(format!(
            "{name:?} names a file, which a coordinator does not read; pass credentials with -pass-env"
        ))
    }

    pub fn required(&self, name: &str, variables: &[&str]) -> Result<String> {
        self.text(name, variables).ok_or_else(|| {
            let alternative =
                variables.first().map(|variable| format!(" (or {variable})")).unwrap_or_default();
            self.invalid(format!("the argument {name:?}{alternative} is required"))
        })
    }

    pub fn flag(&self, name: &str, variables: &[&str]) -> Result<bool> {
        match self.get(name).and_then(Value::as_bool) {
            Some(given) => Ok(given),
            None => Ok(self.env_flag(variables)?.unwrap_or(false)),
        }
    }

    pub fn env_flag(&self, variables: &[&str]) -> Result<Option<bool>> {
        match self.env(variables).map(|text| text.to_lowercase()).as_deref() {
            None => Ok(None),
            Some("0" | "f" | "false") => Ok(Some(false)),
            Some("1" | "t" | "true") => Ok(Some(true)),
            Some(_) => Err(self.invalid(format!("{} must be true or false", variables.join(" or ")))),
        }
    }

    pub fn count(&self, name: &str, variables: &[&str]) -> Result<Option<u32>> {
        let text = self
            .get(name)
            .and_then(Value::as_number)
            .map(ToString::to_string)
            .or_else(|| self.env(variables));
        text.map(|text| {
            text.parse().map_err(|_| self.invalid(format!("{name:?} must be a whole number, 0 or more")))
        })
        .transpose()
    }

    pub fn texts(&self, name: &str) -> Vec<String> {
        self.get(name)
            .into_iter()
            .flat_map(Value::values)
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect()
    }

    pub fn pairs(&self, name: &str) -> Vec<(String, String)> {
        let entries = self.get(name).and_then(Value::as_entries).unwrap_or_default();
        entries
            .iter()
            .filter_map(|(key, value)| Some((key.to_string(), value.as_str()?.to_owned())))
            .collect()
    }

    /// The proxies that the variables name.
    pub fn proxies(&self) -> Proxies {
        Proxies::from_variables(&|name| self.env(&[name, &name.to_lowercase()]))
    }

    pub fn http_client(&self, tls: Tls, retries: Retries) -> Result<Client> {
        Client::new(Settings { tls, retries, proxies: self.proxies(), ..Settings::default() })
            .map_err(|problem| self.invalid(problem))
    }

    /// A path that an argument names, with `~/` expanded.
    pub fn path(&self, text: &str) -> PathBuf {
        match (text.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => self.0.dir.join(text),
        }
    }

    /// Reads a file of certificates or keys.
    pub fn read_file(&self, text: &str) -> Result<String> {
        const MAX_BYTES: u64 = 8 << 20;
        let path = self.path(text);
        let content = path.metadata().and_then(|metadata| {
            if metadata.is_file() && metadata.len() <= MAX_BYTES {
                std::fs::read_to_string(&path)
            } else {
                Err(std::io::Error::other("it is not a regular file of at most 8 MiB"))
            }
        });
        content.map_err(|error| self.invalid(format!("{text} cannot be read: {error}")))
    }
}
