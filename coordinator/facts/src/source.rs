//! The commit and the CI job that a run comes from, as its client tells them.

use std::path::Path;
use std::process::Command;

use serde::{Deserialize, Serialize};

const LONGEST_COMMIT: usize = 128;
const LONGEST_URL: usize = 2048;

/// nigari's own, then those of GitHub Actions, GitLab, Buildkite, CircleCI and Jenkins.
const COMMITS: [&str; 6] =
    ["NIGARI_COMMIT", "GITHUB_SHA", "CI_COMMIT_SHA", "BUILDKITE_COMMIT", "CIRCLE_SHA1", "GIT_COMMIT"];
const JOBS: [&str; 4] = ["CI_JOB_URL", "BUILDKITE_BUILD_URL", "CIRCLE_BUILD_URL", "BUILD_URL"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    pub commit: Option<String>,
    pub job_url: Option<String>,
}

impl Source {
    /// From this process's environment, and else from the checkout that `dir` is in. The error names a variable
    /// of nigari's that cannot be used; another program's is passed over.
    pub fn detect(dir: &Path) -> Result<Self, String> {
        let mut source =
            Self::from_variables(|name| std::env::var(name).ok().filter(|text| !text.is_empty()))?;
        source.commit = source.commit.or_else(|| checked_out(dir));
        Ok(source)
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        if variable("NIGARI_COMMIT").is_some_and(|commit| !is_commit(&commit)) {
            return Err(format!(
                "NIGARI_COMMIT must be one word of at most {LONGEST_COMMIT} ASCII characters."
            ));
        }
        let own = variable("NIGARI_JOB_URL");
        if own.as_deref().is_some_and(|url| !is_link(url)) {
            return Err(format!(
                "NIGARI_JOB_URL must be an http:// or https:// URL of at most {LONGEST_URL} characters, without \
                 spaces or a password."
            ));
        }
        let [server, repository, run] =
            ["GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID"].map(&variable);
        let github = (|| Some(format!("{}/{}/actions/runs/{}", server?, repository?, run?)))();
        let mut jobs = [own, github].into_iter().chain(JOBS.map(&variable)).flatten();
        Ok(Self {
            commit: COMMITS.into_iter().filter_map(&variable).find(|commit| is_commit(commit)),
            job_url: jobs.find(|url| is_link(url)),
        })
    }

    /// Without what a page must not link to, or a terminal print.
    pub fn vetted(self) -> Self {
        Self {
            commit: self.commit.filter(|commit| is_commit(commit)),
            job_url: self.job_url.filter(|url| is_link(url)),
        }
    }
}

fn is_commit(text: &str) -> bool {
    text.len() <= LONGEST_COMMIT && text.bytes().all(|byte| byte.is_ascii_graphic())
}

fn is_link(text: &str) -> bool {
    let rest = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://"));
    let host = rest.and_then(|rest| rest.split('/').next());
    text.len() <= LONGEST_URL
        && host.is_some_and(|host| !host.is_empty() && !host.contains('@'))
        && !text.contains(|letter: char| letter.is_control() || letter.is_whitespace())
}

/// `None` outside a checkout, and without git.
fn checked_out(dir: &Path) -> Option<String> {
    let said = Command::new("git").args(["rev-parse", "--verify", "HEAD"]).current_dir(dir).output().ok()?;
    said.status.success().then(|| String::from_utf8_lossy(&said.stdout).trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(variables: &[(&str, &str)]) -> Result<Source, String> {
        Source::from_variables(|name| {
            variables.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).to_owned())
        })
    }

    #[test]
    fn nigaris_own_variables_come_before_those_of_a_ci_service() {
        let mut variables = vec![
            ("GITHUB_SHA", "abc"),
            ("GITHUB_SERVER_URL", "https://git.example"),
            ("GITHUB_REPOSITORY", "team/infra"),
            ("GITHUB_RUN_ID", "7"),
        ];
        let found = source(&variables).unwrap();
        assert_eq!(found.commit.unwrap(), "abc");
        assert_eq!(found.job_url.unwrap(), "https://git.example/team/infra/actions/runs/7");
        variables.extend([("NIGARI_COMMIT", "def"), ("NIGARI_JOB_URL", "http://ci.example/1")]);
        let found = source(&variables).unwrap();
        assert_eq!(
            (found.commit.unwrap(), found.job_url.unwrap()),
            ("def".into(), "http://ci.example/1".into())
        );
    }

    #[test]
    fn only_a_web_address_without_a_password_is_a_job_link() {
        let long = format!("https://ci.example/{}", "x".repeat(LONGEST_URL));
        for url in ["javascript:alert(1)", "https://me:pw@ci.example/1", "https://ci.example/\x1b[2J", &long]
        {
            assert!(source(&[("NIGARI_JOB_URL", url)]).unwrap_err().contains("NIGARI_JOB_URL"));
            assert_eq!(source(&[("BUILD_URL", url)]), Ok(Source::default()));
            assert_eq!(Source { commit: None, job_url: Some(url.into()) }.vetted(), Source::default());
        }
    }
}
