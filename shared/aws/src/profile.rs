//! The shared files of profiles, and the settings that come from a variable or else the selected profile.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use aws_config::profile::{Profile, ProfileSet};
use aws_runtime::env_config::EnvConfigValue;
use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};
use aws_types::os_shim_internal::{Env, Fs};

use crate::error::Result;
use crate::{Error, Service, Settings};

const PROFILE_VARIABLES: [&str; 2] = ["AWS_PROFILE", "AWS_DEFAULT_PROFILE"];

pub(crate) struct Profiles {
    set: ProfileSet,
    /// The paths, for messages.
    files: String,
}

/// Reads a small file that the user named. A device or pipe could hold up a coordinator for ever.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    const MAX_BYTES: u64 = 8 << 20;
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_BYTES {
        return Err(io::Error::other("it is not a regular file of at most 8 MiB"));
    }
    Ok(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}').to_owned())
}

impl Settings {
    fn files(&self, given: &[PathBuf], variables: &[&str], usual: &str) -> Vec<PathBuf> {
        match given {
            [] => vec![self.path(self.variable(variables).as_deref().unwrap_or(usual))],
            given => given.to_vec(),
        }
    }

    pub(crate) fn passes_profile(&self) -> bool {
        PROFILE_VARIABLES.iter().any(|name| self.passed_variable(name).is_some())
    }
}

impl Profiles {
    pub fn load(settings: &Settings) -> Result<Self> {
        let config = ["AWS_SHARED_CONFIG_FILE", "AWS_CONFIG_FILE"];
        let config = settings.files(&settings.config_files, &config, "~/.aws/config");
        let credentials = ["AWS_SHARED_CREDENTIALS_FILE"];
        let credentials = settings.files(&settings.credentials_files, &credentials, "~/.aws/credentials");
        let mut contents = EnvConfigFiles::builder();
        for (kind, paths) in
            [(EnvConfigFileKind::Config, &config), (EnvConfigFileKind::Credentials, &credentials)]
        {
            for path in paths {
                // OpenTofu takes a file that it cannot open, /dev/null too, for an empty one.
                let text = match read_text(path) {
                    Err(error) if error.kind() == ErrorKind::InvalidData => {
                        return Err(Error::Config(format!("{} cannot be read: {error}", path.display())));
                    }
                    other => other.unwrap_or_default(),
                };
                contents = contents.with_contents(kind, text);
            }
        }
        let files: Vec<_> =
            config.iter().chain(&credentials).map(|path| path.display().to_string()).collect();
        let files = files.join(" or ");
        let named = settings.profile.clone().or_else(|| settings.variable(&PROFILE_VARIABLES));
        let selected = named.clone().unwrap_or_else(|| "default".to_owned());
        let (disk, env, contents) = (Fs::real(), Env::from_slice(&[]), contents.build());
        let set = futures::executor::block_on(aws_config::profile::load(
            &disk,
            &env,
            &contents,
            Some(selected.into()),
        ));
        let set = set.map_err(|error| {
            Error::Config(format!("{files} cannot be read: {}", crate::transport::with_causes(&error)))
        })?;
        let profiles = Self { set, files };
        // A client that passes its keys may pass the name of its profile along, which only its own machine knows.
        let is_beside_keys =
            settings.profile.is_none() && settings.passes_profile() && settings.passed_keys().is_some();
        if let Some(name) = named.filter(|name| name != "default" && !is_beside_keys) {
            profiles.get(&name)?;
        }
        Ok(profiles)
    }

    pub fn get(&self, name: &str) -> Result<&Profile> {
        let missing = || Error::Config(format!("the AWS profile {name:?} is not in {}", self.files));
        self.set.get_profile(name).ok_or_else(missing)
    }

    pub fn selected(&self) -> Option<&Profile> {
        self.set.get_profile(self.set.selected_profile())
    }

    pub fn sso_session(&self, session: &str, key: &str) -> Option<&str> {
        self.set.sso_session(session)?.get(key)
    }

    /// The variable `AWS_` and `key` in capitals, or else the selected profile's `key`.
    pub fn setting(&self, settings: &Settings, key: &str) -> Option<String> {
        let in_profile = || self.set.get(key).filter(|text| !text.is_empty()).map(str::to_owned);
        settings.variable(&[&format!("AWS_{}", key.to_uppercase())]).or_else(in_profile)
    }

    pub fn is_on(&self, settings: &Settings, key: &str) -> bool {
        self.setting(settings, key).is_some_and(|text| text.eq_ignore_ascii_case("true"))
    }

    /// The endpoint that the selected profile's `services` section gives, or else the profile itself.
    pub fn endpoint(&self, service: Service) -> Option<String> {
        let (env, value) =
            (Env::from_slice(&[]), EnvConfigValue::new().profile("endpoint_url").service_id(service.name()));
        value.load(&env, Some(&self.set)).map(|(url, _)| url.into_owned())
    }
}
