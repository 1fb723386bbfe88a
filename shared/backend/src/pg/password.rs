//! The password file, `~/.pgpass` or `PGPASSFILE`: lines of `host:port:database:user:password`.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

/// The password of the first line that matches the host, port, database and user.
pub(super) fn look_up(wanted: [&str; 4]) -> Option<String> {
    // Never from passed variables: a client must not choose which of a coordinator's files is read.
    let named = std::env::var_os("PGPASSFILE").filter(|path| !path.is_empty()).map(PathBuf::from);
    let path = named.or_else(|| Some(std::env::home_dir()?.join(".pgpass")))?;
    if path.metadata().ok()?.permissions().mode() & 0o077 != 0 {
        tracing::warn!("{} is not used, since others than its owner have access to it", path.display());
        return None;
    }
    find(&String::from_utf8_lossy(&std::fs::read(path).ok()?), wanted)
}

fn find(text: &str, wanted: [&str; 4]) -> Option<String> {
    let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#'));
    lines.map(fields).find_map(|fields| {
        let [place @ .., password] = <[String; 5]>::try_from(fields).ok()?;
        place.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted).then_some(password)
    })
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => field.extend(characters.next()),
            ':' => fields.push(std::mem::take(&mut field)),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_matching_line_wins() {
        let text = "\u{feff}# a:b\r\ndb.test:5432:*:other:no\r\nshort:line\r\ndb.test:*:states:me:a\\:b\\\\\r\n*:*:*:*:any\r\n";
        assert_eq!(find(text, ["db.test", "5432", "states", "me"]).as_deref(), Some("a:b\\"));
        assert_eq!(find(text, ["db.test", "5432", "other", "me"]).as_deref(), Some("any"));
        assert_eq!(find("db.test:*:*:*:no", ["localhost", "5432", "states", "me"]), None);
    }
}
