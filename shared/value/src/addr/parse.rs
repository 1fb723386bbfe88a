//! Reading addresses from text.

use std::str::FromStr;

use arcstr::ArcStr;

use super::{
    AbsResource, ConfigResource, DeposedKey, InstanceAddr, InstanceKey, Mode, ModuleInstance, ModulePath,
    ModuleStep, ProviderConfigAddr, ProviderInstanceAddr, ProviderSource, Resource, Target,
};
use crate::text::{continues_identifier, is_identifier, normalize};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not a valid {what}: {reason}")]
pub struct AddrError {
    pub text: String,
    pub what: &'static str,
    pub reason: &'static str,
}

type Parsed<T> = Result<T, &'static str>;

/// Splits `a[0].b["c"]` into names, each with its key.
fn steps(text: &str) -> Parsed<Vec<ModuleStep>> {
    let (mut rest, mut steps) = (text.trim(), Vec::new());
    while !rest.is_empty() {
        if !steps.is_empty() {
            rest = rest.strip_prefix('.').ok_or("its parts must be separated by dots")?.trim_start();
        }
        let (name, after) = rest.split_at(rest.find(|c| !continues_identifier(c)).unwrap_or(rest.len()));
        if !is_identifier(name) {
            return Err("each part must start with a name");
        }
        let key;
        (key, rest) = match after.trim_start().strip_prefix('[') {
            Some(inside) => bracketed_key(inside.trim_start())?,
            None => (InstanceKey::None, after),
        };
        rest = rest.trim_start();
        steps.push(ModuleStep { name: name.into(), key });
    }
    Ok(steps)
}

/// The key after an opening bracket, and the text after the closing one.
fn bracketed_key(text: &str) -> Parsed<(InstanceKey, &str)> {
    let (key, rest) = if let Some(quoted) = text.strip_prefix('"') {
        let (key, rest) = unquote(quoted).ok_or("a quoted key is unfinished or has an invalid escape")?;
        (InstanceKey::Str(normalize(key.into())), rest)
    } else {
        let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let index = digits
            .parse()
            .map_err(|_| "a key is a whole number or a quoted string (mind the shell's quoting)")?;
        (InstanceKey::Int(index), rest)
    };
    Ok((key, rest.trim_start().strip_prefix(']').ok_or("a key lacks its closing bracket")?))
}

/// The string after an opening quote, and the text after the closing one.
fn unquote(text: &str) -> Option<(String, &str)> {
    let (mut chars, mut string) = (text.chars(), String::new());
    loop {
        string.push(match chars.next()? {
            '"' => return Some((string, chars.as_str())),
            '\\' => match chars.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                c @ ('"' | '\\') => c,
                c @ ('u' | 'U') => {
                    let digits: String = chars.by_ref().take(if c == 'u' { 4 } else { 8 }).collect();
                    char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?
                }
                _ => return None,
            },
            c @ ('$' | '%') if chars.as_str().strip_prefix(c).is_some_and(|rest| rest.starts_with('{')) => {
                chars.next()?
            }
            c => c,
        });
    }
}

/// The leading `module.name[key]` pairs, and the steps after them.
fn module_prefix(text: &str) -> Parsed<(ModuleInstance, Vec<ModuleStep>)> {
    let (mut rest, mut calls) = (steps(text)?.into_iter().peekable(), Vec::new());
    while rest.next_if(|step| step.name == "module" && step.key.is_none()).is_some() {
        calls.push(rest.next().ok_or("`module` must be followed by a name")?);
    }
    Ok((calls.into_iter().collect(), rest.collect()))
}

fn without_keys(module: &ModuleInstance) -> Parsed<ModulePath> {
    let keyless = module.steps().iter().all(|step| step.key.is_none());
    keyless.then(|| module.path()).ok_or("its modules cannot have instance keys")
}

fn target(text: &str) -> Parsed<Target> {
    let (module, rest) = module_prefix(text)?;
    let (mode, kind, name) = match &rest[..] {
        [] if module.is_root() => return Err("it is empty"),
        [] => return Ok(Target::Module(module)),
        [mode, kind, name] if mode.name == "data" => (Mode::Data, kind, name),
        [mode, kind, name] if mode.name == "ephemeral" => (Mode::Ephemeral, kind, name),
        [mode, kind, name] if mode.name == "resource" => (Mode::Managed, kind, name),
        [kind, name] if kind.name != "data" && kind.name != "ephemeral" => (Mode::Managed, kind, name),
        _ => return Err("a resource is written as TYPE.NAME or data.TYPE.NAME, with an optional key"),
    };
    if rest.iter().rev().skip(1).any(|step| !step.key.is_none()) {
        return Err("a key can only follow the name of a module or resource");
    }
    let resource = AbsResource { module, resource: Resource::new(mode, &kind.name, &name.name) };
    Ok(if name.key.is_none() {
        Target::Resource(resource)
    } else {
        Target::Instance(resource.instance(name.key.clone()))
    })
}

fn module_instance(text: &str) -> Parsed<ModuleInstance> {
    let (module, rest) = module_prefix(text)?;
    rest.is_empty().then_some(module).ok_or("it can only consist of module.NAME parts")
}

fn instance(text: &str) -> Parsed<InstanceAddr> {
    match target(text)? {
        Target::Module(_) => Err("it names a module, not a resource"),
        Target::Resource(resource) => Ok(resource.instance(InstanceKey::None)),
        Target::Instance(instance) => Ok(instance),
    }
}

fn abs_resource(text: &str) -> Parsed<AbsResource> {
    let InstanceAddr { module, resource, key } = instance(text)?;
    key.is_none().then_some(AbsResource { module, resource }).ok_or("it cannot have an instance key")
}

fn config_resource(text: &str) -> Parsed<ConfigResource> {
    let AbsResource { module, resource } = abs_resource(text)?;
    Ok(ConfigResource { module: without_keys(&module)?, resource })
}

fn resource(text: &str) -> Parsed<Resource> {
    let AbsResource { module, resource } = abs_resource(text)?;
    module.is_root().then_some(resource).ok_or("it cannot name a module")
}

fn provider_source(text: &str) -> Parsed<ProviderSource> {
    let text = text.to_lowercase();
    let (host, namespace, name): (ArcStr, ArcStr, &str) = match text.split('/').collect::<Vec<_>>()[..] {
        [name] => (ProviderSource::DEFAULT_HOST, ProviderSource::DEFAULT_NAMESPACE, name),
        [namespace, name] => (ProviderSource::DEFAULT_HOST, namespace.into(), name),
        [host, namespace, name] => (host.strip_suffix(":443").unwrap_or(host).into(), namespace.into(), name),
        _ => return Err("it is written as [HOST/]NAMESPACE/TYPE"),
    };
    let is_label =
        |text: &str| text.split('-').all(|word| !word.is_empty() && word.chars().all(char::is_alphanumeric));
    let (domain, port) = host.split_once(':').unwrap_or((&host, "443"));
    if !domain.split('.').all(|label| is_label(&label.replace("--", "-"))) || port.parse::<u16>().is_err() {
        return Err("its host is not a host name with an optional port");
    }
    // States from before namespaces existed have `-` for one.
    if !is_label(name) || !is_label(&namespace) && namespace != "-" {
        return Err("its namespace and type can have only letters, digits and single dashes between them");
    }
    if name.starts_with("terraform-") || name.starts_with("opentofu-") {
        return Err("its type is the bare name, such as `aws`, without the prefix of its repository");
    }
    Ok(ProviderSource { host, namespace, name: name.into() })
}

fn provider_instance(text: &str) -> Parsed<ProviderInstanceAddr> {
    let (module, rest) = module_prefix(text)?;
    let (source, alias) = match &rest[..] {
        [ModuleStep { name, key: InstanceKey::Str(source) }, alias @ ..]
            if name == "provider" && alias.len() < 2 =>
        {
            (provider_source(source)?, alias.first())
        }
        _ => return Err("it is written as provider[\"SOURCE\"], with an optional alias"),
    };
    let config = ProviderConfigAddr {
        module: without_keys(&module)?,
        source,
        alias: alias.map(|step| step.name.clone()),
    };
    Ok(config.instance(alias.map(|step| step.key.clone()).unwrap_or_default()))
}

fn provider_config(text: &str) -> Parsed<ProviderConfigAddr> {
    let ProviderInstanceAddr { config, key } = provider_instance(text)?;
    key.is_none().then_some(config).ok_or("it cannot have an instance key")
}

fn deposed_key(text: &str) -> Parsed<DeposedKey> {
    let key = u32::from_str_radix(text, 16).ok().map(DeposedKey);
    key.filter(|key| key.to_string() == text).ok_or("it is eight lower-case hexadecimal digits")
}

macro_rules! from_str {
    ($($address:ty, $what:literal, $parse:expr;)*) => {$(
        impl FromStr for $address {
            type Err = AddrError;

            fn from_str(text: &str) -> Result<Self, AddrError> {
                let parse: fn(&str) -> Parsed<Self> = $parse;
                parse(text).map_err(|reason| AddrError { text: text.into(), what: $what, reason })
            }
        }
    )*};
}

from_str! {
    ModulePath, "module address", |text| without_keys(&module_instance(text)?);
    ModuleInstance, "module address", module_instance;
    Resource, "resource address", resource;
    ConfigResource, "resource address", config_resource;
    AbsResource, "resource address", abs_resource;
    InstanceAddr, "resource instance address", instance;
    Target, "address", target;
    ProviderSource, "provider source", provider_source;
    ProviderConfigAddr, "provider address", provider_config;
    ProviderInstanceAddr, "provider address", provider_instance;
    DeposedKey, "deposed key", deposed_key;
}
