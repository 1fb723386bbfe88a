//! A run's flags for scheduling, and what they mean for one call.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use globset::{GlobBuilder, GlobMatcher};
use nigari_graph::{Request, RunId, Traits};
use nigari_value::addr::{InstanceAddr, ProviderInstanceAddr};
use serde::{Deserialize, Serialize};

/// One bit of a [`Route`] stands for each limit and rate.
const MOST_THROTTLES: usize = u64::BITS as usize;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PolicyError {
    #[error("the pattern is empty")]
    EmptyPattern,
    #[error("the pattern `{pattern}` cannot be used: {reason}")]
    Pattern { pattern: String, reason: String },
    #[error("expected PATTERN=N, where N is a whole number above zero")]
    Limit,
    #[error("expected PATTERN=N/s, where N is a number from 0.001 to 1000000")]
    Rate,
    #[error("-parallelism must be at least 1")]
    Parallelism,
    #[error("a run takes at most {MOST_THROTTLES} -limit and -rate flags together")]
    TooManyThrottles,
}

/// Selects calls by provider (`aws`, `hashicorp/aws`, `aws.east`), resource type or address. `*` stands for any
/// text and every other character for itself, so that an address's brackets need no escaping.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pattern(String);

/// `-limit`: at most `most` of the matching calls run at once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    pub pattern: Pattern,
    pub most: NonZeroU32,
}

/// `-rate`: the matching calls start at least `interval` apart, also from those of the pool's other runs that have it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rate {
    pub pattern: Pattern,
    pub interval: Duration,
}

/// The flags as given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    pub pool: String,
    /// `None` for as many as the pool has slots.
    pub parallelism: Option<u32>,
    pub limits: Vec<Limit>,
    pub rates: Vec<Rate>,
    pub spread: Vec<Pattern>,
    /// The shortest pause between snapshots, if it is not the usual one.
    #[serde(default)]
    pub snapshot_every: Option<std::time::Duration>,
    #[serde(default)]
    pub group: Option<Group>,
}

/// Makes a run one root of many. The runs of a group share one `-parallelism`, and each `-limit` and `-rate`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub id: RunId,
    /// This run's root, as a path from where the command was given.
    pub root: String,
}

/// Rules with their patterns compiled.
#[derive(Debug)]
pub struct Policy {
    rules: Rules,
    /// The limits' patterns, then the rates'.
    throttles: Vec<GlobMatcher>,
    spread: Vec<GlobMatcher>,
}

/// All that the rules and the provider say about a call.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Route {
    pub(crate) provider: Option<ProviderInstanceAddr>,
    /// A bit for each limit, then each rate, that covers it.
    pub(crate) throttles: u64,
    pub(crate) sharing: Sharing,
    pub(crate) uses_files: bool,
}

/// Which of a provider instance's calls may run beyond its first process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Sharing {
    OneProcess,
    ReadsSpread,
    Spread,
    /// They spread without a login, and changes may be repeated as well.
    NoRemoteObjects,
}

impl Sharing {
    pub fn keeps_changes_together(self) -> bool {
        matches!(self, Self::OneProcess | Self::ReadsSpread)
    }
}

impl Route {
    /// Whether `-spread` covers it.
    pub fn is_spread(&self) -> bool {
        self.sharing == Sharing::Spread
    }
}

impl Policy {
    pub fn new(rules: Rules) -> Result<Self, PolicyError> {
        if rules.parallelism == Some(0) {
            return Err(PolicyError::Parallelism);
        }
        if rules.limits.len() + rules.rates.len() > MOST_THROTTLES {
            return Err(PolicyError::TooManyThrottles);
        }
        let limits = rules.limits.iter().map(|limit| &limit.pattern);
        let throttles = limits.chain(rules.rates.iter().map(|rate| &rate.pattern));
        Ok(Self {
            throttles: throttles.map(Pattern::compile).collect::<Result<_, _>>()?,
            spread: rules.spread.iter().map(Pattern::compile).collect::<Result<_, _>>()?,
            rules,
        })
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    pub fn route_of(&self, request: &Request) -> Route {
        let setup = request.provider.as_ref();
        let mut route = self.route(setup.map(|setup| (&setup.addr, setup.traits())), request.call.addr());
        // An unconfigured process is only of use where an instance takes it over.
        if route.sharing != Sharing::NoRemoteObjects && setup.is_some_and(|setup| setup.config.is_none()) {
            route.sharing = Sharing::OneProcess;
        }
        route
    }

    pub fn route(
        &self,
        provider: Option<(&ProviderInstanceAddr, &Traits)>,
        resource: Option<&InstanceAddr>,
    ) -> Route {
        let (provider, traits) = provider.unzip();
        let has_patterns = !self.throttles.is_empty() || !self.spread.is_empty();
        let names = if has_patterns { names(provider, resource) } else { Vec::new() };
        let matches = |pattern: &GlobMatcher| names.iter().any(|name| pattern.is_match(name));
        let sharing = if traits.is_some_and(|traits| traits.no_remote_objects) {
            Sharing::NoRemoteObjects
        } else if self.spread.iter().any(matches) {
            Sharing::Spread
        } else if traits.is_some_and(|traits| traits.reads_may_spread) {
            Sharing::ReadsSpread
        } else {
            Sharing::OneProcess
        };
        let throttles = self.throttles.iter().enumerate().filter(|(_, pattern)| matches(pattern));
        Route {
            provider: provider.cloned(),
            throttles: throttles.fold(0, |bits, (bit, _)| bits | 1 << bit),
            sharing,
            uses_files: traits.is_some_and(|traits| traits.writes_files),
        }
    }
}

/// Every name by which a pattern may select a call.
fn names(provider: Option<&ProviderInstanceAddr>, resource: Option<&InstanceAddr>) -> Vec<String> {
    let mut names = Vec::new();
    if let Some(ProviderInstanceAddr { config, .. }) = provider {
        let source = &config.source;
        names.extend([
            source.name.to_string(),
            format!("{}/{}", source.namespace, source.name),
            source.to_string(),
        ]);
        names.extend(config.alias.iter().map(|alias| format!("{}.{alias}", source.name)));
    }
    if let Some(addr) = resource {
        names.extend([addr.resource.kind.to_string(), addr.abs_resource().to_string(), addr.to_string()]);
    }
    names
}

impl Pattern {
    /// Those of the addresses that it matches.
    pub fn select<'a>(
        &self,
        addresses: impl Iterator<Item = &'a InstanceAddr>,
    ) -> Result<Vec<InstanceAddr>, PolicyError> {
        let matcher = self.compile()?;
        Ok(addresses.filter(|addr| matcher.is_match(addr.to_string())).cloned().collect())
    }

    fn compile(&self) -> Result<GlobMatcher, PolicyError> {
        let mut glob = self.0.split('*').map(globset::escape).collect::<Vec<_>>().join("*");
        while glob.contains("**") {
            glob = glob.replace("**", "*");
        }
        match GlobBuilder::new(&glob).backslash_escape(false).build() {
            Ok(glob) => Ok(glob.compile_matcher()),
            Err(error) => {
                Err(PolicyError::Pattern { pattern: self.0.clone(), reason: error.kind().to_string() })
            }
        }
    }
}

impl FromStr for Pattern {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        if text.is_empty() { Err(PolicyError::EmptyPattern) } else { Ok(Self(text.to_owned())) }
    }
}

impl FromStr for Limit {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        let (pattern, most) = text.rsplit_once('=').ok_or(PolicyError::Limit)?;
        Ok(Self { pattern: pattern.parse()?, most: most.parse().map_err(|_| PolicyError::Limit)? })
    }
}

impl FromStr for Rate {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        let (pattern, rate) = text.rsplit_once('=').ok_or(PolicyError::Rate)?;
        let per_second = rate.strip_suffix("/s").and_then(|number| number.parse::<f64>().ok());
        let per_second =
            per_second.filter(|number| (1e-3..=1e6).contains(number)).ok_or(PolicyError::Rate)?;
        Ok(Self { pattern: pattern.parse()?, interval: Duration::from_secs_f64(per_second.recip()) })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use nigari_graph::TraitTable;
    use nigari_value::addr::{InstanceKey, ProviderConfigAddr, ProviderSource};

    use super::*;

    fn route(rules: Rules, provider: &str, resource: &str) -> Route {
        let mut config = ProviderConfigAddr::root_default(ProviderSource::implied(provider));
        config.alias = Some("east".into());
        let provider = (&config.instance(InstanceKey::None), TraitTable::built_in().of(&config.source));
        Policy::new(rules).unwrap().route(Some(provider), Some(&resource.parse().unwrap()))
    }

    #[test]
    fn patterns_select_by_provider_type_or_address() {
        let selects = |pattern: &str| {
            let rules = Rules { limits: vec![format!("{pattern}=1").parse().unwrap()], ..Rules::default() };
            route(rules, "aws", r#"module.net["a=b"].aws_vpc.main[0]"#).throttles == 1
        };
        let whole = r#"module.net["a=b"].aws_vpc.main"#;
        for pattern in
            ["aws", "hashicorp/aws", "aws.east", "aws_vpc", "aws_*", "module.net*", "**.main[0]", whole]
        {
            assert!(selects(pattern), "{pattern}");
        }
        for pattern in ["aws.west", "aws_vp", "aws_vp?", "*.main[1]", "*.main0", "{aws,null}"] {
            assert!(!selects(pattern), "{pattern}");
        }
    }

    #[test]
    fn only_a_trait_or_a_flag_allows_more_processes() {
        let spread = Rules { spread: vec!["aws_vpc".parse().unwrap()], ..Rules::default() };
        assert_eq!(route(spread.clone(), "aws", "aws_vpc.a").sharing, Sharing::Spread);
        assert_eq!(route(spread.clone(), "aws", "aws_subnet.a").sharing, Sharing::ReadsSpread);
        assert_eq!(route(spread.clone(), "vault", "vault_mount.a").sharing, Sharing::OneProcess);
        assert_eq!(route(spread, "null", "null_resource.a").sharing, Sharing::NoRemoteObjects);
    }

    #[test]
    fn refuses_malformed_flags() {
        for text in ["aws", "aws=0", "aws=-1", "aws=1.5", "aws=2/s"] {
            assert_eq!(text.parse::<Limit>(), Err(PolicyError::Limit), "{text}");
        }
        for text in ["aws", "aws=2", "aws=0/s", "aws=NaN/s", "aws=inf/s", "aws=2/m"] {
            assert_eq!(text.parse::<Rate>(), Err(PolicyError::Rate), "{text}");
        }
        assert_eq!("=1".parse::<Limit>(), Err(PolicyError::EmptyPattern));
        assert_eq!("aws=0.5/s".parse::<Rate>().unwrap().interval, Duration::from_secs(2));
        let limits = vec!["aws=1".parse().unwrap(); MOST_THROTTLES + 1];
        assert_eq!(
            Policy::new(Rules { limits, ..Rules::default() }).unwrap_err(),
            PolicyError::TooManyThrottles
        );
    }
}
