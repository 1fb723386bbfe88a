//! Reads the syntax of CLI configuration files: the first version of HCL, or JSON. Unlike in modules,
//! names may be quoted, line ends mean nothing, and `a "b" { }` is the same as `a = { b = { } }`.

const MAX_NESTING: usize = 32;

pub(crate) enum Node {
    /// A string, number or keyword.
    Text(String),
    List(Vec<Node>),
    /// In order, and with repeated names.
    Object(Vec<(String, Node)>),
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The members of an object, or of each object in a list, which is how JSON repeats a block.
    pub fn members(&self) -> Vec<(&str, &Node)> {
        match self {
            Self::Text(_) => Vec::new(),
            Self::List(items) => items.iter().flat_map(Self::members).collect(),
            Self::Object(members) => members.iter().map(|(name, node)| (name.as_str(), node)).collect(),
        }
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.members().into_iter().rfind(|(found, _)| *found == name).map(|(_, node)| node)
    }

    /// The object itself, or each object in a list.
    pub fn each(&self) -> &[Node] {
        match self {
            Self::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }
}

/// An error names the line and never quotes it, since these files hold tokens.
pub(crate) fn parse(text: &str) -> Result<Node, String> {
    let mut parser = Parser { rest: text.strip_prefix('\u{feff}').unwrap_or(text) };
    parser.file().map_err(|cause| {
        let read = text.strip_suffix(parser.rest).unwrap_or(text);
        format!("line {}: {cause}", read.matches('\n').count() + 1)
    })
}

type Parsed<T> = Result<T, &'static str>;

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn file(&mut self) -> Parsed<Node> {
        let node = if self.eat('{')? { self.members(Some('}'), 0)? } else { self.members(None, 0)? };
        self.skip()?;
        if self.rest.is_empty() { Ok(node) } else { Err("there is text after the end") }
    }

    fn skip(&mut self) -> Parsed<()> {
        loop {
            self.rest = self.rest.trim_start();
            if self.rest.starts_with('#') || self.rest.starts_with("//") {
                self.rest = self.rest.split_once(['\n', '\r']).map_or("", |(_, rest)| rest);
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                self.rest = comment.split_once("*/").ok_or("a comment is not closed")?.1;
            } else {
                return Ok(());
            }
        }
    }

    fn eat(&mut self, mark: char) -> Parsed<bool> {
        self.skip()?;
        Ok(self.rest.strip_prefix(mark).map(|rest| self.rest = rest).is_some())
    }

    fn members(&mut self, close: Option<char>, depth: usize) -> Parsed<Node> {
        let mut members = Vec::new();
        loop {
            self.skip()?;
            match close {
                None if self.rest.is_empty() => return Ok(Node::Object(members)),
                Some(_) if self.rest.is_empty() => return Err("a block is not closed"),
                Some(close) if self.eat(close)? => return Ok(Node::Object(members)),
                _ => members.push(self.member(depth + 1)?),
            }
            self.eat(',')?;
        }
    }

    fn member(&mut self, depth: usize) -> Parsed<(String, Node)> {
        if depth > MAX_NESTING {
            return Err("it nests more than 32 deep");
        }
        let name = self.word()?;
        if self.eat('=')? || self.eat(':')? || self.rest.starts_with('{') {
            return Ok((name, self.value(depth)?));
        }
        let labelled = self.member(depth + 1)?;
        match labelled.1 {
            Node::Object(_) => Ok((name, Node::Object(vec![labelled]))),
            _ => Err("an equals sign or a block is missing"),
        }
    }

    fn value(&mut self, depth: usize) -> Parsed<Node> {
        if depth > MAX_NESTING {
            return Err("it nests more than 32 deep");
        }
        if self.eat('{')? {
            return self.members(Some('}'), depth);
        }
        if !self.eat('[')? {
            return self.word().map(Node::Text);
        }
        let mut items = Vec::new();
        while !self.eat(']')? {
            items.push(self.value(depth + 1)?);
            self.eat(',')?;
        }
        Ok(Node::List(items))
    }

    fn word(&mut self) -> Parsed<String> {
        self.skip()?;
        if self.rest.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
            let text =
                strings.next().and_then(Result::ok).ok_or("a string is not closed or has a bad escape")?;
            self.rest = self.rest.get(strings.byte_offset()..).unwrap_or_default();
            return Ok(text);
        }
        let end =
            self.rest.find(|c: char| !c.is_alphanumeric() && !"_-.".contains(c)).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(end);
        self.rest = rest;
        if word.is_empty() { Err("a name or a value is expected here") } else { Ok(word.to_owned()) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn both_syntaxes_give_the_same_tree() {
        for text in [
            "\u{feff}# note\r\ncredentials \"a.io\" { token = \"t\\u00e9\" } /* x */\r\n",
            r#"{"credentials": {"a.io": [{"token": "té"}]}}"#,
        ] {
            let node = parse(text).unwrap();
            let token = node.get("credentials").and_then(|hosts| hosts.get("a.io")?.get("token")?.text());
            assert_eq!(token, Some("té"));
        }
    }

    #[test]
    fn errors_name_the_line() {
        assert_eq!(parse("a = 1\nb {\n").err().unwrap(), "line 3: a block is not closed");
        assert!(parse(&format!("a = {}", "[".repeat(100_000))).is_err());
        assert!(parse(&"a ".repeat(100_000)).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_read_or_refused_with_a_line(text in r#"[aé"\\{}\[\]=:,#/* \n]{0,24}"#) {
            prop_assert!(parse(&text).err().is_none_or(|error| error.starts_with("line ")));
        }
    }
}
