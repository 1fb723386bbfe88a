//! Logins from `~/.netrc`, or from the file that `NETRC` names.

use std::path::PathBuf;
use std::{env, fs, io};

use nigari_http::Request;
use url::{Position, Url};

use crate::error::{AtPath, Result};

/// A request for `url`, with the login for its host unless it has one of its own.
pub(crate) fn request(url: Url) -> Result<Request<'static>> {
    let named = env::var_os("NETRC").filter(|path| !path.is_empty()).map(PathBuf::from);
    let path = named.or_else(|| Some(env::home_dir()?.join(".netrc"))).filter(|_| url.username().is_empty());
    let text = match path.as_ref().map(|path| (fs::read(path), path)) {
        Some((Err(error), _))
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::IsADirectory) =>
        {
            Vec::new()
        }
        Some((read, path)) => read.at(path)?,
        None => Vec::new(),
    };
    let text = String::from_utf8_lossy(&text);
    Ok(match login(&text, &url[Position::BeforeHost..Position::AfterPort]) {
        Some((user, password)) => Request::get(url).basic(user, password),
        None => Request::get(url),
    })
}

/// That of the first entry for the host, port and all, or else that of the default entry.
fn login<'a>(text: &'a str, host: &str) -> Option<(&'a str, &'a str)> {
    let mut entries: Vec<(Option<&str>, (&str, &str))> = Vec::new();
    let (mut lines, mut keyword) = (text.trim_start_matches('\u{feff}').lines(), None);
    while let Some(line) = lines.next() {
        for word in line.split_whitespace() {
            match (keyword.take(), entries.last_mut()) {
                (Some("machine"), _) => entries.push((Some(word), Default::default())),
                (Some("login"), Some((_, login))) => login.0 = word,
                (Some("password"), Some((_, login))) => login.1 = word,
                (Some("macdef"), _) => {
                    lines.by_ref().take_while(|line| !line.trim().is_empty()).for_each(drop)
                }
                (Some(_), _) => {}
                (None, _) if word.starts_with('#') => break,
                (None, _) if word == "default" => entries.push((None, Default::default())),
                (None, _) => keyword = Some(word),
            }
        }
    }
    let entry = |machine| entries.iter().find(|(name, _)| *name == machine);
    entry(Some(host)).or_else(|| entry(None)).map(|(_, login)| *login)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_entry_of_a_host_counts_and_then_the_default() {
        let text = "\u{feff}# machine a.test login no\nmachine a.test\n  login one password p#1\\\n\
                    macdef init\nmachine b.test login macro\n\nmachine a.test login two\n\
                    machine b.test:8443 account x login three password machine\ndefault login any password d\n";
        for text in [text.to_owned(), text.replace('\n', "\r\n")] {
            assert_eq!(login(&text, "a.test"), Some(("one", "p#1\\")));
            assert_eq!(login(&text, "b.test:8443"), Some(("three", "machine")));
            assert_eq!(login(&text, "b.test"), Some(("any", "d")));
        }
        assert_eq!(login("machine a.test login one", "b.test"), None);
    }
}
