//! An operating system and an architecture, under the names that registries use.

use std::env::consts::{ARCH, OS};
use std::fmt;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Platform {
    pub(crate) os: String,
    pub(crate) arch: String,
}

impl Platform {
    pub fn current() -> Self {
        let arch = match ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            "x86" => "386",
            other => other,
        };
        Self { os: if OS == "macos" { "darwin" } else { OS }.to_owned(), arch: arch.to_owned() }
    }
}

impl FromStr for Platform {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let words = text.split_once('_').filter(|(os, arch)| is_word(os) && is_word(arch));
        let (os, arch) = words.ok_or("a platform is OS_ARCH, as in linux_amd64 or darwin_arm64")?;
        Ok(Self { os: os.to_owned(), arch: arch.to_owned() })
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.os, self.arch)
    }
}
