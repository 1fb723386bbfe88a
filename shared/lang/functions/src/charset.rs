//! Character encodings by their IANA names. The web's labels, which `encoding_rs` knows, differ: there Latin-1
//! means Windows-1252, and UTF-16 cannot be written.

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1254};

/// The names and the upper halves of the DOS code pages.
const CODE_PAGES: [(&str, &str); 4] = [
    (
        "ibm437 cp437 437 cspc8codepage437",
        "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒáíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐\
         └┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u{a0}",
    ),
    (
        "ibm850 cp850 850 cspc850multilingual",
        "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜø£Ø×ƒáíóúñÑªº¿®¬½¼¡«»░▒▓│┤ÁÂÀ©╣║╗╝¢¥┐\
         └┴┬├─┼ãÃ╚╔╩╦╠═╬¤ðÐÊËÈıÍÎÏ┘┌█▄¦Ì▀ÓßÔÒõÕµþÞÚÛÙýÝ¯´\u{ad}±‗¾¶§÷¸°¨·¹³²■\u{a0}",
    ),
    (
        "ibm852 cp852 852 cspcp852",
        "ÇüéâäůćçłëŐőîŹÄĆÉĹĺôöĽľŚśÖÜŤťŁ×čáíóúĄąŽžĘę¬źČş«»░▒▓│┤ÁÂĚŞ╣║╗╝Żż┐\
         └┴┬├─┼Ăă╚╔╩╦╠═╬¤đĐĎËďŇÍÎě┘┌█▄ŢŮ▀ÓßÔŃńňŠšŔÚŕŰýÝţ´\u{ad}˝˛ˇ˘§÷¸°¨˙űŘř■\u{a0}",
    ),
    (
        "ibm00858 cp00858 ccsid00858",
        "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜø£Ø×ƒáíóúñÑªº¿®¬½¼¡«»░▒▓│┤ÁÂÀ©╣║╗╝¢¥┐\
         └┴┬├─┼ãÃ╚╔╩╦╠═╬¤ðÐÊËÈ€ÍÎÏ┘┌█▄¦Ì▀ÓßÔÒõÕµþÞÚÛÙýÝ¯´\u{ad}±‗¾¶§÷¸°¨·¹³²■\u{a0}",
    ),
];
const ASCII: &str = "us-ascii us ansi_x3.4-1968 iso646-us iso-ir-6 ibm367 cp367 csascii";
const LATIN_1: &str = "iso-8859-1 iso_8859-1 iso_8859-1:1987 iso-ir-100 latin1 l1 ibm819 cp819 csisolatin1";
const LATIN_5: &str = "iso-8859-9 iso_8859-9 iso_8859-9:1989 iso-ir-148 latin5 l5 csisolatin5";
/// The web's labels that are IANA's aliases for the same encoding, besides those that start with `cs` or `iso_`.
const ALIASES: &str =
    "latin2 l2 latin3 l3 latin4 l4 latin6 l6 l9 cyrillic arabic greek hebrew ms_kanji cp866 866 mac";

pub enum Charset {
    /// ASCII, followed by these characters.
    SingleByte(Vec<char>),
    /// Written big-endian after a byte order mark, and read as such a mark says.
    MarkedUtf16,
    Web(&'static Encoding),
}

impl Charset {
    pub fn named(name: &str) -> Option<Self> {
        let name = name.trim().to_ascii_lowercase();
        let among = |names: &str| names.split(' ').any(|known| known == name);
        if let Some((_, upper)) = CODE_PAGES.iter().find(|(names, _)| among(names)) {
            return Some(Self::SingleByte(upper.chars().collect()));
        }
        Some(match name.as_str() {
            "utf-16" => Self::MarkedUtf16,
            _ if among(ASCII) => Self::SingleByte(Vec::new()),
            _ if among(LATIN_1) => Self::SingleByte(('\u{80}'..='\u{ff}').collect()),
            _ if among(LATIN_5) => {
                let letters: Vec<u8> = (0xa0..=0xff).collect();
                let letters = WINDOWS_1254.decode_without_bom_handling(&letters).0;
                Self::SingleByte(('\u{80}'..'\u{a0}').chain(letters.chars()).collect())
            }
            _ => Self::Web(Encoding::for_label_no_replacement(name.as_bytes()).filter(|encoding| {
                among(ALIASES)
                    || name.starts_with("cs")
                    || name.starts_with("iso_")
                    || encoding.name().eq_ignore_ascii_case(&name) && !name.starts_with("x-")
            })?),
        })
    }

    pub fn encode(&self, text: &str) -> Option<Vec<u8>> {
        let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes);
        match *self {
            Self::SingleByte(ref upper) => {
                let upper_byte = |c| upper.iter().position(|known| *known == c).map(|at| at as u8 + 0x80);
                text.chars().map(|c| if c.is_ascii() { Some(c as u8) } else { upper_byte(c) }).collect()
            }
            Self::MarkedUtf16 => Some([0xfe, 0xff].into_iter().chain(utf16(u16::to_be_bytes)).collect()),
            Self::Web(encoding) if encoding == UTF_16BE => Some(utf16(u16::to_be_bytes).collect()),
            Self::Web(encoding) if encoding == UTF_16LE => Some(utf16(u16::to_le_bytes).collect()),
            Self::Web(encoding) => {
                let (bytes, _, lossy) = encoding.encode(text);
                (!lossy).then(|| bytes.into_owned())
            }
        }
    }

    pub fn decode(&self, bytes: &[u8]) -> Option<String> {
        let (encoding, bytes) = match (self, bytes) {
            (Self::SingleByte(upper), _) => {
                let character = |byte: u8| {
                    byte.checked_sub(0x80).map_or(Some(byte.into()), |at| upper.get(usize::from(at)).copied())
                };
                return bytes.iter().copied().map(character).collect();
            }
            (Self::MarkedUtf16, [0xff, 0xfe, rest @ ..]) => (UTF_16LE, rest),
            (Self::MarkedUtf16, [0xfe, 0xff, rest @ ..] | rest) => (UTF_16BE, rest),
            (Self::Web(encoding), _) => (*encoding, bytes),
        };
        let text = encoding.decode_without_bom_handling(bytes).0;
        // The web gives control characters for the bytes that an encoding leaves undefined.
        let undefined = |c: char| {
            c == char::REPLACEMENT_CHARACTER || encoding.is_single_byte() && c.is_control() && !c.is_ascii()
        };
        (!text.contains(undefined)).then(|| text.into_owned())
    }
}
