//! Picks values out of the XML that storage services answer with.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;

/// The text of every element called `name`, or `None` if the document is malformed.
pub fn texts(xml: &[u8], name: &str) -> Option<Vec<String>> {
    let xml = std::str::from_utf8(xml).ok()?;
    let mut reader = Reader::from_str(xml);
    let mut found = Vec::new();
    loop {
        match reader.read_event().ok()? {
            Event::Start(start) if start.local_name().as_ref() == name => {
                let span = reader.read_to_end(start.name()).ok()?;
                let raw = xml.get(usize::try_from(span.start).ok()?..usize::try_from(span.end).ok()?)?;
                found.push(unescape(raw).ok()?.into_owned());
            }
            Event::Eof => return Some(found),
            _ => {}
        }
    }
}

/// The text of the first element called `name`.
pub fn text(xml: &[u8], name: &str) -> Option<String> {
    texts(xml, name)?.into_iter().next()
}
