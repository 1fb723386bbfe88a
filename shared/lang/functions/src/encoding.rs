//! Base64, gzip, character sets and URL queries.

use std::io::Read;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use nigari_value::{Type, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::call::{Call, Outcome, bad_argument, check_text_length, failed};
use crate::charset::Charset;
use crate::function::{Function, STRING};

pub static BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

const QUERY_ESCAPES: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b' ');

pub fn functions() -> Vec<Function> {
    let encoder = |name, run: fn(&str) -> String| {
        Function::new(name, [STRING], Type::String, move |call| Ok(run(call.text(0)?).into()))
    };
    let decoder = |name, run: fn(&Call) -> Outcome<Vec<u8>>| {
        Function::new(name, [STRING.marked()], Type::String, move |call| {
            Ok(utf8(run(call)?)?.with_marks(call.marks()))
        })
    };
    vec![
        encoder("base64encode", |text| BASE64.encode(text)),
        encoder("base64gzip", |text| BASE64.encode(crate::gzip::compress(text.as_bytes()))),
        encoder("urlencode", |text| utf8_percent_encode(text, QUERY_ESCAPES).to_string().replace(' ', "+")),
        decoder("base64decode", base64_argument),
        decoder("base64gunzip", gunzip),
        Function::new("urldecode", [STRING], Type::String, urldecode),
        Function::new("textencodebase64", [STRING, STRING], Type::String, |call| {
            let bytes = charset(call)?.encode(call.text(0)?);
            Ok(BASE64
                .encode(bytes.ok_or_else(|| bad_argument(0, "it has characters that the encoding lacks"))?)
                .into())
        }),
        Function::new("textdecodebase64", [STRING, STRING], Type::String, |call| {
            let text = charset(call)?.decode(&base64_argument(call)?);
            text.map(Value::from).ok_or_else(|| bad_argument(0, "its bytes are not valid in the encoding"))
        }),
    ]
}

/// Line breaks are ignored.
pub fn decode_base64(text: &str) -> Option<Vec<u8>> {
    BASE64.decode(text.replace(['\r', '\n'], "")).ok()
}

pub fn base64_argument(call: &Call) -> Outcome<Vec<u8>> {
    decode_base64(call.text(0)?).ok_or_else(|| bad_argument(0, "it is not standard, padded Base64"))
}

pub fn utf8(bytes: Vec<u8>) -> Outcome {
    String::from_utf8(bytes)
        .map(Value::from)
        .map_err(|_| failed("the result is not UTF-8 text, so no string can hold it"))
}

fn gunzip(call: &Call) -> Outcome<Vec<u8>> {
    let (compressed, mut plain) = (base64_argument(call)?, Vec::new());
    let mut reader = flate2::read::MultiGzDecoder::new(&compressed[..]);
    let malformed = |error| bad_argument(0, format!("it is not gzip data: {error}"));
    while reader.by_ref().take(1 << 20).read_to_end(&mut plain).map_err(malformed)? > 0 {
        check_text_length(plain.len())?;
    }
    Ok(plain)
}

fn urldecode(call: &Call) -> Outcome {
    let text = call.text(0)?.replace('+', " ");
    let is_escape =
        |after: &str| after.get(..2).is_some_and(|digits| digits.chars().all(|c| c.is_ascii_hexdigit()));
    if !text.split('%').skip(1).all(is_escape) {
        return Err(bad_argument(0, "each % must be followed by two hexadecimal digits"));
    }
    utf8(percent_decode_str(&text).collect())
}

fn charset(call: &Call) -> Outcome<Charset> {
    Charset::named(call.text(1)?).ok_or_else(|| {
        bad_argument(1, format!("{} is not the IANA name of a supported encoding", call.shown(1)))
    })
}
